"""CSV and TSV give the cells that Python's csv module wrote, as spreadsheets save them."""

import csv
import gzip
import io
import random

import pytest

from bytemill import Corpus, Error
from tests.corpus.helpers import documents_of


def test_random_tables_in_any_dialect_and_window(tmp_path):
    generator = random.Random(0)
    atoms = ["a", "NA", "007", '"', ",", ";", "\t", "\r\n", " ", "é語", "\ufeff"]
    for trial in range(150):
        texts = ["".join(generator.choices(atoms, k=generator.randrange(6))) for _ in range(trial % 9)]
        delimiter, file = generator.choice(",;\t"), io.StringIO()
        csv.writer(
            file,
            delimiter=delimiter,
            lineterminator=generator.choice(["\n", "\r\n", "\r"]),
            quoting=generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        ).writerows([("body", "id"), *((text, 1) for text in texts)])
        data = (generator.choice(["", "\ufeff"]) + file.getvalue()[: generator.choice([None, -1])]).encode()
        path = tmp_path / f"{trial}.{'TSV' if delimiter == chr(9) and trial % 2 else 'csv'}"
        path.write_bytes(generator.choice([bytes, gzip.compress])(data))
        corpus, size = Corpus(path, field="body"), generator.randint(1, 60)
        batches = [batch for unit in corpus.units(20) for batch in corpus.batches(size=size, unit=unit)]
        assert documents_of(batches) == [text.encode() for text in texts]
        assert sum(batch.progress for batch in batches) == corpus.size


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\r\nid;text\r\n1;a,b\r\n2;c\r\n",
        'Reviews,\n,\nid,text\n1,"a,b"\n,\n\n  \n2,c\n,\n',
        'id, Text ,,\n1,"a,b",,\n2,c,,',
        'text\n"a,b"\n\nc\n',
        ',text,text2\n0,"a,b",x\n1,c,5" pipe\n',
    ],
)
def test_what_spreadsheets_add(text, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert list(Corpus(tmp_path)) == ["a,b", "c"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_asked_for(encoding, tmp_path):
    (tmp_path / "a.tsv").write_bytes("id\ttext\r\n1\tcafé\r\n".encode(encoding))
    with pytest.raises(Error, match="set encoding"):
        list(Corpus(tmp_path, field="text"))
    assert list(Corpus(tmp_path, encoding=encoding)) == ["café"]


def test_without_the_column_it_stays_text_unless_a_field_was_asked_for(tmp_path, caplog):
    text = "id,kind\n1,text\n"
    (tmp_path / "a.csv").write_text(text)
    assert list(Corpus(tmp_path)) == [text]
    [message] = caplog.messages
    assert "a.csv has no column 'text'" in message
    for field in ("text", "body"):
        with pytest.raises(Error, match="fields present: 'id', 'kind'"):
            list(Corpus(tmp_path, field=field, on_error="skip"))
    assert list(Corpus(tmp_path, field="kind", format="text")) == [text]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"2,b,c", "the header has 2 cells, but this row has 3"),
        (b"2,\xff,c", "the header has 2 cells"),
        (b"2", "the header"),
        (b"2,\xff", "not valid UTF-8"),
    ],
)
def test_a_bad_row_is_named_or_alone_is_skipped(row, cause, tmp_path):
    (tmp_path / "a.csv").write_bytes(b'id,text\n1,"a\nb"\n\n' + row + b"\n3,c\n")
    with pytest.raises(Error, match=rf"a\.csv, row 4: {cause}"):
        list(Corpus(tmp_path))
    corpus = Corpus(tmp_path, on_error="skip")
    assert (list(corpus), corpus.skipped) == (["a\nb", "c"], 1)


@pytest.mark.parametrize("rest", ['2,"cut sho', '2,"open\n3,"c"\n', '2,"Hi" she said\n'])
def test_a_stray_quote_never_joins_rows(rest, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,a\n" + rest)
    with pytest.raises(Error, match="row 3: a quoted cell is not closed"):
        list(Corpus(tmp_path, on_error="skip"))


@pytest.mark.parametrize("size", [4, 1000])
def test_tsv_written_without_quoting(size, tmp_path, caplog):
    texts = ['"Hi" she said', '"open', 'a 5" pipe', '"never closed']
    (tmp_path / "a.tsv").write_text("text\tid\n" + "".join(f"{text}\t1\n" for text in texts))
    assert documents_of(Corpus(tmp_path).batches(size=size)) == [text.encode() for text in texts]
    assert len(caplog.messages) == 1


def test_two_columns_of_one_name(tmp_path):
    (tmp_path / "a.csv").write_text("text,text\na,b\n")
    with pytest.raises(Error, match="several columns"):
        list(Corpus(tmp_path))
