"""Work units: the same corpus and size always give the same ones, whoever asks."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from bytemill._kernels import find_all
from bytemill.corpus.batch import Bytes
from bytemill.corpus.opening.content import Content
from bytemill.corpus.opening.windows import Slider
from bytemill.storage.listing import File, Part

_SEARCH_SIZE = 1 << 16

# Given some of a file's bytes and a position in them, the first boundary at or after it.
FindBoundary = Callable[[Bytes, int], int | None]


class Unit(Struct, frozen=True):
    """A run of a corpus that can be read on its own. All the units, in order, are the corpus."""

    index: int
    parts: tuple[Part, ...]

    @property
    def size(self) -> int:
        """Bytes on disk."""
        return sum(part.size for part in self.parts)


def plan(files: Iterable[File], size: int, splittable: Callable[[File], bool]) -> list[Unit]:
    """Gather small files, and split large ones evenly, into units of at most about `size` bytes."""
    groups: list[list[Part]] = []
    room = 0
    for file in files:
        length = file.size or 0
        if length > size and splittable(file):
            groups += [[part] for part in split(Part(file), -(-length // size))]
            room = 0
        elif groups and length <= room:
            groups[-1].append(Part(file))
            room -= length
        else:
            groups.append([Part(file)])
            room = size - length
    return [Unit(index, tuple(parts)) for index, parts in enumerate(groups)]


def split(part: Part, count: int) -> list[Part]:
    """Returns so many parts of equal size, which together have the records of this one."""
    bounds = [part.start + part.size * step // count for step in range(count)]
    return [Part(part.file, *span) for span in zip(bounds, [*bounds[1:], part.stop], strict=True)]


def resolve(content: Content, part: Part, find: FindBoundary, reach: int) -> tuple[int, int | None] | None:
    """Returns the bytes that a part really covers, or None if no record starts in it.

    Neighbouring parts agree on their boundary, because `find` judges a position only by the `reach`
    bytes on either side of it.
    """

    def boundary(position: int, limit: int | None) -> int | None:
        slider = Slider(content, _SEARCH_SIZE + 2 * reach, max(0, position - reach))
        window = slider.advance()
        while limit is None or position < limit:
            found = find(window.data, max(0, position - window.offset))
            if found is not None:
                return window.offset + found if limit is None or window.offset + found < limit else None
            if window.last:
                break
            position = window.offset + len(window.data) - reach
            window = slider.advance(keep=2 * reach)
        return None

    start = boundary(part.start, part.stop) if part.start else 0
    if start is None:
        return None
    return start, None if part.stop is None else boundary(part.stop, None)


def separator_boundary(separator: bytes) -> FindBoundary:
    """Finds a separator that overlaps no earlier one, and so counts wherever the search began."""

    def find(data: Bytes, start: int) -> int | None:
        text = data.tobytes()
        while (found := text.find(separator, start)) >= 0:
            if text.find(separator, max(0, found - len(separator) + 1)) == found:
                return found
            start = found + 1
        return None

    return find


def line_boundary(data: Bytes, start: int) -> int | None:
    """Finds the start of a line."""
    start = max(0, start - 1)
    newlines = find_all(data[start:], b"\n")
    return start + int(newlines[0]) + 1 if len(newlines) else None
