"""The record of what a folder of shards holds, and of the job that wrote it.

A folder has the lowest version whose readers understand it: 2 if it has masks or rows, and otherwise 1.
The output of `encode` has 2 with kept fields too, so that a release that knows none adds no text to it.
A reader ignores the fields, settings and listed files that it does not know, so whatever it may safely ignore
can be added without a new version. A new field needs a default, and is left out while it has that value.
"""

import os
from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal

import msgspec
import xxhash
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from bytemill.errors import Error
from bytemill.shards.formats import FORMATS, MOST_TOKENS, SUFFIXES
from bytemill.storage import places
from bytemill.storage.names import MANIFEST, WORK
from bytemill.storage.places import Place
from bytemill.storage.urls import public_name, without_passwords

VERSION = 2
PLAIN_VERSION = 1
MASK_SUFFIX, ROWS_SUFFIX, ORIGINS_SUFFIX, TEXTS_SUFFIX = ".mask", ".rows", ".origins", ".texts"
REPORT_SUFFIX = ".contaminated.jsonl"
BESIDE_SUFFIXES = MASK_SUFFIX, ROWS_SUFFIX, ORIGINS_SUFFIX, TEXTS_SUFFIX, REPORT_SUFFIX
# The reasons in `left_out` for what the options of a mix removed.
FILTERS = ("where", "dedup", "decontaminate")
MOST_LISTED_SKIPS = 1000
IGNORED = -100  # the label of a token that is not trained on

Eot = Literal["after", "before", "both", "none"]
# Which documents may be only a part of what `encode` wrote.
Pieces = Literal["none", "last", "any"]
Count = Annotated[int, Meta(ge=0)]
Name = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]  # so that a manifest cannot point out of its folder


class Checksum(Struct, frozen=True):
    size: Count
    xxh128: str

    @classmethod
    def of(cls, path: Place) -> "Checksum":
        return cls(*places.checksum(path))

    @classmethod
    def of_bytes(cls, data: bytes) -> "Checksum":
        return cls(len(data), xxhash.xxh3_128_hexdigest(data))


class Shard(Struct, frozen=True, omit_defaults=True):
    name: Name  # without a suffix
    tokens: Count
    documents: Count  # in its index, parts of documents included
    continues: bool  # its last document goes on in the next shard
    files: dict[Name, Checksum]

    @property
    def ending(self) -> int:
        """How many documents end in it."""
        return self.documents - self.continues

    @property
    def rows(self) -> int:
        """How many rows it holds, if it is packed."""
        index = self.files.get(self.name + ROWS_SUFFIX)
        return index.size // 8 if index else 0

    def faults(self, folder: Place, *, sizes_only: bool = False) -> list[str]:
        return file_faults(folder, self.files, sizes_only=sizes_only)


def file_faults(folder: Place, files: dict[str, Checksum], *, sizes_only: bool = False) -> list[str]:
    sizes = places.sizes_in(folder, files)
    found = []
    for name, expected in files.items():
        path = folder / name
        if (size := sizes.get(name)) is None:
            found.append(f"{path} is missing")
        elif size != expected.size:
            found.append(f"{path} has {size:,} bytes, not {expected.size:,}")
        elif not sizes_only and Checksum.of(path) != expected:
            found.append(f"{path} does not match its checksum")
    return found


class Input(Struct, frozen=True, omit_defaults=True):
    """A file of a corpus, or a source of a mix."""

    path: str
    size: int | None  # bytes; None for a pipe
    stamp: str  # changes when the input does


