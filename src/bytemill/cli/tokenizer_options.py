"""The options of every command that takes a tokenizer."""

from typing import Annotated

import typer

import bytemill
from bytemill.errors import UnsupportedError

_HELP = (
    "A file, a folder, a tiktoken name, a Hub id or hf://OWNER/NAME[@REVISION][/SUBFOLDER]. "
    "Put transformers: before a folder or a Hub id to get the ids of transformers."
)

Tokenizer = Annotated[
    str,
    typer.Option("--tokenizer", "-t", metavar="TOKENIZER", help=_HELP),
]
TokenizerOrKept = Annotated[
    str | None,
    typer.Option(
        "--tokenizer",
        "-t",
        metavar="TOKENIZER",
        help="As for encode. [default: the one that the shards keep]",
    ),
]
Argument = Annotated[str, typer.Argument(metavar="TOKENIZER", help=_HELP)]
Pattern = Annotated[
    str | None,
    typer.Option(
        "--pattern", help="The split pattern of a rank file that is not a known one: a name or a regex."
    ),
]
AnyTokenizer = Annotated[
    bool, typer.Option("--any-tokenizer", help="Read shards with --tokenizer, though another wrote them.")
]
AllowSpecial = Annotated[
    bool, typer.Option("--allow-special", help="Let text that spells a special token be that token.")
]
DropUnknown = Annotated[
    bool, typer.Option("--drop-unknown", help="Drop text that the tokenizer has no token for, and go on.")
]


def load_to_extend(source: str) -> "bytemill.Tokenizer":
    """The tokenizer of --extend, refused before any training if the result could not be written."""
    from bytemill.training.bpe.extending import why_not_saved

    loaded = bytemill.load(source)
    if cause := why_not_saved(loaded.spec):
        raise UnsupportedError(f"{source} could not be saved once it is extended: {cause}")
    return loaded
