"""The folders of shards that a mix or a pack reads, as one array of tokens and a list of documents each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.digests import key
from bytemill.errors import Error
from bytemill.jobs.runner import Worker
from bytemill.mixing.copying import SourceTokens
from bytemill.mixing.file_array import ArrayFile, FileArray
from bytemill.mixing.hashing import hash_documents
from bytemill.mixing.lists import LENGTH, ORIGIN, START, DocumentList, Planner, units_of_shards
from bytemill.shards import kept_tokenizer, origins
from bytemill.shards.formats import FORMATS
from bytemill.shards.manifest import Input, LeftOut, Manifest, Origins, Pieces, read_manifest
from bytemill.shards.reader import Shards, documents_ending_in
from bytemill.storage.names import storable
from bytemill.storage.places import stored_name

if TYPE_CHECKING:
    from bytemill.mixing.conditions import Condition
    from bytemill.mixing.field_rows import FieldRows


class Sources:
    def __init__(self, opened: Sequence[Shards]) -> None:
        self.opened = opened
        self.manifests = [source.manifest for source in opened]
        self._files = [origins.sources_of(source.folder, source.manifest) for source in opened]
        self.have_origins = any(manifest.origins for manifest in self.manifests)
        self.have_masks = any(manifest.has_masks for manifest in self.manifests)
        self.keep = list(dict.fromkeys(name for manifest in self.manifests for name in manifest.keep))
        self.first_tokens = list(accumulate((manifest.tokens for manifest in self.manifests), initial=0))
        self._first_origins = list(accumulate(map(origins.span_of, self._files), initial=0))
        self._field_rows: FieldRows | None = None
        # The source whose tokenizer is kept. That of chats has their template.
        self.keeper = max(opened, key=lambda s: (s.manifest.tokenizer is not None, s.manifest.has_masks))

    def inputs(self) -> tuple[Input, ...]:
        """Returns the sources as a manifest lists them."""
        return tuple(
            Input(
                storable(stored_name(source.folder)),
                sum(file.size for shard in source.manifest.shards for file in shard.files.values()),
                key(source.manifest.shards),
            )
            for source in self.opened
        )

    def origins(self, shards: int) -> Origins | None:
        return origins.drawn_from(list(chain(*self._files)), shards) if self.have_origins else None

    @cached_property
    def tokenizer_files(self) -> dict[str, bytes]:
        return kept_tokenizer.kept_files(self.keeper.folder, self.keeper.manifest)

    def tokens(self, dtype: str) -> SourceTokens:
        ids, masks = [], []
        for source in self.opened:
            manifest = source.manifest
            stored, header = np.dtype(manifest.dtype), FORMATS[manifest.format].header_size
            for number, shard in enumerate(manifest.shards):
                ids.append(ArrayFile(source.path(number), shard.tokens, stored, header))
                mask = source.mask_path(number) if manifest.has_masks else None
                masks.append(ArrayFile(mask, shard.tokens, np.dtype(bool)))
        return SourceTokens(FileArray(ids, dtype), FileArray(masks, bool) if self.have_masks else None)

    def ids_only(self) -> SourceTokens:
        """Returns the ids as uint32, to be looked at."""
        return replace(self.tokens("uint32"), masks=None)

    def to_copy(self, dtype: str, planner: Planner) -> SourceTokens:
        """Returns the tokens with their fields. Call it only once `listed` has checked the files."""
        if self.keep and not self._field_rows:
            from bytemill.mixing.field_rows import FieldRows  # It loads pyarrow.

            self._field_rows = FieldRows(planner, self.opened, self._first_origins)
        return replace(self.tokens(dtype), fields=self._field_rows)

    def listed(
        self,
        planner: Planner,
        hash_seed: int | None = None,
        whole_only: bool = False,
        conditions: "Sequence[Condition | None]" = (),
    ) -> tuple[list[DocumentList], list[LeftOut]]:
        """Checks every file, and lists each source's documents, with their hashes if there is a seed.

        With `whole_only`, the document that an earlier mix has cut is left out. So is any that fails its
        source's condition.
        """
        self.tokenizer_files  # noqa: B018 (checked now, while no old output has been deleted)
        lister = _Lister(
            self.opened,
            self.first_tokens,
            self._first_origins,
            list(accumulate(map(len, self.opened), initial=0)) if self.keep else None,
            conditions or [None] * len(self.opened),
            [whole_only and pieces_in(manifest) == "last" for manifest in self.manifests],
            hash_seed,
            self.tokens("uint32").ids,
        )
        lists = planner.run("checking the sources", lister, units_of_shards("listed", self.opened))
        left_out = []
        for number, (manifest, listed) in enumerate(zip(self.manifests, lists, strict=True)):
            failed = LeftOut(number, "where", listed.count("failed"), listed.count("failed tokens"))
            if listed.documents + failed.documents < manifest.documents:
                tokens = manifest.tokens - listed.tokens - failed.tokens
                left_out.append(LeftOut(number, "cut by an earlier mix", 1, tokens))
            if failed.documents:
                left_out.append(failed)
        return lists, left_out

    def check_unchanged(self) -> None:
        """Raises an error if a source was replaced while it was read. An append changes no shard."""
        for source in self.opened:
            shards = source.manifest.shards
            if read_manifest(source.folder).shards[: len(shards)] != shards:
                raise Error(f"{source.folder} was written again while it was being read")


@dataclass(frozen=True)
class _Lister:
    """Checks the files of one shard, and lists the documents that end in it."""

    sources: Sequence[Shards]
    first_tokens: Sequence[int]
    first_origins: Sequence[int]
    first_documents: Sequence[int] | None  # With these, rows have numbers for origins: see field_rows.py.
    conditions: "Sequence[Condition | None]"
    drops_last: Sequence[bool]
    hash_seed: int | None
    ids: FileArray

    def __call__(self, work: tuple[int, int], worker: Worker, counts: Counter[str]) -> Iterator[Offsets]:
        number, shard = work
        source = self.sources[number]
        if faults := source.manifest.shards[shard].faults(source.folder):
            raise Error("\n  ".join([f"{source.folder} does not match its manifest:", *faults]))
        condition, done = self.conditions[number], source.first_document(shard)
        verdicts = _Verdicts(condition.verdicts(shard)) if condition else None
        for rows in documents_ending_in(source, shard):
            if self.drops_last[number]:
                rows = rows[rows[:, START] + rows[:, LENGTH] < source.manifest.tokens]
            if number:
                rows[:, START] += self.first_tokens[number]
                rows[:, ORIGIN] += self.first_origins[number]
            if self.first_documents:
                rows[:, ORIGIN] = self.first_documents[number] + np.arange(done, done := done + len(rows))
            if self.hash_seed is not None and len(rows):
                hashes = hash_documents(self.ids, rows, self.hash_seed, worker)
                rows = np.column_stack([rows, hashes.view(np.int64)])
            if verdicts:
                meets = verdicts.take(len(rows))
                counts["failed"] += len(rows) - int(meets.sum())
                counts["failed tokens"] += int(rows[:, LENGTH] @ ~meets)
                rows = rows.compress(meets, axis=0)
            yield rows


class _Verdicts:
    """Gives a condition's verdicts in blocks of another size than they come in."""

    def __init__(self, blocks: Iterator[NDArray[np.bool_]]) -> None:
        self._blocks, self._waiting = blocks, np.empty(0, bool)

    def take(self, count: int) -> NDArray[np.bool_]:
        while len(self._waiting) < count:
            self._waiting = np.append(self._waiting, next(self._blocks))
        taken, self._waiting = np.split(self._waiting, [count])
        return taken


