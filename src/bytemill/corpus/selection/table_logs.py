"""Tables whose log says which files count. Their folders also hold deleted rows, and older copies of rows."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from bytemill.errors import Error
from bytemill.storage.listing import File
from bytemill.storage.places import Place, is_folder, names_in

# The folder of each kind's log, which lies in the table's own.
_LOGS = {
    "_delta_log": "a Delta table",
    "_spark_metadata": "the output of a Spark stream",
    ".hoodie": "a Hudi table",
    "metadata": "an Iceberg table",
}
_IN_LOG = re.compile(r"(?:^|/)(?:(_delta_log|_spark_metadata)/|(metadata)/[^/]*\.metadata\.json(?:\.gz)?$)")
# What lies between a table's folder and a data file: Iceberg's "data", and partitions such as "year=2024".
_INSIDE_TABLE = re.compile(r"data|.*=.*")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MOST_SEARCHED = 16


def refuse_logged_tables(listed: Mapping[str, File], read: Mapping[str, File]) -> None:
    """Raises an error if a file that is to be read lies in such a table. Both are by path."""
    likely = (path for path in listed if "_log/" in path or "metadata/" in path)
    tables = {path[: log.start()]: log[1] or log[2] for path in likely if (log := _IN_LOG.search(path))}
    for table, kind in tables.items():
        for path, file in read.items():
            if not table or path.startswith(f"{table}/"):
                raise _refusal(file, kind)
    # A log is not listed if it is hidden, or if the path is a glob or a partition. At a URL each look is a
    # request, which is spent only on files that are named as these tables' writers name them.
    by_folder = {
        path.rpartition("/")[0]: file
        for path, file in read.items()
        if path.endswith(".parquet") and (not file.is_slow or _UUID.search(path))
    }
    searched = set()
    for file in islice(by_folder.values(), _MOST_SEARCHED):
        folder = file.place.parent
        if (folder / ".hoodie_partition_metadata").exists():
            raise _refusal(file, ".hoodie")
        while folder not in searched:
            searched.add(folder)
            if found := _log_in(folder):
                raise _refusal(file, found)
            if _INSIDE_TABLE.fullmatch(folder.name):
                folder = folder.parent


def _log_in(folder: Place) -> str | None:
    with suppress(OSError):  # The user may be allowed to list only the folder that they named.
        for log in _LOGS:
            if is_folder(folder / log) and (
                log != "metadata" or any(_IN_LOG.search(f"{log}/{name}") for name in names_in(folder / log))
            ):
                return log
    return None


def _refusal(file: File, log: str) -> Error:
    return Error(
        f"{file.name} is part of {_LOGS[log]}, whose files also hold the rows that its log ({log}) has "
        "deleted or replaced; read the table with its own library, and write its rows to plain Parquet files"
    )
