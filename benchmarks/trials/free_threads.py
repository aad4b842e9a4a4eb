"""Two threads against one, on short prompts never seen: `python -m benchmarks.free_threads CORPUS TOKENIZER`

It is meant for a free-threaded Python, in which most peers do not install, so it compares with none.
"""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product
from statistics import median
from threading import Barrier

import bytemill
from benchmarks.trials.common import documents

LENGTHS = (64, 256, 1000)
PASSES, ROUNDS = 3, 5  # each pass starts with empty caches, and with a round that does not count
CHARACTERS = 8_000_000  # for each thread in a round


def prompts(texts: Iterator[str], length: int) -> Iterator[str]:
    for text in texts:
        yield from (text[start : start + length] for start in range(0, len(text) - length, length))


def rate(tokenizer: bytemill.Tokenizer, as_list: bool, shares: list[list[str]]) -> float:
    """Prompts a second, with a thread for each share."""
    barrier = Barrier(len(shares))

    def work(share: list[str]) -> tuple[float, float]:
        encode = tokenizer.encode_list if as_list else tokenizer.encode
        barrier.wait()
        start = time.perf_counter()
        for prompt in share:
            encode(prompt)
        return start, time.perf_counter()

    with ThreadPoolExecutor(len(shares)) as pool:
        starts, ends = zip(*pool.map(work, shares), strict=True)
    return sum(map(len, shares)) / float(max(ends) - min(starts))


def gains(corpus: str, vocabulary: str, as_list: bool, length: int) -> list[float]:
    source = prompts(documents(corpus), length)
    alone, together = bytemill.load(vocabulary), bytemill.load(vocabulary)
    ratios = []
    for _ in range(1 + ROUNDS):
        # The threads take turns through the text, so that their shares are equally hard.
        if len(texts := list(islice(source, 2 * CHARACTERS // length))) < 2:
            sys.exit(f"{corpus} is too short: {2 * (1 + ROUNDS) * CHARACTERS:,} characters are needed")
        two = rate(together, as_list, [texts[::2], texts[1::2]])
        ratios.append(two / rate(alone, as_list, [texts]))
    return ratios[1:]


def main(corpus: str, vocabulary: str) -> None:
    for name, length in product(("encode_list", "encode"), LENGTHS):
        ratios = [
            ratio for _ in range(PASSES) for ratio in gains(corpus, vocabulary, name != "encode", length)
        ]
        print(f"{name}, {length} characters: {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
