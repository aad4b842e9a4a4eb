"""Telling a dataset's records from the files that the tool which wrote it keeps beside them."""

import logging
import posixpath
import re
from collections.abc import Sequence

import msgspec

from bytemill.corpus.formats import named_kind
from bytemill.corpus.settings import Format
from bytemill.errors import Error
from bytemill.storage.listing import File

# What Hadoop, Spark, Dask and pyarrow write to mark a job or to sum up its Parquet files.
_JOB_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_(vacuum)?\d+|.*_\$folder\$|.*\.crc"
)
_JOB_FOLDERS = {"_temporary", "_logs"}
_TRANSACTION_LOGS = {"_delta_log", "_spark_metadata"}
# What describes a dataset, on the Hub or in a folder that `datasets` wrote.
_DESCRIPTION = re.compile(
    r"(readme|licen[cs]e)(\.md|\.rst|\.txt)?|citation\.cff|dataset_(infos?|dict)\.json|dummy_data\.zip",
    re.IGNORECASE,
)
# The shards and checkpoints that a job may write inside its corpus. They must not change what it reads.
_OUR_OUTPUT = re.compile(r"(manifest|checkpoint)\.json|(shard|unit)-\d+-\d{5}\.[a-z.]+")
# The YAML block that opens a dataset card.
_CARD = re.compile(
    rb"(\xef\xbb\xbf)?---\r?\n((?!---).*\n)*"
    rb"(configs|dataset_info|license|pretty_name|size_categories|task_categories):"
)


class _Shard(msgspec.Struct):
    filename: str


class _State(msgspec.Struct):
    """The state.json that `save_to_disk` writes."""

    shards: list[_Shard] = msgspec.field(name="_data_files")


def find_bookkeeping(files: Sequence[File], format: Format | None, *, whole_folder: bool) -> set[File]:
    """Which of the files that one folder or glob stands for hold no documents.

    Names alone do not decide: a README among other text files is a document like them.
    """
    if len(files) < 2:
        return set()
    paths = {file.path: file for file in files}
    found = _beside_saved_datasets(paths, whole_folder)
    # The folders above the dataset may have any name.
    top = posixpath.commonprefix(list(paths)).rfind("/") + 1
    descriptions = []
    with_records: set[tuple[str, ...]] = set()  # the folders that have records in or below them
    logs: set[str] = set()
    for path, file in paths.items():
        *folders, name = path[top:].split("/")
        logs |= _TRANSACTION_LOGS.intersection(folders)
        if _JOB_MARKER.fullmatch(name) or (_JOB_FOLDERS | _TRANSACTION_LOGS).intersection(folders):
            found.add(file)
        elif _DESCRIPTION.fullmatch(name):
            descriptions.append((tuple(folders), file))
        elif file not in found and _holds_records(file, name, format):
            with_records.update(tuple(folders[:depth]) for depth in range(len(folders) + 1))
    if not with_records and any(not place and _is_card(file) for place, file in descriptions):
        with_records.add(())
    found.update(file for place, file in descriptions if place in with_records)
    if not with_records or len(found) == len(files):
        return set()
    for log in sorted(logs):
        logging.getLogger("bytemill").warning(
            "the table's %s is not followed: every data file is read, even one that the log has dropped", log
        )
    return found


def _holds_records(file: File, name: str, format: Format | None) -> bool:
    """Spark's text output counts too, by its names: part-00000 and so on."""
    if _OUR_OUTPUT.fullmatch(name) or file.path.endswith(f"kept-tokenizer/{name}"):
        return False
    return (format or named_kind(file)[0]) not in (None, "text") or bool(re.match(r"part-(\w-)?\d{5}", name))


def _is_card(file: File) -> bool:
    if file.size is None or not file.path.endswith("README.md"):
        return False
    with file.open() as stream:
        return _CARD.match(stream.read(1 << 16)) is not None


def _beside_saved_datasets(paths: dict[str, File], whole_folder: bool) -> set[File]:
    """A folder of `save_to_disk` holds the Arrow files that its state.json lists, and no others.

    `Dataset.map` adds cache-*.arrow files to it, and a second save leaves the shards of the first.
    """
    listed: dict[str, set[str]] = {}
    for path, file in paths.items():
        folder, name = posixpath.split(path)
        if name != "state.json" or posixpath.join(folder, "dataset_info.json") not in paths:
            continue
        try:
            with file.open() as stream:
                state = msgspec.json.decode(stream.read(), type=_State)
        except (msgspec.MsgspecError, UnicodeDecodeError) as error:
            raise Error(f"{file.name}: not the state of a saved dataset: {error}") from None
        listed[folder] = {shard.filename for shard in state.shards}
        for shard in state.shards:
            if whole_folder and posixpath.join(folder, shard.filename) not in paths:
                raise Error(f"{file.name} lists {shard.filename!r}, which is missing")
    found = set()
    for path, file in paths.items() if listed else ():
        folder, name = posixpath.split(path)
        if folder in listed and name not in listed[folder] and name.endswith((".arrow", "state.json")):
            found.add(file)
    return found
