"""Text and tokens as a person is shown them."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

# What a terminal would act on: controls other than tab and newline, and changes of the text's direction.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]+")
_BACKGROUNDS = (153, 223, 157, 218, 189)  # pale ones, of a terminal's 256 colours


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on or hide, so that text stays text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def text_for_terminal(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Spell out the controls in running text, and the bytes that are not UTF-8. Tabs and line feeds stay."""
    for text in codecs.iterdecode(parts, "utf-8", "backslashreplace"):
        yield _CONTROLS.sub(lambda match: printable(match[0]), text).encode()


def json_for_terminal(data: bytes) -> bytes:
    """Write the controls in JSON's strings as its own escapes, so that its value stays the same."""
    return _CONTROLS.sub(lambda match: json.dumps(match[0])[1:-1], data.decode()).encode()


def token_runs(tokenizer: "Tokenizer", ids: Iterable[int]) -> Iterator[tuple[str, list[int]]]:
    """Yields each token's text and id. Tokens that share a character are one run, with all their ids."""
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    text, run = "", []
    for id in ids:
        text += decoder.decode(tokenizer.token_bytes(id))
        run.append(id)
        if not decoder.getstate()[0]:
            yield text, run
            text, run = "", []
    if run:
        yield text + decoder.decode(b"", final=True), run


def trained_runs(runs: Iterable[tuple[str, list[int]]], mask: Iterable[bool]) -> list[bool]:
    """Returns whether each run has a token that is trained on."""
    remaining = iter(mask)
    return [sum(islice(remaining, len(ids))) > 0 for _, ids in runs]


def marked_tokens(texts: Sequence[str], color: bool, trained: Sequence[bool] | None) -> list[str]:
    """Returns lines in which colours or bars part the tokens. A line ends after a token with a line feed.

    Where there is a mask, only the trained tokens have a colour, or they stand between ⟦ and ⟧.
    """
    parts = []
    inside = [False, *(trained or [False] * len(texts)), False]
    for number, (text, background) in enumerate(zip(texts, cycle(_BACKGROUNDS))):
        shown = printable(text)
        before, here, after = inside[number : number + 3]
        if not color:
            parts += ["⟦" if here and not before else "", shown, "⟧" if here and not after else "|"]
        elif trained is None or here:
            parts.append(f"\x1b[38;5;16;48;5;{background}m{shown}\x1b[0m")
        else:
            parts.append(shown)
        if "\n" in text:
            parts.append("\n")
    return "".join(parts).removesuffix("\n").split("\n")


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table for a terminal: the first column flush left, the others flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    )
