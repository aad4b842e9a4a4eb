"""Folders of random ids, which take no time to encode."""

from functools import cache
from pathlib import Path

import numpy as np

import bytemill
from bytemill.shards import write_shards

END = 299


@cache
def small_tokenizer():
    return bytemill.load(Path(__file__).parents[1] / "released/e980d4c/tokenizer")


def random_documents(count, longest, seed=0):
    """NumPy's older generator gives the same numbers in every release."""
    generator = np.random.RandomState(seed)
    return [generator.randint(0, END, size).tolist() for size in generator.randint(0, longest, count)]


def store(documents, folder, **options):
    ids = np.array([id for document in documents for id in document], np.uint32)
    tokens = bytemill.Tokens(ids, np.cumsum([0, *map(len, documents)]))
    write_shards(tokens, small_tokenizer(), folder, **options)
    return folder


def shard_files(folder):
    return {path.name: path.stat().st_ino for path in folder.rglob("*-0*") if ".unfinished" not in path.parts}
