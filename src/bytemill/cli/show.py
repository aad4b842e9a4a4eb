"""bytemill show"""

import os
import sys
from itertools import cycle
from typing import Annotated

import typer

import bytemill
from bytemill.cli import tokenizer_options
from bytemill.cli.progress import note
from bytemill.tokenizer.display import printable, token_runs

BACKGROUNDS = (153, 223, 157, 218, 189)  # pale ones, of a terminal's 256 colours


def show(
    tokenizer: tokenizer_options.Source,
    text: Annotated[str | None, typer.Argument(help="The text. Without it, standard input is read.")] = None,
    ids: Annotated[bool, typer.Option("--ids", help="List each token on a line, with its id.")] = False,
    color: Annotated[
        bool | None,
        typer.Option(
            "--color/--no-color", help="Mark tokens by colour, or by bars. [default: colour on a terminal]"
        ),
    ] = None,
    allow_special: tokenizer_options.AllowSpecial = False,
    pattern: tokenizer_options.Pattern = None,
) -> None:
    """Show a text's tokens in colour, and then their ids."""
    loaded = bytemill.load(tokenizer, pattern=pattern)
    data = sys.stdin.buffer.read() if text is None else os.fsencode(text)
    tokens = loaded.encode_list(data, allow_special=allow_special)
    runs = list(token_runs(loaded, tokens))
    if ids:
        for spelling, run in runs:
            print(f"{' '.join(map(str, run))}\t{spelling!r}")
    else:
        if color is None:
            color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print(marked([spelling for spelling, _ in runs], color))
        print(*tokens)
    note(f"{len(tokens):,} token{'s' * (len(tokens) != 1)}, {len(data):,} byte{'s' * (len(data) != 1)}")


def marked(spellings: list[str], color: bool) -> str:
    """Line ends are spelled out, and the line is broken after the token that holds them."""
    parts = []
    for spelling, background in zip(spellings, cycle(BACKGROUNDS)):
        shown = printable(spelling)
        parts.append(f"\x1b[38;5;16;48;5;{background}m{shown}\x1b[0m" if color else f"{shown}|")
        if "\n" in spelling:
            parts.append("\n")
    return "".join(parts).removesuffix("\n")
