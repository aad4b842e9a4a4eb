"""A batch's fields for all the rows that its call returns, as lists or as arrays."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.compat.backend.batch import Batch
from bytemill.errors import Error
from bytemill.runtime.tokens import empty_lists, fill_lists

_NO_PADDING = {"pad_id": 0, "pad_type_id": 0, "direction": "right"}


def lists(batch: Batch, fields: Sequence[str]) -> list[list[list[int]]] | None:
    """Encodes the batch. For each field of the Encodings, a list for each input; or None after an error."""
    columns = {field: empty_lists(batch.size) for field in fields}
    unfilled = dict(columns)
    if batch.is_plain:
        if not _fill_while_encoding(batch, unfilled.pop("ids"), unfilled.pop("attention_mask", [])):
            return None
    elif not batch.encode(as_lists=bool(batch.request.padding)):
        return None
    for field, rows in unfilled.items():
        for index, row in enumerate(rows):
            row += getattr(batch, field)(index, batch.first_windows)
    return list(columns.values())


def _fill_while_encoding(batch: Batch, ids: list[list[int]], masks: list[list[int]]) -> bool:
    template = batch.template
    try:
        with closing(batch.encode_in_groups(2 if masks else 1)) as groups:
            for group, tokens in groups:
                batch.kept += np.diff(tokens.offsets).tolist()
                fill_lists(ids[group], tokens, template.before, template.after)
                for mask, row in zip(masks[group], ids[group], strict=False):
                    mask.append(1)
                    mask *= len(row)
    except Error:  # The original has its own.
        return False
    return True


def matrices(batch: Batch, fields: Iterable[str]) -> list[NDArray[np.int64]] | None:
    """Does what `lists` does, with arrays. Returns None too if the rows are empty or differ in length.

    A row is a run of equal values for each slot of the template, with a run of padding at each end. For
    `[CLS] a b [SEP] [PAD] [PAD]` the runs' lengths are 0, 1, 2, 1 and 2. Only the texts' ids are then copied.
    """
    if not batch.encode(as_lists=False):
        return None
    slots, padding = batch.template.slots, batch.request.padding or _NO_PADDING
    runs = np.zeros((batch.size, len(slots) + 2), np.int64)
    for column, slot in enumerate(slots, 1):
        runs[:, column] = 1 if slot.text is None else batch.kept[slot.text :: len(batch.first_windows)]
    lengths = runs.sum(axis=1)
    runs[:, 0 if padding["direction"] == "left" else -1] = np.maximum(batch.width - lengths, 0)
    width = max(batch.width, int(lengths.max()))
    if width == 0 or runs.sum() != width * batch.size:
        return None
    fillers_and_values: dict[str, tuple[Any, list[int]]] = {
        "ids": (padding["pad_id"], [slot.id for slot in slots]),
        "type_ids": (padding["pad_type_id"], [slot.type_id for slot in slots]),
        "attention_mask": (0, [1] * len(slots)),
        "special_tokens_mask": (1, [slot.text is None for slot in slots]),
    }
    found = []
    for field in fields:
        filler, values = fillers_and_values[field]
        flat = np.tile(np.array([filler, *values, filler], np.int64), batch.size).repeat(runs.ravel())
        if field == "ids":
            _copy_texts(batch, runs, flat)
        found.append(flat.reshape(batch.size, width))
    return found


def _copy_texts(batch: Batch, runs: NDArray[np.int64], flat: NDArray[np.int64]) -> None:
    tokens, truncation = batch.tokens(batch.limit), batch.request.truncation
    from_left = truncation and truncation["direction"] == "left"
    sources = tokens.offsets[1:] - batch.kept if from_left else tokens.offsets[:-1]
    run_ends, ids, step = runs.cumsum().reshape(runs.shape), tokens.ids, len(batch.first_windows)
    for column, slot in enumerate(batch.template.slots, 1):
        if slot.text is not None:
            starts, lengths = sources[slot.text :: step].tolist(), batch.kept[slot.text :: step]
            for end, start, length in zip(run_ends[:, column].tolist(), starts, lengths, strict=True):
                flat[end - length : end] = ids[start : start + length]
