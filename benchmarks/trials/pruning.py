"""What `--min-count` costs, as a Markdown table: `python -m benchmarks.pruning CORPUS...`"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median

import bytemill
from benchmarks import inputs
from benchmarks.trials.common import documents

THRESHOLDS = (1, 2, 3, 10, 100)
HELD_OUT = 20
COLUMNS = ["corpus", "`--min-count`", "pieces left out", "text left out", "time", "memory"]
COLUMNS += ["tokens in common", "bytes per token"]
# A child's getrusage counts its parent's memory too.
COMMAND = """
import atexit, bytemill.cli
atexit.register(lambda: print(open("/proc/self/status").read()))
bytemill.cli.main()
"""


def train(tally: Path, threshold: int, output: Path) -> tuple[float, int, str]:
    """The command's seconds, its peak memory in bytes, and its report."""
    options = [f"--output={output}", "--vocab-size=32768", f"--min-count={threshold}"]
    start = time.perf_counter()
    run = subprocess.run(
        [sys.executable, "-c", COMMAND, "train", tally, *options], capture_output=True, text=True, check=True
    )
    return time.perf_counter() - start, 1024 * int(re.findall(r"VmHWM:\s*(\d+)", run.stdout)[0]), run.stderr


def rows(corpus: str, folder: Path) -> Iterator[list[str]]:
    path = inputs.corpus_file(corpus)
    held_out = [text.encode() for text in islice(documents(path), 0, None, HELD_OUT)]
    bytemill.tally((text for index, text in enumerate(documents(path)) if index % HELD_OUT), folder / "tally")
    unpruned: set[bytes] = set()
    for threshold in THRESHOLDS:
        seconds, peaks, reports = zip(
            *(train(folder / "tally", threshold, folder) for _ in range(3)), strict=True
        )
        report = re.search(r"left out ([\d,]+) of ([\d,]+) distinct pieces, ([\d.]+%)", reports[0])
        gone, pieces, share = report.groups() if report else ("0", "1", "0%")
        tokenizer = bytemill.load(folder)
        tokens = set(map(tokenizer.token_bytes, range(tokenizer.vocab_size)))
        unpruned = unpruned or tokens
        yield [
            corpus,
            str(threshold),
            f"{int(gone.replace(',', '')) / int(pieces.replace(',', '')):.0%}",
            share,
            f"{median(seconds):.2f} s",
            f"{median(peaks) / 1e6:.0f} MB",
            f"{len(tokens & unpruned) / len(unpruned):.1%}",
            f"{sum(map(len, held_out)) / len(tokenizer.encode_batch(held_out).ids):.3f}",
        ]


def main() -> None:
    print("|", " | ".join(COLUMNS), "|\n" + "| --- " * len(COLUMNS) + "|")
    for corpus in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            for row in rows(corpus, Path(folder)):
                print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
