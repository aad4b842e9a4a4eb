"""What surrounds the encoding kernel, each part timed alone."""

import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import bytemill
from benchmarks import inputs
from benchmarks.trials.common import SEPARATOR, Clock, Measurement, documents
from bytemill import Corpus
from bytemill.corpus.opening.content import open_content
from bytemill.patterns import NAMED
from bytemill.shards import Manifest, write_shards
from bytemill.shards.writer import Run, ShardWriter
from bytemill.training.budget import Budget
from bytemill.training.tallies.counter import PieceCounter, Splitting

FILES = 2000
Work = Callable[[], object]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def reading(corpus: Corpus) -> None:
    deque(corpus.batches(), maxlen=0)


def converting(
    tokenizer: bytemill.Tokenizer, strings: list[str], encoded: list[bytes], threads: int
) -> float:
    """What strings cost beyond bytes. With a limit of one id, little is encoded."""
    encode = partial(tokenizer.encode_batch, limit=1, threads=threads)
    return seconds(partial(encode, strings)) - seconds(partial(encode, encoded))


def adding_tallies(corpus: Corpus, threads: int) -> float:
    counting = PieceCounter(Splitting.by(NAMED["gpt2"]), Budget.of(None), None)
    stream = counting.count(corpus, threads, lambda count: None)
    return seconds(partial(deque, stream, maxlen=0))


def around_the_work(
    corpus: Corpus, load: Callable[[], bytemill.Tokenizer], scratch: Path, units: int
) -> float:
    """A job of shards before its first report of progress, and after its last."""
    tokenizer, size = load(), -(-(corpus.size or 0) // units)
    reports: list[float] = []

    def progress(stage: str, done: int, total: int | None, unit: str = "") -> None:
        reports.append(time.perf_counter())

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        whole = seconds(partial(write_shards, corpus, tokenizer, folder, unit_size=size, progress=progress))
    return whole - (reports[-1] - reports[0])


def writing(tokens: bytemill.Tokens, job: Manifest, scratch: Path) -> float:
    """The ids into one shard, with its checksum."""
    ids, ends = tokens.ids.astype(job.dtype), tokens.offsets[1:]
    with (
        tempfile.TemporaryDirectory(dir=scratch) as name,
        ShardWriter(job, Path(name), Path(name), "a") as writer,
    ):
        return seconds(partial(writer.write, Run(ids, ends, ends)))


def decompressing(corpus: Corpus) -> None:
    buffer = bytearray(4 << 20)
    with open_content(corpus.files[0], corpus.settings) as content:
        while content.stream.readinto(buffer):
            pass


def _parts(path: Path, vocabulary: str, scratch: Path) -> Iterator[tuple[str, Callable[[], float]]]:
    fresh = partial(bytemill.load, vocabulary)
    tokenizer, text, strings = fresh(), Corpus(path, separator=SEPARATOR), list(documents(path))
    encoded, tokens = [each.encode() for each in strings], tokenizer.encode_batch(text)
    jsonl, zstd = (Corpus(inputs.reshaped(path, shape, scratch)) for shape in ("jsonl", "jsonl.zst"))
    job = write_shards(["text"], tokenizer, scratch / "shards")
    assert job
    (folder := scratch / "files").mkdir()
    for index in range(FILES):
        (folder / f"{index}.txt").write_text("text")

    yield "encoding, cold, 1 thread", lambda: seconds(partial(fresh().encode_batch, encoded, threads=1))
    yield f"listing {FILES:,} files", partial(seconds, partial(Corpus, folder))
    yield "reading text", partial(seconds, partial(reading, text))
    yield "reading JSON Lines", partial(seconds, partial(reading, jsonl))
    yield "decompressing zstd", partial(seconds, partial(decompressing, zstd))
    for count in (1, 2):
        yield f"str to UTF-8, {count}", partial(converting, tokenizer, strings, encoded, count)
    yield "writing and hashing ids", partial(writing, tokens, job, scratch)
    yield "building lists", partial(seconds, tokens.to_lists)
    for count in (4, 32):
        yield f"the start and end of {count} units", partial(around_the_work, jsonl, fresh, scratch, count)
    for count in (2, 64):
        yield f"adding tallies, {count}", partial(adding_tallies, text, count)


def parts(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """A row's last number is its threads."""
    measures = list(_parts(Path(corpus), vocabulary, Path.cwd()))
    clock.await_turn()
    for row, measure in measures:
        yield Measurement(measure(), row=row)
