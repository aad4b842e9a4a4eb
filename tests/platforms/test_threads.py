"""All that threads share. scripts/suites/pythons runs this without the GIL and under the thread sanitizer."""

import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bytemill
from bytemill.runtime.compiling import compile_spec
from bytemill.runtime.engine import Engine
from tests.platforms.handovers import show_handovers, show_reused_memory
from tests.platforms.job import documents

THREADS = 4
TEXTS = [*documents(0, 100), " ".join(documents(1, 100))]


def together(work):
    """The results of `work(number)` on several threads that start at the same moment."""
    barrier = threading.Barrier(THREADS)

    def run(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


@pytest.fixture(scope="module", autouse=True)
def reused_memory(tmp_path_factory):
    show_reused_memory(tmp_path_factory.mktemp("sanitizer"))


@pytest.fixture(scope="module")
def trained():
    return bytemill.train(TEXTS, 3000)


def test_importing_does_not_turn_the_gil_on():
    program = """
import sys, bytemill, bytemill.cli, isal.igzip, jinja2, pyarrow.parquet, regex
bytemill.cli.application([]), bytemill.train(["ab ab"], 257).encode("ab")
print(getattr(sys, "_is_gil_enabled", lambda: True)())
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == str(not sysconfig.get_config_var("Py_GIL_DISABLED"))


def test_threads_make_the_shared_ints_at_once():
    ids = np.arange(0, 600_000, 7, dtype=np.uint32)
    lists = together(lambda _: bytemill.Tokens(ids, np.array([0, len(ids)], np.int64)).to_lists())
    assert lists == [[ids.tolist()]] * THREADS


@pytest.mark.parametrize("cache_bytes", [pytest.param(None, id="first_use"), 1 << 16, 1 << 26])
def test_threads_share_a_tokenizer(trained, cache_bytes, monkeypatch):
    def use(tokenizer):
        lists = [tokenizer.encode_list(text) for text in TEXTS]
        batch = tokenizer.encode_batch(TEXTS, threads=2, spans="char")
        assert [tokenizer.decode(ids) for ids in lists] == TEXTS
        return lists, batch.ids.tolist(), batch.spans.tolist()

    fresh = bytemill.Tokenizer(trained.spec, cache_bytes and Engine(compile_spec(trained.spec), cache_bytes))
    show_handovers(fresh, monkeypatch)
    assert together(lambda _: use(fresh)) == [use(trained)] * THREADS


def test_threads_train_at_once(trained):
    assert together(lambda _: bytemill.train(TEXTS, 3000, threads=2).spec) == [trained.spec] * THREADS


def test_a_list_may_change_while_it_is_decoded(trained):
    ids = []
    trained.decode([0])

    def work(number):
        texts = set()
        for _ in range(500):
            if number % 2:
                ids[:] = [] if ids else [trained.token_id("a")] * 2000
            else:
                texts.add(trained.decode(ids))
        return texts

    assert set().union(*together(work)) <= {"", "a" * 2000}
