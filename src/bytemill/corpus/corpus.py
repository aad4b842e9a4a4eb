"""A corpus: files of any supported kind, read as one stream of documents."""

import copy
import glob
import hashlib
import os
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import islice

import numpy as np
from msgspec import structs

from bytemill.corpus import members
from bytemill.corpus.batch import BATCH_SIZE, BadRecord, Batch, Cuts, empty_batch
from bytemill.corpus.formats import named_kind, suffixes
from bytemill.corpus.notices import Notices, log_skipped
from bytemill.corpus.opening.content import Content, open_content, why_not_text
from bytemill.corpus.readers.json_arrays import is_array
from bytemill.corpus.readers.jsonl import read_jsonl
from bytemill.corpus.readers.text import read_text
from bytemill.corpus.selection.bookkeeping import find_bookkeeping
from bytemill.corpus.settings import Chats, Format, OnError, Settings
from bytemill.corpus.skipping import valid_only
from bytemill.corpus.units import Unit, plan
from bytemill.digests import stable_json
from bytemill.errors import Error, InvalidTextError
from bytemill.storage.listing import File, Part, find_files, is_named, repeated
from bytemill.storage.record import find_own_output
from bytemill.storage.urls import without_passwords

_Path = str | os.PathLike[str]
# Looking into every file of a larger corpus would hold up the start.
_MOST_OPENED = 100
_VERSION_1 = "a dataset's card and other bookkeeping are documents, CSV is text, and JSON is read by lines"
_OUTPUT_IS_READ = "what other jobs wrote into the corpus's folder is input"
_FORMAT_NAMES = {
    "text": "text",
    "jsonl": "JSON Lines",
    "csv": "CSV",
    "tsv": "TSV",
    "parquet": "Parquet",
    "arrow": "Arrow",
}


