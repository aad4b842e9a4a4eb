"""What a file's name says about it."""

from bytemill.corpus.settings import Format
from bytemill.storage.listing import File

_COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "xz": "xz", "bz2": "bzip2"}
_FORMATS: dict[str, Format] = {
    "txt": "text",
    "json": "jsonl",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "csv": "csv",
    "tsv": "tsv",
    "parquet": "parquet",
    "arrow": "arrow",
    "feather": "arrow",
}


def suffixes(file: File) -> list[str]:
    """["jsonl", "gz"] for data/A.JSONL.gz."""
    return file.path.lower().rpartition("/")[2].split(".")[1:]


def named_kind(file: File) -> tuple[Format | None, str | None]:
    """The format and the compression that a file's name claims."""
    *_, inner, last = "", "", *suffixes(file)
    compression = _COMPRESSIONS.get(last)
    return _FORMATS.get(inner if compression else last), compression
