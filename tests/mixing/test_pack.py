"""Packing, and the loader."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

import bytemill
from bytemill.mixing import pack as packing
from bytemill.mixing import parquet, pools
from bytemill.shards import (
    check_shards,
    mix_shards,
    open_rows,
    open_shards,
    pack_shards,
    write_shards,
)
from tests.chats.helpers import assistant, random_chats, user
from tests.loading.helpers import encode_chats, encode_texts, examples, labelled, lists
from tests.mixing.helpers import random_documents, store
from tests.shards.helpers import (
    EOT,
    contents,
    documents,
    masked_documents,
)


@pytest.fixture(scope="module")
def chats(gpt2, sample_documents, tmp_path_factory):
    chats = random_chats(sample_documents, 150, longest=80)
    return encode_chats(gpt2, chats, tmp_path_factory.mktemp("chats") / "shards", shard_size=5000)


def test_labels_and_positions_restart_at_each_example(tmp_path):
    digits = tokenizers.Tokenizer(tokenizers.models.BPE({str(id): id for id in range(10)}, []))
    folder = encode_texts(bytemill.load(digits), ["567", "89"], tmp_path / "in", eot="none")
    assert documents(folder) == [[5, 6, 7], [8, 9]]
    pack_shards(folder, tmp_path / "out", length=5)
    for rows in (open_rows(folder, length=5), open_rows(tmp_path / "out")):
        assert len(rows) == 1 and {array.dtype for array in rows[0].values()} == {np.dtype(np.int64)}
        assert lists(rows[0]) == {
            "input_ids": [5, 6, 7, 8, 9],
            "labels": [-100, 6, 7, -100, 9],
            "position_ids": [0, 1, 2, 0, 1],
        }


def test_an_eos_that_also_pads_is_trained_on(gpt2, tmp_path):
    pack_shards(encode_texts(gpt2, ["Hello"], tmp_path / "in"), tmp_path / "out", length=4)
    assert lists(open_rows(tmp_path / "out")[0]) == {
        "input_ids": [15496, EOT, EOT, EOT],
        "labels": [-100, EOT, -100, -100],
        "position_ids": [0, 1, 0, 1],
    }


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("too_long", ["cut", "drop"])
def test_each_chat_is_in_one_row(chats, tmp_path, monkeypatch, too_long, small):
    if small:  # several pools and shards
        monkeypatch.setattr(pools, "_POOL_ROWS", 20)
        monkeypatch.setattr(pools, "_STEP", 500)
        monkeypatch.setattr(packing, "_SHARD_ROWS", 7)
    source = masked_documents(chats)
    long = sum(len(ids) > 200 for ids, _ in source)
    kept = [(ids, mask) for ids, mask in source if len(ids) <= 200]
    for ids, mask in source:
        answer_ends = [place + 1 for place, id in enumerate(ids[:200]) if id == EOT and mask[place]]
        if len(ids) > 200 and too_long == "cut" and answer_ends:
            kept.append((ids[: answer_ends[-1]], mask[: answer_ends[-1]]))
    manifest = pack_shards(chats, tmp_path / "out", length=200, too_long=too_long, parquet=True)
    assert long > 10 and manifest.packing.cut + manifest.packing.dropped == long
    assert manifest.packing.dropped == len(source) - len(kept)
    assert manifest.tokens + sum(each.tokens for each in manifest.left_out) == check_shards(chats).tokens
    assert check_shards(tmp_path / "out") == manifest and (len(manifest.shards) > 5) == small
    assert sorted(masked_documents(tmp_path / "out")) == sorted(kept)
    rows = open_rows(tmp_path / "out")
    assert sorted(examples(rows)) == sorted(labelled(*each) for each in kept)

    table = pq.read_table(sorted((tmp_path / "out").glob("*.parquet"))).to_pylist()
    for row, stored in zip(rows, table, strict=True):
        size = sum(stored["seq_lengths"])
        assert stored["input_ids"] == row["input_ids"][:size].tolist()
        assert stored["labels"] == row["labels"][:size].tolist()
        assert [p for n in stored["seq_lengths"] for p in range(n)] == row["position_ids"][:size].tolist()


@pytest.mark.parametrize("vocabulary", ["narrow", "wide"])
@pytest.mark.parametrize("length", [2, 65, 20_000])
def test_parquet_has_what_pyarrow_would_write(vocabulary, length, cl100k, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "GROUP_TOKENS", 1 << 10)
    source = tmp_path / "in"
    if vocabulary == "narrow":
        store(random_documents(200, 200), source)
    else:
        write_shards(["Ünïcödé 𝄞 " * count for count in range(60)], cl100k, source)
    pack_shards(source, tmp_path / "out", length=length, parquet=True)
    table, shards = pq.read_table(tmp_path / "out/rows-00000.parquet"), open_shards(tmp_path / "out")
    assert table.schema == pa.schema(
        dict.fromkeys(["input_ids", "labels", "seq_lengths"], pa.list_(pa.int32()))
    )
    ids, labels, sizes = (column.combine_chunks() for column in table.columns)
    assert ids.values.to_pylist() == shards.ids(0).tolist()
    assert labels.values.to_pylist() == [label for each in shards for label in [-100, *each[1:].tolist()]]
    assert sizes.values.to_pylist() == list(map(len, shards))
    assert sizes.offsets[1:].to_pylist() == np.fromfile(tmp_path / "out/rows-00000.rows", "<u8").tolist()
    assert ids.value_lengths().to_pylist() == list(map(sum, sizes.to_pylist()))
    assert ids.offsets == labels.offsets


def test_a_long_chat_is_cut_after_a_whole_answer_or_dropped(gpt2, tmp_path, caplog):
    short, long = [user("?"), assistant("Yes.")], [user("?"), assistant("rye " * 50)]
    source = encode_chats(gpt2, [[*short, *short, *long], long], tmp_path / "in")
    turn = "user: ?<|endoftext|>\nassistant: Yes.<|endoftext|>"
    two = len(gpt2.encode(f"{turn}\n{turn}", allow_special=True))
    for length, text in [(two - 1, turn), (two, f"{turn}\n{turn}"), (two + 20, f"{turn}\n{turn}")]:
        manifest = pack_shards(source, tmp_path / "out", length=length, overwrite=True)
        assert [gpt2.decode(ids) for ids in documents(tmp_path / "out")] == [text]
        assert (manifest.packing.rows, manifest.packing.cut, manifest.packing.dropped) == (1, 1, 1)
    assert "in 1 document: chats cut after" in caplog.text and "since no whole turn fits" in caplog.text
    with pytest.raises(bytemill.Error, match="nothing is left"):
        pack_shards(tmp_path / "in", tmp_path / "none", length=20, too_long="drop")
    assert not (tmp_path / "none").exists()


def test_plain_text_keeps_its_tail_even_beside_chats(gpt2, chats, texts, tmp_path):
    text = encode_texts(gpt2, texts, tmp_path / "text", format="llmc", shard_size=3000)
    pieces = [ids[start : start + 64] for ids in documents(text) for start in range(0, len(ids), 64)]
    manifest = pack_shards(text, tmp_path / "out", length=64, too_long="drop")
    assert sorted(documents(tmp_path / "out")) == sorted(pieces)
    assert not manifest.has_masks and manifest.packing.dropped == 0

    mix_shards([text, chats], tmp_path / "mix")
    pack_shards(tmp_path / "mix/train", tmp_path / "both", length=64, too_long="drop")
    short_chats = [ids for ids in documents(chats) if len(ids) <= 64]
    assert sorted(documents(tmp_path / "both")) == sorted(pieces + short_chats)


def test_the_seed_decides_the_bytes(chats, tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        pack_shards(chats, tmp_path / name, length=512, seed=seed, parquet=True)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert documents(tmp_path / "a") != documents(tmp_path / "c")
    with pytest.raises(bytemill.Error, match="differs in seed"):
        pack_shards(chats, tmp_path / "c", length=512, seed=1, parquet=True)
    pack_shards(chats, tmp_path / "c", length=512, seed=1, overwrite=True)
    assert documents(tmp_path / "a") == documents(tmp_path / "c") and not list(tmp_path.glob("c/*.parquet"))


@pytest.mark.parametrize("median", [100, 600, 1500])
def test_padding_is_under_one_percent(median):
    generator = random.Random(0)
    sizes = np.array([min(4096, 20 + int(median * generator.lognormvariate(0, 1))) for _ in range(5000)])
    order, row_sizes = pools.best_fit(sizes, 4096)
    filled = np.add.reduceat(sizes[order], row_sizes.cumsum() - row_sizes)
    assert filled.max() <= 4096 and filled.mean() > 0.99 * 4096


def test_refusals(chats, tmp_path):
    pack_shards(chats, tmp_path / "out", length=512)
    rows = open_rows(tmp_path / "out", length=512)
    for call, cause in [
        (lambda: pack_shards(chats, tmp_path / "a", length=0), "length must be from 2"),
        (lambda: pack_shards(chats, tmp_path / "a", length=9, too_long="split"), "cut or drop"),
        (lambda: pack_shards(chats, chats, length=9, overwrite=True), "both the source and the output"),
        (lambda: open_rows(chats), "not packed"),
        (lambda: open_rows(chats, length=10**9), "length must be from 1 to the"),
        (lambda: open_rows(tmp_path / "out", length=8), "has rows of 512 tokens"),
        (lambda: rows.batches(0), "batch_size must be at least 1"),
        (lambda: rows.batches(1, rank=2, world_size=2), "rank must be from 0"),
        (lambda: rows.batches(1, start=len(rows) + 1), "an epoch has only"),
    ]:
        with pytest.raises(bytemill.Error, match=cause):
            call()
    with pytest.raises(IndexError):
        rows[len(rows)]
