"""Kept fields: from every format, of any type, and with their documents wherever those go."""

import csv
import json
import random
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import bytemill
from bytemill import Corpus, Error
from bytemill.corpus import driver
from bytemill.shards import check_shards, fields, mix_shards, open_shards, pack_shards, write_shards
from tests.mixing.helpers import small_tokenizer
from tests.shards.helpers import contents

RECORDS = [
    {
        "text": f'say "{n}" \\' * (1 + n % 9),
        "id": n,
        "score": n / 4,
        "meta": {"url": f"é/{n}", "ok": n % 2 == 0},
    }
    for n in range(50)
]
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</>{% endfor %}"
TEMPLATE += "{% if add_generation_prompt %}<assistant>{% endif %}"


def save(records, path):
    if path.suffix == ".csv":
        rows = ([r["text"], r["id"], r["score"], r["meta"]["url"]] for r in records)
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["text", "id", "score", "meta.url"], *rows])
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path, row_group_size=7)
    elif path.suffix == ".arrow":
        pyarrow.feather.write_feather(pa.Table.from_pylist(records), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def kept(paths, folder, keep, reading=(), **options):
    write_shards(Corpus(paths, **dict(reading)), small_tokenizer(), folder, keep=keep, **options)
    return open_shards(folder).fields


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet", "arrow"])
def test_every_format_gives_the_same_table(suffix, tmp_path):
    table = kept(
        save(RECORDS, tmp_path / f"a.{suffix}"), tmp_path / "out", ["id", "score", "meta.url"], shard_size=60
    )
    assert table.schema.types == [pa.int64(), pa.float64(), pa.string()]
    assert table.to_pylist() == [
        {"id": r["id"], "score": r["score"], "meta.url": r["meta"]["url"]} for r in RECORDS
    ]
    files = sorted((tmp_path / "out").glob("*.parquet"))
    assert [id for file in files for id in pq.read_table(file)["id"].to_pylist()] == list(range(50))
    assert open_shards(tmp_path / "out")[40:10:-9].fields["id"].to_pylist() == [40, 31, 22, 13]
    check_shards(tmp_path / "out")


@pytest.mark.parametrize("group_rows", [1, 100])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, 1, 2.5], [None, 1.0, 2.5]),
        ([1, 2**64 - 1], [1, 2**64 - 1]),
        ([3, "n/a", True, [1], {"a": 1}, None], ["3", "n/a", "true", "[1]", '{"a":1}', None]),
        ([[], [1], None, [None, 0.5]], [[], [1.0], None, [None, 0.5]]),
        (
            [{"a": 1}, {"b": ["x"]}, None, {"a": "y"}],
            [{"a": "1", "b": None}, {"a": None, "b": ["x"]}, None, {"a": "y", "b": None}],
        ),
        (["", "2020-01-01", "a\\\n", "\ud800"], ["", "2020-01-01", "a\\\n", "\ufffd"]),
        ([1, float("inf")], [1.0, float("inf")]),
    ],
)
def test_types_that_differ_meet_and_survive_a_mix(values, expected, group_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "_GROUP_ROWS", group_rows)
    records = [{"text": "a", "n": n, "x": value} for n, value in enumerate(values)] + [{"text": "b", "n": 9}]
    assert kept(save(records, tmp_path / "a.jsonl"), tmp_path / "out", "n,x")["x"].to_pylist() == [
        *expected,
        None,
    ]
    mix_shards(tmp_path / "out", tmp_path / "mix")
    assert open_shards(tmp_path / "mix/train").fields.sort_by("n")["x"].to_pylist() == [*expected, None]


def test_the_types_of_tables_survive_a_mix(tmp_path):
    table = pa.table(
        {
            "n": pa.array([0, 1], pa.int8()),
            "time": pa.array([datetime(2020, 1, 2), None], pa.timestamp("s", "UTC")),
            "price": [Decimal("1.50"), None],
            "label": pa.array(["a", None]).dictionary_encode(),
            "wide": pa.array([["a"], None], pa.large_list(pa.large_string())),
            "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
            "raw": [b"\xff", None],
            "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int32())),
        }
    )
    pq.write_table(table.append_column("text", [["a", "b"]]), tmp_path / "a.parquet")
    kept(tmp_path / "a.parquet", tmp_path / "out", table.column_names)
    mix_shards(tmp_path / "out", tmp_path / "mix")
    expected = table.to_pydict() | {"map": [[{"key": "k", "value": 1}], []]}
    assert open_shards(tmp_path / "mix/train").fields.sort_by("n").to_pydict() == expected


