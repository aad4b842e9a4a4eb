"""Short prompts from several Python threads at once, which gains only on a free-threaded Python."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product
from threading import Barrier

import bytemill
from benchmarks.trials.common import Clock, Measurement, documents, lists_digest

LENGTHS = (64, 256, 1000)
CHARACTERS = 32_000_000  # for each row. The first half only warms the caches.


def prompts(clock: Clock, library: str, corpus: str, vocabulary: str, callers: int) -> Iterator[Measurement]:
    clock.await_turn()
    for method, length in product(("encode_list", "encode"), LENGTHS):
        texts = list(islice(_slices(corpus, length), CHARACTERS // length))
        warming, new = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        tokenizer = bytemill.load(vocabulary)
        _, seconds = (_seconds(getattr(tokenizer, method), part, callers) for part in (warming, new))
        digest = lists_digest([tokenizer.encode_list(text) for text in new[::100]])
        yield Measurement(seconds, digest, len("".join(new).encode()), row=f"{method}, {length:,} characters")


def _slices(corpus: str, length: int) -> Iterator[str]:
    for text in documents(corpus):
        yield from (text[start : start + length] for start in range(0, len(text) - length, length))


def _seconds(encode: Callable[[str], object], texts: list[str], callers: int) -> float:
    """The threads take turns through the texts, so that their shares are equally hard."""
    barrier = Barrier(callers)

    def work(share: list[str]) -> tuple[float, float]:
        barrier.wait()
        start = time.perf_counter()
        for text in share:
            encode(text)
        return start, time.perf_counter()

    with ThreadPoolExecutor(callers) as pool:
        starts, ends = zip(*pool.map(work, [texts[first::callers] for first in range(callers)]), strict=True)
    return float(max(ends) - min(starts))
