"""Small folders of shards, and the examples in their rows."""

from itertools import pairwise

import numpy as np

import bytemill
from bytemill.shards import (
    write_shards,
)
from tests.shards.helpers import (
    PLAIN_CHAT,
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
