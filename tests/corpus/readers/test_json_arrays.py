"""A JSON array gives the records that Python's parser gives."""

import gzip
import json
import os
import random

import pytest

from bytemill import Corpus, Error
from tests.corpus.helpers import documents_of
from tests.corpus.readers.test_jsonl import random_value


def test_random_arrays_in_any_layout_window_and_units(tmp_path):
    generator = random.Random(0)
    for trial in range(120):
        texts = [
            "".join(generator.choices('\\\\"[]{},\n é', k=generator.randrange(9))) for _ in range(trial % 12)
        ]
        records = [{"a": random_value(generator, 2), "text": text} for text in texts]
        layout = generator.choice(
            [
                json.dumps(records),
                json.dumps(records, indent=2, ensure_ascii=False).replace("\n", "\r\n"),
                "\ufeff \n[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n\n",
            ]
        )
        path = tmp_path / f"{trial}.json"
        path.write_bytes(generator.choice([bytes, gzip.compress])(layout.encode()))
        corpus, size = Corpus(path, on_error=generator.choice(["raise", "skip"])), generator.randint(1, 200)
        batches = [batch for unit in corpus.units(300) for batch in corpus.batches(size=size, unit=unit)]
        assert documents_of(batches) == [text.encode() for text in texts]
        assert sum(batch.progress for batch in batches) == corpus.size and corpus.skipped == 0


def test_an_array_is_read_a_window_at_a_time(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"text": "a"}] * 10_000))
    assert max(len(batch.data) for batch in Corpus(tmp_path).batches(size=5000)) < 5100
    assert Corpus(tmp_path).describe() == "1 JSON file"


def test_a_bad_record_is_named_or_alone_is_skipped(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"text": "a"}] * 50 + [None, {"text": "b"}], indent=1))
    for size in (30, 5000):
        with pytest.raises(Error, match=r"a\.json, line 152, record 51: .* null"):
            list(Corpus(tmp_path).batches(size=size))
    corpus = Corpus(tmp_path, on_error="skip")
    assert (list(corpus), corpus.skipped) == (["a"] * 50 + ["b"], 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"text": "a"},\n{"text": "b"}', "line 2: .* ends before"),
        ('[{"text": "a},\n{"text": "b"}]', "line 1: .* string is not closed"),
        ('[{"text": "a"}},\n{"text": "b"}]', "line 1: .* closes nothing"),
        ('[{"text": "a"}]\n[{"text": "b"}]', "line 2: .* more follows"),
    ],
)
@pytest.mark.parametrize("size", [3, 1000])
def test_a_damaged_array_is_an_error_even_when_skipping(text, cause, size, tmp_path):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(Error, match=cause):
        list(Corpus(tmp_path, on_error="skip").batches(size=size))


def test_json_lines_that_start_with_an_array_stay_json_lines(tmp_path):
    (tmp_path / "a.jsonl").write_text('[1]\n{"text": "a"}\n')
    assert list(Corpus(tmp_path, on_error="skip")) == ["a"]


def test_a_piped_array():
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as file:
            file.write(b'[{"text": "a"}, {"text": "b"}]')
        assert list(Corpus(f"/dev/fd/{reading}")) == ["a", "b"]