def pieces_in(manifest: Manifest) -> Pieces:
    """Tells which of a folder's documents may be only a part of what `encode` wrote.

    A manifest says so only where its settings would lead to another answer.
    """
    settings = manifest.settings
    if manifest.pieces:
        return manifest.pieces
    if manifest.packing:
        return "any" if manifest.contents != "chats" or manifest.packing.cut else "none"
    if not manifest.input_tokens:
        return "none"  # It is no mix.
    encoded = {source.path for source in manifest.origins.sources} if manifest.origins else None
    if encoded and not encoded.issuperset(input.path for input in manifest.inputs):
        return "any"  # It is a mix of mixes or packs.
    if manifest.shards[0].name.startswith("validation"):
        has_set_size = settings["validation_tokens"]
    else:
        has_set_size = settings["tokens"] or settings["weights"]
    return "last" if has_set_size and manifest.contents != "chats" else "none"


def templates_in(manifest: Manifest) -> set[str]:
    """Returns the digests of the templates that a folder's chats were rendered with."""
    if not manifest.has_masks:
        return set()
    # The mixes and packs of 0.1.0 do not say. Those of the same sources have the same template.
    unknown = f"unknown-{key([input.stamp for input in manifest.inputs])}"
    digests: str | list[str] = manifest.settings.get("chat_template", unknown)
    return {digests} if isinstance(digests, str) else set(digests)


def template_settings(manifests: Sequence[Manifest]) -> dict[str, Any]:
    """Returns the setting that carries the sources' templates on: one digest, or a list of several."""
    digests = sorted(set().union(*map(templates_in, manifests)))
    return {"chat_template": digests[0] if len(digests) == 1 else digests} if digests else {}
