"""Unicode's scripts: which one a token is written in, and a rule that keeps new tokens to some."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterable, Mapping
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from bytemill import unicode
from bytemill.errors import Error, option
from bytemill.training.bpe.token_rules import TokenRule, token_rule

# The numbers of `script_numbers`. Each further script has one after these.
UNASSIGNED, COMMON, INHERITED = range(3)
_CODE_POINTS = re.compile(r"U\+([0-9A-F]{4,6})(?:-U\+([0-9A-F]{4,6}))?", re.IGNORECASE)
_SHOWN = b"shown"
_MOST_STUCK = 0.1


@cache
def script_names() -> list[str]:
    """Returns the name of each script by its number."""
    # Each also has a code of four letters, such as Cyrl.
    names = [max(aliases, key=lambda name: len(name) != 4) for aliases in unicode.script_aliases()]
    return ["unassigned", "common", "inherited", *sorted({*names} - {"common", "inherited"})]


@cache
def script_numbers() -> NDArray[np.uint8]:
    """Returns the number of each code point's script."""
    numbers = np.full(0x110000, UNASSIGNED, np.uint8)
    for number, name in enumerate(script_names()[1:], 1):
        for first, last in unicode.ranges(name):
            numbers[first : last + 1] = number
    return numbers


def sentencepiece_scripts() -> NDArray[np.uint8]:
    """Returns `script_numbers` as SentencePiece has them, where Japanese is one script."""
    numbers = script_numbers()
    han = numbers[ord("中")]
    joined = np.where(numbers == UNASSIGNED, COMMON, numbers).astype(np.uint8)
    joined[(numbers == numbers[ord("あ")]) | (numbers == numbers[ord("ア")])] = joined[ord("ー")] = han
    return joined


def characters_of(scripts: Iterable[str]) -> NDArray[np.bool_]:
    """Returns for each code point whether it is in one of the scripts.

    Each is a name such as "Cyrillic" or "Cyrl", or code points such as "U+10C0-U+10FF". An unassigned code
    point counts too, if all the assigned ones do whose UTF-8 differs from it only in the last byte.
    """
    if isinstance(scripts, str):
        raise TypeError("scripts takes a list of names, not one string")
    chosen = np.zeros(0x110000, bool)
    for name in scripts:
        if found := _CODE_POINTS.fullmatch(name):
            chosen[int(found[1], 16) : int(found[2] or found[1], 16) + 1] = True
        elif unicode.kind(name) == "script":
            for first, last in unicode.ranges(name):
                chosen[first : last + 1] = True
        else:
            from difflib import get_close_matches

            close = get_close_matches(unicode.loose(name), script_names()[1:], 1, 0.75)
            examples = close[0].title() if close else "Latin, Cyrillic, Arabic, Devanagari, Han or Hangul"
            raise Error(
                f"{option('scripts')} takes the names of Unicode's scripts, such as {examples}, not {name!r}"
            )
    if not chosen.any():
        raise Error(f"{option('scripts')} must name at least one script")
    rows, unassigned = chosen.reshape(-1, 64), script_numbers().reshape(-1, 64) == UNASSIGNED
    rows[rows.any(axis=1) & (rows | unassigned).all(axis=1)] = True
    return chosen


def holding_one_of(chosen: NDArray[np.bool_], byte_level: bool) -> TokenRule:
    """Returns the rule that a token must show that its text has one of the chosen characters.

    A token of bytes also shows it by the first bytes of a character, if all characters that start so are
    chosen. So " " with 0xD0 is Cyrillic, and 0xE0 0xA4 is Devanagari.
    """
    if not byte_level:
        return token_rule(
            chosen.view(np.uint8), False, lambda found, is_one: found or bool(is_one), bool, by_character=True
        )

    def step(state: bytes, byte: int) -> bytes:
        """Until it is shown, the state is the first bytes of a character that is still in doubt."""
        if state == _SHOWN:
            return state
        opening = (state if byte & 0xC0 == 0x80 else b"") + bytes([byte])
        if not (are_chosen := chosen[_starting_with(opening)]).any():
            return b""
        return _SHOWN if are_chosen.all() else opening

    return token_rule(np.arange(256, dtype=np.uint8), b"", step, lambda state: state == _SHOWN)


def check_bytes_can_join(chosen: NDArray[np.bool_], uses: Mapping[str, int], old: Container[bytes]) -> None:
    """Refuses a text if `holding_one_of` would leave many of its letters in bytes. `uses` counts its letters.

    A letter of three or four bytes is merged by way of its first bytes. If no old token has those, and other
    code points start with them too, they may be merged only with a letter before them.
    """
    stuck = {
        letter: count
        for letter, count in zip(map(str.encode, uses), uses.values(), strict=True)
        if len(letter) > 2
        and not (letter in old or letter[:-1] in old or chosen[_starting_with(letter[:-1])].all())
    }
    if sum(stuck.values()) > _MOST_STUCK * sum(uses.values()):
        blocks = map(_starting_with, sorted({letter[:-1] for letter in stuck}))
        ranges = ",".join(f"U+{block.start:04X}-U+{block.stop - 1:04X}" for block in blocks)
        example = next(iter(stuck)).decode()
        raise Error(
            f"the tokenizer has no token for the first bytes of letters such as {example}, "
            "and a new one would also change the ids of their neighbours in Unicode, which are not of these "
            f"scripts. To allow that, add {ranges} to {option('scripts')}"
        )


@cache
def _starting_with(opening: bytes) -> slice:
    """Returns the code points whose UTF-8 starts with these bytes. It sorts as they do, and has no 0xFF."""
    find = partial(bisect_left, range(0x110000), key=lambda code: chr(code).encode(errors="surrogatepass"))
    return slice(find(opening), find(opening + b"\xff"))


def script_of(token: bytes) -> str:
    """Names the scripts of a token's whole characters, such as "Cyrillic" or "Cyrillic and Latin"."""
    text, numbers = token.decode(errors="ignore"), script_numbers()
    if found := {int(numbers[ord(character)]) for character in text} - {UNASSIGNED, COMMON, INHERITED}:
        return " and ".join(script_names()[number].title() for number in sorted(found))
    return "of no script" if text.encode() == token else "with only parts of letters"
