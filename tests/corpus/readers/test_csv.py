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


def test_a_missing_column_is_an_error_even_when_skipping(tmp_path):
    text = "id,kind\n1,text\n"
    (tmp_path / "a.csv").write_text(text)
    for field in (None, "text", "body"):
        with pytest.raises(Error, match="fields present: 'id', 'kind'.*field.*format='text'"):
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


UNQUOTED = [
    ['"Hi" she said', '"open', 'a 5" pipe', '"never closed'],
    ['"It was late', "so we left", 'and that was that."', "plain"],
    ['"It was late', 'so we left."'],
    ['"Whole"', 'a 5" pipe'],
]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("row", ["{text}\t{id}", "{id}\t{text}", "{id}\t{text}\ten"])
@pytest.mark.parametrize("texts", UNQUOTED)
def test_tsv_written_without_quoting(texts, row, end, tmp_path, caplog):
    lines = [row.format(id="id", text="text"), *(row.format(id=n, text=text) for n, text in enumerate(texts))]
    (tmp_path / "a.tsv").write_bytes(end.join(lines).encode())
    assert list(Corpus(tmp_path)) == texts and not caplog.messages
    assert documents_of(Corpus(tmp_path).batches(size=4)) == [text.encode() for text in texts]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("texts", [["two\nlines", "b"], ["a\ttab"], ["a\n2\tb", 'said "so"'], *UNQUOTED])
def test_tsv_written_with_quoting(texts, quoting, tmp_path):
    with open(tmp_path / "a.tsv", "w", newline="") as file:
        csv.writer(file, delimiter="\t", quoting=quoting).writerows([("id", "text"), *enumerate(texts)])
    assert list(Corpus(tmp_path)) == texts


def test_tsv_that_reads_both_ways_is_refused_until_the_format_says_which(tmp_path):
    (tmp_path / "a.tsv").write_text('text\n"one\ntwo"\n')
    with pytest.raises(Error, match="a.tsv: it is unclear.*tsv-quoted.*tsv-unquoted"):
        list(Corpus(tmp_path, on_error="skip"))
    assert list(Corpus(tmp_path, format="tsv-quoted")) == ["one\ntwo"]
    assert list(Corpus(tmp_path, format="tsv-unquoted")) == ['"one', 'two"']


def test_tsv_is_judged_however_late_its_quotes_come(tmp_path, monkeypatch):
    monkeypatch.setattr("bytemill.corpus.readers.csv.BATCH_SIZE", 64)
    texts = [*["plain"] * 50, '"open', *["plain"] * 50, 'closed"']
    for first in ("plain", '"Whole"'):
        rows = "".join(f"{n}\t{text}\n" for n, text in enumerate([first, *texts]))
        (tmp_path / f"{len(first)}.tsv").write_text("id\ttext\n" + rows)
    assert list(Corpus(tmp_path / "5.tsv")) == ["plain", *texts]
    with pytest.raises(Error, match="tsv-unquoted"):  # The first text has lost its quotes by then.
        list(Corpus(tmp_path / "7.tsv"))


def test_a_header_of_any_width(tmp_path):
    (tmp_path / "a.csv").write_text("column," * 2000 + "text\n" + "1," * 2000 + "a\n")
    assert list(Corpus(tmp_path)) == ["a"]


def test_two_columns_of_one_name(tmp_path):
    (tmp_path / "a.csv").write_text("text,text\na,b\n")
    with pytest.raises(Error, match="several columns"):
        list(Corpus(tmp_path))
