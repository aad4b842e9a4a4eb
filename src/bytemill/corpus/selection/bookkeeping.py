"""Telling a dataset's records from the files that the tool which wrote it keeps beside them."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

import msgspec

from bytemill.corpus.formats import is_named_as_records, is_source, named_kind
from bytemill.errors import Error
from bytemill.storage.listing import File

# What Hadoop, Spark, Dask and pyarrow write to mark a job or to sum up its Parquet files.
_JOB_FILE = re.compile(
    r"(^|/)(_temporary/|_logs/"
    r"|(_SUCCESS|_(common_)?metadata|_(started|committed)_(vacuum)?\d+|[^/]*_\$folder\$|[^/]*\.crc)$)"
)
_SPARK_TEXT = re.compile(r"part-(\w-)?\d{5}")
# `datasets` takes no data from these files (its FILES_TO_IGNORE), nor from a folder such as __pycache__.
_IGNORED_BY_DATASETS = re.compile(
    r"(^|/)(__[^/]*/|(README\.md|config\.json|dataset_(infos?|dict)\.json|dummy_data\.zip)$)"
)
_DESCRIPTION = re.compile(r"(readme|licen[cs]e)(\.md|\.rst|\.txt)?|citation\.cff", re.IGNORECASE)
# Some part of each name above, and of state.json, in lower case.
_SIGNS = ("/_", "$", ".crc", "/readme", "/licen", "/citation", "/config.", "/dataset_", "/dummy_", "/state.")
_PICTURES = (".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp")
_FRONT_MATTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*---[ \t]*\r?\n(.*?)\n---", re.DOTALL)
_CARD_KEY = re.compile(rb"(?m)^(configs|dataset_info|license|pretty_name|size_categories|task_categories):")
_LONGEST_CARD = 16 << 20  # Cards of a thousand configurations have over a megabyte.

_Record = TypeVar("_Record")


class _Shard(msgspec.Struct):
    filename: str


class _State(msgspec.Struct):
    """The state.json that `save_to_disk` writes."""

    shards: list[_Shard] = msgspec.field(name="_data_files")


def find_bookkeeping(files: Mapping[str, File], format: str | None, *, whole_folder: bool) -> set[File]:
    """Returns those of a folder's or a glob's files, given by their paths in it, that hold no documents.

    Names alone do not decide: a README among other text files is a document like them.
    """
    if len(files) < 2 or not _may_have_bookkeeping(files):
        return set()
    found = set(_beside_saved_datasets(files, whole_folder))
    ignored, descriptions = set(), []
    with_records: set[str] = set()  # the folders that have records in or below them
    for path, file in files.items():
        folder, _, name = path.rpartition("/")
        if _JOB_FILE.search(path):
            found.add(file)
            continue
        if _IGNORED_BY_DATASETS.search(path):
            ignored.add(file)
        if _DESCRIPTION.fullmatch(name):
            descriptions.append((folder, file))
        elif folder not in with_records and file not in found and file not in ignored:  # noqa: SIM102
            if is_named_as_records(file, format) or _SPARK_TEXT.match(name):
                with_records.update(folders_above(path))
    has_card = "README.md" in files and card_of(files["README.md"]) is not None
    if has_card and with_records:  # The card's pictures, and the scripts that made the records.
        found.update(file for path, file in files.items() if is_source(file) or path.endswith(_PICTURES))
    if has_card:
        with_records.add("")
    found.update(file for folder, file in descriptions if folder in with_records)
    if is_source_tree([file for file in files.values() if file not in found]):
        ignored = {file for file in ignored if named_kind(file)[0]}
    found |= ignored
    return found if with_records and len(found) < len(files) else set()


def _may_have_bookkeeping(paths: Iterable[str]) -> bool:
    """Looks at all the paths at once, which spares most folders of many files a closer look at each."""
    names = "/" + "\n/".join(paths).lower()
    return any(sign in names for sign in _SIGNS)


def is_source_tree(files: Collection[File]) -> bool:
    """Returns whether these are code with some data, such as fixtures, rather than data with some scripts."""
    code = [file.size or 0 for file in files if is_source(file)]
    data = [file.size or 0 for file in files if named_kind(file)[0]] if code else []
    return len(code) >= max(1, len(data)) and 10 * sum(code) >= sum(data)


def folders_above(path: str) -> Iterator[str]:
    """Yields "a/b", "a" and "" for "a/b/c"."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def card_of(readme: File) -> bytes | None:
    """Returns the YAML that opens a dataset's card, or None for any other README."""
    if readme.size is None:
        return None
    with readme.open() as stream:
        front = _FRONT_MATTER.match(stream.read(min(readme.size, _LONGEST_CARD)))
    return front[1] if front and _CARD_KEY.search(front[1]) else None


def read_json(file: File, kind: type[_Record]) -> _Record:
    """Reads one of the files in which `save_to_disk` describes a dataset."""
    try:
        with file.open() as stream:
            return msgspec.json.decode(stream.read(), type=kind)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise Error(f"{file.name} does not describe a saved dataset: {error}") from None


def _beside_saved_datasets(files: Mapping[str, File], whole_folder: bool) -> Iterator[File]:
    """Yields each state.json of `save_to_disk`, and the Arrow files beside it that it does not list.

    `Dataset.map` adds cache-*.arrow files to the folder, and a second save leaves the shards of the first.
    """
    listed: dict[str, set[str]] = {}
    for path, file in files.items():
        folder, _, name = path.rpartition("/")
        if name == "state.json" and posixpath.join(folder, "dataset_info.json") in files:
            listed[folder] = {shard.filename for shard in read_json(file, _State).shards}
            for shard in sorted(listed[folder]):
                if whole_folder and posixpath.join(folder, shard) not in files:
                    raise Error(f"{file.name} lists {shard!r}, which is missing")
    for path, file in files.items() if listed else ():
        folder, _, name = path.rpartition("/")
        if folder in listed and name not in listed[folder] and name.endswith((".arrow", "state.json")):
            yield file
