"""Text and tokens as a person is shown them."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on or hide, so that text stays text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def token_runs(tokenizer: "Tokenizer", ids: Iterable[int]) -> Iterator[tuple[str, list[int]]]:
    """Each token's text and id. Tokens that share a character are one run, with all their ids."""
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


def columns(rows: Sequence[Sequence[str]]) -> str:
    """A table for a terminal: the first column flush left, the others flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    )
