"""An epoch's batches."""

import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import bytemill
from bytemill.loading import batches as batches_module
from bytemill.loading import rows as rows_module
from bytemill.shards import open_rows, pack_shards
from tests.chats.helpers import random_chats
from tests.loading.helpers import encode_chats, encode_texts, lists


@pytest.fixture(scope="module")
def chats(gpt2, sample_documents, tmp_path_factory):
    chats = random_chats(sample_documents, 150, longest=80)
    return encode_chats(gpt2, chats, tmp_path_factory.mktemp("chats") / "shards", shard_size=5000)


@pytest.fixture
def rows(chats, tmp_path, monkeypatch):
    monkeypatch.setattr(batches_module, "_SHUFFLED_AT_ONCE", 10)
    pack_shards(chats, tmp_path / "out", length=300)
    return open_rows(tmp_path / "out")


def trained(numbered_rows):
    """How often each label occurs, by its row and its place there."""
    return Counter(
        (number, place, labels[place])
        for number, labels in numbered_rows
        for place in np.flatnonzero(labels != -100).tolist()
    )


def all_labels(rows):
    return trained((number, row["labels"]) for number, row in enumerate(rows))


def steps(rows, batch_size, world_size, start=0, **options):
    """Each step's labels over all ranks. Every batch must have one."""
    ranks = [
        rows.batches(batch_size, rank=rank, world_size=world_size, start=start, **options)
        for rank in range(world_size)
    ]
    found = []
    for step, batches in enumerate(zip(*ranks, strict=True), start):
        found.append(Counter())
        for rank, batch in zip(ranks, batches, strict=True):
            assert batch["labels"].shape == (batch_size, rows.length) and (batch["labels"] != -100).any()
            numbers = rank.row_numbers(step)
            assert (batch["input_ids"][: len(numbers)] == [rows[n]["input_ids"] for n in numbers]).all()
            assert (batch["labels"][len(numbers) :] == -100).all()
            found[-1].update(trained(zip(numbers, batch["labels"], strict=False)))
    return found


def test_an_epoch_has_every_label_once_on_any_number_of_ranks(rows):
    assert len(rows) % 12
    epoch = steps(rows, 12, 1, seed=3)
    assert sum(epoch, Counter()) == all_labels(rows)
    assert epoch == steps(rows, 4, 3, seed=3) == steps(rows, 1, 12, seed=3)
    assert epoch[:-1] == steps(rows, 6, 2, seed=3, drop_last=True)
    assert epoch != steps(rows, 12, 1, seed=4) != steps(rows, 12, 1, seed=4, epoch=1)
    for start in (1, 4, len(epoch)):
        assert steps(rows, 3, 4, seed=3, start=start) == epoch[start:]


@pytest.mark.parametrize("count", range(1, 18))
def test_no_rank_is_left_with_only_padding(gpt2, tmp_path, count):
    rows = open_rows(encode_texts(gpt2, [" word" * 15] * count, tmp_path / "in"), length=16)
    assert len(rows) == count
    for batch_size in (1, 2):
        assert sum(steps(rows, batch_size, 8), Counter()) == all_labels(rows)


def test_labels_are_repeated_only_if_there_are_fewer_than_ranks(gpt2, tmp_path):
    rows = open_rows(encode_texts(gpt2, ["a b c"], tmp_path / "in"), length=4)
    (step,) = steps(rows, 1, 8)
    assert set(step) == set(all_labels(rows)) and sorted(step.values()) == [2, 3, 3]


@pytest.mark.parametrize("length", [2, 7, 20])
def test_windows_with_no_trained_token_are_passed_over(gpt2, sample_documents, tmp_path, monkeypatch, length):
    monkeypatch.setattr(rows_module, "_SCANNED_AT_ONCE", 45)
    chats = random_chats(sample_documents, 8, longest=30)
    rows = open_rows(encode_chats(gpt2, chats, tmp_path / "in", shard_size=200), length=length)
    labelled = sum((row["labels"] != -100).any() for row in rows)
    assert 0 < labelled < len(rows)
    epoch = steps(rows, 1, 1)
    assert len(epoch) == labelled and sum(epoch, Counter()) == all_labels(rows)
    assert set().union(*steps(rows, 1, 8)) == set(all_labels(rows))


def test_a_row_stands_in_for_a_batch_of_one_token_documents(gpt2, tmp_path):
    texts = ["a b c d", *"abcdefgh", "e f g h"]
    rows = open_rows(encode_texts(gpt2, texts, tmp_path / "in", eot="none"), length=4)
    for world_size in (1, 3, 5):
        assert set().union(*steps(rows, 1, world_size)) == set(all_labels(rows))


def test_an_epoch_with_nothing_to_train_on_is_refused(gpt2, rows, tmp_path):
    folder = encode_texts(gpt2, list("abcdefgh"), tmp_path / "in", eot="none")
    with pytest.raises(bytemill.Error, match="none of the 2 rows has a token to train on"):
        next(open_rows(folder, length=4).batches(1))
    with pytest.raises(bytemill.Error, match="a row of one token has no label"):
        open_rows(folder, length=1).batches(1)
    with pytest.raises(bytemill.Error, match="drop_last leaves no step"):
        rows.batches(len(rows) + 1, drop_last=True)


def test_a_batch_says_where_its_examples_lie(gpt2, tmp_path):
    pack_shards(encode_texts(gpt2, ["a b c", "d e"], tmp_path / "in", eot="none"), tmp_path / "out", length=6)
    rows = open_rows(tmp_path / "out")
    plain, batch = lists(next(rows.batches(2, bounds=False))), lists(next(rows.batches(2)))
    assert list(plain) == ["input_ids", "labels", "position_ids"]
    assert batch == plain | {
        "cu_seq_lens_q": [0, 3, 5, 6, 12],
        "cu_seq_lens_k": [0, 3, 5, 6, 12],
        "max_length_q": 6,
        "max_length_k": 6,
        "seq_idx": [[0, 0, 0, 1, 1, 2], [3] * 6],
    }


def test_a_second_loop_gives_the_epoch_again(rows):
    batches = rows.batches(5, start=2)
    first = list(map(lists, batches))
    with pytest.raises(StopIteration):
        next(batches)
    assert len(first) == len(batches) > 3 and list(map(lists, batches)) == first
    # A loop that was left early goes on where it was.
    assert [*map(lists, islice(batches, 2)), lists(next(batches)), *map(lists, batches)] == first


def test_row_numbers_count_steps_from_the_start_of_the_epoch(rows):
    whole, resumed = rows.batches(2), rows.batches(2, start=10)
    assert resumed.row_numbers(11) == whole.row_numbers(11)
    assert resumed.row_numbers(-1) == whole.row_numbers(len(whole) - 1)
    for step in (0, len(whole)):
        with pytest.raises(IndexError, match="are steps 10 to"):
            resumed.row_numbers(step)


def test_workers_can_divide_the_steps(rows):
    batches = rows.batches(5, start=2, rank=1, world_size=2)
    in_a_worker = pickle.loads(pickle.dumps(batches))
    backwards = [lists(in_a_worker[step]) for step in reversed(range(len(batches)))]
    assert list(map(lists, batches)) == backwards[::-1]
