"""Rows as the arguments of a model of transformers, such that no example sees another."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error
from bytemill.loading.examples import example_bounds
from bytemill.loading.models import Layout, best_layout
from bytemill.shards.manifest import IGNORED

Matrix = NDArray[np.int64]


class Collator:
    """Turns rows into a batch for `model`, whose loss is then that of the examples one by one.

    Call it with a batch of `Rows.batches`, or with a list of rows, as `Trainer` and `DataLoader` do. The
    result has torch tensors and a `to(device)`.

    Examples stay packed if the model is known to keep them apart. For any other, each gets a padded row of
    its own, which takes more memory. `packed=True` vouches for such a model, and `packed=False` always pads.
    """

    def __init__(self, model: Any, *, packed: bool | None = None) -> None:
        if not hasattr(model, "modules"):
            raise Error(
                "a Collator is made for a model: call Collator(model), and give the rows to the result"
            )
        self.layout = Layout.APART if packed is False else best_layout(model)
        if packed and self.layout is Layout.APART:
            self.layout = Layout.ONE_ROW

    def __call__(self, rows: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> Any:
        import torch
        from transformers import BatchEncoding

        if isinstance(rows, Mapping):
            columns = rows["input_ids"], rows["labels"], _positions(rows)
            ids, labels, positions = (np.atleast_2d(np.asarray(each, np.int64)) for each in columns)
        else:
            ids, labels, positions = _stacked(rows)
        if (labels == IGNORED).all():
            raise Error(
                "this batch has no token to train on, so its loss would be NaN: pack the shards, or take the "
                "batches from rows.batches, which passes over such rows"
            )
        edges = [*np.flatnonzero(positions == 0).tolist(), ids.size]
        if self.layout is Layout.APART:
            batch = _apart(ids.ravel(), labels.ravel(), edges)
        else:
            shape = ids.shape if self.layout is Layout.ROWS else (1, ids.size)
            batch = {"input_ids": ids, "labels": labels, "position_ids": positions}
            batch = {name: array.reshape(shape) for name, array in batch.items()}
            batch |= example_bounds(edges, shape)
        tensors = {name: torch.tensor(array) if array.ndim else array.item() for name, array in batch.items()}
        # With a cache, transformers does not look for examples in `position_ids`.
        return BatchEncoding(tensors | {"use_cache": False})


def _positions(row: Mapping[str, Any]) -> Any:
    """Return the positions of the loader's rows, or of a row of `pack --parquet`."""
    if "position_ids" in row:
        return row["position_ids"]
    if "seq_lengths" not in row:
        raise Error(
            "these rows have neither position_ids nor seq_lengths, which say where their examples start. "
            "If Trainer has removed the column, give remove_unused_columns=False"
        )
    if (tokens := sum(row["seq_lengths"])) != len(row["input_ids"]):
        raise Error(
            f"a row of {tokens:,} tokens was cut to {len(row['input_ids']):,}, as TRL does by default: "
            "train with bytemill.shards.sft_trainer, or give max_length=None"
        )
    return np.concatenate([np.arange(size) for size in row["seq_lengths"]])


def _stacked(rows: Sequence[Mapping[str, Any]]) -> tuple[Matrix, Matrix, Matrix]:
    """Return the rows' ids, labels and positions. What pads a shorter row is one more example."""
    longest = max(len(row["input_ids"]) for row in rows)
    ids, positions = np.zeros((2, len(rows), longest), np.int64)
    labels = np.full_like(ids, IGNORED)
    for place, row in enumerate(rows):
        size = len(row["input_ids"])
        ids[place, :size], labels[place, :size] = row["input_ids"], row["labels"]
        positions[place, :size], positions[place, size:] = _positions(row), np.arange(longest - size)
    return ids, labels, positions


def _apart(ids: Matrix, labels: Matrix, edges: list[int]) -> dict[str, Matrix]:
    """Give each example a row of its own. Those with no label, such as padding, add nothing to the loss."""
    spans = [slice(*span) for span in pairwise(edges)]
    spans = [span for span in spans if labels[span].max() != IGNORED]
    own_ids, mask = np.zeros((2, len(spans), max(span.stop - span.start for span in spans)), np.int64)
    own_labels = np.full_like(own_ids, IGNORED)
    for place, span in enumerate(spans):
        own = place, slice(span.stop - span.start)
        own_ids[own], own_labels[own], mask[own] = ids[span], labels[span], 1
    return {"input_ids": own_ids, "labels": own_labels, "attention_mask": mask}
