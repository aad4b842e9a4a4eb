"""A dataset's splits, by the rules of `datasets` (its data_files.py and load.py).

What a card or a dataset_dict.json declares comes first. Then come the names that `push_to_hub` gives, a word
such as "test" in a folder's name, and such a word in a file's name. `datasets` takes the first of these rules
that fits any file, and drops the other files. Here each file has the first rule that fits it, so that a
folder of several datasets loses none.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from bytemill.corpus.formats import is_named_as_records, is_source
from bytemill.corpus.selection.bookkeeping import card_of, folders_above, is_source_tree, read_json
from bytemill.corpus.selection.listings import glob_pattern
from bytemill.errors import Error, option
from bytemill.storage.listing import File

ALL = "all"
_PUSHED = re.compile(r"(?:^|/)data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\.[^/]*$")
_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "dev", "val"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_WORD = re.compile(rf"(?<![^-._ 0-9/])({'|'.join(_WORDS)})(?=[-._ 0-9/])")


class _DataFiles(msgspec.Struct):
    split: str | int
    path: str | list[str]


class _Configuration(msgspec.Struct):
    data_dir: str | None = None
    data_files: str | list[str | _DataFiles] | None = None


class _Card(msgspec.Struct):
    configs: list[_Configuration] | None = None


class _DatasetDict(msgspec.Struct):
    splits: tuple[str, ...] = ()


class Splits:
    """The splits of one folder or glob. Both mappings are by the files' paths in it."""

    def __init__(self, name: str, files: Mapping[str, File], bookkeeping: Mapping[str, File]) -> None:
        self._name, self._files = name, files
        self._members: defaultdict[str, set[File]] = defaultdict(set)
        declared: dict[str, list[tuple[str, re.Pattern[str]]]] = {}
        for path, file in bookkeeping.items():
            if rules := list(_declared_in(file)):
                declared[path.rpartition("/")[0]] = rules
        self._is_declared = bool(declared)
        if not declared and (not _may_name_splits(files) or is_source_tree(files.values())):
            return
        for path, file in files.items():
            folder = (
                next((each for each in folders_above(path) if each in declared), None) if declared else None
            )
            if folder is None:
                splits = [] if is_source(file) else _by_name(path, any_case=is_named_as_records(file, None))
            else:
                below = path[len(folder) :].lstrip("/")
                splits = [
                    each
                    for split, pattern in declared[folder]
                    if pattern.match(below)
                    for each in ([split] if split else _by_name(below) or ["train"])
                ]
            for split in splits:
                self._members[split].add(file)

    def __bool__(self) -> bool:
        return bool(self._members)

    def files_of(self, split: str) -> set[File]:
        """Returns a split's files. As in `datasets`, a dataset without splits is all "train"."""
        if split == "train" and not self:
            return set(self._files.values())
        if split not in self._members:
            known = (
                f"its splits are {self._listed()}" if self else f"it has none, so leave out {option('split')}"
            )
            raise Error(f"{self._name} has no split {split!r}; {known}")
        return self._members[split]

    def refuse_mixture(self, format: str | None) -> None:
        """Raises an error if reading every file would mix one split with anything else."""
        if not self:
            return
        files = {file for file in self._files.values() if not is_source(file)}
        inside = set[File]().union(*self._members.values())
        records = (
            files if self._is_declared else {file for file in files if is_named_as_records(file, format)}
        )
        splits = {split for split, members in self._members.items() if members & records}
        outside = records - inside
        # Among text files, a name such as "test results.txt" proves nothing by itself.
        texts_are_split = "train" in self._members and 2 * _size(inside) > _size(files)
        if len(splits) > 1 or (len(self._members) > 1 and texts_are_split):
            found = f"the splits {self._listed()}"
        elif outside and (self._is_declared or splits & {"test", "validation"}):
            found = (
                f"the split {self._listed()}, and files in no split, such as {min(f.name for f in outside)}"
            )
        else:
            return
        example = "train" if "train" in self._members else min(self._members)
        raise Error(
            f"{self._name} holds {found}: choose one, as in {option('split', example)}, read every file with "
            f"{option('split', ALL)}, or leave some out with {option('exclude')}"
        )

    def _listed(self) -> str:
        return ", ".join(
            f"{split!r} ({next(file.name for file in self._files.values() if file in members)}"
            + (f" and {len(members) - 1:,} more)" if len(members) > 1 else ")")
            for split, members in sorted(self._members.items())[:10]
        )


def is_pushed(path: str) -> bool:
    """Whether a path is one that `push_to_hub` gives, such as data/train-00000-of-00002.parquet."""
    return _PUSHED.search(path) is not None


def _size(files: set[File]) -> int:
    return sum(file.size or 0 for file in files)


def _may_name_splits(paths: Iterable[str]) -> bool:
    names = "\n".join(paths).lower()
    return any(word in names for word in (*_WORDS, "-of-"))


def _by_name(path: str, *, any_case: bool = False) -> list[str]:
    """Returns the splits that a path names. `datasets` misses Test.csv, which `any_case` finds."""
    if pushed := _PUSHED.search(path):
        return [pushed[1]]
    folders, slash, name = (path.lower() if any_case else path).rpartition("/")
    return [_WORDS[word] for word in _WORD.findall(folders + slash) or _WORD.findall(name)]


def _declared_in(file: File) -> Iterator[tuple[str, re.Pattern[str]]]:
    """Yields each split that a file declares, with its paths. The split "" leaves it to the files' names."""
    name = posixpath.basename(file.path)
    if name == "dataset_dict.json":
        for split in read_json(file, _DatasetDict).splits:
            yield split, re.compile(re.escape(f"{split}/"))
    elif name == "README.md" and b"configs:" in (card := card_of(file) or b""):
        try:
            configurations = msgspec.yaml.decode(card, type=_Card).configs
        except msgspec.MsgspecError as error:
            raise Error(
                f"{file.name}: the card's splits cannot be read: {error}; "
                f"mend it, or set {option('split', ALL)}"
            ) from None
        globs = defaultdict(list)  # One regex for a split is quick even with a thousand configurations.
        for each in configurations or ():
            listed = [each.data_files] if isinstance(each.data_files, str) else each.data_files
            for entry in listed or [_DataFiles("", "**")]:
                split, paths = ("train", entry) if isinstance(entry, str) else (str(entry.split), entry.path)
                for glob in [paths] if isinstance(paths, str) else paths:
                    globs[split].append(posixpath.normpath(posixpath.join(each.data_dir or "", glob)))
        yield from ((split, glob_pattern(patterns)) for split, patterns in globs.items())
