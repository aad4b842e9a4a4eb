"""What surrounds the encoding kernel, each part timed alone."""

import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow

import bytemill
from benchmarks import inputs
from benchmarks.trials.common import SEPARATOR, Clock, Measurement, documents
from bytemill import Corpus
from bytemill.corpus.opening.content import open_content
from bytemill.patterns import NAMED
from bytemill.shards import Manifest, write_shards
from bytemill.shards.writer import ShardWriter
from bytemill.training.budget import Budget
from bytemill.training.tallies.counter import PieceCounter, Splitting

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
    counting = PieceCounter(Splitting(NAMED["gpt2"]), Budget.of(None), None)
    stream = counting.count(corpus.batches(counting.splitting.splitter), corpus, threads, lambda count: None)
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
        return seconds(partial(writer.write, ids, ends, origins=ends))


def in_frames(path: Path) -> Path:
    """Compressed in frames of 8 MiB, as by pzstd."""
    target = path.with_suffix(".frames.zst")
    with path.open("rb") as source, target.open("wb") as file:
        while text := source.read(8 << 20):
            file.write(pyarrow.Codec("zstd").compress(text))
    return target


def decompressing(corpus: Corpus, threads: int, clock: Callable[[], float] = time.perf_counter) -> float:
    buffer, start = bytearray(4 << 20), clock()
    with open_content(corpus.files[0], corpus.settings, decompressors=threads) as content:
        while content.stream.readinto(buffer):
            pass
    return clock() - start


def _parts(path: Path, vocabulary: str, scratch: Path) -> Iterator[tuple[str, Callable[[], float]]]:
    fresh = partial(bytemill.load, vocabulary)
    tokenizer, text, strings = fresh(), Corpus(path, separator=SEPARATOR), list(documents(path))
    encoded, tokens = [each.encode() for each in strings], tokenizer.encode_batch(text)
    jsonl, zstd = (Corpus(inputs.reshaped(path, shape, scratch)) for shape in ("jsonl", "jsonl.zst"))
    frames = Corpus(in_frames(inputs.reshaped(path, "jsonl", scratch)))
    job = write_shards(["text"], tokenizer, scratch / "shards")
    assert job
    (folder := scratch / "files").mkdir()
    for index in range(FILES):
        (folder / f"{index}.txt").write_text("text")

    yield "encoding, cold, 1 thread", lambda: seconds(partial(fresh().encode_batch, encoded, threads=1))
    yield f"listing {FILES:,} files", partial(seconds, partial(Corpus, folder))
    for count in (1, 2):
        yield f"reading text, {count}", partial(seconds, partial(reading, text, count))
        yield f"reading JSON Lines, {count}", partial(seconds, partial(reading, jsonl, count))
        yield f"str to UTF-8, {count}", partial(converting, tokenizer, strings, encoded, count)
    yield "zstd in one frame", partial(decompressing, zstd, 1)
    for count in (1, 2):
        yield f"zstd in frames, {count}", partial(decompressing, frames, count)
    yield "handing on those frames' text", partial(decompressing, frames, 2, time.thread_time)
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
