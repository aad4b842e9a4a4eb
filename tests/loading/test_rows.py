"""Windows over shards."""

import numpy as np
import pytest

from bytemill.shards import (
    open_rows,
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
