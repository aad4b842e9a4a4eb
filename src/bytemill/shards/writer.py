"""A stream of documents into numbered shards, each of which appears whole or not at all."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

import numpy as np
import xxhash
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.shards.formats import FORMATS, Contents, read_blocks
from bytemill.shards.manifest import MASK_SUFFIX, ORIGINS_SUFFIX, TEXTS_SUFFIX, Checksum, Job, Shard
from bytemill.shards.origins import OriginsWriter
from bytemill.shards.reader_needs import least_tokens
from bytemill.shards.texts import NO_TEXT, Remainders, joined
from bytemill.storage import places
from bytemill.storage.places import Place
from bytemill.support import platform

if TYPE_CHECKING:
    from bytemill.corpus.kept import Kept
    from bytemill.shards.fields import FieldsWriter

MOST_SHARDS = 100_000  # five digits, so that names sort in order

Mask = NDArray[np.bool_]


class Run(NamedTuple):
    """Some ids, and the documents that end among them. Any later ids belong to one that goes on."""

    ids: NDArray[Any]
    ends: Offsets
    origins: Offsets | None
    mask: Mask | None = None
    fields: "Kept | None" = None
    texts: Remainders | None = None  # It has a row for the document that goes on too.


class _Draft:
    """One shard, while it is written."""

    def __init__(self, job: Job, scratch: Path) -> None:
        self.job, self.format = job, FORMATS[job.format]
        self.dtype = np.dtype(job.dtype).newbyteorder("<")
        # The name is random, since a worker that Ray wrongly took for dead may be writing the same shard.
        self.stem = scratch / os.urandom(8).hex()
        self.ids = self.path(self.format.suffix).open("w+b")
        self.ids.seek(self.format.header_size)
        # Of the ids so far, and of those of whole documents, which are all that `hand_over` leaves.
        self.digest, self.digest_of_whole = xxhash.xxh3_128(), xxhash.xxh3_128()
        self.ends = cast(BinaryIO, tempfile.SpooledTemporaryFile(1 << 20, dir=str(scratch)))  # noqa: SIM115
        self.tokens = self.documents = self.last_end = 0
        self.beside: dict[str, BinaryIO | FieldsWriter] = {}  # further files, by their suffixes
        self.mask = self.file(MASK_SUFFIX) if job.has_masks else None
        self.origins: OriginsWriter | None = None
        self.fields: FieldsWriter | None = None
        if job.keep:
            from bytemill.shards import fields  # It loads pyarrow.

            self.fields = fields.FieldsWriter(self.path(job.fields_suffix), job.keep)
            self.beside[job.fields_suffix] = self.fields

    def path(self, suffix: str) -> Path:
        return Path(f"{self.stem}{suffix}.partial")

    def file(self, suffix: str) -> BinaryIO:
        if suffix not in self.beside:
            self.beside[suffix] = self.path(suffix).open("w+b")
        return cast(BinaryIO, self.beside[suffix])

    def append(self, run: Run, tokens: slice, documents: slice) -> None:
        """Adds some of a run's tokens, and the documents that end among them."""
        ids, ends = run.ids[tokens].astype(self.dtype, copy=False), run.ends[documents]
        self.ids.write(ids.data)
        whole = ends.item(-1) - tokens.start if len(ends) else 0
        if len(ends):
            self.digest.update(ids[:whole].data)
            self.digest_of_whole = self.digest.copy()
            self.ends.write((ends + (self.tokens - tokens.start)).astype("<i8", copy=False).data)
            self.documents, self.last_end = self.documents + len(ends), self.tokens + whole
        self.digest.update(ids[whole:].data)
        self.tokens += len(ids)
        if self.mask and run.mask is not None:
            self.mask.write(run.mask[tokens].data)
        if run.origins is not None:
            self.origins = self.origins or OriginsWriter(self.file(ORIGINS_SUFFIX))
            self.origins.add(run.origins[documents])
        if self.fields and run.fields is not None:
            self.fields.add(run.fields[documents])
        if run.texts is not None:
            self.file(TEXTS_SUFFIX).write(run.texts[documents].tobytes())

    def hand_over(self, other: "_Draft") -> None:
        """Moves the document that is not yet finished to the start of another shard."""
        position = self.format.header_size + self.last_end * self.dtype.itemsize
        for block in _cut_off(self.ids, position):
            other.ids.write(block)
            other.digest.update(block)
        self.digest = self.digest_of_whole
        if self.mask and other.mask:
            other.mask.writelines(_cut_off(self.mask, self.last_end))
        other.tokens, self.tokens = self.tokens - self.last_end, self.last_end

    def seal(self, name: str, tokenizer_name: str, unfinished_text: Remainders) -> Shard:
        if continues := self.tokens > self.last_end:
            self.ends.write(self.tokens.to_bytes(8, "little"))
            self.documents += 1
            if TEXTS_SUFFIX in self.beside:
                self.file(TEXTS_SUFFIX).write(unfinished_text.tobytes())

        def ends() -> Iterator[Offsets]:
            self.ends.seek(0)
            return read_blocks(self.ends)

        contents = Contents(tokenizer_name, self.job.dtype, self.tokens, self.documents, ends)
        self.ids.seek(0)
        self.ids.write(self.format.header(contents))
        if self.origins:
            self.origins.finish()
        if self.fields:
            self.fields.finish()
        for file in (self.ids, *self.beside.values()):
            file.close()
        with self.path(self.format.index_suffix).open("wb") as index:
            self.format.write_index(index, contents)
        extras = self.format.extras(contents)
        for suffix, data in extras.items():
            self.path(suffix).write_bytes(data)
        # The ids come last, so that whoever finds them finds their index too.
        suffixes = [self.format.index_suffix, *extras, *self.beside, self.format.suffix]
        files = {name + suffix: self._checksum(suffix) for suffix in suffixes}
        return Shard(name, self.tokens, self.documents, continues, files)

    def _checksum(self, suffix: str) -> Checksum:
        """A header is hashed first but written last, so ids that have one must be read again."""
        if suffix != self.format.suffix or self.format.header_size:
            return Checksum.of(self.path(suffix))
        return Checksum(self.tokens * self.dtype.itemsize, self.digest.hexdigest())

    def discard(self) -> None:
        for file in (self.ids, self.ends, *self.beside.values()):
            with suppress(OSError):  # Closing flushes, and the disk may be full.
                file.close()
        for path in self.stem.parent.glob(f"{self.stem.name}.*"):
            platform.remove(path)


