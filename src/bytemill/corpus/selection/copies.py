"""Files whose text is that of an earlier file: a copy, or the same in another compression.

Sizes and names give the candidates, their first bytes narrow those down, and only then are any read whole.
A short text such as a licence, or any file of a tree of source code, is just a document. Documents may
repeat: `mix --dedup` is for those.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

import xxhash

from bytemill.corpus.formats import HEAD_SIZE, is_named_as_records, is_source, named_kind
from bytemill.corpus.opening.content import MOST_OPENED, open_content
from bytemill.corpus.selection.bookkeeping import is_source_tree
from bytemill.corpus.settings import Settings
from bytemill.errors import Error, option
from bytemill.storage.listing import File

_SMALL, _MOST_SMALL = 64 << 10, 1000  # In a corpus of more files, all that are so small are single documents.
_LARGE = 4 << 20  # A look at such a file costs next to nothing beside reading it.
_BLOCK = 1 << 20


def find_copies(files: Sequence[File], settings: Settings) -> set[File]:
    """Returns each file that has the text of an earlier one. What only starts as its twin is an error."""
    compressed = [file for file in files if file.size and named_kind(file)[1]]
    twins = _twins(files, compressed)
    may_be_small = len(files) <= _MOST_SMALL
    eligible = [
        file
        for file in files
        if file.size
        and (
            file.size >= _SMALL
            or (may_be_small and (settings.separator or is_named_as_records(file, settings.format)))
        )
        and not is_source(file)
    ]
    if eligible and is_source_tree(files):
        eligible = []
    # Among many files, sizes agree by chance. So a copy of any other must also have kept its name.
    few = len(eligible) <= MOST_OPENED
    cheap = {file for file in eligible if few or (file.size or 0) >= _LARGE}
    groups = _alike(eligible, lambda file: (file.size, file in cheap or _name(file)))
    if compressed:  # Then sizes prove nothing.
        repacked = [group for group in _alike(eligible, _name) if len(set(map(named_kind, group))) > 1]
        candidates = {file for file in cheap if not file.is_slow}.union(*groups, *twins, *repacked)
        groups = _alike(files, lambda file: file in candidates or file)
    for length in (HEAD_SIZE, _BLOCK, None):
        groups = [each for group in groups for each in _alike(group, partial(_digest, length))]
    copies = {file for group in groups if not all(map(_is_one_record, group)) for file in group[1:]}
    for twin in twins:
        for first, second, *_ in _alike(set(twin) - copies, partial(_digest, _BLOCK)):
            raise Error(
                f"{' and '.join(sorted([first.name, second.name]))} start with the same text, which would be "
                f"read twice, and differ further on; leave one out with {option('exclude')}, or rename one"
            )
    return copies


def _twins(files: Sequence[File], compressed: Sequence[File]) -> list[list[File]]:
    """Returns the groups that `gzip -k` leaves: of one path, but for the suffix of a compression."""
    stems = set(map(_stem, compressed))
    return _alike([*compressed, *(file for file in files if file.path in stems and file.size)], _stem)


def _is_one_record(file: File) -> bool:
    """Returns whether a file is one short line of JSON, as where each document has a file of its own."""
    if (file.size or 0) >= _SMALL:
        return False
    with file.open() as stream:
        text = stream.read().strip()
    return text.startswith(b"{") and b"\n" not in text


def _stem(file: File) -> str:
    return file.path.rpartition(".")[0] if named_kind(file)[1] else file.path


def _name(file: File) -> str:
    return _stem(file).rpartition("/")[2]


def _alike(files: Iterable[File], key: Callable[[File], Hashable]) -> list[list[File]]:
    """Returns the groups of several files that have one key."""
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return [group for group in groups.values() if len(group) > 1]


def _digest(length: int | None, file: File) -> Hashable:
    """Hashes the first `length` bytes of a file's text, or all. An empty or damaged file is like no other."""
    try:
        with open_content(file, Settings(format="text")) as content:
            digest = xxhash.xxh3_128(content.stream.read(length or _BLOCK))
            while not length and (block := content.stream.read(_BLOCK)):
                digest.update(block)
            return digest.digest() if content.stream.head else file
    except Error:  # Its reader will report it.
        return file
