"""What a server waits for: start-up, one prompt, one more turn of a conversation, a hostile prompt."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.trials.common import Clock, Measurement, checksum, documents, leading, lists_digest
from benchmarks.trials.libraries import list_encoder, load

WARMING_CHARACTERS = 4_000_000
# A row's characters a prompt, at about four a token, and how many prompts it takes.
PROMPTS = {
    "64 characters": (64, 2000),
    "2k tokens": (8_000, 300),
    "8k tokens": (32_000, 150),
    "32k tokens": (128_000, 100),
}
CASES = Path(__file__).parents[2] / "tests/data/cases.jsonl"


def stretches(corpus: str, lengths: list[int]) -> list[str]:
    """Consecutive stretches of a corpus, all shortened alike if it has too little text."""
    text = "".join(leading(documents(corpus), sum(lengths)))
    bounds = (np.cumsum([0, *lengths]) * len(text) // sum(lengths)).tolist()
    return [text[start:end] for start, end in zip(bounds, bounds[1:], strict=False)]


def time_each(call: Callable[[str], Any], texts: Iterable[str]) -> Measurement:
    seconds, digests = [], []
    for text in texts:
        start = time.perf_counter()
        ids = call(text)
        seconds.append(time.perf_counter() - start)
        digests.append(lists_digest([ids]))
        del ids  # or the next call would be charged with freeing them
    median, p99 = np.percentile(seconds, [50, 99])
    return Measurement(median, checksum("".join(digests).encode()), p99=p99)


def latency(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """Prompts never seen, each to a list of ids, after warming on other text."""
    encode = list_encoder(library, load(library, vocabulary))
    warming = [8_000] * (WARMING_CHARACTERS // 8_000)
    lengths = [length for length, count in PROMPTS.values() for _ in range(count)]
    texts = iter(stretches(corpus, warming + lengths))
    clock.await_turn()
    for _ in warming:
        encode(next(texts))
    for row, (_, count) in PROMPTS.items():
        measurement = time_each(encode, [next(texts) for _ in range(count)])
        measurement.row = row
        yield measurement


def append(clock: Clock, library: str, corpus: str, vocabulary: str, length: int) -> Iterator[Measurement]:
    """200 more characters, on conversations that start at `length`. Every length gets the same turns."""
    tokenizer = load(library, vocabulary)
    *turns, history = stretches(corpus, [200] * 300 + [1_000_000])
    clock.await_turn()
    tokenizer.encode(history)
    seconds = []
    for first in range(0, len(turns), 3):
        conversation = tokenizer.conversation()
        conversation.append(history[-length:])
        for turn in turns[first : first + 3]:
            start = time.perf_counter()
            conversation.append(turn)
            seconds.append(time.perf_counter() - start)
    if not np.array_equal(conversation.ids, tokenizer.encode(history[-length:] + "".join(turns[-3:]))):
        raise AssertionError("the conversation differs from a fresh encode")
    median, p99 = np.percentile(seconds, [50, 99])
    yield Measurement(median, p99=p99)


def long_runs(clock: Clock, library: str, vocabulary: str, divisor: int) -> Iterator[Measurement]:
    tokenizer = load(library, vocabulary)
    tokenizer.encode("warm", allow_special=True)
    for case in map(json.loads, CASES.read_bytes().splitlines()):
        if case["kind"] == "long-run":
            text = case["prefix"] + case["unit"] * (case["repeat"] // divisor) + case["suffix"]
            with clock.running():
                tokenizer.encode(text, allow_special=True)
            yield Measurement(clock.seconds, row=case["name"].removeprefix("run_").replace("_", " "))


def loading(clock: Clock, library: str, vocabulary: str, cached: bool = False) -> Iterator[Measurement]:
    """From the file to the first ids, so that work put off until first use counts."""
    os.environ["BYTEMILL_CACHE"] = os.path.abspath("cache")
    if cached:
        script = "import bytemill, sys; bytemill.load(sys.argv[1]).encode('first')"
        subprocess.run([sys.executable, "-c", script, vocabulary], check=True)
    import_module(library)
    with clock.running():
        ids = list_encoder(library, load(library, vocabulary))("Hello, world: 你好")
    yield clock.read(lists_digest([ids]))


def importing(clock: Clock, library: str) -> Iterator[Measurement]:
    """In a process of its own, since this one has imported more than NumPy."""
    script = f"import numpy, time; t = time.perf_counter(); import {library}; print(time.perf_counter() - t)"
    clock.await_turn()
    yield Measurement(float(subprocess.check_output([sys.executable, "-c", script])))
