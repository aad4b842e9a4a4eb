"""The files that one path stands for, by their names within it."""

import glob
import os
import posixpath
import re
from itertools import takewhile
from typing import NamedTuple

from bytemill.storage.listing import File, find_files, is_named


class Listing(NamedTuple):
    path: str
    # The folder, or the part of a glob before its first wildcard. The folders above it may have any name.
    root: list[str]
    files: dict[str, File]  # by their paths below the root
    named: bool  # whether `path` is a file's own

    def matching(self, pattern: str) -> set[File]:
        """Returns the files that a glob matches, or that are in a folder which it matches.

        The glob may start at any depth below the root, or spell the way to the root first.
        """
        globs = ["/".join(["**", *_parts(pattern)])]
        wildcards = len(_parts(self.path)) - len(self.root)
        absolute_root = _absolute(self.path)[: -wildcards or None]
        for parts, root in ((_parts(pattern), self.root), (_absolute(pattern), absolute_root)):
            if parts[: len(root)] == root:
                globs.append("/".join(parts[len(root) :]) or "**")
        matches = glob_pattern([*globs, *(f"{each}/**" for each in globs)]).match
        return {file for name, file in self.files.items() if matches(name)}


def list_path(path: str) -> Listing:
    files = find_files(path)
    named = is_named(files[0], path)
    given, first = _parts(path), _parts(files[0].path)
    if named:
        root = []
    elif first[: len(given)] == given:
        root = given
    else:
        root = list(takewhile(lambda part: not glob.has_magic(part), given))
    if first[: len(root)] != root:  # A file system may spell a URL in its own way.
        root = _parts(posixpath.commonprefix([file.path for file in files]).rpartition("/")[0])
    paths = [file.path for file in files]
    prefix = paths[0].removesuffix("/".join(first[len(root) :]))
    lines = "\0" + "\0".join(paths)
    # There may be millions of paths, which nearly always are the root and then their own plain names.
    if prefix != paths[0] and lines.count("\0" + prefix) == len(paths) and not re.search(r"/\.?/", lines):
        below = [each[len(prefix) :] for each in paths]
    else:
        below = ["/".join(_parts(each)[len(root) :]) for each in paths]
    return Listing(path, root, dict(zip(below, files, strict=True)), named)


def glob_pattern(globs: list[str]) -> re.Pattern[str]:
    """Returns a regex for any of the globs, read as fsspec and `datasets` read them."""
    from fsspec.utils import glob_translate  # slow to load

    # fsspec refuses "**.csv", by which people mean "**/*.csv".
    globs = [re.sub(r"\*\*+(?=[^/*])", "**/*", re.sub(r"(?<=[^/*])\*\*+", "*/**", each)) for each in globs]
    return re.compile("|".join(map(glob_translate, globs)))


def _absolute(path: str) -> list[str]:
    return _parts(os.path.abspath(os.path.expanduser(path)))


def _parts(path: str) -> list[str]:
    return [
        part for part in os.path.expanduser(path).replace(os.sep, "/").split("/") if part not in ("", ".")
    ]