def test_cells_are_numbers_only_if_they_are_written_as_such(tmp_path):
    (tmp_path / "a.csv").write_text('text,zip,n,ok,list\na,007,,True,"1,2"\n\nbad\nb,12,1e3,FALSE,3\n')
    table = kept(tmp_path / "a.csv", tmp_path / "out", "zip,n,ok,list", {"on_error": "skip"})
    assert table.to_pydict() == {
        "zip": ["007", "12"],
        "n": [None, 1000],
        "ok": [True, False],
        "list": ["1,2", "3"],
    }


def test_odd_lines_bad_records_and_files_without_the_field(tmp_path):
    lines = [
        b'\xef\xbb\xbf{"text":"a","m":{"x":1}}',
        b"",
        b"{bad",
        b'{"m.x":2,"text":"b"}\r',
        b'{"text":"\xff","m":{"x":3}}',
    ]
    lines += [
        b'{"text":"c","\\u006d":{"x":4}}',
        b'{"text":"d","m":7}',
        b'{"m":{"x":0},"text":"e","m":{"x":5}}',
    ]
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    (tmp_path / "b.txt").write_text("plain")
    save([{"text": "f"}], tmp_path / "c.parquet")
    for n in range(3):
        save([{"text": "g", "m": {"x": 6 + n}}], tmp_path / f"d{n}.jsonl")
    table = kept(tmp_path, tmp_path / "out", ["m.x"], {"on_error": "skip"})
    assert table["m.x"].to_pylist() == [1, 2, 4, None, 5, None, None, 6, 7, 8]


