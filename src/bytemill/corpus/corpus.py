"""A corpus: files of any supported kind, read as one stream of documents."""

import copy
import hashlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from bytemill.corpus.batch import BATCH_SIZE, BadRecord, Batch, Cuts, Unparsed, empty_batch
from bytemill.corpus.formats import FORMATS, TEXT, Format, is_named_as_records, named_kind
from bytemill.corpus.opening.content import MOST_OPENED, Content, open_content
from bytemill.corpus.selection.choosing import Reason, Selection
from bytemill.corpus.settings import Chats, OnError, Settings
from bytemill.corpus.skipping import log_skipped, valid_only
from bytemill.corpus.small_files import read_small_files
from bytemill.corpus.units import Unit, plan, split
from bytemill.corpus.versions import version_of
from bytemill.digests import stable_json
from bytemill.errors import Error, InvalidTextError, option
from bytemill.storage.listing import File, Part

_Path = str | os.PathLike[str]
Lane = Generator[Batch | Unparsed, None, None]

# A local file that can be read from several places has a lane for so many bytes on disk. A table has few,
# since each reads its index again.
_LANE_SIZE = 128 << 20
_MOST_LANES_OF_TABLE = 64
_MOST_FILES_OF_LANE = 4096
_MOST_DECOMPRESSORS = 16
_LARGEST_SMALL_FILE = 4 << 20


