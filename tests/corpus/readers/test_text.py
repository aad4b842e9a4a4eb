"""Text files give `bytes.split`'s documents, however they are windowed, cut or divided into units."""

import gzip
import random
from itertools import chain

import pytest

from bytemill import Error
from bytemill.corpus import Corpus, units
from tests.corpus.helpers import SpaceCuts, documents_of


@pytest.mark.parametrize("separator", [None, "\n", "\n\n", "aba", "<|end|>"])
def test_windows_cuts_and_units_never_change_the_documents(tmp_path, monkeypatch, separator):
    monkeypatch.setattr(units, "_SEARCH_SIZE", 5)
    generator = random.Random(0)
    for trial in range(60):
        atoms = ["a", "b", "ab", " ", " ", "\n", "é", "語", "<|end|>", "<|e"]
        text = "".join(generator.choices(atoms, [generator.random() ** 3 for _ in atoms], k=trial * 4))
        expected = [part.encode() for part in (text.split(separator) if separator else [text]) if part]
        data = generator.choice([b"", b"\xef\xbb\xbf"]) + text.encode()
        path = tmp_path / f"{trial}.txt"
        path.write_bytes(gzip.compress(data) if trial % 4 == 0 else data)
        corpus = Corpus(path, separator=separator, on_error=generator.choice(["raise", "skip"]))
        size, cuts = generator.randint(1, 40), generator.choice([None, SpaceCuts()])
        whole = list(corpus.batches(cuts, size=size))
        plan = corpus.units(generator.randint(8, 90))
        parted = list(chain.from_iterable(corpus.batches(cuts, size=size, unit=unit) for unit in plan))
        for batches in (whole, parted):
            assert documents_of(batches) == expected
            assert sum(batch.progress for batch in batches) == corpus.size


def test_a_long_document_is_spread_over_small_batches(tmp_path):
    (tmp_path / "a.txt").write_text("word " * 200_000)
    batches = list(Corpus(tmp_path).batches(SpaceCuts(), size=300_000))
    assert len(batches) == 4
    assert documents_of(batches) == [b"word " * 200_000]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_invalid_utf8_is_named_by_file_line_and_offset(tmp_path, pack):
    (tmp_path / "a.txt").write_bytes(pack(b"one\n" * 2_000_000 + b"t\xffo"))
    with pytest.raises(Error, match=r"a\.txt, line 2000001, byte offset 8000001: not valid UTF-8"):
        list(Corpus(tmp_path, separator="one\n" * 1000))


def test_skip_drops_all_of_a_long_invalid_document_and_nothing_else(tmp_path, caplog):
    good = b"good words " * 30
    (tmp_path / "a.txt").write_bytes(b"|".join([good, good + b"\xff" + good + b"\xfe", b"\xc3", b"x", good]))
    corpus = Corpus(tmp_path, separator="|", on_error="skip")
    for size in (7, 50, 333, 10_000):
        caplog.clear()
        assert documents_of(corpus.batches(SpaceCuts(), size=size)) == [good, b"x", good]
        assert corpus.skipped == len(caplog.messages) == 2
        assert "byte offset 661:" in caplog.messages[0]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("first", ["one", "long " * 5000], ids=["short", "long"])
def test_a_separators_newline_is_the_files_own_line_end(first, end, pack, tmp_path):
    documents = [first, *[f"two{end}lines"] * 50]
    (tmp_path / "a.txt").write_bytes(pack((end * 2).join(documents).encode()))
    for separator in ("\n\n", end * 2):
        corpus = Corpus(tmp_path, separator=separator)
        batches = [batch for unit in corpus.units(300) for batch in corpus.batches(size=70, unit=unit)]
        assert documents_of(batches) == [text.encode() for text in documents]


def test_mixed_line_ends_are_refused_where_they_matter(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"one\r\ntwo\n\nthree")
    assert list(Corpus(tmp_path, separator="\n\n")) == ["one\r\ntwo", "three"]
    with pytest.raises(Error, match="a.txt has lines that end with CRLF and others"):
        list(Corpus(tmp_path, separator="\n"))
    assert list(Corpus(tmp_path, separator="\n", format="text")) == ["one\r", "two", "three"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252", "gb18030", "utf-8-sig"])
def test_other_encodings(tmp_path, encoding):
    documents = ["café\r\n" * 20_000, "naïve"]
    (tmp_path / "a.txt").write_bytes("§".join(documents).encode(encoding))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress('{"text": "é"}\n'.encode(encoding)))
    assert list(Corpus(tmp_path, separator="§", encoding=encoding)) == [*documents, "é"]


def test_bytes_outside_the_named_encoding_are_a_bad_record(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"one\nt\x81o\nthr\xe9e")
    with pytest.raises(Error, match="line 2: not valid cp1252"):
        list(Corpus(tmp_path, separator="\n", encoding="cp1252"))
    assert list(Corpus(tmp_path, separator="\n", encoding="cp1252", on_error="skip")) == ["one", "thrée"]
