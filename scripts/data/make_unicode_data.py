"""Write src/bytemill/unicode/*.json by asking the installed tiktoken and tokenizers about every character.

Run it when a reference moves to another Unicode version. tests/unicode then checks the result.
"""

import json
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import tiktoken
import tokenizers
from regex._regex_core import PROPERTIES
from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2
from tokenizers import Regex, normalizers, pre_tokenizers

FOLDER = Path(__file__).parents[2] / "src" / "bytemill" / "unicode"
EVERY = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))
BYTES = {bytes([byte]): byte for byte in range(256)}
POSIX = ["alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper"]
HANGUL = range(0xAC00, 0xD7A4)


def tiktoken_matches(pattern: str, text: str = EVERY) -> str:
    """tiktoken drops what its pattern does not match, so the ids of a byte vocabulary spell the matches."""
    encoding = tiktoken.Encoding("probe", pat_str=pattern, mergeable_ranks=BYTES, special_tokens={})
    return encoding.encode_to_numpy(text).astype(np.uint8).tobytes().decode()


def pieces(pre_tokenizer: pre_tokenizers.PreTokenizer, text: str = EVERY) -> list[str]:
    """What pre_tokenize_str gives, without the offsets in characters that take most of its time."""
    string = tokenizers.PreTokenizedString(text)
    pre_tokenizer.pre_tokenize(string)
    return [piece for piece, _, _ in string.get_splits(offset_type="byte")]


def tokenizers_matches(pattern: str, text: str = EVERY) -> str:
    return "".join(pieces(pre_tokenizers.Split(Regex(pattern + "+"), "removed", invert=True), text))


def isolated_by(pre_tokenizer: pre_tokenizers.PreTokenizer) -> str:
    return "".join(
        piece for piece in pieces(pre_tokenizer, "a".join(EVERY)) if len(piece) == 1 and piece != "a"
    )


def ranges(characters: str) -> list[tuple[int, int]]:
    codes = np.frombuffer(characters.encode("utf-32-le"), np.int32)
    runs = np.split(codes, np.flatnonzero(np.diff(codes) != 1) + 1)
    return [(int(run[0]), int(run[-1])) for run in runs]


def turned_by(normalizer: normalizers.Normalizer, test: Callable[[str], bool]) -> str:
    """The characters for whose normalized form a test holds. "|" parts them, and is not tried."""
    results = normalizer.normalize_str("|".join(EVERY.replace("|", ""))).split("|")
    return "".join(c for c, result in zip(EVERY.replace("|", ""), results, strict=True) if test(result))


def normalizer_sets() -> dict[str, str]:
    def bert(**option: bool) -> normalizers.Normalizer:
        off = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
        return normalizers.BertNormalizer(**off | option)

    return {
        "bertcontrol": turned_by(bert(clean_text=True), lambda result: not result),
        "bertideograph": turned_by(bert(handle_chinese_chars=True), lambda result: len(result) > 1),
        "bertaccent": turned_by(bert(strip_accents=True), lambda result: not result),
        "rustmark": turned_by(normalizers.StripAccents(), lambda result: not result),
    }


def charsmap(rules: Mapping[str, str]) -> bytes:
    """Normalization rules, as sentencepiece compiles them."""
    lines = ("\t".join(" ".join(f"{ord(c):X}" for c in side) for side in rule) for rule in rules.items())
    with tempfile.NamedTemporaryFile("w") as file:
        print(*lines, sep="\n", file=file, flush=True)
        compiled = SentencePieceNormalizer(rule_tsv=file.name).serialized_normalizer_spec()
    return sentencepiece_model_pb2.NormalizerSpec.FromString(compiled).precompiled_charsmap  # type: ignore


def grapheme_sets() -> dict[str, str]:
    """Precompiled drops a mark after a key only if that key starts a grapheme, which shows where one does."""
    mark, circle, joiner, ka, virama = "\u0301", "\u20d0", "\u200d", "\u0915", "\u094d"
    leading, vowel, trailing = "\u1100", "\u1161", "\u11a8"
    keys = ["a", "©", circle, ka, leading, vowel, trailing]
    normalizer = normalizers.Precompiled(charsmap(dict.fromkeys(keys, "X")))
    # The other planes hold only ideographs and private characters.
    tried = [c for c in EVERY[1:] if c < "\U00020000" or "\U000e0000" <= c < "\U000f0000"]

    def where(template: str, test: Callable[[str], bool]) -> set[str]:
        results = normalizer.normalize_str("\0".join(map(template.format, tried))).split("\0")
        return {c for c, result in zip(tried, results, strict=True) if test(result)}

    def joins(template: str, key: str) -> set[str]:
        return where(template + key + mark, lambda result: result.endswith(mark))

    prepend, syllables = joins("{}", "a"), set(map(chr, HANGUL))
    attached = where("a{}", lambda result: result == "X")
    extend = joins("©{}" + joiner, "©") & attached
    leadings, before_vowel = joins("{}", leading), joins("{}", vowel)
    sets = {
        "control": {"\0", *tried} - joins("{}", circle),
        "extend": extend,
        "spacingmark": attached - extend - {joiner},
        "prepend": prepend,
        "pictograph": joins("{}" + joiner, "©"),
        "consonant": joins("{}" + virama, ka),
        "linker": joins(ka + "{}", ka) - prepend,
        "inconjunct": joins(ka + virama + "{}", ka) - prepend,
        "leadingjamo": leadings - prepend,
        "voweljamo": before_vowel - leadings - syllables,
        "trailingjamo": joins("{}", trailing) - before_vowel - syllables,
    }
    return {f"cluster{name}": "".join(sorted(members)) for name, members in sets.items()}


