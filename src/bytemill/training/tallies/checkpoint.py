"""A folder with a tally for each finished work unit: how a run resumes, and how machines share one."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import msgspec
from msgspec import Struct, structs

from bytemill.corpus import Corpus, Unit
from bytemill.errors import Error
from bytemill.jobs import runner
from bytemill.storage import places
from bytemill.storage.locks import Lock, locked
from bytemill.storage.names import CHECKPOINT, CHECKPOINT_UNIT
from bytemill.storage.places import Place
from bytemill.training.tallies.counter import PieceCounter
from bytemill.training.tallies.file import Header, Tally, blocks_of, save_tally

VERSION = 1


class _Job(Struct, frozen=True):
    """All that the units' tallies depend on."""

    version: int
    splitting: Header
    corpora: tuple[str, ...]
    unit_sizes: tuple[int, ...]


class Checkpoint:
    def __init__(
        self, folder: Place, corpora: Sequence[Corpus], counter: PieceCounter, unit_size: int | None
    ) -> None:
        self._folder, self._corpora, self._counter = folder, corpora, counter
        sizes = tuple(runner.unit_size(corpus.size) if unit_size is None else unit_size for corpus in corpora)
        self._units = [corpus.units(size) for corpus, size in zip(corpora, sizes, strict=True)]
        self._job = _Job(VERSION, counter.splitting.header(), tuple(c.fingerprint() for c in corpora), sizes)
        self._paths = [
            [_unit_path(folder, index, unit) for unit in units] for index, units in enumerate(self._units)
        ]

    @contextmanager
    def held(self, placement: runner.Placement, temporary: bool) -> Iterator[Lock]:
        """Lock the folder, and begin it or check that it holds work on this job.

        Runs of one job share it, as ranks or as experiments with the same counts. A run has a `temporary` one
        to itself, and removes the job's files once it has succeeded.
        """
        folder, record = self._folder, msgspec.json.encode(self._job)
        with locked(folder, record.decode(), shared=not temporary, rank=placement.rank) as lock:
            # Another rank may begin the folder at any moment, so its units are looked for before its record.
            has_units = any(map(CHECKPOINT_UNIT.fullmatch, places.names_in(folder)))
            if (folder / CHECKPOINT).exists():
                self._check()
            elif has_units:
                raise Error(f"the checkpoint is damaged: {folder / CHECKPOINT} is missing")
            else:
                lock.check()
                with places.writing(folder / CHECKPOINT) as file:
                    file.write(msgspec.json.format(record) + b"\n")
            yield lock
            for path in [*chain(*self._paths), folder / CHECKPOINT] if temporary else ():
                places.remove_file(path)
        if temporary:
            places.remove_empty_folder(folder)

    def _check(self) -> None:
        job = self._job
        try:
            data = (self._folder / CHECKPOINT).read_bytes()
            if (version := msgspec.json.decode(data)["version"]) != VERSION:
                raise Error(
                    f"{self._folder} is a checkpoint of version {version}, which this bytemill cannot read"
                )
            earlier = msgspec.json.decode(data, type=_Job)
        except (ValueError, KeyError, TypeError, msgspec.MsgspecError) as error:
            raise Error(f"the checkpoint is damaged: {self._folder / CHECKPOINT}: {error}") from None
        for cause, same in (
            ("the special tokens have", job.splitting.special_tokens == earlier.splitting.special_tokens),
            ("the recipe or the pattern has", job.splitting == earlier.splitting),
            ("the corpus's files, or the options for reading them, have", job.corpora == earlier.corpora),
            ("the size of a work unit has", job == earlier),
        ):
            if not same:
                hint = "" if job.corpora == earlier.corpora else " (or this release reads them differently)"
                raise Error(
                    f"{cause} changed since {self._folder} was begun{hint}: delete it, or name another folder"
                )

    def count(
        self, lock: Lock, placement: runner.Placement, threads: int | None, advance: Callable[[int], None]
    ) -> list[list[Tally]] | None:
        """Returns the tallies of each corpus's units, or None if other ranks have yet to finish."""
        total = sum(map(len, self._paths))
        if done := self._done():
            logging.getLogger("bytemill").info(
                "resuming: %d of %d work units are already counted", done, total
            )
        for index, (corpus, units) in enumerate(zip(self._corpora, self._units, strict=True)):
            task = _Task(lock, index, corpus, self._counter)
            for _ in runner.run_units(task, units, placement, threads=threads, advance=advance, at_once=1):
                pass
            corpus.check_unchanged()
        return None if self._done() < total else [[Tally(path) for path in own] for own in self._paths]

    def _done(self) -> int:
        names = set(places.names_in(self._folder))
        return sum(path.name in names for path in chain(*self._paths))


def _unit_path(folder: Place, corpus: int, unit: Unit) -> Place:
    return folder / f"unit-{corpus}-{unit.index:05}.arrow"


@dataclass(frozen=True)
class _Task:
    """Counts one unit of corpus number `index`, or checks the tally that an earlier run saved for it."""

    lock: Lock
    index: int
    corpus: Corpus
    counter: PieceCounter

    def __call__(self, unit: Unit, worker: runner.Worker) -> None:
        path = _unit_path(self.lock.folder, self.index, unit)
        places.require_shared(self.lock.folder)
        if path.exists():
            try:
                for _ in blocks_of(Tally(path)):
                    pass
            except Error as error:
                raise Error(f"{error}. Delete that file, and only its part is counted again") from None
            worker.advance(unit.size)
            return
        skipped = self.corpus.skipped
        stream = self.counter.count(self.corpus, worker.threads, worker.advance, unit)
        header = structs.replace(self.counter.splitting.header(), skipped=self.corpus.skipped - skipped)
        self.lock.check()
        try:
            save_tally(path, header, stream)
        except OSError as error:
            raise Error(f"cannot write {path}: {error.strerror}. The finished parts are kept") from None
