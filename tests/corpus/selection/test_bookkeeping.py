"""A dataset's folder gives what the tool that wrote it would read back."""

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets.data_files import FILES_TO_IGNORE, resolve_pattern

from bytemill import Corpus, Error
from tests.corpus.helpers import json_lines, parquet, write

TEXTS = [f"document {number}" for number in range(12)]


def test_save_to_disk(tmp_path):
    dataset = datasets.Dataset.from_dict({"text": TEXTS})
    dataset.save_to_disk(tmp_path / "one", num_shards=2)
    dataset.save_to_disk(tmp_path / "one", num_shards=3)
    datasets.load_from_disk(tmp_path / "one").map(lambda row: {"text": row["text"].upper()})
    assert list(tmp_path.glob("one/cache-*.arrow"))
    assert list(Corpus(tmp_path / "one")) == list(Corpus(f"{tmp_path}/one/*")) == TEXTS
    datasets.DatasetDict(test=dataset.select([0]), train=dataset).save_to_disk(tmp_path / "splits")
    assert list(Corpus(tmp_path / "splits", split="all")) == TEXTS[:1] + TEXTS
    (tmp_path / "one/data-00001-of-00003.arrow").unlink()
    with pytest.raises(Error, match=r"data-00001-of-00003\.arrow', which is missing"):
        Corpus(tmp_path / "one")


def test_a_partitioned_dataset_of_pyarrow_or_dask(tmp_path):
    table, metadata = pa.table({"text": TEXTS, "_day": [1] * 6 + [2] * 6}), []
    pq.write_to_dataset(table, tmp_path, ["_day"], metadata_collector=metadata)
    pq.write_metadata(table.schema, tmp_path / "_common_metadata")
    pq.write_metadata(table.drop(["_day"]).schema, tmp_path / "_metadata", metadata)
    corpus = Corpus(tmp_path)
    assert list(corpus) == TEXTS and len(corpus.left_out) == 2


@pytest.mark.parametrize(
    ("name", "data"),
    [("part-00000-1f.snappy.parquet", parquet({"text": TEXTS})), ("part-00000", "\n".join(TEXTS).encode())],
    ids=["parquet", "text"],
)
def test_the_output_of_spark(name, data, tmp_path):
    markers = dict.fromkeys(["_SUCCESS", "_started_12", "_committed_12", "a_$folder$"], b'{"added": []}')
    write(tmp_path / "_temporary", {name: data, f"_temporary/0/attempt/{name}": data, **markers})
    assert list(Corpus(tmp_path / "_temporary", separator="\n")) == TEXTS


def test_what_datasets_ignores_is_left_out_at_any_depth(tmp_path):
    names = [f"{folder}{name}" for folder in ("", "data/", "docs/") for name in FILES_TO_IGNORE]
    write(tmp_path, dict.fromkeys([*names, "__pycache__/a.pyc", "data/__old/a.jsonl"], b'{"text": "no"}'))
    write(tmp_path, {"data/a.jsonl": json_lines(TEXTS)})
    assert list(Corpus(tmp_path)) == TEXTS
    assert [file.location for file in Corpus(tmp_path).files] == resolve_pattern("**", str(tmp_path))


def test_the_scripts_and_pictures_beside_a_card_are_left_out(tmp_path):
    files = {"README.md": b"---\nlicense: mit\n---\n", "make.py": b"pass", "docs/plot.png": b"\x89PNG\0"}
    write(tmp_path, {**files, "a.jsonl": json_lines(TEXTS)})
    assert list(Corpus(tmp_path)) == TEXTS


def test_a_card_is_left_out_beside_records_unless_it_is_named(tmp_path):
    write(tmp_path, {"README.md": b"card", "LICENSE": b"MIT", "data/a.jsonl": json_lines(TEXTS)})
    write(tmp_path, {"notes/readme.txt": b"note"})
    assert list(Corpus(tmp_path)) == [*TEXTS, "note"]
    assert list(Corpus([tmp_path / "README.md", tmp_path / "data"])) == ["card", *TEXTS]
    assert len(Corpus(tmp_path, format="text").files) == 4


def test_among_text_files_only_a_real_card_is_left_out(tmp_path):
    write(tmp_path, {"README.md": b"---\ntitle: Hello\n---\n", "a.txt": b"a"})
    assert len(list(Corpus(tmp_path))) == 2
    write(tmp_path, {"README.md": b"---\r\nlanguage: en\r\npretty_name: Hello\r\n---\r\n"})
    assert list(Corpus(tmp_path)) == ["a"]
