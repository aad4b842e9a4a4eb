"""Each instruction set that is here against the others. Other tests hold the best to the references."""

import os
import subprocess
import sys
from pathlib import Path


def run(name, *arguments):
    options = {"cwd": Path(__file__).parents[3], "env": os.environ | {"BYTEMILL_SIMD": name}}
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_all_agree(vocabularies):
    refusal = run("mmx", "-c", "from bytemill.runtime import engine; engine.instruction_set()").stderr
    _, _, names = refusal.strip().rpartition("BYTEMILL_SIMD must name an instruction set of this processor: ")
    assert names.endswith("portable"), refusal
    digests = {}
    for name in names.split(", "):
        result = run(name, "-m", "tests.runtime.engine.workload", vocabularies)
        assert result.returncode == 0, result.stderr
        used, *digests[name] = result.stdout.splitlines()
        assert used == name
    assert len(digests["portable"]) > 17
    assert digests == dict.fromkeys(digests, digests["portable"])
