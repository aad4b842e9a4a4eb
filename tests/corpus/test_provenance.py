"""Every batch tells the file and the record number of each of its documents."""

import gzip
import json
from collections import Counter

import pytest

from bytemill import Corpus
from bytemill.corpus import Driver
from tests.corpus.helpers import SpaceCuts, arrow, parquet

# Every seventh record is bad, and every eleventh is long. Each word of a document is its number.
TEXTS = [None if n % 7 == 3 else " ".join([str(n)] * (1 if n % 11 else 60)) for n in range(60)]
CELLS = [text.encode() if text else b"\xff " * 40 for text in TEXTS]
LINES = "\n\n".join(json.dumps({"text": text}) for text in TEXTS).encode()
FILES = {
    "a.txt": b"||".join(CELLS),
    "a.jsonl": LINES,
    "b.jsonl.gz": gzip.compress(LINES),
    "a.json": json.dumps([{"text": text} for text in TEXTS], indent=1).encode(),
    "a.csv": b"id,text\n" + b"\n\n".join(b"1," + text.encode() if text else b"1" for text in TEXTS),
    "b.csv": b"\n".join([b"text", *CELLS]),
    "a.parquet": parquet({"text": TEXTS}, row_group_size=8),
    "a.arrow": arrow({"text": CELLS}),
}


def origins(corpus, unit_size, size):
    """The file, the number in it and the text of each stretch of a document, and each file's records."""
    found, totals = [], Counter()
    for unit in corpus.units(unit_size):
        read = Counter()
        with Driver(3) as driver:
            for done in driver.run(corpus, lambda batch, _: batch, SpaceCuts(), size=size, unit=unit):
                batch, (files, records) = done.result, done.origins(done.result.records)
                for file, record, start, end in zip(files, records, batch.starts, batch.ends, strict=True):
                    name = done.files[file].name
                    found.append((name, totals[name] + record, batch.data[start:end].tobytes()))
                read.update({file.name: count for file, count in zip(done.files, done.counts, strict=True)})
        totals.update(read)
    return found, totals


@pytest.mark.parametrize(("unit_size", "size"), [(10**6, 10**6), (10**6, 40), (300, 70)])
def test_records_are_numbered_with_the_skipped_ones(unit_size, size, tmp_path):
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    found, totals = origins(Corpus(tmp_path, separator="|", on_error="skip"), unit_size, size)
    assert all(set(text.split()) == {b"%d" % number} for _, number, text in found)
    files = [str(tmp_path / name) for name in FILES]
    assert {entry[:2] for entry in found} == {(file, n) for file in files for n in range(60) if TEXTS[n]}
    assert totals == dict.fromkeys(files, 60)


def test_a_document_that_spans_units_is_one_record(tmp_path):
    (tmp_path / "a.txt").write_text("word " * 500)
    found, totals = origins(Corpus(tmp_path), 300, 70)
    assert len(found) > 20 and {number for _, number, _ in found} == {0} and list(totals.values()) == [1]
