import re
import subprocess
import sys

import numpy as np
import pytest

import bytemill
from bytemill.support.memory import available
from tests.training.helpers import saved

# The command, which then prints its own peak resident memory.
MEASURED = """
import atexit, re, bytemill.cli
atexit.register(lambda: print(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0]))
bytemill.cli.main()
"""


def new_words(seed, count):
    """Words of 9 letters, nearly all different, and between them common ones."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(ord("a"), ord("z") + 1, (count, 14), np.uint8)
    rows[:, [0, 10]] = ord(" ")
    return rows.tobytes()


def train(blocks, *arguments, source="-"):
    line = [sys.executable, "-c", MEASURED, "train", source, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(line, stderr=subprocess.STDOUT, **pipes) as process:
        for block in blocks:
            process.stdin.write(block)
        output = process.communicate()[0].decode()
    assert process.returncode == 0, output
    return output, 1024 * int(output.split()[-1])


def test_ever_new_pieces_stay_within_the_budget(tmp_path):
    blocks = [new_words(seed, 500_000) for seed in range(8)]
    options = ["--vocab-size", 2000, "--memory", "180MB"]
    output, peak = train(blocks, "-o", tmp_path / "a", *options, "--threads", 4)
    assert peak <= 180e6
    assert re.search(r"to fit in 180 MB, --min-count is 2: that left out [\d,]+ of", output)
    train(blocks, "-o", tmp_path / "b", *options, "--threads", 1)
    _, unbounded = train(blocks, "-o", tmp_path / "c", "--vocab-size", 2000, "--min-count", 2)
    assert unbounded > 180e6
    _, peak = train(
        [], "-o", tmp_path / "d", *options, source=bytemill.tally([b"".join(blocks)], tmp_path / "t").path
    )
    assert peak <= 180e6
    assert saved(tmp_path / "a") == saved(tmp_path / "b") == saved(tmp_path / "c") == saved(tmp_path / "d")


def test_a_merge_stage_that_just_fits(tmp_path):
    output, peak = train([new_words(0, 410_000)], "-o", tmp_path, "--vocab-size", 32768, "--memory", "260MB")
    assert "to fit" not in output
    assert peak <= 260e6


@pytest.mark.slow
def test_thirteen_gigabytes_of_ever_new_pieces(tmp_path):
    def blocks():
        for seed in range(1300):
            yield new_words(seed, 100_000) + b" the same old words" * 453_000

    output, peak = train(blocks(), "-o", tmp_path, "--vocab-size", 32768, "--memory", "400MB")
    print(output)
    assert peak <= 400e6


@pytest.mark.parametrize(
    ("line", "folder", "limit_file", "held"),
    [
        ("0::/a/b", "", "memory.max", "anon"),
        ("4:memory:/a/b", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_containers_limit_counts(tmp_path, line, folder, limit_file, held):
    files = {"proc/meminfo": "MemAvailable:  8000000 kB\n", "proc/self/cgroup": f"3:cpu:/\n{line}\n"}
    files[f"sys/fs/cgroup/{folder}/a/b/{limit_file}"] = "9223372036854771712\n" if folder else "max\n"
    files[f"sys/fs/cgroup/{folder}/a/memory.stat"] = f"file 5\n{held} 1000\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available(tmp_path) == 8_192_000_000
    (tmp_path / "sys/fs/cgroup" / folder / "a" / limit_file).write_text("500000000\n")
    assert available(tmp_path) == 499_999_000
