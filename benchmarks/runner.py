"""One round of a job: a fresh process for each entrant, timed in turn."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import inputs, peers
from benchmarks.contenders import time_limit
from benchmarks.parts import Entrant, Job
from benchmarks.results import Record, Run
from benchmarks.trials.common import READY, Measurement
from scripts.data import make_vocabularies

ROOT = Path(__file__).parents[1]
# pip compiles the peers' Python to bytecode. A checkout of bytemill gets its own here, whatever the user's
# settings say, so that no import on the clock has to compile.
BYTECODE = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(peers.FOLDER / "bytecode")}


def compile_bytecode() -> None:
    script = (
        "import compileall, bytemill.formats.reading, bytemill.shards, bytemill.training; "
        "compileall.compile_dir(bytemill.__path__[0], quiet=2)"
    )
    subprocess.run([sys.executable, "-c", script], env=os.environ | BYTECODE, check=True)


def settings_for(job: Job, entrant: Entrant, scratch: Path) -> dict[str, Any]:
    settings = job.table.settings | job.table.variants.get(job.variant or "", {}) | entrant.settings
    if name := job.corpus or settings.get("corpus"):
        corpus = inputs.corpus_file(name)
        if shape := settings.pop("shape", entrant.shape):
            corpus = inputs.reshaped(corpus, shape, scratch)
        inputs.cache_pages(corpus)
        settings["corpus"] = str(corpus)
    if name := job.vocabulary or settings.get("vocabulary"):
        settings["vocabulary"] = str(inputs.vocabulary_file(name))
    return settings


class Trial:
    """A process that sets itself up, and then waits for its turn."""

    def __init__(self, process: "subprocess.Popen[str]", log: Path) -> None:
        self.process, self.log = process, log

    def await_ready(self) -> None:
        assert self.process.stdout
        any(line.strip() == READY for line in self.process.stdout)

    def run(self, limit: float) -> Run:
        output, _ = self.process.communicate(f"{limit}\n")
        if self.process.returncode == -signal.SIGALRM:
            return Run({"": Measurement(limit)}, stopped=True)
        if self.process.returncode:
            lines = self.log.read_text(errors="replace").strip().splitlines()
            return Run(failure=lines[-1] if lines else f"exit status {self.process.returncode}")
        return msgspec.json.decode(output.splitlines()[-1], type=Run)


@contextmanager
def start(job: Job, entrant: Entrant, round: int, scratch: Path) -> Iterator[Trial]:
    request = {
        "trial": entrant.trial or job.table.trial,
        "library": entrant.library,
        "round": round,
        "threads": 1 if entrant.one_thread else job.threads,
        "settings": settings_for(job, entrant, scratch),
    }
    search = [ROOT] if entrant.is_peer else [ROOT, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, search)),
        "BYTEMILL_CACHE": str(scratch / "cache"),
        **({} if entrant.is_peer else BYTECODE),
        **entrant.environment,
    }
    if job.table.name == "tiktoken":
        environment["TIKTOKEN_CACHE_DIR"] = str(make_vocabularies.fetch() / "openai")
    command = [str(peers.python_for(entrant.library)), "-m", "benchmarks.trials", json.dumps(request)]
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        log = Path(folder, "log")
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            log.open("w") as errors,
            subprocess.Popen(command, cwd=folder, env=environment, stderr=errors, **pipes) as process,
        ):
            try:
                yield Trial(process, log)
            finally:
                process.kill()


def run_round(job: Job, entrants: list[Entrant], record: Record, scratch: Path, patient: bool) -> None:
    """Add a round to the record.

    All set up at once, which saves time, and brings their timed parts close together, with the same
    state of the machine's memory. Then each runs to its end while the others sleep.
    """
    if record.rounds:
        entrants = random.Random(len(record.rounds)).sample(entrants, len(entrants))
    runs: dict[str, Run] = {}
    began = time.monotonic()
    with ExitStack() as stack:
        trials = [
            stack.enter_context(start(job, entrant, len(record.rounds), scratch)) for entrant in entrants
        ]
        for trial in trials:
            trial.await_ready()
        for entrant, trial in zip(entrants, trials, strict=True):
            runs[entrant.name] = trial.run(0 if patient or record.rounds else time_limit(job, entrant, runs))
    record.rounds.append(runs)
    record.wall_seconds = time.monotonic() - began