class Corpus:
    """Files, folders, globs, URLs or "-" for standard input, iterated as `str` documents.

    A text file is one document, or is split at `separator`. JSON Lines, JSON arrays, CSV, TSV, Parquet and
    Arrow files hold a document in each record's `field`, which is "text" by default and may be nested
    ("meta.body"). Of several ("text,content"), the first that a record has counts.
    Each file is read by its own format and compression, unless `format` names one for all.
    A chat without that field gives what is said in it, a message on each line.
    A bad record raises an `Error`; with `on_error="skip"` it is logged, counted in `skipped`, and left out.

    Files of several splits of a dataset are refused until `split` names one, or "all". `exclude`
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
        selection = Selection(
            Settings.of(separator, field, on_error, encoding, format), split, _listed(exclude)
        )
        self._open(_listed(paths), selection)
        _refuse_unused_options([self], selection)

    @classmethod
    def several(
        cls,
        groups: Iterable[Sequence[str]],
        settings: Settings,
        split: str | None,
        exclude: Sequence[str],
        *,
        apart: bool = False,
    ) -> list["Corpus"]:
        """Internal. Returns a corpus for each group of paths. An option has to apply to only one of them."""
        selection, corpora = Selection(settings, split, exclude, apart=apart), []
        for paths in groups:
            corpora.append(cls.__new__(cls))
            corpora[-1]._open(paths, selection)
        if corpora:
            _refuse_unused_options(corpora, selection)
        return corpora

    def _open(self, paths: Sequence[str], selection: Selection) -> None:
        self.settings = selection.settings
        self._sources, self._reasons = selection.choose(paths)
        self.files = tuple(file for _, files in self._sources for file in files)
        self.left_out = tuple(self._reasons)
        self._skipped = [0]  # Copies that differ only in their settings count together.
        self._size: tuple[object, int | None] = None, None
        self._drained: set[File] = set()
        # Internal. Each file's batches go through this, so that a job can look into a pipe as it passes.
        self.watch: Callable[[Iterable[Batch | Unparsed]], Iterable[Batch | Unparsed]] = iter

    def __repr__(self) -> str:
        more = f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else ""
        return f"<Corpus of {self.files[0].name!r}{more}>" if self.files else "<Corpus of no files>"

    def __iter__(self) -> Iterator[str]:
        for batch in self.batches():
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
        if self._size[0] is not self.files:  # Each unit of a job asks, and there may be millions of files.
            sizes = [file.size for file in self.files if file.size is not None]
            self._size = self.files, sum(sizes) if len(sizes) == len(self.files) else None
        return self._size[1]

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
        return plan(self.files, size, lambda file: self._split_format(file, not whole_documents) is not None)

    def batches(
        self, cuts: Cuts | None = None, *, size: int = BATCH_SIZE, unit: Unit | None = None
    ) -> Generator[Batch, None, None]:
        """Yields the corpus, or one unit of it, in batches of about `size` bytes. Jobs use `Driver`.

        With `cuts`, a long text is spread over batches; without, each document is whole.
        """
        for lane in self.lanes(cuts, size, unit):
            with closing(lane):
                for item in lane:
                    batch = item.parsed()
                    self.note_skipped(batch.skipped)
                    yield batch
        if unit is None:
            self.check_unchanged()

    def lanes(self, cuts: Cuts | None, size: int, unit: Unit | None, threads: int = 1) -> Iterator[Lane]:
        """Internal. Begins a pass, and yields its runs of batches, each of which can be read on its own.

        They depend on the corpus and `size` alone, so that any number of threads meets the same error first.
        """
        if unit is None:
            self._skipped[0] = 0
        read = partial(self._read, cuts=cuts, size=size)
        small: list[File] = []
        room, total = size, (unit.size if unit else self.size) or sys.maxsize
        for part in unit.parts if unit else map(Part, self.files):
            file, length = part.file, part.file.size
            is_small = (
                length is not None
                and length <= min(size // 2, _LARGEST_SMALL_FILE)
                and not (part.start or part.stop or file.is_slow)
            )
            if small and not (is_small and room > 0 and len(small) < _MOST_FILES_OF_LANE):
                yield read_small_files(small, self.settings, lambda file: read(Part(file)))
                small, room = [], size
            if is_small:
                small.append(file)
                room -= length or 0
            elif (
                part.size > _LANE_SIZE
                and not file.is_slow
                and (format := self._split_format(file, getattr(cuts, "has_cuts", bool(cuts))))
            ):
                count = -(-part.size // _LANE_SIZE)
                yield from map(
                    read, split(part, min(8 * count, _MOST_LANES_OF_TABLE) if format.mark else count)
                )
            else:
                # A file that is much of the work would leave threads idle behind its one decompressor.
                share = threads if length is None else round(threads * length / total)
                yield read(part, threads=max(1, min(share // 2, _MOST_DECOMPRESSORS)))
        if small:
            yield read_small_files(small, self.settings, lambda file: read(Part(file)))

    def note_skipped(self, records: tuple[BadRecord, ...]) -> None:
        """Internal. Logs and counts records that are left out."""
        if records:
            log_skipped(records, self.skipped)
            self._skipped[0] += len(records)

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

    def with_kept(self, names: Sequence[str]) -> "Corpus":
        """Internal. Returns the same files, whose batches have these fields in `kept`."""
        return self._with(keep=tuple(names))

    def _with(self, **settings: Any) -> "Corpus":
        other = copy.copy(self)
        other.settings = structs.replace(self.settings, **settings)
        return other

    def reject(self, batch: Batch, causes: dict[int, str]) -> Batch:
        """Internal. Raises an error for these documents, or adds them to `skipped` and returns the others."""
        if not causes:
            return batch
        assert batch.blame is not None
        places = [batch.blame(int(batch.starts[document])) for document in causes]
        batch.skipped += tuple(
            self.settings.reject(BadRecord(place.file, place.place, cause))
            for place, cause in zip(places, causes.values(), strict=True)
        )
        return batch.only(np.delete(np.arange(len(batch)), list(causes)))

    def explain(self, error: InvalidTextError, batch: Batch) -> Error:
        """Returns the same fault, by file, line and offset."""
        if batch.blame is None:
            return error
        bad = batch.blame(int(batch.starts[error.document]) + error.offset)
        return structs.replace(bad, cause=error.cause or bad.cause).error()

    def _split_format(self, file: File, has_cuts: bool) -> Format | None:
        """Returns a file's format if its parts can be read on their own, and otherwise None."""
        if named_kind(file)[1]:
            return None
        text_splits = self.settings.separator or (has_cuts and self.settings.on_error != "skip")
        with open_content(file, self.settings) as content:
            format = content.format
            return (
                format
                if content.seekable and format.splittable and (format is not TEXT or text_splits)
                else None
            )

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
            batches = self._with(chats=chats, on_error="raise")._read(Part(first), None, 1 << 12)
            with suppress(Error), closing(batches):
                return any(len(each.parsed()) for each in batches)
            return False

        return not first_record_passes("refused") and first_record_passes("text")

    def _read(self, part: Part, cuts: Cuts | None, size: int, threads: int = 1) -> Lane:
        file = part.file
        if file.is_pipe:
            if file in self._drained:
                raise Error(f"{file.name} can be read only once")
            self._drained.add(file)
        # Records do not end where parts do, but each part reports exactly its own size.
        left = part.size
        with open_content(file, self.settings, cuts, threads) as content:
            batches = self.watch(self._read_content(content, part, size))
            for batch in valid_only(batches) if self.settings.on_error == "skip" else batches:
                file.check_unchanged(content.raw)
                if file.size is not None:
                    batch.progress = min(batch.progress, left)
                left -= batch.progress
                batch.files = (file,)
                yield batch
        if left > 0:
            yield structs.replace(empty_batch(progress=left), files=(file,))

    def _read_content(self, content: Content, part: Part, size: int) -> Iterable[Batch | Unparsed]:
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
