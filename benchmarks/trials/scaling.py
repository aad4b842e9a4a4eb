"""What would keep a job from gaining from many cores, and what small and remote files cost."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet

import bytemill
from benchmarks import inputs
from benchmarks.trials import runnable
from benchmarks.trials.common import SEPARATOR, Clock, Measurement
from bytemill import Corpus
from bytemill.chunking.writers import writer_for
from bytemill.comparison.reading import count_texts
from bytemill.runtime.chunks import chunker_of
from bytemill.shards import mix_shards, pack_shards, write_shards
from bytemill.support.progress import silent
from scripts.support.mock_s3 import serving

SAMPLES_A_SECOND = 2000
ON_SHARDS: dict[str, Callable[..., object]] = {"mix": mix_shards, "pack": partial(pack_shards, length=2048)}


def run(job: str, path: Path | str, tokenizer: bytemill.Tokenizer, template: str | None = None) -> object:
    """Does a job as its command does, from listing the files on. Its output goes to a new folder."""
    output = Path(tempfile.mkdtemp(dir="."), "output")
    if job in ON_SHARDS:
        return ON_SHARDS[job](f"{path}-ids", output)
    corpus = Corpus(path, separator=SEPARATOR if str(path).endswith("parted.txt") else None)
    if job == "chunk":
        with output.open("wb") as file:
            return writer_for(Path("-")).write(file, corpus, chunker_of(tokenizer, 512, 0), None, silent)
    jobs: dict[str, Callable[[], object]] = {
        "ids": lambda: tokenizer.encode_batch(corpus),
        "shards": lambda: write_shards(corpus, tokenizer, output),
        "chats": lambda: write_shards(corpus, tokenizer, output, chat=True, chat_template=template),
        "count": lambda: count_texts("", corpus, tokenizer, False, None, silent),
        "compare": lambda: bytemill.compare([tokenizer], corpus),
        "tally": lambda: bytemill.tally(corpus, output),
        "train": lambda: bytemill.train(corpus, 32768),
    }
    return jobs[job]()


def processor_time() -> float:
    return time.process_time() + sum(os.times()[2:4])


def share_under_gil(work: Callable[[], object]) -> float:
    """Returns the time for which py-spy finds the GIL held, over the processor time of all threads."""
    spy = [
        shutil.which("py-spy", path=Path(sys.executable).parent) or "py-spy",
        "record",
        "--gil",
        "--nonblocking",
    ]
    options = [
        "--rate",
        str(SAMPLES_A_SECOND),
        "--format",
        "raw",
        "--output",
        "samples",
        "--pid",
        str(os.getpid()),
    ]
    with subprocess.Popen([*spy, *options], stdout=subprocess.PIPE, text=True) as sampler:
        assert sampler.stdout
        sampler.stdout.readline()  # It has begun.
        start = processor_time()
        result = work()
        used = processor_time() - start
        sampler.send_signal(signal.SIGINT)
        words = sampler.communicate()[0].split()
    del result
    # A sample whose stack changed while it was read is listed as an error. It held the GIL all the same.
    samples = sum(int(words[words.index(name) + 1]) for name in ("Samples:", "Errors:"))
    return samples / SAMPLES_A_SECOND / used


def shares(
    clock: Clock, library: str, corpus: str, vocabulary: str, job: str, copies: int
) -> Iterator[Measurement]:
    """One run is timed and one is sampled, each with a new tokenizer, after one that loads the modules."""
    source = Path(corpus)
    template = source.with_suffix(".jinja").read_text() if job == "chats" else None
    path = repeated(source, copies, Path.cwd().parent)
    small = repeated(source, 1, Path.cwd().parent)
    for each in (small, path) if job in ON_SHARDS else ():
        write_shards(Corpus(each), bytemill.load(vocabulary), f"{each}-ids")
    run(job, small, bytemill.load(vocabulary), template)
    for file in Corpus(path, format="text").files:
        inputs.cache_pages(Path(file.location))
    timed, sampled = (partial(run, job, path, bytemill.load(vocabulary), template) for _ in range(2))
    clock.await_turn()
    watcher = [sys.executable, "-I", runnable.__file__, str(os.getpid())]
    with subprocess.Popen(watcher, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as watching:
        assert watching.stdout
        watching.stdout.readline()  # It has begun.
        start = processor_time()
        with clock.running():
            result = timed()
        used, measurement = processor_time() - start, clock.read()
        serial = float(watching.communicate()[0])
    del result
    measurement.figures = {
        "processor time": f"{used:.2f} s",
        "under the GIL": f"{share_under_gil(sampled):.1%}",
        "serial": f"{serial / used:.1%}",
    }
    yield measurement


def repeated(source: Path, copies: int, scratch: Path) -> Path:
    """Returns a folder of copies of a file of records, or one text file that repeats a text."""
    is_text = source.suffix not in (".jsonl", ".zst", ".gz", ".parquet", ".chats")
    path = scratch / f"{copies}-{source.name}-{'parted.txt' if is_text else 'copies'}"
    if path.exists():
        return path
    if is_text:
        with path.open("wb") as file:
            file.writelines([source.read_bytes()] * copies)
    else:
        path.mkdir()
        for number in range(copies):
            shutil.copy(source, path / f"{number}-{source.name}")
    os.sync()
    return path


def read_in_python(folder: Path) -> None:
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(os.path.join(parent, name), encoding="utf-8") as file:
                file.read()


def small_files(
    clock: Clock, library: str, corpus: str, vocabulary: str, job: str | None = None
) -> Iterator[Measurement]:
    """`corpus` is the first of the files. Without a job, Python only reads them."""
    folder = Path(corpus).parents[1]
    if job:
        run(job, corpus, bytemill.load(vocabulary))
    work = partial(run, job, folder, bytemill.load(vocabulary)) if job else partial(read_in_python, folder)
    clock.await_turn()
    read_in_python(folder)  # All are then in the page cache.
    with clock.running():
        work()
    yield clock.read()


def downloads(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """Each job reads one object from a mock of S3. A table gets a column of 60 times the text's size."""
    source, tokenizer = Path(corpus), bytemill.load(vocabulary)
    data = source.read_bytes()
    needed = len(data)
    if source.suffix == ".parquet":
        table = pyarrow.parquet.read_table(source)
        table = table.slice(0, max(1, len(table) // 30))
        images = [os.urandom(60 * needed // 30 // len(table)) for _ in range(len(table))]
        pyarrow.parquet.write_table(table.append_column("image", [images]), "wide", row_group_size=200)
        data, metadata = Path("wide").read_bytes(), pyarrow.parquet.read_metadata("wide")
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        needed = sum(group.column(0).total_compressed_size for group in groups)
    with serving({source.name: data}) as server:
        for job in ("ids", "shards"):
            server.requests.clear()
            with clock.running():
                run(job, f"s3://bucket/{source.name}", tokenizer)
            figures = {
                "object": f"{len(data) / 1e6:.0f} MB",
                "needed": f"{needed / 1e6:.1f} MB",
                "downloaded": f"{sum(server.requests) / needed:.2f}x",
                "requests": str(len(server.requests)),
            }
            yield Measurement(clock.seconds, row=job, figures=figures)
