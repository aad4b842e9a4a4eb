"""Windows over shards."""

import pickle

import numpy as np
import pytest

import bytemill
from bytemill.shards import (
    mix_shards,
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
    eot = "after" if format == "olmo" else "none"  # OLMo finds documents by that token.
    folder = encode_texts(gpt2, texts[55:70], tmp_path / "in", format=format, eot=eot, shard_size=150)
    stream = [(id, place == 0) for ids in documents(folder) for place, id in enumerate(ids)]
    for length in (1, 50, 333):
        rows = open_rows(folder, length=length)
        assert (len(rows), rows.left_over) == divmod(len(stream), length)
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


@pytest.mark.parametrize("at_a_url", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_a_folder_that_is_written_over_is_never_served_as_the_old_one(gpt2, tmp_path, packed, at_a_url):
    """Documents of one length give the new files the names and sizes of the old."""
    source = encode_texts(gpt2, [f" {number} a b" for number in range(40)], tmp_path / "in")
    output = f"memory://{tmp_path.name}/out" if at_a_url else str(tmp_path / "out")

    def write(seed):
        if packed:
            pack_shards(source, output, length=8, seed=seed, overwrite=True)
        else:
            mix_shards([source], output, shard_size=40, seed=seed, overwrite=True)
        return open_rows(output if packed else f"{output}/train", length=8)

    old = list(map(lists, used := write(0)))
    unread, in_a_worker = write(0), pickle.dumps(used.batches(1))
    assert list(map(lists, write(1))) != old
    for read in (lambda: unread[0], lambda: pickle.loads(in_a_worker)[0]):
        with pytest.raises(bytemill.Error, match="replaced"):
            read()
    if at_a_url:
        with pytest.raises(bytemill.Error, match="replaced"):
            used[0]
    else:
        assert list(map(lists, used)) == old
