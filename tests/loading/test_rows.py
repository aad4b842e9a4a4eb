"""Windows over shards, and an epoch's batches."""

import pickle
from collections import Counter

import numpy as np
import pytest

from bytemill.loading import rows as rows_module
from bytemill.shards import (
    open_rows,
    pack_shards,
)
from tests.chats.helpers import random_chats
from tests.loading.helpers import encode_chats, encode_texts, lists
from tests.shards.helpers import (
    FORMATS,
    documents,
    masked_documents,
)


@pytest.fixture(scope="module")
def chats(gpt2, sample_documents, tmp_path_factory):
    chats = random_chats(sample_documents, 150, longest=80)
    return encode_chats(gpt2, chats, tmp_path_factory.mktemp("chats") / "shards", shard_size=5000)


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
