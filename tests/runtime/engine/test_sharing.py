"""Threads, the size of the cache and what it already holds never change an id."""

import copy
import os
import pickle
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bytemill.runtime.compiling import compile_spec
from bytemill.runtime.engine import Engine
from bytemill.runtime.options import Options
from bytemill.tokenizer import Tokenizer
from tests.properties.checks import check_cuts, lists


@pytest.fixture(scope="module")
def workload(pair, sample_documents):
    """Tables, and texts with their ids: short ones, and one long enough to be shared among threads."""
    tokenizer, expected = pair
    rng = random.Random(0)
    words = ("".join(rng.choices("etaoinzé中", k=rng.choice([3, 9, 20, 100]))) for _ in range(5_000))
    texts = [*sample_documents[:20], "", " ".join([*words, *sample_documents[20:50]]), ""]
    return compile_spec(tokenizer.spec), texts, expected(texts)


@pytest.mark.parametrize("cache_bytes", [0, 4096, 1 << 16, 1 << 20, 1 << 27])
def test_any_threads_and_any_cache(pair, workload, cache_bytes):
    tables, texts, expected = workload
    tokenizer = Tokenizer(pair[0].spec, Engine(tables, cache_bytes))
    for threads in (7, 1, 2, 3):
        assert lists(tokenizer.encode_batch(texts, threads=threads)) == expected
        assert tokenizer.encode_list(texts[-2], threads=threads) == expected[-2]
        assert tokenizer.count(texts[-2], threads=threads) == len(expected[-2])


@pytest.mark.parametrize("cache_bytes", [1 << 16, 1 << 27])
def test_callers_in_many_threads(pair, workload, cache_bytes):
    tables, texts, expected = workload
    tokenizer = Tokenizer(pair[0].spec, Engine(tables, cache_bytes))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(tokenizer.encode_list, texts * 6)) == expected * 6


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
@pytest.mark.parametrize("room", [None, 0, 1000, 1 << 22])
def test_output_of_either_width_in_lent_memory(pair, workload, dtype, room):
    _, texts, expected = workload
    out = None if room is None else np.empty(room, np.uint8)
    ids, offsets = pair[0].engine.encode_flat(
        texts, Options([], [1], [2, 3], None), threads=3, dtype=dtype, out=out
    )
    assert [part.tolist() for part in np.split(ids, offsets[1:-1])] == [[1, *each, 2, 3] for each in expected]


def test_every_cut_of_real_text(pair, sample_documents, cases):
    text = "".join(text[:400] for text in [*sample_documents[:15], *(case["text"] for case in cases)])
    text = text.encode(errors="replace").decode()
    assert check_cuts(pair[0], text, "the sample") > 500


def test_copies(gpt2):
    for other in (pickle.loads(pickle.dumps(gpt2)), copy.deepcopy(gpt2)):
        assert other.encode_list("Hello, world") == [15496, 11, 995]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork(gpt2, sample_text):
    expected = gpt2.encode_list(sample_text, threads=3)
    if (child := os.fork()) == 0:
        try:
            os._exit(gpt2.encode_list(sample_text, threads=3) != expected)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


# A thousand documents of 100 MB: only the interrupt can end this call before the test's timeout.
ENDLESS = """
import signal, sys, bytemill
tokenizer, text = bytemill.load(sys.argv[1]), sys.argv[2].encode() * (100_000_000 // len(sys.argv[2]))
tokenizer.encode("ready")
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
tokenizer.encode_batch([text] * 1000, threads=2)
"""


def test_an_interrupt_ends_a_long_call(vocabularies):
    line = [sys.executable, "-c", ENDLESS, vocabularies / "gpt2.json", "ab"]
    result = subprocess.run(line, capture_output=True, text=True, timeout=100)
    assert result.returncode == -signal.SIGINT and "KeyboardInterrupt" in result.stderr
