"""The facts about a folder of shards that `bytemill info` prints. Only its indexes are read."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from bytemill.shards import origins
from bytemill.shards.manifest import REPORT_SUFFIX, LeftOut, Manifest
from bytemill.shards.reader import Shards, listed_documents
from bytemill.storage.names import KEPT

_PERCENTILES = 1, 10, 25, 50, 75, 90, 99


def describe_shards(shards: Shards) -> dict[str, Any]:
    manifest = shards.manifest
    inputs: list[dict[str, Any]] = [{"path": input.path, "size": input.size} for input in manifest.inputs]
    for input, tokens in zip(inputs, manifest.input_tokens, strict=False):
        input["tokens"] = tokens
    for input, name in zip(inputs, manifest.settings.get("names", ()), strict=False):
        input["name"] = name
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
        "left_out": _with_sources(manifest.left_out, inputs),
        "unused": _with_sources(manifest.unused, inputs),
        "report": report_of(manifest),
        "fields": _fields(shards),
        "counts": manifest.counts,
        "settings": manifest.settings,
        "sources": listed if manifest.origins else None,
        "inputs": inputs,
    }


def _with_sources(counts: Sequence[LeftOut] | None, inputs: list[dict[str, Any]]) -> list[Any] | None:
    names = [input.get("name", input["path"]) for input in inputs]
    return [{"source": names[each.input], **msgspec.to_builtins(each)} for each in counts] if counts else None


def report_of(manifest: Manifest) -> str | None:
    """Returns the name of the file that lists the documents which matched a benchmark, if there is one."""
    return next((name for name in manifest.shard_files() if name.endswith(REPORT_SUFFIX)), None)


def _fields(shards: Shards) -> dict[str, str] | None:
    if not shards.manifest.keep:
        return None
    from bytemill.shards.fields import schema_of  # It loads pyarrow.

    return {field.name: str(field.type) for field in schema_of(shards.folder, shards.manifest)}


def _summary(histogram: Counter[int]) -> dict[str, float]:
    """A percentile is the least length that at least that share of the documents do not exceed."""
    if not histogram:
        return {}
    lengths, counts = np.array(sorted(histogram.items())).T
    below, total = np.cumsum(counts), int(counts.sum())
    percentiles = {f"p{p}": int(lengths[np.searchsorted(below, -(-total * p // 100))]) for p in _PERCENTILES}
    mean = round(int(lengths @ counts) / total, 2)
    return {"min": int(lengths[0]), **percentiles, "max": int(lengths[-1]), "mean": mean}