class Job(Struct, frozen=True):
    """All that decides an output's bytes."""

    version: int
    tokenizer_digest: str
    vocab_size: Count
    format: str
    dtype: Annotated[str, Meta(pattern="^(uint16|u?int32)$")]
    eot: Eot
    eot_id: int | None
    shard_size: int
    settings: dict[str, Any]
    inputs: tuple[Input, ...]

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise ValueError(f"unknown format {self.format!r}")
        if not 1 <= self.shard_size <= MOST_TOKENS:
            raise Error(f"a shard holds from 1 to {MOST_TOKENS:,} tokens, not {self.shard_size:,}")

    @property
    def bos_id(self) -> int | None:
        """The token before each document if `eot` is "both", and otherwise None."""
        return self.settings.get("bos_id")

    @property
    def contents(self) -> str:
        """One of "text", "chats", and for a mix of both "mixed"."""
        return str(self.settings.get("contents", "text"))

    @property
    def has_masks(self) -> bool:
        return self.contents != "text"

    @property
    def keep(self) -> list[str]:
        """The names of the fields that are kept beside the shards."""
        return list(self.settings.get("keep", ()))

    @property
    def fields_suffix(self) -> str:
        """That of the fields' Parquet files. Where a pack's rows are Parquet, "*.parquet" finds only them."""
        return ".fields" if self.settings.get("parquet") else ".fields.parquet"

    @property
    def pad_id(self) -> int:
        """What fills a row. It is never trained on there, so any id would do."""
        return int(self.settings.get("pad_id", self.eot_id or 0))

    def differences(self, other: "Job") -> list[str]:
        """Names the options in which two jobs differ. Neither their inputs nor their dates count."""
        mine, theirs = (
            {name: getattr(job, name) for name in Job.__struct_fields__} | job.settings
            for job in (self, other)
        )
        names = (name for name in mine | theirs if name not in ("settings", "inputs", "date"))
        return [name for name in names if mine.get(name) != theirs.get(name)]


class Packing(Struct, frozen=True):
    length: Annotated[int, Meta(ge=1)]
    rows: Count
    cut: Count  # chats that were cut after their last turn that fits a row
    dropped: Count  # chats that were too long, and left out


class LeftOut(Struct, frozen=True):
    """Tokens of a source that a mix or a pack could not use."""

    input: Count
    reason: str
    documents: Count  # that lost all or some of their tokens
    tokens: Count


class SourceFiles(Struct, frozen=True, omit_defaults=True):
    """An output of `encode` that documents came from. In its own manifest, the files are the `inputs`."""

    records: tuple[Count, ...]  # in each file, skipped ones included
    path: str = ""
    root: str = ""  # how the path of every file begins
    files: tuple[str, ...] = ()  # and how each goes on

    def with_files(self, paths: Sequence[str]) -> "SourceFiles":
        root = os.path.commonprefix(paths)
        return replace(self, root=root, files=tuple(path[len(root) :] for path in paths))


class Origins(Struct, frozen=True):
    """See origins.py."""

    sources: Annotated[tuple[SourceFiles, ...], Meta(min_length=1)]
    bases: tuple[Count | None, ...]  # for each shard; None if it stores no origins


class Append(Struct, frozen=True):
    """The first input and the first work unit of what was added to a finished output."""

    input: Count
    unit: Count