def _cut_off(file: BinaryIO, start: int) -> Iterator[bytes]:
    """Yields the bytes from `start` on. The file is cut there once all have been taken."""
    file.seek(start)
    while block := file.read(1 << 19):
        yield block
    file.truncate(start)


class ShardWriter:
    """Writes `folder/PREFIX + NUMBER` for `numbers`, by way of `scratch`. Use it in a `with` block.

    A document is split only if it is longer than a shard, or to spare llm.c a tiny one, and where it is split
    does not depend on how the ids arrive. With `sizes`, each shard is instead filled with exactly so many
    tokens. `shards` are those already written. `record` is called with each new one just before it appears,
    and returns it with the files that are to be kept.
    """

    def __init__(
        self,
        job: Job,
        folder: Place,
        scratch: Path,
        prefix: str,
        *,
        numbers: range = range(MOST_SHARDS),
        tokenizer_name: str = "",
        shards: Sequence[Shard] = (),
        sizes: Sequence[int] | None = None,
        record: Callable[[Shard], Shard] = lambda shard: shard,
    ) -> None:
        self._job, self._folder, self._scratch, self._prefix = job, folder, scratch, prefix
        self._sizes, self._record = sizes, record
        self._numbers, self._tokenizer_name = numbers, tokenizer_name
        self.shards = list(shards)
        self._drafts = [_Draft(job, scratch)]
        self._unfinished_text = NO_TEXT  # of the document that goes on
        # So many tokens are held back, to see in time whether the last shard would have fewer.
        self._least = 0 if sizes else least_tokens(job)
        self._held, self._held_tokens = deque[Run](), 0

    def __enter__(self) -> "ShardWriter":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            while kind is None and self._held:
                self._add(self._held.popleft())
            if kind is None and (self._drafts[0].tokens or self._drafts[0].documents):
                self._publish(self._unfinished_text)
        finally:
            for draft in self._drafts:
                draft.discard()

    def write(self, run: Run) -> None:
        assert (run.mask is not None) == self._job.has_masks
        assert run.fields is not None or not (self._job.keep and len(run.ends))
        if (texts := run.texts) is not None and len(texts):
            texts[0] = joined(self._unfinished_text, texts[0])
            self._unfinished_text = texts[-1] if len(texts) > len(run.ends) else NO_TEXT
        self._held.append(run)
        self._held_tokens += len(run.ids)
        while self._held and self._held_tokens - len(self._held[0].ids) >= self._least:
            self._add(self._held.popleft())

    def _add(self, run: Run) -> None:
        start = first = 0
        while True:
            draft = self._drafts[0]
            size = self._sizes[len(self.shards)] if self._sizes else self._job.shard_size
            if size < (known := draft.tokens + self._held_tokens - start) < size + self._least:
                size = known - self._least
            stop = min(len(run.ids), start + size - draft.tokens)
            last = int(run.ends.searchsorted(stop, "right"))
            draft.append(run, slice(start, stop), slice(first, last))
            if stop == len(run.ids):
                self._held_tokens -= stop
                return
            start, first = stop, last
            self._drafts.append(_Draft(self._job, self._scratch))
            if draft.last_end > self._least and not self._sizes:
                draft.hand_over(self._drafts[1])
            self._publish(NO_TEXT)  # A part's text is counted with the last part that this writer gets.

    def beside(self, suffix: str) -> BinaryIO:
        """Returns one more file of the current shard. It is closed when the shard ends."""
        return self._drafts[0].file(suffix)

    def _publish(self, unfinished_text: Remainders) -> None:
        if len(self.shards) == len(self._numbers):
            raise Error(
                f"{option('shard_size')} is too small: it gives more than {MOST_SHARDS:,} shards in a row"
            )
        draft = self._drafts[0]
        own_name = f"{self._prefix}{self._numbers[len(self.shards)]:05}"
        shard = self._record(draft.seal(own_name, self._tokenizer_name, unfinished_text))
        for name in shard.files:
            places.publish(draft.path(name.removeprefix(shard.name)), self._folder / name)
        self.shards.append(shard)
        self._drafts.pop(0).ends.close()
