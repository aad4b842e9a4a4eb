"""The facts about a folder of shards that `bytemill info` prints. Only its indexes are read."""

from collections import Counter
from typing import Any

import msgspec
import numpy as np

from bytemill.shards import origins
from bytemill.shards.reader import Shards, listed_documents
from bytemill.storage.names import KEPT

_PERCENTILES = 1, 10, 25, 50, 75, 90, 99


def describe_shards(shards: Shards) -> dict[str, Any]:
    manifest = shards.manifest
    inputs: list[dict[str, Any]] = [{"path": input.path, "size": input.size} for input in manifest.inputs]
    for input, tokens in zip(inputs, manifest.input_tokens, strict=False):
        input["tokens"] = tokens
    sources = origins.sources_of(shards.folder, manifest)
    starts = np.cumsum([0, *(origins.span_of([source]) for source in sources)])[:-1]
    totals = np.zeros((2, len(sources)), np.int64)
    # There are far fewer different lengths than documents: n of them take n * n / 2 tokens.
    histogram = Counter[int]()
    for rows in listed_documents(shards):
        _, lengths, numbers = rows.T
        values, counts = np.unique(lengths, return_counts=True)
        histogram.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        owners = np.searchsorted(starts, numbers, "right") - 1
        totals[0] += np.bincount(owners, minlength=len(sources))
        totals[1] += np.bincount(owners, lengths, len(sources)).astype(np.int64)
    listed = [
        {"path": source.path, "documents": documents, "tokens": tokens}
        for source, (documents, tokens) in zip(sources, totals.T.tolist(), strict=True)
    ]
    return {
        "kind": "shards",
        "folder": str(shards.folder),
        **{name: getattr(manifest, name) for name in ("version", "format", "dtype", "contents")},
        **{name: getattr(manifest, name) for name in ("documents", "tokens", "skipped", "eot", "eot_id")},
        "shards": len(manifest.shards),
        "vocab_size": manifest.vocab_size,
        "tokenizer_digest": manifest.tokenizer_digest,
        "tokenizer": str(shards.folder / KEPT) if manifest.tokenizer else None,
        "origins": manifest.origins is not None,
        "lengths": _summary(histogram),
        "packing": msgspec.to_builtins(manifest.packing),
        "left_out": msgspec.to_builtins(manifest.left_out),
        "counts": manifest.counts,
        "settings": manifest.settings,
        "sources": listed if manifest.origins else None,
        "inputs": inputs,
    }


def _summary(histogram: Counter[int]) -> dict[str, float]:
    """A percentile is the least length that at least that share of the documents do not exceed."""
    if not histogram:
        return {}
    lengths, counts = np.array(sorted(histogram.items())).T
    below, total = np.cumsum(counts), int(counts.sum())
    percentiles = {f"p{p}": int(lengths[np.searchsorted(below, -(-total * p // 100))]) for p in _PERCENTILES}
    mean = round(int(lengths @ counts) / total, 2)
    return {"min": int(lengths[0]), **percentiles, "max": int(lengths[-1]), "mean": mean}
