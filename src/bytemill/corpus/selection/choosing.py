"""From the paths that a user gives to the files that are read, each of them once."""

import glob
import posixpath
from collections.abc import Iterable, Sequence
from enum import Enum

from bytemill.corpus.formats import named_kind
from bytemill.corpus.opening.content import open_content
from bytemill.corpus.selection.bookkeeping import find_bookkeeping
from bytemill.corpus.selection.listings import Listing, list_path
from bytemill.corpus.selection.splits import ALL, Splits, is_pushed
from bytemill.corpus.selection.table_logs import refuse_logged_tables
from bytemill.corpus.settings import Settings
from bytemill.errors import Error, option
from bytemill.storage.listing import File, repeated
from bytemill.storage.record import find_own_output
from bytemill.storage.urls import public_name


class Reason(Enum):
    """Why a file is not read, in words that follow "left out as"."""

    OWN_OUTPUT = "bytemill's own output"
    BOOKKEEPING = "the dataset's bookkeeping"
    EXCLUDED = "excluded"
    OTHER_SPLIT = "not in the split"
    REPEATED = "read already"


class Selection:
    """Chooses the files of one corpus, or of several that a command reads with the same options."""

    def __init__(self, format: str | None, split: str | None, exclude: Sequence[str]) -> None:
        self._format, self._split, self._exclude = format, split, exclude
        self._unmatched = dict.fromkeys(exclude)
        self._has_splits = False

    def choose(self, paths: Iterable[str]) -> tuple[list[tuple[str, list[File]]], dict[File, Reason]]:
        """Returns each path, as it may be shown, with the files to read of it; and the files to leave out."""
        listings = list(map(list_path, paths))
        if not listings:
            raise Error("the corpus names no files")
        outputs = list(map(self._own_output, listings))
        if sum(map(len, outputs)) == sum(len(each.files) for each in listings):
            outputs = [set() for _ in listings]  # There is nothing else, so these were meant.
        sources = []
        left_out: dict[File, Reason] = {}
        unreads = [self._unread(listing, ours) for listing, ours in zip(listings, outputs, strict=True)]
        other_splits = self._in_other_splits(_numbered_files(listings, unreads))
        for listing, unread in zip(listings, unreads, strict=True):
            files = list(listing.files.values())
            if unread or other_splits:
                unread |= {file: Reason.OTHER_SPLIT for file in files if file in other_splits}
                left_out |= {file: unread[file] for file in files if file in unread}
                files = [file for file in files if file not in unread]
            sources.append((public_name(listing.path), files))
        found = [file for _, files in sources for file in files]
        aliases = {again for first, again in repeated(found) if again != first}
        left_out |= {file: Reason.REPEATED for file in found if file in aliases}
        read: set[File] = set()
        for _, files in sources:
            files[:] = [file for file in files if file not in aliases and file not in read]
            read.update(files)
        _refuse_compressed_copies([file for file in found if file in read])
        if not read:
            raise Error(f"{option('exclude')} leaves no file of {sources[0][0]} to read")
        return sources, {file: reason for file, reason in left_out.items() if file not in read}

    def refuse_unused_options(self) -> None:
        if self._unmatched:
            raise Error(f"{option('exclude')} {next(iter(self._unmatched))!r} matches no file of the corpus")
        if self._split not in (None, ALL) and not self._has_splits:
            raise Error(
                f"the corpus has no split {self._split!r}, nor any other, so leave out {option('split')}; "
                "splits are sought within a folder or a glob"
            )

    def _own_output(self, listing: Listing) -> set[File]:
        """Returns what bytemill wrote there. Whoever names a folder of nothing but chunks means those."""
        ours = set() if listing.named else find_own_output([*listing.files.values()])
        are_chunks = ours and all(file.name.endswith((".jsonl", ".parquet")) for file in ours)
        if are_chunks and not glob.has_magic(listing.path):
            described = find_bookkeeping(listing.files, self._format, whole_folder=True)
            if len(ours | described) == len(listing.files):
                return set()
        return ours

    def _unread(self, listing: Listing, ours: set[File]) -> dict[File, Reason]:
        unread = dict.fromkeys(ours, Reason.OWN_OUTPUT)

        def remaining() -> dict[str, File]:
            if not unread:
                return listing.files
            return {path: file for path, file in listing.files.items() if file not in unread}

        bookkeeping = find_bookkeeping(
            remaining(), self._format, whole_folder=not glob.has_magic(listing.path)
        )
        unread |= dict.fromkeys(bookkeeping, Reason.BOOKKEEPING)
        for pattern in self._exclude:
            if matches := listing.matching(pattern):
                self._unmatched.pop(pattern, None)
                unread = dict.fromkeys(matches, Reason.EXCLUDED) | unread
        files = remaining()
        if listing.named or not files:
            return unread
        refuse_logged_tables(listing.files, set(files.values()))
        described = {path: file for path, file in listing.files.items() if file in bookkeeping}
        others = self._in_other_splits(files, public_name(listing.path), described)
        return unread | dict.fromkeys(others, Reason.OTHER_SPLIT)

    def _in_other_splits(
        self, files: dict[str, File], name: str = "the corpus", described: dict[str, File] | None = None
    ) -> set[File]:
        """Returns the files outside the chosen split. If none was chosen, a mixture of splits is an error."""
        if self._split == ALL or not files:
            return set()
        splits = Splits(name, files, described or {})
        self._has_splits |= bool(splits)
        if self._split is None:
            splits.refuse_mixture(self._format)
            return set()
        return set(files.values()) - splits.files_of(self._split)


def _numbered_files(listings: Sequence[Listing], unreads: Sequence[dict[File, Reason]]) -> dict[str, File]:
    """Returns the named files such as test-00000-of-00002.parquet, if there are several.

    A file that is named is meant, whatever its split. But nobody types these names: a shell's wildcard did.
    """
    numbered = {
        f"{number}/data/{posixpath.basename(file.path)}": file
        for number, (listing, unread) in enumerate(zip(listings, unreads, strict=True))
        for file in (listing.files.values() if listing.named else ())
        if file not in unread and is_pushed(f"data/{posixpath.basename(file.path)}")
    }
    return numbered if len(numbered) > 1 else {}


def _refuse_compressed_copies(files: Sequence[File]) -> None:
    """Raises an error for what `gzip -k` leaves: files of one name but for the suffix, that start alike."""
    compressed = [file for file in files if file.size and named_kind(file)[1]]
    by_stem = {file.location: file for file in files} if compressed else {}
    for file in compressed:
        other = by_stem.setdefault(file.location.rpartition(".")[0], file)
        if other != file and other.size and _start_of(other) == _start_of(file):
            raise Error(
                f"{file.name} starts with the same text as {other.name}, which would be read twice; "
                f"leave one out with {option('exclude')}, or rename one if they differ further on"
            )


def _start_of(file: File) -> bytes:
    with open_content(file, Settings.of(None, None, "raise", None, "text")) as content:
        return content.stream.peek(1 << 20)
