"""A table whose log says which files count is refused, from wherever it is reached."""

import fsspec
import pytest

from bytemill import Corpus, Error
from tests.corpus.helpers import json_lines, parquet, write

DATA = "part-00000-0b1f6a52-7c1e-4f0a-9d57-3a8f0c2e6b11-c000.snappy.parquet"


@pytest.mark.parametrize(
    ("kind", "log", "partition"),
    [
        ("Delta", "_delta_log/00000000000000000000.json", "day=1"),
        ("Spark", "_spark_metadata/0", "day=1"),
        ("Hudi", ".hoodie/hoodie.properties", "day=1"),
        ("Hudi", "eu/oslo/.hoodie_partition_metadata", "eu/oslo"),
        ("Iceberg", "metadata/v1.metadata.json", "data/day=1"),
    ],
)
def test_a_table_with_a_log(kind, log, partition, tmp_path):
    files = {f"t/{partition}/{DATA}": parquet({"text": ["row"]}), f"t/{log}": b"{}", "a.txt": b"a"}
    write(tmp_path, files)
    url = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{url}/{name}": data for name, data in files.items()})
    for root in (tmp_path, url):
        for path in ("", "/t", f"/t/{partition}", "/t/**/*.parquet"):
            with pytest.raises(Error, match=f"is part of .*{kind}"):
                Corpus(f"{root}{path}", split="all", on_error="skip")
    assert list(Corpus(tmp_path, exclude="t")) == ["a"]
    assert list(Corpus(tmp_path / "t" / partition / DATA)) == ["row"]


def test_a_folder_named_metadata_is_no_log(tmp_path):
    write(tmp_path, {f"data/{DATA}": parquet({"text": ["a"]}), "metadata/b.json": json_lines(["b"])})
    assert list(Corpus(tmp_path)) == ["a", "b"]
