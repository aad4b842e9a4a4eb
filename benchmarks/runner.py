"""One round of a job: a fresh process for each entrant, timed in turn."""

import json
import os
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import msgspec

from benchmarks import inputs, peers
from benchmarks.results import Record, Run
from benchmarks.tables import Entrant, Job
from benchmarks.trials.common import READY, Measurement
from scripts import make_vocabularies

ROOT = Path(__file__).parents[1]
# A peer this many times slower than the fastest peer is run only once.
SLOW = 1.5
# A peer is stopped after this many times the fastest peer's time, and this many seconds more.
PATIENCE, GRACE = 2, 10


def settings_for(job: Job, entrant: Entrant, scratch: Path) -> dict[str, Any]:
    settings = job.table.settings | job.table.variants.get(job.variant or "", {}) | entrant.settings
    if job.corpus:
        corpus = inputs.corpus_file(job.corpus)
        if shape := settings.pop("shape", entrant.shape):
            corpus = inputs.reshaped(corpus, shape, scratch)
        inputs.cache_pages(corpus)
        settings["corpus"] = str(corpus)
    if job.vocabulary:
        settings["vocabulary"] = str(inputs.vocabulary_file(job.vocabulary))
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
        measurements = msgspec.json.decode(output.splitlines()[-1], type=list[Measurement])
        return Run({measurement.row: measurement for measurement in measurements})


@contextmanager
def start(job: Job, entrant: Entrant, scratch: Path) -> Iterator[Trial]:
    request = {
        "trial": entrant.trial or job.table.trial,
        "library": entrant.library,
        "one_thread": entrant.one_thread,
        "settings": settings_for(job, entrant, scratch),
    }
    search = [ROOT] if entrant.is_peer else [ROOT, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, search)),
        "BYTEMILL_CACHE": str(scratch / "cache"),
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


def seconds(run: Run) -> float:
    return sum(measurement.seconds for measurement in run.rows.values())


def contenders(job: Job, record: Record, patient: bool) -> list[Entrant]:
    """The entrants that are worth another run: ours, and the peers that may be the fastest at a row."""
    entrants = [
        entrant
        for entrant in job.table.entrants
        if not (entrant.is_peer and any(run.failure for run in record.runs(entrant.name)))
    ]
    if patient or not record.rounds:
        return entrants
    kept = {entrant.name for entrant in entrants if not entrant.is_peer}
    for row in record.rows():
        times = {
            entrant.name: median(each.seconds for each in measurements)
            for entrant in entrants
            if entrant.is_peer and (measurements := record.measurements(entrant.name, row))
        }
        kept.update(name for name, time in times.items() if time <= SLOW * min(times.values()))
    return [entrant for entrant in entrants if entrant.name in kept]


def run_round(job: Job, record: Record, scratch: Path, patient: bool) -> None:
    """Add a round to the record.

    All set up at once, which saves time, and brings their timed parts close together, with the same
    state of the machine's memory. Then each runs to its end while the others sleep.
    """
    entrants = contenders(job, record, patient)
    if record.rounds:
        random.Random(len(record.rounds)).shuffle(entrants)
    # A target that names a peer needs its true time.
    named = {
        name for ratio in job.table.ratios if ratio.target(job.label) for name in (ratio.over, ratio.under)
    }
    runs: dict[str, Run] = {}
    peer_times: list[float] = []
    began = time.monotonic()
    with ExitStack() as stack:
        trials = [stack.enter_context(start(job, entrant, scratch)) for entrant in entrants]
        for trial in trials:
            trial.await_ready()
        for entrant, trial in zip(entrants, trials, strict=True):
            limited = entrant.is_peer and peer_times and not patient and entrant.name not in named
            run = runs[entrant.name] = trial.run(PATIENCE * min(peer_times) + GRACE if limited else 0)
            if entrant.is_peer and not run.failure:
                peer_times.append(seconds(run))
    record.rounds.append(runs)
    record.wall_seconds = time.monotonic() - began
