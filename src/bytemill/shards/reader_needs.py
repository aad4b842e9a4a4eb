"""What trainers need of a folder of shards, beyond the layout of each file."""

import os
import re
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bytemill.errors import Error, option
from bytemill.shards.formats import Datatrove
from bytemill.shards.manifest import Checksum, Job, Manifest, Shard
from bytemill.storage import places
from bytemill.storage.names import KEPT
from bytemill.storage.places import Place

if TYPE_CHECKING:
    from bytemill.corpus import Unit
    from bytemill.tokenizer import Tokenizer

# llm.c stops at a shard that holds less than one batch of all its processes. This is twice the batch of
# eight processes with 64 rows of 1,024 tokens each.
_LLMC_ENOUGH = 1 << 20
_MOST_BYTES_OF_A_TOKEN = 8  # in most corpora


def least_tokens(job: Job) -> int:
    """Returns how small a shard may be. Someone who asks for small shards has a smaller batch still."""
    return min(_LLMC_ENOUGH, job.shard_size // 4) if job.format == "llmc" else 0


def without_tiny_units(job: Job, units: Sequence["Unit"], apart: Container[int]) -> list["Unit"]:
    """Joins each unit of a corpus that would give too small a shard to its neighbour.

    Those whose index is in `apart` have shards of their own already, as in a folder of 0.1.0.
    """
    least = min(_MOST_BYTES_OF_A_TOKEN * least_tokens(job), job.settings["unit_size"] // 4)
    joined: list[Unit] = []
    for unit in units:
        if joined and unit.index not in apart and min(joined[-1].size, unit.size) < least:
            joined[-1] = replace(joined[-1], parts=joined[-1].parts + unit.parts)
        else:
            joined.append(unit)
    return joined


def refuse_tiny_shard(folder: Place, manifest: Manifest) -> None:
    """Raises an error for a tiny shard among large ones, as an append of a small file gives."""
    sizes = [shard.tokens for shard in manifest.shards]
    if manifest.format == "llmc" and min(sizes) < _LLMC_ENOUGH // 4 and max(sizes) >= 4 * _LLMC_ENOUGH:
        raise Error(
            f"{folder} is written, but llm.c would stop at a shard that is smaller than its batch, and one "
            f"has only {min(sizes):,} tokens; train on a mix of the folder, whose shards are even"
        )


def refuse_misreading(job: Job, tokenizer_name: str | None) -> None:
    """Raises an error for shards that would be sound, but that their format's usual reader gets wrong."""
    if job.has_masks and job.format != "bin":
        raise Error(
            f"the reader of the {job.format} format ignores masks, and would train on the prompts of chats "
            f"too; write chats with {option('format', 'bin')}, and load them with bytemill.shards.open_rows"
        )
    if job.format == "olmo" and job.eot in ("before", "none"):
        raise Error(
            "OLMo finds a shard's documents by the end-of-text token after each, so it would misread shards "
            f"with {option('eot', job.eot)}; encode with {option('eot', 'after')}, or choose another format"
        )
    if tokenizer_name is not None and job.format != "datatrove":
        raise Error(f"{option('tokenizer_name')} is only for {option('format', 'datatrove')}")
    if tokenizer_name is not None and not re.fullmatch(r"[^|\r\n]+", tokenizer_name):
        raise Error(f"{option('tokenizer_name')} must be one line without a |, not {tokenizer_name!r}")


def name_of_source(tokenizer: "Tokenizer") -> str | None:
    """The Hub id or the folder that a tokenizer was loaded from, if transformers would find it there."""
    source = tokenizer.source
    file = source.files[0] if source and source.files else None
    if not source or not file or file.name not in ("tokenizer.json", "tokenizer.model") or not file.exists():
        return None
    on_hub = re.fullmatch(r"[\w.-]+(/[\w.-]+)?", source.name) and not os.path.exists(source.name)
    return source.name if on_hub else os.path.abspath(file.parent)


def name_of_copy(folder: Place) -> str | None:
    """Where a folder keeps its tokenizer, unless that is at a URL, which transformers cannot load."""
    return os.path.abspath(local / KEPT) if (local := places.local_path(folder)) else None


def choose_tokenizer_name(job: Job, given: str | None, folders: list[Place], default: str | None) -> str:
    """The name for datatrove's metadata: the given one, or that of shards in `folders`, or `default`."""
    if given is not None or job.format != "datatrove":
        return given or job.tokenizer_digest
    for folder in folders:
        for file in sorted(n for n in places.names_in(folder) if n.endswith(Datatrove.metadata_suffix))[:1]:
            found = re.match(rb"([^|\n]+)\|[24]\n", (folder / file).read_bytes())
            if found and (name := os.fsdecode(found[1])) != job.tokenizer_digest:
                return name
    if default and not re.search(r"[|\r\n]", default):
        return default
    raise Error(
        "nanotron loads the tokenizer that the .ds.metadata files name, and this one has no name that it "
        f"could load; pass its Hub id or folder as {option('tokenizer_name')}"
    )


def with_tokenizer_name(manifest: Manifest, name: str, write: Callable[[str, bytes], None]) -> Manifest:
    """Rewrite the metadata of shards that an earlier run wrote under another name, or under the digest."""

    def renamed(shard: Shard) -> Shard:
        file_name = shard.name + Datatrove.metadata_suffix
        data = Datatrove.metadata(name, manifest.dtype, shard.tokens)
        checksum = Checksum.of_bytes(data)
        if shard.files.get(file_name) != checksum:
            write(file_name, data)
        return replace(shard, files=shard.files | {file_name: checksum})

    if manifest.format != "datatrove":
        return manifest
    return replace(manifest, shards=tuple(map(renamed, manifest.shards)))
