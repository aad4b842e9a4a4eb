"""Several threads that read one file give the documents that one does."""

import json
import random

import pytest

from bytemill import Corpus, Error
from bytemill.corpus import Driver


def documents_of(corpus, threads):
    with Driver(threads) as driver:
        batches = [done.result for done in driver.run(corpus, lambda batch, _: batch, size=3 << 16)]
    spans = ((each.data, *span) for each in batches for span in zip(each.starts, each.ends, strict=True))
    return [data[start:end].tobytes() for data, start, end in spans]


def random_texts(alphabet, lengths, count):
    rng = random.Random(count)
    return ["".join(rng.choices(alphabet, k=rng.choice(lengths))) for _ in range(count)]


@pytest.mark.parametrize("separator", ["<|s|>", "||", "|"])
def test_separators_are_found_across_batches(tmp_path, separator):
    text = "".join(random_texts(["a", "|", "<|s|>", "<|s"], [1000], 100)) * 9
    (path := tmp_path / "a.txt").write_text(text)
    expected = [each.encode() for each in text.split(separator) if each]
    assert documents_of(Corpus(path, separator=separator), threads=12) == expected


@pytest.mark.parametrize("threads", [1, 12])
def test_escapes_at_every_place_of_long_lines(tmp_path, threads):
    alphabet = ["\n", '"', "\\", "\\\\", "/", "\t", "é", "\x01", "x", "plain words " * 2, "y" * 61]
    texts = random_texts(alphabet, [1, 9, 200], 3000)
    (path := tmp_path / "a.jsonl").write_text(
        "\n".join(json.dumps({"text": text, "n": "\n"}) for text in texts)
    )
    assert documents_of(Corpus(path), threads) == [text.encode() for text in texts]


@pytest.mark.parametrize("fault", ["\\x", "\t", '"'])
def test_a_fault_deep_in_a_long_line_is_found(tmp_path, fault):
    good = json.dumps({"text": "words\n" * 100 + "x" * 300}) + "\n"
    (path := tmp_path / "a.jsonl").write_text(good * 900 + good[:-200] + fault + good[-200:] + good)
    with pytest.raises(Error, match="line 901: not valid JSON"):
        documents_of(Corpus(path), threads=12)
