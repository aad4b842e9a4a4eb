"""Time a GPU beside the processor and gigatoken, with no network. scripts/suites/gpu runs this.

Each run is a fresh process on text from the page cache. The entrants take turns, and a figure is the median
of the rounds. Results must be equal. Start-up is off the clock, and has a line of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from shutil import rmtree, which
from statistics import median
from typing import NamedTuple

from benchmarks import gpu_inputs
from bytemill.support.cache import cache_folder
from bytemill.support.cores import usable_cores


class Row(NamedTuple):
    job: str
    shape: str
    corpora: tuple[str, ...]
    rival: str  # the entrant that the target is a multiple of
    target: int


class Run(NamedTuple):
    start_up: float
    seconds: float
    digest: str


MAIN = ("english", "code")
ROWS = (
    Row("a text file to ids", "txt", MAIN, "gigatoken", 10),
    Row("JSON Lines to ids", "jsonl", MAIN, "gigatoken", 6),
    Row("zstd to shards", "zstd", MAIN, "cpu", 2),
    Row("Parquet to shards", "parquet", MAIN, "cpu", 2),
    Row("a text file to ids", "txt", ("multilingual", "cjk"), "cpu", 3),
)
HEAD = """\
| job | corpus | vocabulary | GPU, GB/s | processor | gigatoken | ratio | target | pays from |
| --- | --- | --- | --- | --- | --- | --- | --- | --- |"""


def run(entrant: str, vocabulary: Path, corpus: Path, to_shards: bool = False, **variables: str) -> Run:
    output = corpus.with_name("shards")
    line: list[str | Path] = [sys.executable, "-m", "benchmarks.trials.gpu", entrant, vocabulary, corpus]
    if to_shards:
        line.append(output)
    printed = subprocess.run(line, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout
    rmtree(output, ignore_errors=True)
    return Run(*json.loads(printed.splitlines()[-1]))


def measure(row: Row, corpus: Path, vocabulary: Path, rounds: int) -> tuple[str, float]:
    """Returns a line of the table, and the GPU's seconds of start-up."""
    to_shards = row.shape in ("zstd", "parquet")
    runs: dict[str, list[Run]] = {entrant: [] for entrant in ("cuda", "cpu", row.rival)}
    for _ in range(rounds):
        for entrant, own in runs.items():
            own.append(run(entrant, vocabulary, corpus, to_shards))
    digests = {entrant: {each.digest for each in own} for entrant, own in runs.items()}
    if len(digests["cuda"] | digests["cpu"]) > 1:
        sys.exit(f"error: the results for {corpus.name} differ: {digests}")

    size = corpus.with_suffix(".txt").stat().st_size / 1e9
    seconds = {entrant: median(each.seconds for each in own) for entrant, own in runs.items()}
    start_up = median(each.start_up for each in runs["cuda"])
    speeds = [
        f"{size / seconds[name]:.2f}" if name in seconds else "" for name in ("cuda", "cpu", "gigatoken")
    ]
    ratio, saved = seconds[row.rival] / seconds["cuda"], seconds["cpu"] - seconds["cuda"]
    target = f"{row.target}x {row.rival}, {'met' if ratio >= row.target else 'missed'}"
    if digests[row.rival] != digests["cpu"]:
        target = f"none: {row.rival} gave other ids"
    pays = f"{size * start_up / saved:.1f} GB" if saved > 0 else "never"
    cells = [
        row.job,
        f"{corpus.stem}, {size:.2f} GB",
        vocabulary.stem,
        *speeds,
        f"{ratio:.1f}x",
        target,
        pays,
    ]
    return f"| {' | '.join(cells)} |", start_up


def card_name() -> str:
    if not which("nvidia-smi"):
        return "no card"
    line = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return subprocess.run(line, capture_output=True, text=True).stdout.partition("\n")[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--vocabulary", action="append", help="such as o200k (default gpt2)")
    parser.add_argument("--corpus", action="append", help="english, code, multilingual or cjk (default all)")
    parser.add_argument("--bytes", type=int, default=1_100_000_000, help="of each corpus")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    vocabularies = [cache_folder() / f"vocabularies/{name}.json" for name in arguments.vocabulary or ["gpt2"]]
    names = arguments.corpus or dict.fromkeys(name for row in ROWS for name in row.corpora)

    with tempfile.TemporaryDirectory(prefix="bytemill-gpu-") as scratch:
        folder, samples = Path(scratch), cache_folder() / "corpora"
        (tiny := folder / "tiny.txt").write_text("A card must work before the corpora are made.")
        first = run("cuda", vocabularies[0], tiny, CUPY_CACHE_DIR=str(folder / "empty")).start_up
        for vocabulary in vocabularies:  # This fills the caches of kernels and of tables.
            run("cuda", vocabulary, tiny)
        with ProcessPoolExecutor(min(len(names), usable_cores())) as pool:
            jobs = [(name, samples, arguments.bytes, folder, name in MAIN) for name in names]
            for future in [pool.submit(gpu_inputs.write, *job) for job in jobs]:
                future.result()
        os.sync()  # Writing them back would take cores from the first runs.

        print(f"{card_name()}, and {usable_cores()} cores.\n\n{HEAD}", flush=True)
        start_ups = []
        for vocabulary in vocabularies:
            for row in ROWS:
                for name in filter(names.__contains__, row.corpora):
                    line, start_up = measure(
                        row, folder / f"{name}.{row.shape}", vocabulary, arguments.rounds
                    )
                    print(line, flush=True)
                    start_ups.append(start_up)
    print(
        f"\nStart-up takes {median(start_ups):.2f} s, and {first:.2f} s when the kernels are first compiled."
    )
    print('"Pays from" is the size of job from which the GPU beats the processor, with start-up included.')


if __name__ == "__main__":
    main()
