"""Parquet and Arrow files, and Arrow arrays."""

import pyarrow as pa
import pytest

from bytemill import Corpus, Error
from bytemill.corpus.documents import as_batches
from tests.corpus.helpers import arrow, documents_of, parquet

TEXTS = ["one", "", "é語🙂 and more than twelve bytes"] * 10
TYPES = [
    pa.string(),
    pa.large_string(),
    pa.binary(),
    pa.string_view(),
    pa.dictionary(pa.int32(), pa.string()),
]


@pytest.fixture(params=[parquet, arrow])
def table(request, tmp_path):
    def write(columns, **options):
        (tmp_path / "table").write_bytes(request.param(columns))
        return Corpus(tmp_path, **options)

    return write


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_every_kind_of_string_column(kind, table):
    array = pa.array(TEXTS, kind)
    assert list(table({"text": array})) == TEXTS
    chunked = pa.chunked_array([array[1:4], array[:0], array[4:]])
    assert documents_of(as_batches(chunked, size=20)) == [text.encode() for text in TEXTS[1:]]


def test_a_null_at_any_depth_is_named_or_skipped(table):
    rows = [{"n": 1, "body": "a"}] * 9 + [None, {"n": 2, "body": None}, {"n": 3, "body": "b"}]
    with pytest.raises(Error, match=r"table, row 10: the field 'meta\.body' is null"):
        list(table({"meta": rows}, field="meta.body"))
    corpus = table({"meta": rows}, field="meta.body", on_error="skip")
    assert (list(corpus), corpus.skipped) == (["a"] * 9 + ["b"], 2)


def test_invalid_utf8_is_named_or_skipped(table):
    columns = {"text": [b"a"] * 8 + [b"", b"\xff", b"b"]}
    with pytest.raises(Error, match="row 10: not valid UTF-8"):
        list(table(columns))
    assert list(table(columns, on_error="skip")) == ["a"] * 8 + ["", "b"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": [1], "body": ["a"]}, "fields present: 'id', 'body'"),
        ({"text": [1]}, "holds int64, not strings"),
    ],
)
def test_a_wrong_column_stops_the_run(columns, message, table):
    with pytest.raises(Error, match=message):
        list(table(columns, on_error="skip"))


@pytest.mark.parametrize("columns", [{"text": []}, {"text": pa.array([], pa.float64())}, {}])
def test_an_empty_table_is_no_fault_whatever_its_columns(columns, table):
    assert list(table(columns)) == []


def test_a_column_of_nothing_but_nulls_is_one_of_bad_records(table):
    with pytest.raises(Error, match="row 1: the field 'text' is null"):
        list(table({"text": [None, None]}))
    corpus = table({"text": [None, None]}, on_error="skip")
    assert (list(corpus), corpus.skipped) == ([], 2)


def test_a_null_in_an_array_is_named():
    with pytest.raises(Error, match="document 2 is null"):
        list(as_batches(pa.chunked_array([["a"], ["b", None]])))
