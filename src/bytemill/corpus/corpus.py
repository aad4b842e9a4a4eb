"""A corpus: files of any supported kind, read as one stream of documents."""

import logging
import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

from bytemill.corpus.batch import BATCH_SIZE, BadRecord, Batch, Cuts, empty_batch
from bytemill.corpus.content import Content, named_kind, open_content, why_not_text
from bytemill.corpus.jsonl import read_jsonl
from bytemill.corpus.settings import Format, OnError, Settings
from bytemill.corpus.sources import File, find_files
from bytemill.corpus.text import read_text
from bytemill.corpus.units import Part, Unit, plan
from bytemill.corpus.validation import valid_only
from bytemill.digests import stable_json
from bytemill.errors import Error, InvalidTextError

_Path = str | os.PathLike[str]
_FORMAT_NAMES = {"text": "text", "jsonl": "JSON Lines", "parquet": "Parquet", "arrow": "Arrow"}


class Corpus:
    """Files, folders, globs, URLs or "-" for standard input, iterated as `str` documents.

    A text file is one document, or is split at `separator`. JSON Lines, Parquet and Arrow files hold a
    document in each record's `field`, which may be nested ("meta.body"). Each file is read by its own
    format and compression, unless `format` names one for all. A bad record raises an `Error`; with
    `on_error="skip"` it is logged, counted in `skipped`, and left out.
    """

    def __init__(
        self,
        paths: _Path | Iterable[_Path],
        *,
        separator: str | bytes | None = None,
        field: str = "text",
        on_error: OnError = "raise",
        encoding: str | None = None,
        format: Format | None = None,
    ) -> None:
        if isinstance(separator, str):
            separator = separator.encode("utf-8", "surrogateescape")
        self.settings = Settings(separator, field, on_error, encoding, format)
        listed = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
        if not listed:
            raise Error("the corpus names no files")
        self.files = tuple(file for path in listed for file in find_files(os.fsdecode(path)))
        # The bad records left out since the last pass over the whole corpus began.
        self.skipped = 0
        self._drained: set[File] = set()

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
        import hashlib

        files = [(os.fsencode(file.location), file.size, file.stamp) for file in self.files]
        salt = os.urandom(16) if self.size is None else b""
        return hashlib.sha256(stable_json([self.settings, files]) + salt).hexdigest()

    def units(self, size: int, *, whole_documents: bool = False) -> list[Unit]:
        """Units of about `size` bytes on disk. Compressed files, Arrow files and pipes stay whole.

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
                return content.seekable and {"text": text_splits, "arrow": False}.get(content.format, True)

        return plan(self.files, size, splittable)

    def batches(
        self,
        cuts: Cuts | None = None,
        *,
        size: int = BATCH_SIZE,
        unit: Unit | None = None,
        read_ahead: bool = True,
    ) -> Generator[Batch, None, None]:
        """The corpus, or one unit of it, in batches of about `size` bytes.

        With `cuts`, a long text is spread over batches; without, each document is whole. With
        `read_ahead`, another thread prepares the next batch while the caller works on this one.
        """
        if unit is None:
            self.skipped = 0
        parts = unit.parts if unit else tuple(map(Part, self.files))
        batches = (batch for part in parts for batch in self._read(part, cuts, size))
        # A thread that waits on a pipe could not be interrupted.
        if read_ahead and all(part.file.size is not None for part in parts):
            batches = _read_ahead(batches)
        for batch in batches:
            for record in batch.skipped:
                logging.getLogger("bytemill").warning("skipped %s", record)
            self.skipped += len(batch.skipped)
            yield batch

    def explain(self, error: InvalidTextError, batch: Batch) -> Error:
        """The same fault, by file, line and offset."""
        if batch.blame is None:
            return error
        return Error(str(batch.blame(int(batch.starts[error.document]) + error.offset)))

    def _kind(self, file: File) -> tuple[str, str | None]:
        if file.size is None:
            return "stream", None
        format, compression = named_kind(file)
        # Looking into every file of a large corpus would hold up the start.
        if len(self.files) <= 100 or (format is None and not file.remote):
            with open_content(file, self.settings) as content:
                format, compression = content.format, content.compression
        format = self.settings.format or format
        return f"{_FORMAT_NAMES[format]} file" if format else "other file", compression

    def _read(self, part: Part, cuts: Cuts | None, size: int) -> Iterator[Batch]:
        file = part.file
        if file.size is None and not file.remote:
            if file in self._drained:
                raise Error(f"{file.name} can be read only once")
            self._drained.add(file)
        # Records do not end where parts do, but each part reports exactly its own size.
        left = part.size
        with open_content(file, self.settings) as content:
            batches = self._read_content(content, part, cuts, size)
            for batch in valid_only(batches) if self.settings.on_error == "skip" else batches:
                if file.size is not None and batch.progress > left:
                    batch = replace(batch, progress=left)
                left -= batch.progress
                yield batch
        if left > 0:
            yield empty_batch(progress=left)

    def _read_content(self, content: Content, part: Part, cuts: Cuts | None, size: int) -> Iterable[Batch]:
        if content.format in ("parquet", "arrow"):
            from bytemill.corpus.tables import read_table

            return read_table(content, part, self.settings, size)
        if cause := why_not_text(content.stream.head, self.settings):
            record = self.settings.reject(BadRecord(content.file.name, "", cause))
            return [] if part.start else [empty_batch(skipped=(record,))]
        if content.format == "jsonl":
            return read_jsonl(content, part, self.settings, size)
        return read_text(content, part, self.settings, cuts, size)


def _read_ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    from concurrent.futures import ThreadPoolExecutor

    def gather() -> list[Batch]:
        """Small files go several at a time, since each hand-over costs as much as reading one."""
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
