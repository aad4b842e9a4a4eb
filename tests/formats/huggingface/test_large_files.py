"""Threads share the merges of a large tokenizer.json, from places that they can only guess."""

import json
import random

import numpy as np
import pytest

from bytemill._kernels import TokenizerJson

LAYOUTS = [{"indent": 2, "ensure_ascii": False}, {"separators": (",", ":")}, {}]


@pytest.fixture(scope="module")
def model():
    """Its tokens spell what lies between two merges, and some are too long for a slot of the table."""
    rng = random.Random(0)
    parts = ["],[", ",", "[", "]", '"', "a", "é", "\\", "\0", "0123456789"]
    vocab = {part: id for id, part in enumerate(parts)}
    sides, merges = list(parts), {}
    while len(merges) < 40_000:
        left, right = rng.choice(sides), rng.choice(parts)
        if left + right not in vocab and len(left) < 30:
            sides.append(left + right)
        merges[left, right] = vocab.setdefault(left + right, len(vocab))
    rows = [[vocab[left], vocab[right], id, rank] for rank, ((left, right), id) in enumerate(merges.items())]
    return vocab, list(merges), rows


def rows_of(data, threads):
    return np.frombuffer(TokenizerJson(data, threads).merges(), np.uint32).reshape(-1, 4).tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("spell", [list, " ".join])
def test_any_layout_gives_the_same_merges(model, layout, spell):
    vocab, merges, rows = model
    listed = list(map(spell, merges))
    # What follows the array looks like more of it.
    data = json.dumps({"model": {"vocab": vocab, "merges": listed, "other": listed}}, **layout).encode()
    assert rows_of(data, 1) == rows_of(data, 3) == rows


def test_a_fault_in_a_late_part_is_named_by_its_line(model):
    vocab, merges, _ = model
    listed = [*merges[:30_000], ["a", 12345678], *merges[30_000:]]
    text = json.dumps({"model": {"vocab": vocab, "merges": listed}}, indent=2)
    line = text[: text.index(" 12345678\n")].count("\n") + 1
    with pytest.raises(ValueError, match=f"line {line},"):
        TokenizerJson(text.encode(), 3)