class Manifest(Job, frozen=True):
    """The contents of a folder's manifest.json."""

    documents: Count
    tokens: Count
    skipped: Count
    skipped_records: tuple[str, ...]  # the first of them
    shards: tuple[Shard, ...]
    # In a mix, the tokens that each input gave.
    input_tokens: tuple[int, ...] = ()
    packing: Packing | None = None
    origins: Origins | None = None
    appends: tuple[Append, ...] | None = None
    tokenizer: dict[Name, Checksum] | None = None  # the files in `KEPT`
    counts: dict[str, int] | None = None  # what else the job counted, such as the losses that it allowed
    left_out: tuple[LeftOut, ...] | None = None
    unused: tuple[LeftOut, ...] | None = None  # In a mix, what was left to train on, and not drawn.
    pieces: Pieces | None = None  # see `pieces_in`, in mixing/sources.py

    @property
    def can_be_appended_to(self) -> bool:
        """Whether `encode` wrote it, rather than `mix` or `pack`."""
        return not (self.packing or self.input_tokens)

    def shard_files(self) -> dict[str, Checksum]:
        """Returns the files of all shards, by name."""
        return {name: file for shard in self.shards for name, file in shard.files.items()}

    @classmethod
    def of(
        cls, job: Job, shards: Sequence[Shard], skipped: int = 0, records: Sequence[str] = (), **more: Any
    ) -> "Manifest":
        return cls(
            **{name: getattr(job, name) for name in Job.__struct_fields__},
            documents=whole_documents(shards),
            tokens=sum(shard.tokens for shard in shards),
            skipped=skipped,
            skipped_records=tuple(records[:MOST_LISTED_SKIPS]),
            shards=tuple(shards),
            **more,
        )

    def encode(self) -> bytes:
        """The file's bytes."""
        later = {field.name for field in msgspec.structs.fields(self) if field.default is None}
        fields = {
            name: value for name, value in asdict(self).items() if value is not None or name not in later
        }
        return msgspec.json.format(msgspec.json.encode(fields)) + b"\n"

    def listing_faults(self, folder: Place, excused: Collection[str] = ()) -> list[str]:
        """Signs that a shard is missing from this manifest. No shard is read."""
        listed = {*excused, *self.shard_files()}
        faults = [
            f"{folder / name} is not in the manifest" for name in token_files(folder) if name not in listed
        ]
        return faults + self.total_faults(folder)

    def size_faults(self, folder: Place) -> list[str]:
        return file_faults(folder, self.shard_files(), sizes_only=True)

    def total_faults(self, folder: Place) -> list[str]:
        totals = whole_documents(self.shards), sum(shard.tokens for shard in self.shards)
        rows = sum(shard.rows for shard in self.shards)
        if totals != (self.documents, self.tokens) or (self.packing and self.packing.rows != rows):
            return [f"the totals of {folder / MANIFEST} are not the sums over its shards"]
        for shard in self.shards if self.has_masks else ():
            if (mask := shard.files.get(shard.name + MASK_SUFFIX)) is None or mask.size != shard.tokens:
                return [f"{folder / MANIFEST} lists no whole mask for {shard.name}"]
        if self.origins and (
            len(self.origins.bases) != len(self.shards)
            or any(len(s.records) != len(s.files if s.path else self.inputs) for s in self.origins.sources)
        ):
            return [f"the origins of {folder / MANIFEST} do not fit its shards and files"]
        return []


class _Versioned(Struct):
    version: int


def read_manifest(folder: Place) -> Manifest:
    path = folder / MANIFEST
    if not path.exists():
        if places.is_folder(folder / WORK):
            raise Error(f"{folder} is unfinished: run its command again, for every rank if it has ranks")
        if (folder / "train" / MANIFEST).exists():
            raise Error(f"{folder} holds a mix: name one of its splits, such as {folder / 'train'}")
        raise Error(f"{folder} has no {MANIFEST}" if folder.is_dir() else f"{folder} is not a folder")
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).version) not in (1, VERSION):
            raise Error(
                f"{path} has version {version}, and this bytemill reads only versions 1 and {VERSION}"
            )
        return _without_passwords(msgspec.json.decode(data, type=Manifest))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Error(f"{path} is damaged, or not a manifest of bytemill: {error}") from error


def _without_passwords(manifest: Manifest) -> Manifest:
    """Gives each URL its public name. An earlier release stored user names and queries."""
    if (origins := manifest.origins) and origins.sources[0].path:
        manifest = replace(manifest, origins=replace(origins, sources=tuple(map(_public, origins.sources))))
    if not any("://" in input.path for input in manifest.inputs):
        return manifest
    inputs = tuple(replace(input, path=public_name(input.path)) for input in manifest.inputs)
    return replace(
        manifest, inputs=inputs, skipped_records=tuple(map(without_passwords, manifest.skipped_records))
    )


def _public(source: SourceFiles) -> SourceFiles:
    if "://" in source.root or any("://" in file for file in source.files):
        source = source.with_files([public_name(source.root + file) for file in source.files])
    return replace(source, path=public_name(source.path))


def whole_documents(shards: Sequence[Shard]) -> int:
    """How many documents end in these shards."""
    return sum(shard.ending for shard in shards)


def token_files(folder: Place) -> list[str]:
    """The names that a trainer's glob would take for shards."""
    return sorted(name for name in places.names_in(folder) if name.endswith(SUFFIXES) and name[0] != ".")
