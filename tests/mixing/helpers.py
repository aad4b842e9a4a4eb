"""Folders of random ids, which take no time to encode."""

import json
from functools import cache, partial
from pathlib import Path

import numpy as np

import bytemill
from bytemill.shards import mix_shards, write_shards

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


def filtered_mix(folder):
    """Returns a mix with every filter, which lacks only its output."""
    records = [{"text": f"page {n % 250} of a few plain words here", "score": n % 7} for n in range(400)]
    (path := folder / "pages.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    write_shards(bytemill.Corpus(path), small_tokenizer(), folder / "pages", keep=["score"], shard_size=5000)
    filters = {
        "where": "score > 1",
        "dedup": True,
        "decontaminate": [record["text"] for record in records[:9]],
    }
    return partial(mix_shards, folder / "pages", holdout=0.2, holdout_by="text", shards=4, **filters)


def shard_files(folder):
    return {path.name: path.stat().st_ino for path in folder.rglob("*-0*") if ".unfinished" not in path.parts}
