"""What the tests of the GPU share."""

import os
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import bytemill
from bytemill.runtime.gpu.cuda import Card
from bytemill.runtime.gpu.engine import GpuEngine
from bytemill.runtime.gpu.workspaces import Gpu, Sizes
from bytemill.runtime.options import EVERYWHERE, make_options
from bytemill.tokenizer.cache_entries import tables_of

ON_CARD = bool(os.environ.get("BYTEMILL_TEST_CARD"))
PLAYED = Path(__file__).with_name("played")
# Tiles of 512 bytes, with two warps.
TINY = Sizes(64, 8, mergers=3, row=6, most_bytes=4096, slots=16, longest_segment=40)


@cache
def load(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bytemill.TokenizerWarning)
        return bytemill.load(path, drop_unknown=True)


def engine_with(tokenizer, sizes, workspaces=3):
    gpu = Gpu(Card(0), sizes)
    gpu.make_room_for(workspaces)
    return GpuEngine(tables_of(tokenizer.spec), gpu)


def assert_same(
    engine, tokenizer, texts, label="", threads=1, allow_special=False, before=(), after=(), **options
):
    options["options"] = make_options((EVERYWHERE, allow_special, ()), before, after, None)
    ids, offsets = engine.encode_flat(texts, threads=threads, **options)
    right_ids, right_offsets = tokenizer.engine.dropping.encode_flat(texts, threads=1, **options)
    np.testing.assert_array_equal(offsets, right_offsets, str(label))
    np.testing.assert_array_equal(ids, right_ids, str(label))
