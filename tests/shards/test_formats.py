"""Each format, field by field, and by the trainers' own readers where they are installed."""

import gzip
import struct
from itertools import accumulate, chain

import numpy as np
import pytest
import tiktoken

from bytemill import Error
from bytemill.shards import formats, write_shards
from tests.shards.helpers import EOT, FORMATS, documents


@pytest.fixture(params=["narrow", "wide"])
def case(request, gpt2, cl100k, reference, texts, corpus, tmp_path, monkeypatch):
    """Writes one shard in a format. Gives its path without a suffix, its documents, and an id's width."""
    monkeypatch.setattr(formats, "BLOCK", 50)
    if request.param == "narrow":
        tokenizer, width, expected = gpt2, 2, [[*ids, EOT] for ids in reference(texts)]
    else:
        encode = tiktoken.get_encoding("cl100k_base").encode_ordinary
        tokenizer, width, expected = cl100k, 4, [[*encode(text), 100257] for text in texts]

    def write(format):
        write_shards(corpus, tokenizer, tmp_path / "out", format=format)
        return tmp_path / "out/shard-00000-00000", expected, width

    return write


def packed(rows, width):
    return np.array(list(chain(*rows)), f"<u{width}").tobytes()


def ends(rows):
    return list(accumulate(map(len, rows)))


@pytest.mark.parametrize("format", FORMATS)
def test_open_shards(case, format):
    stem, expected, _ = case(format)
    assert documents(stem.parent) == expected


def test_bin(case):
    stem, expected, width = case("bin")
    assert stem.with_suffix(".bin").read_bytes() == packed(expected, width)
    assert stem.with_suffix(".ends").read_bytes() == packed([ends(expected)], 8)


def test_llmc(case):
    stem, expected, width = case("llmc")
    header = [*{2: (20240520, 1), 4: (20240801, 7)}[width], ends(expected)[-1], *[0] * 253]
    assert stem.with_suffix(".bin").read_bytes() == packed([header], 4) + packed(expected, width)


def test_megatron(case):
    stem, expected, width = case("megatron")
    count = len(expected)
    assert stem.with_suffix(".bin").read_bytes() == packed(expected, width)
    assert stem.with_suffix(".idx").read_bytes() == (
        b"MMIDIDX\0\0"
        + struct.pack("<QBQQ", 1, {2: 8, 4: 4}[width], count, count + 1)
        + packed([map(len, expected)], 4)
        + packed([[0], [end * width for end in ends(expected)[:-1]], range(count + 1)], 8)
    )


def test_datatrove(case):
    stem, expected, width = case("datatrove")
    assert stem.with_suffix(".ds").read_bytes() == packed(expected, width)
    assert stem.with_suffix(".ds.index").read_bytes() == packed([ends(expected)], 8)
    first, second, _ = stem.with_suffix(".ds.metadata").read_text().split("\n")
    assert (first.split("|")[1], int(second)) == (str(width), ends(expected)[-1])


def test_olmo(case):
    stem, expected, width = case("olmo")
    assert stem.with_suffix(".npy").read_bytes() == packed(expected, width)
    rows = gzip.decompress(stem.with_suffix(".csv.gz").read_bytes()).decode().splitlines()
    assert rows == [f"{end - len(ids)},{end}" for ids, end in zip(expected, ends(expected), strict=True)]


@pytest.mark.parametrize(
    ("format", "vocab_size", "dtype"),
    [
        ("bin", 65536, "uint16"),
        ("bin", 65537, "uint32"),
        ("megatron", 65499, "uint16"),
        ("megatron", 65500, "int32"),
    ],
)
def test_where_ids_widen(format, vocab_size, dtype):
    assert formats.FORMATS[format].choose_dtype(vocab_size, None) == dtype


def test_ids_never_overflow(corpus, cl100k, tmp_path):
    with pytest.raises(Error, match="do not fit in uint16"):
        write_shards(corpus, cl100k, tmp_path / "out", dtype="uint16")


@pytest.mark.slow
def test_megatron_core_reads_the_shard_and_would_write_the_same(case, tmp_path):
    indexed = pytest.importorskip("megatron.core.datasets.indexed_dataset")
    stem, expected, width = case("megatron")
    dataset = indexed.IndexedDataset(str(stem))
    assert [dataset[number].tolist() for number in range(len(dataset))] == expected
    builder = indexed.IndexedDatasetBuilder(str(tmp_path / "own.bin"), {2: np.uint16, 4: np.int32}[width])
    for ids in expected:
        builder.add_document(np.array(ids), [len(ids)])
    builder.finalize(str(tmp_path / "own.idx"))
    for suffix in (".bin", ".idx"):
        assert stem.with_suffix(suffix).read_bytes() == (tmp_path / f"own{suffix}").read_bytes()


@pytest.mark.slow
def test_datatrove_reads_the_shard(case, tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("datatrove")
    from datatrove.pipeline.tokens.merger import DocumentTokenizerMerger
    from datatrove.utils.dataset import DatatroveFolderDataset

    stem, expected, width = case("datatrove")
    dataset = DatatroveFolderDataset(str(stem.parent), seq_len=99, token_size=width, return_positions=True)
    rows = [dataset[number] for number in range(len(dataset))]
    ids = list(chain(*expected))
    assert [id for row in rows for id in row["input_ids"].tolist()] == ids[: len(ids) // 100 * 100]
    starts = np.flatnonzero(np.concatenate([row["positions"] for row in rows]) == 0)
    assert set(starts) == {end for end in ends(expected) if end < len(rows) * 100} | set(
        range(0, len(rows) * 100, 100)
    )
    # The merger reads the index, and takes the width from the metadata.
    DocumentTokenizerMerger(str(stem.parent), str(tmp_path / "merged"), "all", shuffle=False).run()
    assert (tmp_path / "merged/000_all.ds").read_bytes() == packed(expected, width)
