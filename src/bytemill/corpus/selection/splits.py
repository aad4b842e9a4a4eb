"""A dataset's splits, by the rules of `datasets` (its data_files.py and load.py).

What a card or a dataset_dict.json declares comes first. Then come the names that `push_to_hub` gives, a word
such as "test" in a folder's name, and such a word in a file's name. `datasets` takes the first of these rules
that fits any file, and drops the other files. Here each file has the first rule that fits it, so that a
folder of several datasets loses none.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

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


@dataclass
class Splits:
    """The splits of a folder, of a glob, or of the files of one folder that were named."""

    name: str
    root: list[str]  # The folders on the way to it. Files that were named add "".
    files: Collection[File]
    members: defaultdict[str, set[File]]
    is_declared: bool = False

    @classmethod
    def of(
        cls, name: str, root: list[str], files: Mapping[str, File], others: Mapping[str, File]
    ) -> "Splits":
        """Finds the splits of `files`, which `others` may declare. Both are by their paths below the root."""
        declared = {
            path.rpartition("/")[0]: rules
            for path, file in others.items()
            if (rules := list(_declared_in(file)))
        }
        found = cls(name, root, files.values(), defaultdict(set), bool(declared))
        if not declared and (not _may_name_splits(files) or is_source_tree(files.values())):
            return found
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
                found.members[split].add(file)
        return found

    def files_of(self, split: str) -> set[File]:
        """Returns a split's files. As in `datasets`, a dataset without splits is all "train"."""
        if split == "train" and not self.members:
            return set(self.files)
        if split not in self.members:
            known = (
                f"its splits are {self._listed()}"
                if self.members
                else f"it has none, so leave out {option('split')}"
            )
            raise Error(f"{self.name} has no split {split!r}; {known}")
        return self.members[split]

    def refuse_mixture(self, format: str | None) -> None:
        """Raises an error if reading every file would mix one split with anything else."""
        if not self.members:
            return
        files = {file for file in self.files if not is_source(file)}
        inside = self._in_any_split()
        records = files if self.is_declared else {file for file in files if is_named_as_records(file, format)}
        splits = {split for split, members in self.members.items() if members & records}
        outside = records - inside
        if len(splits) > 1 or (len(self.members) > 1 and self._texts_are_split(inside)):
            found = f"the splits {self._listed()}"
        elif outside and (self.is_declared or splits & {"test", "validation"}):
            found = (
                f"the split {self._listed()}, and files in no split, such as {min(f.name for f in outside)}"
            )
        else:
            return
        example = "train" if "train" in self.members else min(self.members)
        raise Error(
            f"{self.name} holds {found}: choose one, as in {option('split', example)}, read every file with "
            f"{option('split', ALL)}, or leave some out with {option('exclude')}"
        )

    def is_wholly_in(self, splits: Iterable[str]) -> bool:
        inside = set[File]().union(*(self.members.get(split, ()) for split in splits))
        return bool(inside) and all(file in inside or is_source(file) for file in self.files)

    def has_only_stray_words(self, format: str | None) -> bool:
        """Returns whether its splits are just words in some texts' names, as in "the test of time.txt"."""
        inside = self._in_any_split()
        if self.is_declared or any(is_named_as_records(file, format) for file in inside):
            return False
        return not (self.is_wholly_in(self.members) or self._texts_are_split(inside))

    def _in_any_split(self) -> set[File]:
        return set[File]().union(*self.members.values())

    def _texts_are_split(self, inside: set[File]) -> bool:
        """Among text files, a name such as "test results.txt" proves nothing by itself."""
        return "train" in self.members and 2 * _size(inside) > _size(
            {f for f in self.files if not is_source(f)}
        )

    def _listed(self) -> str:
        return ", ".join(
            f"{split!r} ({next(file.name for file in self.files if file in members)}"
            + (f" and {len(members) - 1:,} more)" if len(members) > 1 else ")")
            for split, members in sorted(self.members.items())[:10]
        )


def outside_split(folders: Sequence[Splits], split: str | None, format: str | None) -> set[File]:
    """Returns the files of a corpus that are not in `split`. Without one, a mixture is an error."""
    if len(folders) > 1:
        for each in folders:
            if each.has_only_stray_words(format):
                each.members.clear()
        _name_by_roots(folders)
    if split is not None:
        # As with train/ beside test/, a folder of nothing but other common splits is just left out.
        giving = [each for each in folders if split in each.members or not each.is_wholly_in(_WORDS)]
        chosen = set[File]().union(*(each.files_of(split) for each in giving or folders))
        if split == "train":  # A file that was named, and is in no split, is meant.
            for each in (each for each in folders if each.root[-1:] == [""] and not each.is_declared):
                chosen |= set(each.files).difference(*each.members.values())
        return {file for each in folders for file in each.files} - chosen
    members = defaultdict[str, set[File]](set)
    for each in folders:
        each.refuse_mixture(format)
        for name, files in each.members.items():  # One dataset's "train_sft" goes with another's "train".
            for common in _by_name(f"{name}/")[:1]:
                members[common] |= files
    if len(folders) > 1 and members:
        data = [
            file for each in folders if each.members or not is_source_tree(each.files) for file in each.files
        ]
        Splits("the corpus", [], data, members).refuse_mixture(format)
    return set()


def _name_by_roots(folders: Sequence[Splits]) -> None:
    """Gives a folder without splits the one that its own name says, as `encode data/*` may need.

    The folders above it may have any name, such as ~/dev. One counts only where another path differs in just
    that place, and names another split there, as those of data/*/en do.
    """
    words = [
        {
            (*each.root[:place], "*", *each.root[place + 1 :]): splits
            for place, part in enumerate(each.root)
            if (splits := _by_name(f"{part}/", any_case=True))
        }
        for each in folders
    ]
    of_siblings = defaultdict(set)
    for pattern, splits in (item for own in words for item in own.items()):
        of_siblings[pattern].add(splits[0])
    for each, own in zip(folders, words, strict=True):
        counting = [
            splits for pattern, splits in own.items() if pattern[-1] == "*" or len(of_siblings[pattern]) > 1
        ]
        if counting and not each.members and not is_source_tree(each.files):
            each.members.update((split, set(each.files)) for split in counting[-1])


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
