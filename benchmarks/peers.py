"""The environments that the peers run in, each made on first use with what pip installs today."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from bytemill.support.files import cache_folder

FOLDER = cache_folder() / "benchmarks"
# transformers needs a tokenizers below 1.0, so 1.0 lives apart.
ENVIRONMENTS = {
    "peers": ["gigatoken", "fastokens", "gigabpe", "rustbpe", "tiktoken", "transformers>=5,<6"],
    "tokenizers": ["tokenizers>=1,<2", "numpy"],
}


@cache
def environment(name: str) -> Path:
    folder = FOLDER / name
    python, ready = folder / "bin/python", folder / "ready"
    if not ready.exists():
        print(f"Installing {', '.join(ENVIRONMENTS[name])} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([python, *pip, *ENVIRONMENTS[name]], check=True)
        ready.touch()
    return python


def python_for(library: str) -> Path:
    if library in ("bytemill", "numpy"):
        return Path(sys.executable)
    return environment(library if library in ENVIRONMENTS else "peers")


@cache
def version(library: str) -> str:
    if library == "bytemill":
        describe = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
        return subprocess.run(describe, capture_output=True, text=True).stdout.strip() or "(no commit)"
    script = f"from importlib.metadata import version; print(version({library!r}))"
    return subprocess.check_output([python_for(library), "-c", script], text=True).strip()
