"""The environments that the peers run in, each made on first use with what pip installs today."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from bytemill.support.cache import cache_folder

FOLDER = cache_folder() / "benchmarks"
# transformers needs a tokenizers below 1.0, so 1.0 lives apart.
ENVIRONMENTS = {
    "peers": [
        "gigatoken",
        "fastokens",
        "gigabpe",
        "rustbpe",
        "sentencepiece",
        "tiktoken",
        "transformers>=5,<6",
    ],
    "tokenizers": ["tokenizers>=1,<2", "numpy"],
    "datatrove": ["datatrove==0.10.*", "regex", "xxhash"],
    "chonkie": ["chonkie"],
    "semantic_text_splitter": ["semantic-text-splitter", "numpy"],
    "trl": ["trl==1.20.*", "torch==2.13.0"],  # The trial calls a private method.
}
# These join "peers" where they have a wheel, by the names that they are imported by. The package that is
# named splintr is no tokenizer.
OPTIONAL = {name: name for name in ("snaptokens", "tokie", "tuetoken", "nanotoken")} | {
    "splintr": "splintr-rs"
}
PIP_INSTALL = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]


@cache
def environment(name: str) -> Path:
    folder = FOLDER / name
    python, ready = folder / "bin/python", folder / "ready"
    optional = list(OPTIONAL.values()) if name == "peers" else []
    wanted = ", ".join([*ENVIRONMENTS[name], *optional])
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
    if not ready.exists() or ready.read_text() != wanted:
        print(f"Installing {wanted} in {folder}", file=sys.stderr)
        subprocess.run([python, *PIP_INSTALL, *ENVIRONMENTS[name]], check=True)
        for package in optional:
            subprocess.run([python, *PIP_INSTALL, "--only-binary=:all:", package], check=False)
        ready.write_text(wanted)
    return python


def python_for(library: str) -> Path:
    if library in ("bytemill", "numpy"):
        return Path(sys.executable)
    if library == "vllm":
        return Path(__file__).parents[1] / "build/servers/vllm/bin/python"  # from scripts/suites/servers
    if library == "torch":
        return environment("trl")
    return environment(library if library in ENVIRONMENTS else "peers")


@cache
def version(library: str) -> str:
    if library == "bytemill":
        describe = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
        return subprocess.run(describe, capture_output=True, text=True).stdout.strip() or "(no commit)"
    script = f"from importlib.metadata import version; print(version({OPTIONAL.get(library, library)!r}))"
    found = subprocess.run([python_for(library), "-c", script], capture_output=True, text=True)
    return found.stdout.strip() or "(not installed)"
