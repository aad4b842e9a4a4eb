"""The options of the commands that write shards, and what they say at the end."""

from typing import TYPE_CHECKING, Annotated

import typer

from bytemill.cli.output import counted
from bytemill.storage.urls import without_passwords
from bytemill.support import sizes

if TYPE_CHECKING:
    from bytemill.shards import Manifest

FORMATS = "bin|megatron|llmc|datatrove|olmo"
Output = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The folder or URL to write to.")]
Dtype = Annotated[
    str | None,
    typer.Option(
        "--dtype",
        metavar="uint16|uint32",
        help="The type of an id; megatron has int32 for uint32. [default: the narrowest that fits]",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace another job's output in the folder.")]
TokenizerName = Annotated[
    str | None,
    typer.Option(
        "--tokenizer-name",
        metavar="NAME",
        help="For the datatrove format: the Hub id or folder from which nanotron is to load the tokenizer.",
    ),
]


def token_count(option: str, text: str | None) -> int | None:
    return None if text is None else sizes.token_count(option, text)


def summary(folder: object, manifest: "Manifest") -> str:
    """Returns the line that says what a folder holds."""
    counts = {"document": manifest.documents, "token": manifest.tokens, "shard": len(manifest.shards)}
    listed = ", ".join(counted(count, name) for name, count in counts.items())
    if packing := manifest.packing:
        padding = 1 - manifest.tokens / (packing.rows * packing.length)
        listed += f", {counted(packing.rows, 'row')} of {packing.length:,}, {padding:.2%} padding"
    masks = ", with masks" if manifest.has_masks else ""
    return f"{without_passwords(str(folder))}: {listed} ({manifest.format}, {manifest.dtype}{masks})"
