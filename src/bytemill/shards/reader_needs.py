"""What trainers need of a folder of shards, beyond the layout of each file."""

import logging
import os
import re
from collections.abc import Callable

from msgspec.structs import replace

from bytemill.errors import Error, option
from bytemill.shards.formats import Datatrove
from bytemill.shards.manifest import Checksum, Job, Manifest, Shard
from bytemill.storage import places
from bytemill.storage.names import KEPT
from bytemill.storage.places import Place
from bytemill.tokenizer import Tokenizer

# llm.c refuses a shard that holds less than one batch of all its processes. This is twice the batch of
# eight processes with 64 rows of 1,024 tokens each.
_LLMC_ENOUGH = 1 << 20


def too_small_for_llmc(tokens: int, full_size: int) -> bool:
    """The batch is not known here. Someone who asks for small shards has a smaller batch still."""
    return tokens < min(_LLMC_ENOUGH, full_size // 4)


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


def warn_of_small_shards(manifest: Manifest) -> None:
    """Warns of a shard that llm.c may stop at. It misreads nothing, and only its batch size decides."""
    sizes = [shard.tokens for shard in manifest.shards]
    if manifest.format == "llmc" and too_small_for_llmc(min(sizes), max(sizes)):
        logging.getLogger("bytemill").warning(
            "llm.c refuses a shard that is smaller than one batch, and one of these has only %s tokens; "
            "mixing them gives shards of even size",
            f"{min(sizes):,}",
        )


def name_of_source(tokenizer: Tokenizer) -> str | None:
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
