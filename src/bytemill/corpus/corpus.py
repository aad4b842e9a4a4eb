"""A corpus: files of any supported kind, read as one stream of documents."""

import copy
import hashlib
import os
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from bytemill.corpus import members
from bytemill.corpus.batch import BATCH_SIZE, BadRecord, Batch, Cuts, empty_batch
from bytemill.corpus.formats import FORMATS, TEXT, Format, is_named_as_records, named_kind
from bytemill.corpus.opening.content import MOST_OPENED, Content, open_content
from bytemill.corpus.selection.choosing import Reason, Selection
from bytemill.corpus.settings import Chats, OnError, Settings
from bytemill.corpus.skipping import log_skipped, valid_only
from bytemill.corpus.units import Unit, plan
from bytemill.corpus.versions import version_of
from bytemill.digests import stable_json
from bytemill.errors import Error, InvalidTextError, option
from bytemill.storage.listing import File, Part

_Path = str | os.PathLike[str]


class Corpus:
    """Files, folders, globs, URLs or "-" for standard input, iterated as `str` documents.

    A text file is one document, or is split at `separator`. JSON Lines, JSON arrays, CSV, TSV, Parquet and
    Arrow files hold a document in each record's `field`, which is "text" by default and may be nested
    ("meta.body"). Each file is read by its own format and compression, unless `format` names one for all.
    A chat without that field gives what is said in it, a message on each line.
    A bad record raises an `Error`; with `on_error="skip"` it is logged, counted in `skipped`, and left out.

    A folder that holds several splits of a dataset is refused until `split` names one, or "all". `exclude`
    takes globs of files and folders to leave out. These, a dataset's card and other bookkeeping, and what
    bytemill wrote are listed in `left_out`. A file that several paths lead to is read once.
    """

    def __init__(
        self,
        paths: _Path | Iterable[_Path],
        *,
        separator: str | bytes | None = None,
        field: str | None = None,
        on_error: OnError = "raise",
        encoding: str | None = None,
        format: str | None = None,
        split: str | None = None,
        exclude: _Path | Iterable[_Path] = (),
    ) -> None:
        selection = Selection(format, split, _listed(exclude))
        self._open(_listed(paths), selection, Settings.of(separator, field, on_error, encoding, format))
        _refuse_unused_options([self], selection)

    @classmethod
    def several(
        cls, groups: Iterable[Sequence[str]], settings: Settings, split: str | None, exclude: Sequence[str]
    ) -> list["Corpus"]:
        """Internal. Returns a corpus for each group of paths. An option has to apply to only one of them."""
        selection, corpora = Selection(settings.format, split, exclude), []
        for paths in groups:
            corpora.append(cls.__new__(cls))
            corpora[-1]._open(paths, selection, settings)
        if corpora:
            _refuse_unused_options(corpora, selection)
        return corpora

    def _open(self, paths: Sequence[str], selection: Selection, settings: Settings) -> None:
        self.settings = settings
        self._sources, self._reasons = selection.choose(paths)
        self.files = tuple(file for _, files in self._sources for file in files)
        self.left_out = tuple(self._reasons)
        self._skipped = [0]  # Copies that differ only in their settings count together.
        self._drained: set[File] = set()

    def __repr__(self) -> str:
        more = f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else ""
        return f"<Corpus of {self.files[0].name!r}{more}>" if self.files else "<Corpus of no files>"

    def __iter__(self) -> Iterator[str]:
        for batch in self.batches(read_ahead=False):
            data = batch.data.data
            for document, (start, end) in enumerate(
                zip(batch.starts.tolist(), batch.ends.tolist(), strict=True)
            ):
                try:
                    text = str(data[start:end], "utf-8")
                except UnicodeDecodeError as error:
                    raise self.explain(InvalidTextError(document, error.start), batch) from None
                yield text

    @property
    def skipped(self) -> int:
        """The bad records left out since the last pass over the whole corpus began."""
        return self._skipped[0]

    @property
    def size(self) -> int | None:
        """Bytes on disk, or None if some of the corpus comes from a pipe."""
        sizes = [file.size for file in self.files if file.size is not None]
        return sum(sizes) if len(sizes) == len(self.files) else None

    def describe(self) -> str:
        """Returns what the corpus holds, such as "3 JSON Lines files (zstd), 1 text file"."""
        kinds: Counter[tuple[str, str | None]] = Counter()
        for file in self.files:
            format, compression = self._kind(file)
            noun = "stream" if file.size is None else f"{format.title if format else 'other'} file"
            kinds[noun, compression] += 1
        return ", ".join(
            f"{count:,} {noun}{'s' if count > 1 else ''}" + (f" ({compression})" if compression else "")
            for (noun, compression), count in kinds.items()
        )

    def formats(self) -> Iterator[Format | None]:
        """Internal. Yields each file's format, or None where that is not known until the file is read."""
        return (self._kind(file)[0] for file in self.files)

    def why_left_out(self, file: File) -> Reason:
        """Internal. Returns why a file is in `left_out`."""
        return self._reasons[file]

    def fingerprint(self) -> str:
        """Returns a digest of the settings and each file's place, size and time. A pipe's never repeats."""
        files = [(os.fsencode(file.location), file.size, file.stamp) for file in self.files]
        salt = os.urandom(16) if self.size is None else b""
        job = [self.settings, files, *self.reading_version().values()]
        return hashlib.sha256(stable_json(job) + salt).hexdigest()

    def reading_version(self) -> dict[str, int]:
        """Returns what a job stores to tell by which rules its files were read. See `corpus.versions`."""
        version = max(version_of(self.files, self.settings), 3 if self._gives_text_of_chats() else 1)
        return {"reading_version": version} if version > 1 else {}

    def check_unchanged(self) -> None:
        """Raises an error if a file has changed since it was listed. A job calls this before it finishes."""
        for file in self.files:
            if file.was_rewritten():
                raise Error(
                    f"{file.name} has changed since the corpus was opened, so the result would not be of "
                    "what it holds now; run again once nothing is writing to it"
                )

    def units(self, size: int, *, whole_documents: bool = False) -> list[Unit]:
        """Returns units of about `size` bytes on disk. Compressed files, CSV, Arrow and pipes stay whole.

        Unless `whole_documents`, a text file that is one document is split too, at the `cuts` that its
        units are later read with.
        """
        if size < 1:
            raise Error(f"the size of a work unit must be positive, not {size}")
        settings = self.settings
        text_splits = bool(settings.separator) or not (whole_documents or settings.on_error == "skip")

        def splittable(file: File) -> bool:
            if named_kind(file)[1]:
                return False
            with open_content(file, settings) as content:
                return (
                    content.seekable
                    and content.format.splittable
                    and (content.format is not TEXT or text_splits)
                )

        return plan(self.files, size, splittable)

    def batches(
        self,
        cuts: Cuts | None = None,
        *,
        size: int = BATCH_SIZE,
        unit: Unit | None = None,
        read_ahead: bool = True,
        threads: int = 1,
        most_decompressors: int = members.MOST_THREADS,
    ) -> Generator[Batch, None, None]:
        """Yields the corpus, or one unit of it, in batches of about `size` bytes.

        With `cuts`, a long text is spread over batches; without, each document is whole. With
        `read_ahead`, another thread prepares the next batch while the caller works on this one, and a
        third decompresses the text for the batch after that. `threads` is how many will work on a batch:
        for every four of them, one reads, and for every two, one decompresses a file of many members.
        """
        if unit is None:
            self._skipped[0] = 0
        parts = unit.parts if unit else tuple(map(Part, self.files))
        # A thread that waits on a pipe could not be interrupted.
        read_ahead = read_ahead and all(part.file.size is not None for part in parts)
        readers = -(-threads // 4)
        decompressors = max(1, min(threads // 2, most_decompressors)) if read_ahead else 0
        batches = (batch for part in parts for batch in self._read(part, cuts, size, decompressors, readers))
        if read_ahead:
            batches = _read_ahead(batches)
        for batch in batches:
            if batch.skipped:
                log_skipped(batch.skipped, self.skipped)
                self._skipped[0] += len(batch.skipped)
            yield batch
        if unit is None:
            self.check_unchanged()

    def narrowed(self, files: Iterable[File]) -> "Corpus":
        """Internal. Returns some of the files, read in the same way."""
        other = copy.copy(self)
        other.files, other._skipped = tuple(files), [self.skipped]
        return other

    def without(self, files: Collection[File]) -> "Corpus":
        """Internal. Returns the corpus as if these files had never been found."""
        other = self.narrowed(file for file in self.files if file not in files)
        other.left_out = tuple(file for file in self.left_out if file not in files)
        return other

    def by_source(self) -> Iterator[tuple[str, "Corpus"]]:
        """Internal. Yields each path that the corpus was made of, with a corpus of its files."""
        return ((path, self.narrowed(files)) for path, files in self._sources)

    def with_chats(self, chats: Chats) -> "Corpus":
        """Internal. Returns the same files, with another way of reading chats. See `Settings.chats`."""
        return self._with(chats=chats)

    def with_special_tokens(self, tokens: Iterable[str]) -> "Corpus":
        """Internal. Returns the same files, for a job that finds these tokens in the text by itself."""
        return self._with(special_tokens=frozenset(tokens))

    def _with(self, **settings: Any) -> "Corpus":
        other = copy.copy(self)
        other.settings = structs.replace(self.settings, **settings)
        return other

    def reject(self, batch: Batch, causes: dict[int, str]) -> Batch:
        """Internal. Treat some of a batch's documents as bad records: raise, or move them to `skipped`."""
        if not causes:
            return batch
        assert batch.blame is not None and batch.records is not None
        places = [batch.blame(int(batch.starts[document])) for document in causes]
        bad = tuple(
            self.settings.reject(BadRecord(place.file, place.place, cause))
            for place, cause in zip(places, causes.values(), strict=True)
        )
        log_skipped(bad, self.skipped)
        self._skipped[0] += len(bad)
        starts, ends, records = (
            np.delete(each, list(causes)) for each in (batch.starts, batch.ends, batch.records)
        )
        return replace(batch, starts=starts, ends=ends, records=records, skipped=(*batch.skipped, *bad))

    def explain(self, error: InvalidTextError, batch: Batch) -> Error:
        """Returns the same fault, by file, line and offset."""
        if batch.blame is None:
            return error
        return batch.blame(int(batch.starts[error.document]) + error.offset).error()

    def _kind(self, file: File) -> tuple[Format | None, str | None]:
        """Returns a file's format and compression, by name alone where opening each would be slow."""
        format, compression = (None, None) if file.size is None else named_kind(file)
        if file.size is not None and (len(self.files) <= MOST_OPENED or not (format or file.is_slow)):
            with open_content(file, self.settings) as content:
                return content.format, content.compression
        return FORMATS[self.settings.format] if self.settings.format else format, compression

    def _gives_text_of_chats(self) -> bool:
        """Returns whether the first file of records starts with a chat that is read as text."""
        kinds = ((file, named_kind(file)[0]) for file in self.files if file.size)
        first = next((file for file, format in kinds if format and format.holds_chats), None)
        if self.settings.chats != "text" or first is None:
            return False

        def first_record_passes(chats: Chats) -> bool:
            batches = self._with(chats=chats, on_error="raise")._read(Part(first), None, 1 << 12, 0, 1)
            with suppress(Error), closing(batches):
                return any(map(len, batches))
            return False

        return not first_record_passes("refused") and first_record_passes("text")

    def _read(
        self, part: Part, cuts: Cuts | None, size: int, decompressors: int, readers: int
    ) -> Generator[Batch, None, None]:
        file = part.file
        if file.is_pipe:
            if file in self._drained:
                raise Error(f"{file.name} can be read only once")
            self._drained.add(file)
        # Records do not end where parts do, but each part reports exactly its own size.
        left = part.size
        records_read = 0
        with open_content(file, self.settings, decompressors=decompressors) as content:
            batches = self._read_content(replace(content, readers=readers, cuts=cuts), part, size)
            for batch in valid_only(batches) if self.settings.on_error == "skip" else batches:
                file.check_unchanged(content.raw)
                progress = batch.progress if file.size is None else min(batch.progress, left)
                left -= progress
                records_read = max(records_read, batch.records_read)
                yield replace(batch, progress=progress, part=part, records_read=records_read)
        if left > 0:
            yield replace(empty_batch(progress=left), part=part, records_read=records_read)

    def _read_content(self, content: Content, part: Part, size: int) -> Iterable[Batch]:
        cause = content.why_not_text(self.settings)
        if self.settings.chats == "records" and content.stream.head and not content.format.holds_chats:
            cause = (
                cause
                or "chats are read from JSON Lines, JSON, Parquet and Arrow, and this file is none of those"
            )
        if cause:
            record = self.settings.reject(BadRecord(content.file.name, "", cause))
            return [] if part.start else [empty_batch(skipped=(record,))]
        return content.format.read(content, part, self.settings, size)


def _listed(paths: _Path | Iterable[_Path]) -> list[str]:
    return list(map(os.fsdecode, [paths] if isinstance(paths, str | bytes | os.PathLike) else paths))


def _refuse_unused_options(corpora: Sequence[Corpus], selection: Selection) -> None:
    selection.refuse_unused_options()
    settings = corpora[0].settings
    if settings.field == "text" or settings.format:
        return
    if any(is_named_as_records(file, None) for corpus in corpora for file in corpus.files):
        return
    if all(format is TEXT for corpus in corpora for format in corpus.formats()):
        raise Error(
            f"{option('field')} does not apply to text files, and the corpus has no others; if they hold "
            f"records, say which kind with {option('format', flag='--input-format')}"
        )


def _read_ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """Yields the same batches, each prepared by another thread while the caller works on the one before."""

    def gather() -> list[Batch]:
        """Small files go several at a time, since waking a thread costs as much as reading one."""
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            size += len(batch.data)
            if size >= BATCH_SIZE // 8 or len(group) == 8:
                break
        return group

    with ThreadPoolExecutor(1, "bytemill-read") as reader:
        group = gather()
        while group:
            coming = reader.submit(gather)
            yield from group
            group = coming.result()
