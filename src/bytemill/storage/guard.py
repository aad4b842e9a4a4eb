"""The one guard for every output: it replaces no input, and nothing else unless that was asked for.

output = output_file("docs/chunks.jsonl", [*paths, *corpus.files], overwrite=False)  # before the work
with output.writing() as file:
    ...
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from bytemill.errors import Error, option
from bytemill.storage import marks, places, record
from bytemill.storage.files import is_stream
from bytemill.storage.listing import STANDARD_INPUT, File
from bytemill.storage.places import Location, Place, RemotePath
from bytemill.storage.urls import URL, address, split_chain
from bytemill.support import platform

# A listed file, or a path, URL or "-" as the user gave it. Anything else, such as a Hub id, is passed over.
Input = File | Location
_NO_URL = "this output cannot be a URL ({}://): write it to a disk, and copy it from there"


@dataclass(frozen=True)
class OutputFile:
    """A file that has passed the guard."""

    place: Place
    overwrite: bool
    replace_own: bool
    kind: str
    in_corpus: bool

    def refuse_if_taken(self) -> None:
        """Raise an `Error` if writing would destroy contents that the user has not given up."""
        place = self.place
        if self.overwrite or not place.is_file() or not place.stat().st_size:
            return
        if isinstance(place, Path) and is_stream(place):
            return
        if not (
            marks.is_marked(place, self.kind) if self.kind else self.replace_own and record.is_own(place)
        ):
            raise Error(f"{place} exists: give {option('overwrite', True)} to replace it")

    @contextmanager
    def writing(self, *, mark: bool = True) -> Iterator[BinaryIO]:
        """Write the file whole or not at all, and clear up after a killed run.

        Turn `mark` off for a format that says itself who wrote it.
        """

        def when_whole(written: Path, target: Place) -> None:
            self.refuse_if_taken()  # it may have appeared during the work
            if mark and isinstance(target, Path):
                marks.mark(written, target, in_corpus=self.in_corpus, kind=self.kind)

        self.place.parent.mkdir(parents=True, exist_ok=True)
        with places.writing(self.place, when_whole) as file:
            yield file


def output_file(
    output: Location,
    inputs: Iterable[Input] = (),
    *,
    overwrite: bool = False,
    replace_own: bool = False,
    kind: str = "",
    urls: bool = False,
) -> OutputFile:
    """Check that a file may be written, before the work that fills it.

    A file that is there is replaced only with `overwrite`, or with `replace_own` if bytemill wrote it and
    nobody has changed it. With a `kind`, such as "report", it is such a file of that kind alone. An input is
    never replaced. `inputs` should name the corpus's folders too.
    """
    if not urls:
        refuse_url(output)
    place, inputs = places.locate(output), list(inputs)
    if isinstance(place, Path):
        if place.is_dir():
            raise Error(f"{place} is a folder, and the output is a file")
        if not is_stream(place):
            _refuse_unwritable(place.resolve().parent, f"cannot write {place}")
    refuse_inputs([place], inputs)
    checked = OutputFile(place, overwrite, replace_own, kind, _lies_in(place, inputs))
    checked.refuse_if_taken()
    return checked


def output_folder(output: Location, names: Iterable[str] = (), inputs: Iterable[Input] = ()) -> Path:
    """Check that the files `names` may be written into a folder on a disk, before the work."""
    refuse_url(output)
    folder = Path(str(output) if isinstance(output, RemotePath) else output)
    _refuse_unwritable(folder, f"cannot save to {folder}")
    refuse_inputs([folder / name for name in names], inputs)
    return folder


def mark_written(paths: Iterable[Path], inputs: Iterable[Input] = ()) -> None:
    """Record that bytemill wrote these files, for those that did not go through `OutputFile.writing`."""
    inputs = list(inputs)
    for path in paths:
        marks.mark(path, in_corpus=_lies_in(path, inputs))


def refuse_inputs(outputs: Iterable[Place], inputs: Iterable[Input]) -> None:
    """Raise an `Error` if one of `outputs` is one of `inputs`, under whatever name or link."""
    taken = {key: output for output in outputs if (key := _identity(output))}
    for input in inputs if taken else ():
        if output := taken.get(_identity(input)):
            name = input.name if isinstance(input, File) else address(str(input))
            raise Error(f"writing {output} would overwrite the input {name}; choose another output")


def refuse_url(output: Location, message: str = _NO_URL) -> None:
    """Raise an `Error` for a URL, where "s3://a/b" would make a folder named "s3:" on the disk."""
    # A Path has made one slash of the two.
    text = output.url if isinstance(output, RemotePath) else os.fspath(output)
    if scheme := re.match(r"(?:\w+::)*([A-Za-z][A-Za-z0-9+.-]+):[/\\]", text):
        raise Error(message.format(scheme[1]))


def _refuse_unwritable(folder: Path, failure: str) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise Error(f"{failure}: {existing} is not a folder that can be written to")


def _identity(item: Input) -> object:
    """Return what all the names of a file share, or None if there is none, or it is a terminal."""
    text = item.location if isinstance(item, File) else item.url if isinstance(item, RemotePath) else item
    if URL.match(text := os.fspath(text)):
        # The last link of a chain is the file that is really read, such as an archive.
        text = split_chain(text)[1] if not split_chain(text)[2] else text.rpartition("::")[2]
        if "://" in text and not text.startswith("file://"):
            return address(text)
    path = platform.STANDARD_INPUT_PATH if text == STANDARD_INPUT else text.removeprefix("file://")
    status = platform.status(os.path.expanduser(path))
    if status is None or stat.S_ISCHR(status.st_mode):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _lies_in(place: Place, inputs: Iterable[Input]) -> bool:
    """Whether the output is below a folder that is an input."""
    if not isinstance(place, Path):
        return False
    folders = (os.path.realpath(input) for input in inputs if isinstance(input, str | os.PathLike))
    return not {str(parent) for parent in place.resolve().parents}.isdisjoint(folders)
