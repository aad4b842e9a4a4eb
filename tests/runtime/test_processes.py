"""Threads, forks, signals and memory."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokenizers

import bytemill


@pytest.fixture
def gpt2(vocabularies):
    """With an empty cache."""
    return bytemill.load(vocabularies / "gpt2.json")


@pytest.fixture(scope="module")
def expected(vocabularies, sample_documents):
    texts = sample_documents[:60]
    reference = tokenizers.Tokenizer.from_file(str(vocabularies / "gpt2.json"))
    return {text: each.ids for text, each in zip(texts, reference.encode_batch_fast(texts), strict=True)}


def new_words(seed, size):
    """Text that no cache has seen."""
    letters = np.random.default_rng(seed).integers(ord("a"), ord("z") + 1, size, np.uint8)
    letters[::12] = ord(" ")
    return letters.tobytes()


def use_in_every_way(tokenizer, expected):
    assert tokenizer.encode_batch(list(expected), threads=3).to_lists() == list(expected.values())
    for text, ids in expected.items():
        assert tokenizer.encode_list(text) == ids and tokenizer.count(text) == len(ids)
        assert tokenizer.decode(ids) == text
    assert tokenizer.encode_with_offsets(text)[0].tolist() == ids


def test_many_threads_share_a_tokenizer_from_its_first_use(gpt2, expected):
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: use_in_every_way(gpt2, expected), range(24)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_other_threads_encode(gpt2, expected):
    done = threading.Event()

    def keep_busy(seed):
        while not done.is_set():
            gpt2.encode(new_words(seed := seed + 2, 150_000), threads=2)

    context = multiprocessing.get_context("fork")
    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_busy, seed) for seed in range(2)]
        try:
            for _ in range(8):
                child = context.Process(target=use_in_every_way, args=(gpt2, expected))
                child.start()
                child.join(60)
                child.kill()
                assert child.exitcode == 0
        finally:
            done.set()
    assert [future.exception() for future in busy] == [None, None]


LONG_CALLS = {
    "encode": lambda tokenizer, text: tokenizer.encode(text, threads=1),
    "on threads": lambda tokenizer, text: tokenizer.encode(text, threads=2),
    "limited": lambda tokenizer, text: tokenizer.encode(text, limit=len(text)),
    "batch": lambda tokenizer, text: tokenizer.encode_batch([text[:1000], text]),
    "count": lambda tokenizer, text: tokenizer.count(text),
    "offsets": lambda tokenizer, text: tokenizer.encode_with_offsets(text, unit="byte"),
    "one word": lambda tokenizer, text: tokenizer.encode(text.replace(b" ", b""), threads=1),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_long_call_lets_other_threads_run_and_stops_at_ctrl_c(gpt2, expected, name):
    """Another thread sends signals. It runs only while the GIL is given up, and signals that wait for
    the call's end count as one, so a second from the same place proves both.
    """
    text, seen, done = new_words(0, 60_000_000), [], threading.Event()

    def handle(number, frame):
        seen.append((frame.f_code.co_filename, frame.f_lasti))
        if seen[-2:] == [seen[-1]] * 2 and "bytemill" in seen[-1][0] and not done.is_set():
            done.set()
            raise KeyboardInterrupt

    def interrupt():
        while not done.wait(0.002):
            signal.raise_signal(signal.SIGINT)

    handler, sender = signal.signal(signal.SIGINT, handle), threading.Thread(target=interrupt)
    sender.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            LONG_CALLS[name](gpt2, text)
    finally:
        done.set()
        sender.join()
        signal.signal(signal.SIGINT, handler)
    use_in_every_way(gpt2, expected)


ENDLESS = """
import re, sys
import numpy as np
import bytemill
from bytemill.runtime.compiling import compile_spec
from bytemill.runtime.engine import Engine

tokenizer, cache, size = bytemill.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
if cache:
    tokenizer = bytemill.Tokenizer(tokenizer.spec, Engine(compile_spec(tokenizer.spec), cache))
rng = np.random.default_rng(0)
for _ in range(8):
    for _ in range(size // 50_000):
        letters = rng.integers(97, 123, 50_000, np.uint8)
        letters[:: rng.choice([7, 12, 30])] = 32
        tokenizer.encode_list(letters.tobytes())
    print(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("cache", "size", "most"),
    [(4 << 20, 3 << 20, 10 << 20), pytest.param(0, 40 << 20, 250 << 20, marks=pytest.mark.slow)],
)
def test_memory_is_bounded_under_endless_new_text(vocabularies, cache, size, most):
    line = [sys.executable, "-c", ENDLESS, vocabularies / "gpt2.json", str(cache), str(size)]
    peaks = [int(kilobytes) << 10 for kilobytes in subprocess.check_output(line).split()]
    assert peaks[-1] - peaks[0] < most and peaks[-1] - peaks[4] < most / 10, peaks
