"""Packing, and the loader."""

import pickle
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
import tokenizers

import bytemill
from bytemill.loading import rows as rows_module
from bytemill.mixing.best_fit import best_fit
from bytemill.shards import (
    check_shards,
    mix_shards,
    open_rows,
    pack_shards,
    packing,
    write_shards,
)
from tests.chats.helpers import assistant, random_chats, user
from tests.shards.helpers import (
    EOT,
    FORMATS,
    PLAIN_CHAT,
    contents,
    documents,
    masked_documents,
    write_records,
)


def encode_chats(tokenizer, chats, folder, **options):
    corpus = bytemill.Corpus(
        write_records(folder.with_suffix(".jsonl"), [{"messages": each} for each in chats])
    )
    write_shards(corpus, tokenizer, folder, chat=True, chat_template=PLAIN_CHAT, **options)
    return folder


def encode_texts(tokenizer, texts, folder, **options):
    corpus = bytemill.Corpus(write_records(folder.with_suffix(".jsonl"), [{"text": text} for text in texts]))
    write_shards(corpus, tokenizer, folder, **options)
    return folder


@pytest.fixture(scope="module")
def chats(gpt2, sample_documents, tmp_path_factory):
    chats = random_chats(sample_documents, 150, longest=80)
    return encode_chats(gpt2, chats, tmp_path_factory.mktemp("chats") / "shards", shard_size=5000)


def examples(rows):
    """(ids, labels) of each example, without the padding."""
    found = []
    for row in rows:
        starts = [*np.flatnonzero(row["position_ids"] == 0).tolist(), rows.length]
        assert starts[0] == 0
        for start, end in pairwise(starts):
            assert row["position_ids"][start:end].tolist() == list(range(end - start))
            found.append((row["input_ids"][start:end].tolist(), row["labels"][start:end].tolist()))
        if set(found[-1][0]) == {rows.shards.manifest.pad_id} and set(found[-1][1]) == {-100}:
            found.pop()
    return found


def labelled(ids, mask):
    return ids, [-100, *(id if on else -100 for id, on in zip(ids[1:], mask[1:], strict=True))]


def lists(batch):
    return {name: array.tolist() for name, array in batch.items()}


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
        for name, value in {"_POOL_ROWS": 20, "_SHARD_ROWS": 7, "_AT_ONCE": 500}.items():
            monkeypatch.setattr(packing, name, value)
    source = masked_documents(chats)
    long = sum(len(ids) > 200 for ids, _ in source)
    kept = [(ids[:200], mask[:200]) for ids, mask in source if len(ids) <= 200 or too_long == "cut"]
    kept = [(ids, mask) for ids, mask in kept if any(mask)]
    manifest = pack_shards(chats, tmp_path / "out", length=200, too_long=too_long, parquet=True)
    assert long > 10 and manifest.packing.cut + manifest.packing.dropped == long
    assert manifest.packing.dropped == len(source) - len(kept)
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


def test_a_chat_that_cutting_would_leave_untrained_is_dropped(gpt2, tmp_path):
    chats = [[user("rye " * 50), assistant("Yes.")], [user("?"), assistant("rye " * 50)]]
    manifest = pack_shards(encode_chats(gpt2, chats, tmp_path / "in"), tmp_path / "out", length=20)
    assert (manifest.packing.rows, manifest.packing.cut, manifest.packing.dropped) == (1, 1, 1)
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
    filled = np.bincount(best_fit(sizes, 4096), sizes)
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


@pytest.mark.parametrize("format", FORMATS)
def test_windows_run_over_documents_and_shards(gpt2, texts, tmp_path, format):
    folder = encode_texts(gpt2, texts[55:70], tmp_path / "in", format=format, eot="none", shard_size=150)
    stream = [(id, place == 0) for ids in documents(folder) for place, id in enumerate(ids)]
    for length in (1, 50, 333):
        rows = open_rows(folder, length=length)
        assert len(rows) == len(stream) // length
        for number in range(0, len(rows), 1 + 20 // length):
            ids, labels, positions = [], [], []
            for id, first in stream[number * length : (number + 1) * length]:
                positions.append(0 if first or not ids else positions[-1] + 1)
                labels.append(id if positions[-1] else -100)
                ids.append(id)
            assert lists(rows[number]) == {"input_ids": ids, "labels": labels, "position_ids": positions}


def test_windows_over_chats_keep_their_masks(chats):
    mask = [on for _, own in masked_documents(chats) for on in own]
    rows = open_rows(chats, length=100)
    trained = np.concatenate([row["labels"] != -100 for row in rows])
    assert trained.tolist() == [on and place % 100 > 0 for place, on in enumerate(mask[: len(trained)])]


@pytest.fixture
def rows(chats, tmp_path, monkeypatch):
    monkeypatch.setattr(rows_module, "_SHUFFLED_AT_ONCE", 10)
    pack_shards(chats, tmp_path / "out", length=300)
    return open_rows(tmp_path / "out")


def steps(rows, batch_size, world_size, **options):
    """Each step's rows over all ranks, by their ids."""
    ranks = [
        rows.batches(batch_size, rank=rank, world_size=world_size, **options) for rank in range(world_size)
    ]
    found = []
    for batches in zip(*ranks, strict=True):
        assert {array.shape for batch in batches for array in batch.values()} == {(batch_size, rows.length)}
        pairs = [pair for batch in batches for pair in zip(batch["input_ids"], batch["labels"], strict=True)]
        found.append(sorted(tuple(ids.tolist()) for ids, labels in pairs if (labels != -100).any()))
    return found


def test_an_epoch_has_every_row_once_on_any_number_of_ranks(rows):
    assert len(rows) % 12
    epoch = steps(rows, 12, 1, seed=3)
    assert Counter(sum(epoch, [])) == Counter(tuple(row["input_ids"].tolist()) for row in rows)
    assert epoch == steps(rows, 4, 3, seed=3) == steps(rows, 1, 12, seed=3)
    assert epoch[:-1] == steps(rows, 6, 2, seed=3, drop_last=True)
    assert epoch != steps(rows, 12, 1, seed=4) != steps(rows, 12, 1, seed=4, epoch=1)
    for start in (1, 4, len(epoch)):
        assert steps(rows, 3, 4, seed=3, start=start) == epoch[start:]


def test_workers_can_divide_the_steps(rows):
    batches = rows.batches(5, start=2, rank=1, world_size=2)
    in_a_worker = pickle.loads(pickle.dumps(batches))
    backwards = [lists(in_a_worker[step]) for step in reversed(range(len(batches)))]
    assert [lists(next(batches)), *map(lists, batches)] == backwards[::-1]
    assert batches[0]["labels"].tolist() == [rows[n]["labels"].tolist() for n in batches.row_numbers(0)]
