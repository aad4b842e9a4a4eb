"""Marks, by which bytemill knows an output whose format has no room to say who wrote it.

A mark holds the file's size and checksum, so it no longer fits once the user has changed the file. It is an
extended attribute, which nobody sees and which follows the file when that is renamed. Where there are no
such attributes, it is a line of the hidden file MARKS in the same folder. An output that lies inside its
own corpus gets both, since `cp -r` and uploads drop attributes.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from bytemill.storage import places
from bytemill.storage.listing import File
from bytemill.storage.names import MARKS, storable
from bytemill.storage.places import Place
from bytemill.support import platform

_VERSION = 1
_ATTRIBUTE = "user.bytemill.output"
# A larger file is taken to be unchanged while its size and its time are.
_ALWAYS_READ = 16 << 20
# Among more files than this, only those are asked whose folder has the attribute too.
_MOST_ASKED = 10_000
# At a URL each folder takes a request, so only this many are asked, from the top down.
_MOST_REMOTE_FOLDERS = 16


class _Mark(Struct, frozen=True):
    version: int
    name: str
    size: int
    time: str
    xxh128: str
    kind: str = ""

    def fits(self, file: File, kind: str) -> bool:
        if file.size != self.size or kind not in ("", self.kind):
            return False
        if self.size > _ALWAYS_READ and file.stamp == self.time:
            return True
        with suppress(OSError):
            return places.checksum(file.place) == (self.size, self.xxh128)
        return False


def mark(written: Path, target: Path | None = None, *, in_corpus: bool = False, kind: str = "") -> None:
    """Record that bytemill wrote a file, which is at `target` or is about to be renamed to it."""
    target, (size, xxh128) = target or written, places.checksum(written)
    own = _Mark(_VERSION, storable(target.name), size, str(written.stat().st_mtime_ns), xxh128, kind)
    if carried := platform.set_attribute(written, _ATTRIBUTE, msgspec.json.encode(own)):
        platform.set_attribute(target.parent, _ATTRIBUTE, b"holds outputs")
    if in_corpus or not carried:
        try:
            _list_in_folder(own, target.parent)
        except PermissionError:  # The list is another user's, as in /tmp.
            if not carried:
                message = "cannot note in %s that bytemill wrote %s: keep that file out of any corpus"
                logging.getLogger("bytemill").warning(message, target.parent / MARKS, target.name)


def _list_in_folder(own: _Mark, folder: Path) -> None:
    """Add a line to MARKS. It is appended if no other has to go, so that runs side by side lose none."""
    listed, present = _listed(folder), set(map(storable, os.listdir(folder)))
    kept = [other for other in listed if other.name != own.name and other.name in present]
    if (folder / MARKS).is_symlink():  # It came with a dataset, and may lead anywhere.
        (folder / MARKS).unlink()
    if len(kept) < len(listed):
        with places.writing(folder / MARKS) as file:
            file.write(msgspec.json.Encoder().encode_lines([*kept, own]))
    else:
        with (folder / MARKS).open("ab") as file:
            file.write(msgspec.json.encode(own) + b"\n")


def is_marked(place: Place, kind: str = "") -> bool:
    """Whether a file on a disk has a mark that fits it: of this `kind`, if one is given."""
    if not isinstance(place, Path):
        return False
    status, location = place.stat(), os.path.realpath(place)
    return bool(find_marked([File(location, location, status.st_size, str(status.st_mtime_ns))], kind))


def find_marked(files: Sequence[File], kind: str = "") -> set[File]:
    """Pick out the files that have a mark that fits, from those that one folder or glob stands for."""
    if not files:
        return set()
    remote = files[0].remote
    by_folder: defaultdict[str, list[File]] = defaultdict(list)
    for file in files:
        by_folder[(file.path.rpartition("/") if remote else file.location.rpartition(os.sep))[0]].append(file)
    found = set()
    for key in sorted(by_folder, key=len)[: _MOST_REMOTE_FOLDERS if remote else None]:
        members = by_folder[key]
        folder = members[0].place.parent
        if listed := {own.name: own for own in _listed(folder)}:
            named = ((file, listed.get(storable(file.path.rpartition("/")[2]))) for file in members)
            found |= {file for file, own in named if own and own.fits(file, kind)}
        if not remote and (len(files) <= _MOST_ASKED or platform.get_attribute(str(folder), _ATTRIBUTE)):
            for file in members:
                line = platform.get_attribute(file.location, _ATTRIBUTE)
                if line and file not in found and any(own.fits(file, kind) for own in _parse([line])):
                    found.add(file)
    return found


def _listed(folder: Place) -> list[_Mark]:
    path = folder / MARKS
    if isinstance(path, Path) and not os.path.isfile(path):
        return []
    with suppress(OSError), path.open("rb") if isinstance(path, Path) else path.open(fresh=False) as file:
        return _parse(file.read(_ALWAYS_READ).splitlines())
    return []


def _parse(lines: Iterable[bytes]) -> list[_Mark]:
    """Read the marks of this version, and pass over anything else."""
    found = []
    for line in lines:
        with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
            found.append(msgspec.json.decode(line, type=_Mark))
    return [own for own in found if own.version == _VERSION]
