"""A place in a pattern's text, and the errors that point at it."""

import re

from bytemill.errors import Error, UnsupportedError
from bytemill.spec import Pattern

MAX_NESTING = 40


class Cursor:
    def __init__(self, pattern: Pattern) -> None:
        self.source = pattern.source
        self.oniguruma = pattern.dialect == "tokenizers"
        self.position = 0
        self.depth = 0
        # In tiktoken's letters: Oniguruma's "m", which lets a dot match a line feed, is "s" here.
        self.flags: frozenset[str] = frozenset()

    def sees(self, *texts: str) -> bool:
        return self.source.startswith(texts, self.position)

    def at_end(self) -> bool:
        return self.position == len(self.source)

    def take(self, text: str) -> bool:
        if seen := self.sees(text):
            self.position += len(text)
        return seen

    def take_match(self, expression: str) -> re.Match[str] | None:
        if found := re.compile(expression).match(self.source, self.position):
            self.position = found.end()
        return found

    def next(self) -> str:
        if self.at_end():
            raise self.invalid("it ends too soon")
        self.position += 1
        return self.source[self.position - 1]

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.unsupported(f"nesting deeper than {MAX_NESTING}")

    def invalid(self, reason: str) -> Error:
        return Error(f"bad regex {quoted(self.source)} at position {self.position}: {reason}")

    def unsupported(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"regex {quoted(self.source)} at position {self.position}: {what} is not supported"
        )


def quoted(source: str) -> str:
    """Returns a pattern for a message: short, with its backslashes as typed, and no control characters."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in source[:80])
    return f'"{shown}"' if len(source) <= 80 else f'"{shown}..."'
