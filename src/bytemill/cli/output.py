"""All that a command prints. Whatever a user named or wrote stays text, since every line is spelled out here.

ruff forbids `print` in the package, so that no command can go around these functions.
"""

import json
import os
import sys
from collections.abc import Iterable
from typing import Annotated, TextIO

import typer

from bytemill.tokenizer.display import printable

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]


class Styled(str):
    """A line with tabs or colours of our own. Whoever makes one has made the text between them printable."""


def result(*lines: str) -> None:
    """Print lines on standard output. A command has succeeded even if nobody reads on, as after `| head`."""
    try:
        _write(sys.stdout, lines)
    except BrokenPipeError:
        discard(sys.stdout)


def result_json(value: object, indent: int | None = None) -> None:
    """Print a value as JSON, in printable ASCII."""
    result(*json.dumps(value, indent=indent).split("\n"))


def note(message: str) -> None:
    """Tell the user something that is not a result. The work goes on even if that cannot be written.

    A message's further lines are indented by two spaces. Any other line break is spelled out, so that a name
    which holds one cannot pass for a new message.
    """
    first, *others = message.split("\n  ")
    try:
        _write(sys.stderr, [first, *(f"  {line}" for line in others)])
    except OSError:
        discard(sys.stderr)


def _write(stream: TextIO | None, lines: Iterable[str]) -> None:
    if stream:  # It is None after >&-.
        stream.write("".join(f"{line if isinstance(line, Styled) else printable(line)}\n" for line in lines))
        stream.flush()


def discard(stream: TextIO) -> None:
    """Send the rest of a broken stream nowhere, or Python would fail to flush it at exit."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def counted(number: int, noun: str) -> str:
    """Returns a number and its noun, such as "1 token" or "2,048 tokens"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
