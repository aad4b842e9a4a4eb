"""From the paths that a user gives to the files that are read, each of them once."""

import glob
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum

from bytemill.corpus.formats import named_kind
from bytemill.corpus.opening.content import open_content
from bytemill.corpus.selection.bookkeeping import find_bookkeeping
from bytemill.corpus.selection.listings import Listing, list_path
from bytemill.corpus.selection.splits import ALL, Splits, is_pushed, outside_split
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

    def __init__(
        self, settings: Settings, split: str | None, exclude: Sequence[str], *, apart: bool = False
    ) -> None:
        self._apart = apart  # whether the job gives each path a result of its own, and so mixes none
        self.settings, self._format, self._split, self._exclude = settings, settings.format, split, exclude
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
        other_splits = self._in_other_splits(listings, unreads)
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
                f"the corpus has no split {self._split!r}, nor any other, so leave out {option('split')}"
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
        bookkeeping = find_bookkeeping(
            _without(listing, unread), self._format, whole_folder=not glob.has_magic(listing.path)
        )
        unread |= dict.fromkeys(bookkeeping, Reason.BOOKKEEPING)
        for pattern in self._exclude:
            if matches := listing.matching(pattern):
                self._unmatched.pop(pattern, None)
                unread = dict.fromkeys(matches, Reason.EXCLUDED) | unread
        if not listing.named:
            refuse_logged_tables(listing.files, _without(listing, unread))
        return unread

    def _in_other_splits(
        self, listings: Sequence[Listing], unreads: Sequence[dict[File, Reason]]
    ) -> set[File]:
        """Returns the files outside the chosen split. If none was chosen, a mixture of splits is an error.

        Files that are named one by one, as by a shell's wildcard, are judged as their folder would be.
        """
        if self._split == ALL:
            return set()
        folders, named = [], defaultdict[str, dict[str, File]](dict)
        for listing, unread in zip(listings, unreads, strict=True):
            if not (files := _without(listing, unread)):
                continue
            if not listing.named:
                aside = {file for file, why in unread.items() if why is Reason.BOOKKEEPING}
                described = {path: file for path, file in listing.files.items() if aside and file in aside}
                folders.append(Splits.of(public_name(listing.path), listing.root, files, described))
            elif (file := next(iter(files.values()))).size is not None:
                folder, name = posixpath.split(file.path)
                named[folder][f"data/{name}" if is_pushed(f"data/{name}") else name] = file
        if self._apart and self._split is None:
            for each in folders:
                each.refuse_mixture(self._format)
            return set()
        for folder, files in named.items():
            name = "the corpus" if len(files) > 1 else next(iter(files.values())).name
            folders.append(Splits.of(name, [*folder.split("/"), ""], files, files))
        others = outside_split(folders, self._split, self._format)
        self._has_splits |= any(folder.members for folder in folders)
        return others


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
    with open_content(file, Settings(format="text")) as content:
        return content.stream.peek(1 << 20)


def _without(listing: Listing, unread: dict[File, Reason]) -> dict[str, File]:
    return (
        {path: file for path, file in listing.files.items() if file not in unread}
        if unread
        else listing.files
    )
