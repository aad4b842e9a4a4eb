"""The options of the commands that write shards, and what they say at the end."""

import re
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated

import typer

from bytemill.errors import Error
from bytemill.storage.urls import without_passwords

if TYPE_CHECKING:
    from bytemill.shards import Manifest
    from bytemill.storage.places import Place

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

_SCALES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9, "t": 10**12}


def token_count(option: str, text: str | None) -> int | None:
    """Such as 250000, 250k, 1e8 or 2.5B."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,18}(?:\.\d{1,12})?(?:e\d\d?)?)([kmgbt]?)", text.lower().replace("_", ""))
    count = Decimal(match[1]) * _SCALES[match[2]] if match else None
    if count is None or count != int(count) or count >= 2**62:
        raise Error(f"{option} takes a number of tokens, such as 250000, 100M or 2.5B, not {text!r}")
    return int(count)


def splits(folder: "Place") -> "list[Place]":
    """Those of a mix."""
    from bytemill.storage.places import RemotePath

    found = [folder / "train", folder / "validation"]
    return [split for split in found if (split.files() if isinstance(split, RemotePath) else split.is_dir())]


def outputs_in(named: "Place") -> "list[Place]":
    """The folders that a user means: this one, the one of this manifest, or the splits of this mix."""
    from bytemill.shards.manifest import MANIFEST

    named = named.parent if named.name == MANIFEST else named
    return [named] if (named / MANIFEST).exists() else splits(named) or [named]


def summary(folder: object, manifest: "Manifest") -> str:
    counts = {"document": manifest.documents, "token": manifest.tokens, "shard": len(manifest.shards)}
    listed = ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())
    if packing := manifest.packing:
        padding = 1 - manifest.tokens / (packing.rows * packing.length)
        listed += (
            f", {packing.rows:,} row{'s' * (packing.rows != 1)} of {packing.length:,}, {padding:.2%} padding"
        )
    folder = without_passwords(str(folder))
    return f"{folder}: {listed} ({manifest.format}, {manifest.dtype}{', with masks' * manifest.has_masks})"