def test_the_bytes_depend_on_neither_threads_nor_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "_GROUP_ROWS", 64)
    monkeypatch.setattr(fields, "_GROUP_BYTES", 500)
    rng = random.Random(0)
    values = [None, 3, 1e20, 2**60 + 1, 2.5, "x", {"a": 1}]
    path = save(
        [{"text": "a b", "x": rng.choice(values[: 1 + n // 60])} for n in range(500)], tmp_path / "a.jsonl"
    )
    kept(path, tmp_path / "one", ["x"], threads=1, shard_size=900)
    monkeypatch.setattr(driver, "BATCH_SIZE", 300)
    kept(path, tmp_path / "many", ["x"], threads=5, shard_size=900)
    assert contents(tmp_path / "one") == contents(tmp_path / "many")
    for file in sorted((tmp_path / "many").glob("*.parquet"))[1:]:
        file.unlink()
    kept(path, tmp_path / "many", ["x"], shard_size=900)
    assert contents(tmp_path / "one") == contents(tmp_path / "many")


def test_fields_follow_a_document_through_an_append_mixes_and_a_pack(tmp_path):
    first, second = save(RECORDS[:30], tmp_path / "a.jsonl"), save(RECORDS[30:], tmp_path / "b.parquet")
    kept(first, tmp_path / "web", ["id", "meta"], shard_size=50)
    with pytest.raises(Error, match="another version, keep"):
        kept([first, second], tmp_path / "web", [], shard_size=50, append=True)
    kept([first, second], tmp_path / "web", ["id", "meta"], shard_size=50, append=True)
    kept(
        save([{"text": "x", "meta": {"url": "other"}}], tmp_path / "c.jsonl"),
        tmp_path / "other",
        ["meta.url"],
    )
    write_shards(["bare"], small_tokenizer(), tmp_path / "bare")
    mix_shards(
        [tmp_path / name for name in ("bare", "web", "other")], tmp_path / "mix", tokens=9000, shard_size=700
    )
    mix_shards(tmp_path / "mix/train", tmp_path / "again", where="id is null or id % 2 = 0")
    pack_shards(tmp_path / "again/train", tmp_path / "pack", length=16, parquet=True)
    assert all("input_ids" in pq.read_schema(file).names for file in (tmp_path / "pack").glob("*.parquet"))
    for name in ("mix/train", "again/train", "pack"):
        shards = open_shards(tmp_path / name)
        assert len(shards) == len(shards.fields) > 30
        for number, row in enumerate(shards.fields.to_pylist()):
            path, record = shards.origin(number)
            if path in (str(first), str(second)):
                record = RECORDS[record + (30 if path == str(second) else 0)]
                assert row == {"id": record["id"], "meta": record["meta"], "meta.url": record["meta"]["url"]}
            else:
                assert row == {
                    "id": None,
                    "meta": None,
                    "meta.url": None if path == "<documents>" else "other",
                }


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_each_turn_of_a_chat_has_its_fields(suffix, vocabularies, tmp_path):
    turn = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    path = save([{"messages": turn * count, "id": count} for count in (2, 0, 1, 3)], tmp_path / f"a.{suffix}")
    options = {"chat": True, "chat_template": TEMPLATE, "each_turn": True, "keep": ["id"]}
    write_shards(
        Corpus(path, on_error="skip"), bytemill.load(vocabularies / "gpt2.json"), tmp_path / "out", **options
    )
    assert open_shards(tmp_path / "out").fields["id"].to_pylist() == [2, 2, 1, 3, 3, 3]


def test_a_field_that_no_record_has_is_refused_before_any_work(tmp_path):
    path = save([{"text": "a" * 999}] * 200 + [{"text": "b", "rare": None}], tmp_path / "a.jsonl")
    with pytest.raises(Error, match="no record of the corpus has the field 'scroe'"):
        kept(path, tmp_path / "out", ["rare", "scroe"])
    with pytest.raises(Error, match="keep needs files"):
        write_shards(["a"], small_tokenizer(), tmp_path / "out", keep=["id"])
    assert not (tmp_path / "out").exists()
    assert kept(path, tmp_path / "out", ["rare"])["rare"].null_count == 201
    with pytest.raises(Error, match="has no fields"):
        kept(path, tmp_path / "plain", [])
    assert "keep" not in open_shards(tmp_path / "plain").manifest.settings


def test_the_text_may_go_by_several_names(tmp_path):
    save(
        [{"content": "a"}, {"text": "b", "content": "no"}, {"text": None, "content": "c"}],
        tmp_path / "1.jsonl",
    )
    save([{"text": None, "content": "d"}, {"text": "e", "content": "no"}], tmp_path / "2.parquet")
    save([{"body": {"raw": "f"}}], tmp_path / "3.arrow")
    (tmp_path / "4.csv").write_text("id;content\n1;g\n")
    save([{"text,content,body.raw": "h", "text": "no"}], tmp_path / "5.jsonl")
    save([{"content": [{"role": "user", "content": "i"}]}], tmp_path / "6.jsonl")
    assert "".join(Corpus(tmp_path, field="text,content,body.raw")) == "abcdefghi"
    with pytest.raises(Error, match="1.jsonl, line 1: no field 'text,body'"):
        list(Corpus(tmp_path, field="text,body"))


@pytest.mark.parametrize("output", ["chunks.jsonl", "chunks.parquet"])
def test_each_chunk_has_its_document_s_fields(output, in_process, vocabularies, tmp_path):
    save(
        [{"text": "a b c", "id": 1, "source": "100%"}, {"text": " "}, {"text": "d}", "id": 2.5}],
        tmp_path / "a.jsonl",
    )
    in_process(
        "chunk",
        "a.jsonl",
        "-t",
        vocabularies / "gpt2.json",
        "-o",
        output,
        "--max-tokens",
        2,
        "--keep",
        "id,source",
    )
    path = tmp_path / output
    rows = (
        pq.read_table(path).to_pylist()
        if "parquet" in output
        else map(json.loads, path.read_text().splitlines())
    )
    found = [(row["text"], row["record"], row["id"], row["kept_source"]) for row in rows]
    assert found == [("a b", 0, 1, "100%"), ("c", 0, 1, "100%"), ("d}", 2, 2.5, None)]
