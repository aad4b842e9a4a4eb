"""What surrounds the encoding kernel, each part timed alone: `python -m benchmarks.serial [CORPUS]`"""

import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import bytemill
from benchmarks import inputs
from benchmarks.report import duration, grid
from benchmarks.trials.common import SEPARATOR, documents
from bytemill import Corpus
from bytemill.patterns import NAMED
from bytemill.shards import write_shards
from bytemill.training.budget import Budget
from bytemill.training.counting import Counting, Splitting

FILES = 2000
Work = Callable[[], object]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def reading(corpus: Corpus, readers: int) -> None:
    deque(corpus.batches(size=16 << 20, threads=4 * readers), maxlen=0)


def converting(
    tokenizer: bytemill.Tokenizer, strings: list[str], encoded: list[bytes], threads: int
) -> float:
    """What strings cost beyond bytes. With a limit of one id, little is encoded."""
    encode = partial(tokenizer.encode_batch, limit=1, threads=threads)
    return seconds(partial(encode, strings)) - seconds(partial(encode, encoded))


def adding_tallies(corpus: Corpus, threads: int) -> float:
    counting = Counting(Splitting(NAMED["gpt2"]), Budget.of(None), None)
    stream = counting.count(corpus.batches(counting.splitting.splitter), corpus, threads, lambda count: None)
    return seconds(partial(deque, stream, maxlen=0))


def finishing(corpus: Corpus, tokenizer: bytemill.Tokenizer, scratch: Path) -> float:
    """From the last report of progress to the end: the last shard's checksum, and the manifest."""
    reports: list[float] = []
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        write_shards(corpus, tokenizer, folder, progress=lambda *_: reports.append(time.perf_counter()))
        return time.perf_counter() - reports[-1]


def parts(path: Path, scratch: Path) -> Iterator[tuple[str, Callable[[], float]]]:
    fresh = partial(bytemill.load, inputs.vocabulary_file("gpt2"))
    tokenizer, text, strings = fresh(), Corpus(path, separator=SEPARATOR), list(documents(path))
    encoded, tokens = [each.encode() for each in strings], tokenizer.encode_batch(text)
    jsonl, zstd = (Corpus(inputs.reshaped(path, shape, scratch)) for shape in ("jsonl", "jsonl.zst"))
    (folder := scratch / "files").mkdir()
    for index in range(FILES):
        (folder / f"{index}.txt").write_text("text")

    yield "encoding, cold, 1 thread", lambda: seconds(partial(fresh().encode_batch, encoded, threads=1))
    yield f"listing {FILES:,} files", partial(seconds, partial(Corpus, folder))
    for count in (1, 2):
        yield f"reading text, {count}", partial(seconds, partial(reading, text, count))
        yield f"reading JSON Lines, {count}", partial(seconds, partial(reading, jsonl, count))
        yield f"str to UTF-8, {count}", partial(converting, tokenizer, strings, encoded, count)
    yield "reading zstd", partial(seconds, partial(reading, zstd, 1))
    yield "building lists", partial(seconds, tokens.to_lists)
    yield "the end of a job of shards", partial(finishing, jsonl, tokenizer, scratch)
    for count in (2, 64):
        yield f"adding tallies, {count}", partial(adding_tallies, text, count)


def main(corpus: str = "english") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        timed = parts(inputs.corpus_file(corpus), Path(scratch))
        body = [[name, duration(median(measure() for _ in range(5)))] for name, measure in timed]
    print("\n".join(grid(["part, and its threads", "time"], body)))


if __name__ == "__main__":
    main(*sys.argv[1:])
