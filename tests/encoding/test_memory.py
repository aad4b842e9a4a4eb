"""Peak memory does not grow with the input."""

import subprocess
import sys

import pytest

# A fork starts from its parent's peak, so a small process has to stand between.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "bytemill", *sys.argv[1:]], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def peak(*arguments):
    return int(subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, arguments)]))


@pytest.mark.parametrize(
    "options",
    [
        ["--format", "megatron"],
        pytest.param([], marks=pytest.mark.slow),
        pytest.param(["--separator", r"\n\n"], marks=pytest.mark.slow),
        pytest.param(["--on-error", "skip"], marks=pytest.mark.slow),
    ],
)
def test_one_text_file_encoded_and_mixed(options, gpt2, vocabularies, sample_text, tmp_path):
    peaks = []
    for copies in (60, 240):
        with (tmp_path / "a.txt").open("wb") as file:
            file.writelines([sample_text.encode()] * copies)
        source = [tmp_path / "a.txt", "-t", vocabularies / "gpt2.json", "--threads", 2, *options]
        encode = peak("encode", *source, "-o", tmp_path / "out", "--overwrite")
        peaks.append((encode, peak("mix", tmp_path / "out", "-o", tmp_path / "mix", "--overwrite")))
    for small, large in zip(*peaks, strict=True):
        assert large < min(small + 50e6, 1e9)
