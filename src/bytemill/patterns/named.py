"""The patterns that can be asked for by name."""

import re

from bytemill.errors import Error
from bytemill.spec import Pattern

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s+(?!\S)|\s+"


def _gpt4(digits: str) -> str:
    return rf"'(?i:[sdmt]|ll|ve|re)|{_LEAD}?+\p{{L}}+|{digits}|{_SYMBOLS}+[\r\n]*|\s*[\r\n]|{_SPACES}"


def _llama3(digits: str) -> str:
    return rf"{_CONTRACTIONS}|{_LEAD}?\p{{L}}+|{digits}|{_SYMBOLS}[\r\n]*|\s*[\r\n]+|{_SPACES}"


_SOURCES = {
    "gpt2": rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SYMBOLS}|{_SPACES}",
    "gpt4": _gpt4(r"\p{N}{1,3}"),
    "nanochat": _gpt4(r"\p{N}{1,2}"),
    "llama3": _llama3(r"\p{N}{1,3}"),
    "qwen2": _llama3(r"\p{N}"),
    "o200k": (
        rf"{_LEAD}?{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEAD}?{_UPPER}+{_LOWER}*{_CONTRACTIONS}?"
        rf"|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n/]*|\s*[\r\n]+|{_SPACES}"
    ),
}
NAMED = {name: Pattern(source, "tiktoken") for name, source in _SOURCES.items()}


def resolve(name_or_regex: str) -> Pattern:
    """Returns the pattern of that name, or else the regex, in tiktoken's dialect.

    A bare word is a valid regex, but one that drops all other text, so it is taken for a mistyped name.
    """
    if name_or_regex in NAMED:
        return NAMED[name_or_regex]
    if re.fullmatch(r"[\w-]*", name_or_regex):
        raise Error(f"no pattern is named {name_or_regex!r}: give a regex or one of {', '.join(NAMED)}")
    return Pattern(name_or_regex, "tiktoken")
