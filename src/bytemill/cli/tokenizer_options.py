"""The options of every command that takes a tokenizer."""

from typing import Annotated

import typer

Source = Annotated[
    str,
    typer.Option(
        "--tokenizer", "-t", metavar="TOKENIZER", help="A file, a folder, a Hub id or a tiktoken name."
    ),
]
Argument = Annotated[
    str, typer.Argument(metavar="TOKENIZER", help="A file, a folder, a Hub id or a tiktoken name.")
]
Pattern = Annotated[
    str | None,
    typer.Option(
        "--pattern", help="The split pattern of a rank file that is not a known one: a name or a regex."
    ),
]
AllowSpecial = Annotated[
    bool, typer.Option("--allow-special", help="Let text that spells a special token be that token.")
]
