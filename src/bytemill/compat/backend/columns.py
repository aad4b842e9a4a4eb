"""A batch's fields for all the rows that its call returns, as lists or as arrays.

A row is a run of equal values for each slot of the template, with a run of padding at each end. For
`[CLS] a b [SEP] [PAD] [PAD]` the runs' lengths are 0, 1, 2, 1 and 2. Only the texts' ids and offsets are then
copied.
"""

from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.compat.backend.alignment import Alignment
from bytemill.compat.backend.batch import Batch, Windows
from bytemill.compat.backend.encoding import LazyEncoding, encodings_of
from bytemill.errors import Error
from bytemill.runtime.tokens import Tokens, empty_lists, expect_items, fill_lists, fill_pairs

# The keys of a BatchEncoding.
KEYS = {
    "input_ids",
    "token_type_ids",
    "attention_mask",
    "special_tokens_mask",
    "offset_mapping",
    "length",
    "overflow_to_sample_mapping",
}
_NO_PADDING = {"pad_id": 0, "pad_type_id": 0, "direction": "right"}


class Columns(NamedTuple):
    data: dict[str, Any]
    encodings: list[LazyEncoding]


def columns(batch: Batch, keys: Sequence[str], as_arrays: bool) -> Columns | None:
    """Encodes the batch, and returns its values for each key.

    Returns None if only the original can answer, or if arrays are wanted of rows that cannot make one.
    """
    if batch.is_plain and not as_arrays and set(keys) <= {"input_ids", "attention_mask", "token_type_ids"}:
        return _while_encoding(batch, keys)
    overflows = "overflow_to_sample_mapping" in keys
    limit, alignment = None if overflows else batch.limit, None
    # Finding the offsets gives the ids too.
    if "offset_mapping" in keys and (alignment := batch.align(limit)) is None:
        return None
    if not batch.encode(as_lists=False, whole=overflows):
        return None
    rows = _Rows(batch, batch.tokens(limit), alignment, overflows)
    if as_arrays and (rows.widths.min() == 0 or rows.widths.min() < rows.widths.max()):
        return None
    # The cycle collector reads young lists, so all that would set it off comes before any is filled.
    encodings = rows.encodings()
    data: dict[str, Any] = {key: None if as_arrays else empty_lists(len(encodings)) for key in keys}
    for key in keys:
        if key == "length":
            data[key] = rows.widths.tolist()
        elif key == "overflow_to_sample_mapping":
            data[key] = rows.inputs
        elif as_arrays:
            flat = rows.flat(key, np.int64)
            data[key] = flat.reshape(len(encodings), -1, *flat.shape[1:])
        else:
            flat = rows.flat(key, np.uint32)
            expect_items(len(flat))
            if key == "offset_mapping":
                fill_pairs(data[key], flat, rows.offsets)
            else:
                fill_lists(data[key], Tokens(flat, rows.offsets))
    return Columns(data, encodings)


def _while_encoding(batch: Batch, keys: Sequence[str]) -> Columns | None:
    """Fills the lists of each group of texts while other threads encode the next."""
    found = Columns({key: empty_lists(batch.size) for key in keys}, encodings_of(batch))
    ids, masks, template = found.data["input_ids"], found.data.get("attention_mask", []), batch.template
    try:
        with closing(batch.encode_in_groups(2 if masks else 1)) as groups:
            for group, tokens in groups:
                batch.kept += np.diff(tokens.offsets).tolist()
                fill_lists(ids[group], tokens, template.before, template.after)
                for mask, row in zip(masks[group], ids[group], strict=False):
                    mask.append(1)
                    mask *= len(row)
    except Error:  # The original has its own.
        return None
    for row, encoding in zip(found.data.get("token_type_ids", ()), found.encodings, strict=False):
        row += encoding.type_ids
    return found


