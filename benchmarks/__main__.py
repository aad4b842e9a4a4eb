"""Time bytemill beside its peers, and print the tables. docs/benchmark-results.md has the method."""

import argparse
import math
import os
import platform
import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import inputs, peers, report
from benchmarks.contenders import contenders
from benchmarks.parts import Job
from benchmarks.publishing import publish
from benchmarks.results import Record, Results
from benchmarks.runner import ROOT, compile_bytecode, run_round
from benchmarks.tables import CORES, PUBLISHED, TABLES
from bytemill.cli import describe
from bytemill.cli.output import note
from bytemill.runtime.engine import instruction_set


def counts(text: str) -> list[int]:
    numbers = sorted({int(number) for number in text.split(",")})
    if numbers[0] < 1 or numbers[-1] > CORES:
        raise argparse.ArgumentTypeError(f"each count must be from 1 to {CORES}, the cores that are here")
    return numbers


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "tables",
        nargs="*",
        metavar="TABLE",
        help=f"any of {', '.join(TABLES)}; by default the published ones",
    )
    add("--corpus", action="append", default=[], help="a corpus's name, or a text file of your own")
    add("--vocabulary", action="append", default=[], help="a vocabulary's name, or a tokenizer.json")
    add("--threads", type=counts, default=[], metavar="1,2,4", help="a row for each of these thread counts")
    add("--rounds", type=int, default=5, help="runs of each entrant (default 5; 0 only reports)")
    add("--minutes", type=float, default=math.inf, help="start nothing that would end later than this")
    add("--resume", action="store_true", help="keep the rounds already recorded, and add those missing")
    add("--patient", action="store_true", help="run slow peers to their end, and in every round")
    add("--alone", action="store_true", help="for tuning: leave out the peers, and so the check of results")
    add("--results", type=Path, default=peers.FOLDER / "results.json", help="where results accumulate")
    add("--publish", action="store_true", help="write all recorded results to the docs and the README")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.tables if name not in TABLES]:
        parser.error(f"no table is named {unknown[0]}; there are {', '.join(TABLES)}")
    if arguments.alone and (arguments.publish or arguments.resume):
        parser.error("--alone records nothing, so it cannot --publish or --resume")
    return arguments


def machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = f"{models[0] if models else platform.machine()} ({instruction_set()})"
    system = f"{platform.system()}, Python {platform.python_version()}{sys.abiflags}"
    return f"{processor}, {CORES} cores, {memory:.0f} GiB, {system}"


def measure(jobs: list[Job], results: Results, arguments: argparse.Namespace) -> None:
    """Every job gets a round before any gets another, so that a run cut short has a whole table."""
    deadline = time.monotonic() + 60 * arguments.minutes
    pending = []
    for job in jobs:
        earlier = results.tables.get(job.table.name, {}).get(job.label) if arguments.resume else None
        pending.append((job, earlier or Record()))
    with tempfile.TemporaryDirectory(prefix="bytemill-benchmarks-") as scratch:
        for number in range(arguments.rounds):
            for job, record in sorted(pending, key=lambda pair: pair[1].wall_seconds):
                if len(record.rounds) > (number if job.table.timed else 0):
                    continue
                entrants = contenders(job, record, pending, arguments.patient)
                share = len(entrants) / len(record.rounds[-1]) if record.rounds else 0
                if time.monotonic() + share * record.wall_seconds > deadline:
                    continue
                run_round(job, entrants, record, Path(scratch), arguments.patient)
                note(f"round {number + 1}, {job.table.name} {job.label}: {record.wall_seconds:.0f} s")
                results.tables.setdefault(job.table.name, {})[job.label] = record
                if not arguments.alone:
                    results.machine = machine()
                    results.versions |= {each.library: peers.version(each.library) for each in entrants}
                    results.write(arguments.results)


def main() -> bool:
    arguments = parse_arguments()
    tables = [TABLES[name] for name in arguments.tables or PUBLISHED]
    if arguments.alone:
        tables = [replace(t, entrants=[e for e in t.entrants if not e.is_peer], ratios=()) for t in tables]
    for name in arguments.corpus:
        inputs.corpus_file(name)
    for name in arguments.vocabulary:
        inputs.vocabulary_file(name)
    compile_bytecode()
    results = Results() if arguments.alone else Results.read(arguments.results)
    choices = arguments.corpus, arguments.vocabulary, arguments.threads
    jobs = {table.name: list(table.jobs(*choices)) for table in tables}
    measure([job for table in tables for job in jobs[table.name]], results, arguments)
    sound = True
    for table in tables:
        recorded = results.tables.get(table.name, {})
        if records := {job.label: recorded[job.label] for job in jobs[table.name] if job.label in recorded}:
            print(f"## {table.name}\n\n{report.markdown(table, records)}\n")
            sound &= report.sound(table, records)
    print(f"Measured on {results.machine or machine()}.")
    if arguments.publish:
        publish(results, ROOT)
    return sound


try:
    sys.exit(0 if main() else "error: bytemill failed, or no peer got its result")
except OSError as error:
    sys.exit(f"error: {describe(error)}")
except KeyboardInterrupt:
    sys.exit(130)