def aliases(names: Iterable[tuple[str, int]]) -> Iterator[list[str]]:
    """Group names by their number, keeping those that both references know."""
    groups = defaultdict(list)
    for name, number in names:
        try:
            tiktoken_matches(rf"\p{{{name}}}", "")
            Regex(rf"\p{{{name}}}")
        except Exception:  # tokenizers raises nothing narrower
            continue
        if name.lower() not in [*POSIX, "word", "xdigit"]:
            groups[number].append(name.lower())
    return (sorted(group) for group in groups.values())


def classes() -> Iterator[object]:
    """The regex library only supplies the names to try."""
    binary = [
        (name, number) for name, (number, values) in PROPERTIES.items() if set(values.values()) == {0, 1}
    ]
    kinds = {
        "category": aliases(PROPERTIES["GC"][1].items()),
        "script": aliases(PROPERTIES["SCRIPT"][1].items()),
        "property": [*aliases(binary), ["ascii"]],
    }
    for kind, groups in kinds.items():
        for names in sorted(groups):
            if characters := tiktoken_matches(rf"\p{{{names[0]}}}+"):
                yield kind, names, ranges(characters)
    own = {
        "rustword": tiktoken_matches(r"\w+"),
        "rustnumeric": isolated_by(pre_tokenizers.Digits(individual_digits=True)),
        "hfpunctuation": isolated_by(pre_tokenizers.Punctuation()),
        "onigbareword": tokenizers_matches(r"\w"),
        **{f"onig{name}": tokenizers_matches(f"[[:{name}:]]") for name in [*POSIX, "word", "xdigit"]},
        **normalizer_sets(),
        **grapheme_sets(),
    }
    for name, characters in own.items():
        yield "library", [name], ranges(characters)


def scripts() -> list[list[tuple[int, int]]]:
    """The sets of characters that UnicodeScripts keeps together. One without a script starts no piece."""
    split = pre_tokenizers.UnicodeScripts()
    known = [letter for letter in tiktoken_matches(r"[^\p{Cn}\p{Co}]+") if split.pre_tokenize_str(letter)]
    groups: list[str] = []
    for run in pieces(split, "".join(known)):
        same = (i for i, group in enumerate(groups) if len(split.pre_tokenize_str(group[0] + run[0])) == 1)
        if (index := next(same, None)) is None:
            groups.append(run)
        else:
            groups[index] += run
    return list(map(ranges, groups))


def mapped_by(normalizer: normalizers.Normalizer) -> Iterator[str]:
    """Each character that the normalizer changes, followed by what it becomes."""
    characters = EVERY[1:]
    results = normalizer.normalize_str("\0".join(characters)).split("\0")
    for character, result in zip(characters, results, strict=True):
        if result != character and ord(character) not in HANGUL:
            yield character + result


def compositions(characters: str) -> Iterator[str]:
    for character in characters:
        parts = unicodedata.decomposition(character).split()
        if parts and not parts[0].startswith("<") and unicodedata.is_normalized("NFC", character):
            yield character + "".join(chr(int(part, 16)) for part in parts)


def write(name: str, rows: Iterable[object]) -> None:
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    (FOLDER / f"{name}.json").write_text(f"[\n{lines}\n]\n")


def write_rows(name: str, rows: Iterable[str]) -> None:
    write(name, (list(map(ord, row)) for row in rows))


def main() -> None:
    write("classes", classes())
    write("scripts", scripts())
    write_rows("lowercase", mapped_by(normalizers.Lowercase()))
    write_rows("canonical", mapped_by(normalizers.NFD()))
    write_rows("compatibility", mapped_by(normalizers.NFKD()))
    # Unicode never changes these for a character once it is assigned, so Python's newer data will do.
    old = tiktoken_matches(r"\p{Age=9.0}+")
    write_rows("compositions", compositions(old))
    write_rows(
        "combining", (mark + chr(unicodedata.combining(mark)) for mark in old if unicodedata.combining(mark))
    )
    cased = tiktoken_matches(r"[\p{Changes_When_Casemapped}\p{Changes_When_Casefolded}]+")
    groups = {tiktoken_matches(f"(?i:{character})", cased) for character in cased}
    write_rows("cases", sorted(group for group in groups if len(group) > 1))
    write_rows("folds", (letter + letter.casefold() for letter in cased if len(letter.casefold()) > 1))


if __name__ == "__main__":
    main()