class _Rows:
    """Where each run of each row lies. With `overflows`, an input's further rows follow its first."""

    def __init__(self, batch: Batch, tokens: Tokens, alignment: Alignment | None, overflows: bool) -> None:
        self._batch, self._tokens, self._alignment = batch, tokens, alignment
        self._padding = batch.request.padding or _NO_PADDING
        self.inputs = list(range(batch.size))
        # For each row: its texts' windows, and how it is reached from its input's first row.
        self._windows: list[Windows] = [batch.first_windows] * batch.size
        self._paths: list[tuple[int, ...]] = [()] * batch.size
        truncation, texts = batch.request.truncation, len(batch.first_windows)
        # For each text of each row: where its window starts in `tokens`, and its length.
        starts, lengths = tokens.offsets[:-1], np.array(batch.kept)
        if overflows and truncation and sum(batch.kept) < len(tokens.ids):
            starts, ends = np.array(self._add_overflowing()).T
            lengths = ends - starts
        elif truncation and truncation["direction"] == "left":
            starts = tokens.offsets[1:] - lengths
        self._starts, self._lengths = starts.reshape(-1, texts), lengths.reshape(-1, texts)

        slots = batch.template.slots
        self._runs = runs = np.ones((len(self.inputs), len(slots) + 2), np.int64)
        for column, slot in enumerate(slots, 1):
            if slot.text is not None:
                runs[:, column] = self._lengths[:, slot.text]
        unpadded = self._lengths.sum(axis=1) + (len(slots) - texts)
        self.widths = np.maximum(unpadded, batch.width)
        padded_side, other_side = (0, -1) if self._padding["direction"] == "left" else (-1, 0)
        runs[:, padded_side], runs[:, other_side] = self.widths - unpadded, 0
        self.offsets = np.zeros(len(runs) + 1, np.int64)
        self.widths.cumsum(out=self.offsets[1:])

    def _add_overflowing(self) -> list[tuple[int, int]]:
        """Puts each input's further rows after its first. Returns the bounds of all the rows' texts."""
        batch, first = self._batch, self._batch.first_windows
        bounds: list[tuple[int, int]] = []
        offsets, kept, count = self._tokens.offsets.tolist(), batch.kept, len(first)
        self.inputs, self._windows, self._paths = [], [], []
        for index, start in enumerate(range(0, len(kept), count)):
            stop = start + count
            if offsets[stop] - offsets[start] == sum(kept[start:stop]):
                further = []
                bounds += pairwise(offsets[start : stop + 1])
            else:
                further = batch.overflowing(index, first)
                bounds += [
                    each for row in (first, *further) for each in batch.bounds(self._tokens, index, row)
                ]
            self.inputs += [index] * (1 + len(further))
            self._windows += first, *further
            self._paths += (), *zip(range(len(further)))
        return bounds

    def encodings(self) -> list[LazyEncoding]:
        return list(
            map(LazyEncoding, [self._batch] * len(self.inputs), self.inputs, self._windows, self._paths)
        )

    def flat(self, key: str, dtype: type[np.integer[Any]]) -> NDArray[Any]:
        """Returns the values of all the rows, end to end."""
        if key == "offset_mapping":
            assert self._alignment is not None
            spans = np.zeros((self.offsets[-1], 2), dtype)
            self._copy_texts(self._alignment.spans, spans, self._alignment.opening_spans)
            return spans
        slots = self._batch.template.slots
        filler, in_slots = {
            "input_ids": (self._padding["pad_id"], [slot.id for slot in slots]),
            "token_type_ids": (self._padding["pad_type_id"], [slot.type_id for slot in slots]),
            "attention_mask": (0, [1] * len(slots)),
            "special_tokens_mask": (1, [int(slot.text is None) for slot in slots]),
        }[key]
        values = np.array([[filler, *in_slots, filler]], dtype).repeat(len(self.inputs), axis=0)
        for column, slot in enumerate(slots, 1):
            if key == "token_type_ids" and slot.text is not None and len(self.inputs) > self._batch.size:
                values[[windows[slot.text] > 0 for windows in self._windows], column] = slot.overflow_type_id
        flat = values.repeat(self._runs.ravel())
        if key == "input_ids":
            self._copy_texts(self._tokens.ids, flat)
        return flat

    def _copy_texts(
        self, source: NDArray[Any], flat: NDArray[Any], openings: NDArray[Any] | None = None
    ) -> None:
        """Copies each window into its run. Its first value comes from `openings`, if those are given."""
        run_ends = self._runs.cumsum().reshape(self._runs.shape)
        for column, slot in enumerate(self._batch.template.slots, 1):
            if slot.text is None:
                continue
            starts, lengths = self._starts[:, slot.text], self._lengths[:, slot.text]
            places = run_ends[:, column] - lengths
            for place, start, length in zip(places.tolist(), starts.tolist(), lengths.tolist(), strict=True):
                flat[place : place + length] = source[start : start + length]
            if openings is not None:
                flat[places[lengths > 0]] = openings[starts[lengths > 0]]