class Corpus:
    """Files, folders, globs, URLs or "-" for standard input, iterated as `str` documents.

    A text file is one document, or is split at `separator`. JSON Lines, JSON arrays, CSV, TSV, Parquet and
    Arrow files hold a document in each record's `field`, which is "text" by default and may be nested
    ("meta.body"). Each file is read by its own format and compression, unless `format` names one for all.
    A chat without that field gives what is said in it, a message on each line.
    A bad record raises an `Error`; with `on_error="skip"` it is logged, counted in `skipped`, and left out.
    The files that only describe a dataset, such as its card, are listed in `left_out`, and are not read.
    So are the shards, checkpoints and tallies that bytemill wrote into a folder.
    """

    def __init__(
        self,
        paths: _Path | Iterable[_Path],
        *,
        separator: str | bytes | None = None,
        field: str | None = None,
        on_error: OnError = "raise",
        encoding: str | None = None,
        format: Format | None = None,
    ) -> None:
        if isinstance(separator, str):
            separator = separator.encode("utf-8", "surrogateescape")
        self.settings = Settings(
            separator, "text" if field is None else field, on_error, encoding, format, field is not None
        )
        listed = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
        if not listed:
            raise Error("the corpus names no files")
        # Every file that was found, with whether it is read.
        self._found: list[tuple[File, bool]] = []
        # Each path as it was given, with how many of the files that are read it stands for.
        self._sources: list[tuple[str, int]] = []
        listings = [(path, find_files(path)) for path in map(os.fsdecode, listed)]
        outputs = [set() if is_named(files[0], path) else find_own_output(files) for path, files in listings]
        if sum(map(len, outputs)) == sum(len(files) for _, files in listings):
            outputs = [set() for _ in listings]  # there is nothing else, so these were meant
        # Internal. Those of the files that are left out which bytemill wrote.
        self.own_output = frozenset[File]().union(*outputs)
        for (path, files), ours in zip(listings, outputs, strict=True):
            theirs = [file for file in files if file not in ours] if ours else files
            unread = ours | find_bookkeeping(theirs, format, whole_folder=not glob.has_magic(path))
            self._found += [(file, file not in unread) for file in files]
            self._sources.append((without_passwords(path), sum(f not in unread for f in files)))
        self.files = tuple(file for file, is_read in self._found if is_read)
        self.left_out = tuple(file for file, is_read in self._found if not is_read)
        self._notices = Notices()
        # The bad records left out since the last pass over the whole corpus began.
        self.skipped = 0
        self._drained: set[File] = set()
        if repeats := repeated(self.files):
            first, again = repeats[0]
            alias = f", also as {again.name}" * (again.name != first.name)
            more = f" ({len(repeats):,} repeats of files in all)" * (len(repeats) > 1)
            self._notices.warn("repeated", first.name, f"is read more than once{alias}{more}")

    def __setstate__(self, state: dict[str, object]) -> None:
        """A pickle from bytemill 0.1 lacks some attributes."""
        lacking = {"left_out": (), "own_output": frozenset(), "_found": [], "_notices": Notices()}
        self.__dict__.update(lacking | state)

    def __repr__(self) -> str:
        more = f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else ""
        return f"<Corpus of {self.files[0].name!r}{more}>"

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
    def size(self) -> int | None:
        """Bytes on disk, or None if some of the corpus comes from a pipe."""
        sizes = [file.size for file in self.files if file.size is not None]
        return sum(sizes) if len(sizes) == len(self.files) else None

    def describe(self) -> str:
        """What the corpus holds, such as "3 JSON Lines files (zstd), 1 text file"."""
        kinds = Counter(map(self._kind, self.files))
        return ", ".join(
            f"{count:,} {name}{'s' * (count > 1)}" + (f" ({compression})" if compression else "")
            for (name, compression), count in kinds.items()
        )

    def fingerprint(self) -> str:
        """Changes when the settings do, or a file's place, size or time. A pipe's is never the same."""
        files = [(os.fsencode(file.location), file.size, file.stamp) for file in self.files]
        salt = os.urandom(16) if self.size is None else b""
        job = [self.settings, files, *self.reading_version().values()]
        return hashlib.sha256(stable_json(job) + salt).hexdigest()

    def reading_version(self) -> dict[str, int]:
        """What a job has to store beside its files and options, to tell by which rules they were read.

        It is empty where version 1, which stored nothing, reads the files alike.
        """
        settings = self.settings
        if settings.version == 1:
            return {}
        has_csv = not settings.format and any(named_kind(file)[0] in ("csv", "tsv") for file in self.files)
        json_files = [file for file in self.files if "json" in suffixes(file) and file.size is not None]
        if has_csv or len(json_files) > _MOST_OPENED or any(_holds_array(f, settings) for f in json_files):
            return {"reading_version": settings.version}
        return {}

    def as_begun(self, matches: Callable[["Corpus"], bool]) -> "Corpus":
        """The corpus to resume a stored job with. `matches` tells whether the job was begun with a corpus.

        That is this one, unless the job was begun under version 1 of the rules, which read bookkeeping as
        documents and CSV as text, or with bytemill's own output among its inputs. Such a job is finished as
        it began, so that its parts fit together.
        """
        if not (self.left_out or self.reading_version()) or matches(self):
            return self
        ours = self.own_output.intersection(self.left_out)
        ways = [(1, set(self.left_out) - ours)]
        ways += [(1, set(self.left_out)), (self.settings.version, set(ours))] if ours else []
        for version, also_read in ways:
            earlier = self._also_reading(also_read)
            earlier.settings = structs.replace(self.settings, version=version)
            if matches(earlier):
                rules = [_VERSION_1] * (version == 1) + [_OUTPUT_IS_READ] * bool(ours & also_read)
                self._notices.warn(
                    "version",
                    "this job",
                    f"was begun by an earlier bytemill, and keeps its way of reading: {'; '.join(rules)}. "
                    "Start afresh to change that",
                )
                return earlier
        return self

    def _also_reading(self, left_out: set[File]) -> "Corpus":
        other = copy.copy(self)
        if left_out:
            kept = set(self.files)  # a caller may have narrowed them
            other.files = tuple(f for f, is_read in self._found if f in (kept if is_read else left_out))
            other.left_out = tuple(file for file in self.left_out if file not in left_out)
        return other

    def warn_of_rewritten_files(self) -> None:
        """For the end of a job. A change to a file that is being read, or is yet to be, is an error."""
        for file in self.files:
            if file.was_rewritten():
                self._notices.warn(
                    "rewritten",
                    file.name,
                    "has changed during the run; the result is of its earlier contents",
                )

    def units(self, size: int, *, whole_documents: bool = False) -> list[Unit]:
        """Units of about `size` bytes on disk. Compressed files, CSV, Arrow and pipes stay whole.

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
                splits = text_splits if content.format == "text" else content.format in ("jsonl", "parquet")
                return content.seekable and splits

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
        """The corpus, or one unit of it, in batches of about `size` bytes.

        With `cuts`, a long text is spread over batches; without, each document is whole. With
        `read_ahead`, another thread prepares the next batch while the caller works on this one, and a
        third decompresses the text for the batch after that. `threads` is how many will work on a batch:
        for every four of them, one reads, and for every two, one decompresses a file of many members.
        """
        if unit is None:
            self.skipped = 0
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
                self.skipped += len(batch.skipped)
            yield batch
        if unit is None:
            self.warn_of_rewritten_files()

    def narrowed(self, files: Iterable[File]) -> "Corpus":
        """Internal. Some of the files, read in the same way."""
        other = copy.copy(self)
        other.files = tuple(files)
        return other

    def without(self, files: Collection[File]) -> "Corpus":
        """Internal. The corpus as if these files had never been found, so that `as_begun` adds none back."""
        other = self.narrowed(file for file in self.files if file not in files)
        other.left_out = tuple(file for file in self.left_out if file not in files)
        return other

    def by_source(self) -> Iterator[tuple[str, "Corpus"]]:
        """Internal. Each path that the corpus was made of, with a corpus of its files."""
        files = iter(self.files)
        return ((path, self.narrowed(islice(files, count))) for path, count in self._sources)

    def with_chats(self, chats: Chats) -> "Corpus":
        """Internal. The same files, with another way of reading chats. See `Settings.chats`."""
        other = copy.copy(self)
        other.settings = structs.replace(self.settings, chats=chats)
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
        self.skipped += len(bad)
        starts, ends, records = (
            np.delete(each, list(causes)) for each in (batch.starts, batch.ends, batch.records)
        )
        return replace(batch, starts=starts, ends=ends, records=records, skipped=(*batch.skipped, *bad))

    def explain(self, error: InvalidTextError, batch: Batch) -> Error:
        """The same fault, by file, line and offset."""
        if batch.blame is None:
            return error
        return batch.blame(int(batch.starts[error.document]) + error.offset).error()

    def _kind(self, file: File) -> tuple[str, str | None]:
        if file.size is None:
            return "stream", None
        format, compression = named_kind(file)
        if len(self.files) <= _MOST_OPENED or (format is None and not file.remote):
            with open_content(file, self.settings) as content:
                format, compression = content.format, content.compression
                if format == "jsonl" and is_array(content.stream.head):
                    return "JSON file", compression
        format = self.settings.format or format
        return f"{_FORMAT_NAMES[format]} file" if format else "other file", compression

    def _read(
        self, part: Part, cuts: Cuts | None, size: int, decompressors: int, readers: int
    ) -> Iterator[Batch]:
        file = part.file
        if file.size is None and not file.remote:
            if file in self._drained:
                raise Error(f"{file.name} can be read only once")
            self._drained.add(file)
        # Records do not end where parts do, but each part reports exactly its own size.
        left = part.size
        records_read = 0
        with open_content(file, self.settings, decompressors=decompressors) as content:
            if content.doubt:
                self._notices.warn(content.doubt[:16], file.name, content.doubt)
            batches = self._read_content(replace(content, readers=readers), part, cuts, size)
            for batch in valid_only(batches) if self.settings.on_error == "skip" else batches:
                file.check_unchanged(content.raw)
                progress = batch.progress if file.size is None else min(batch.progress, left)
                left -= progress
                records_read = max(records_read, batch.records_read)
                yield replace(batch, progress=progress, part=part, records_read=records_read)
        if left > 0:
            yield replace(empty_batch(progress=left), part=part, records_read=records_read)

    def _read_content(self, content: Content, part: Part, cuts: Cuts | None, size: int) -> Iterable[Batch]:
        if content.format in ("parquet", "arrow"):
            from bytemill.corpus.readers.tables import read_table  # loads pyarrow

            return read_table(content, part, self.settings, size)
        cause = why_not_text(content.stream.head, self.settings)
        if (
            not cause
            and self.settings.chats == "records"
            and content.format != "jsonl"
            and content.stream.head
        ):
            cause = "chats are read from JSON Lines, JSON, Parquet and Arrow, and this file is none of those"
        if cause:
            record = self.settings.reject(BadRecord(content.file.name, "", cause))
            return [] if part.start else [empty_batch(skipped=(record,))]
        if content.format == "jsonl":
            return read_jsonl(content, part, self.settings, size)
        if content.format in ("csv", "tsv"):
            from bytemill.corpus.readers.csv import read_csv  # loads pyarrow

            return read_csv(content, self.settings, size, self._notices)
        return read_text(content, part, self.settings, cuts, size, self._notices)


@lru_cache(_MOST_OPENED)
def _holds_array(file: File, settings: Settings) -> bool:
    with open_content(file, settings) as content:
        return content.format == "jsonl" and is_array(content.stream.head)


def _read_ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """The same batches, each prepared by another thread while the caller works on the one before."""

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
