"""A folder with a tally for each finished work unit: how a run resumes, and how machines share one."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from bytemill.corpus import Corpus, Unit
from bytemill.errors import Error
from bytemill.jobs import runner
from bytemill.storage import places
from bytemill.storage.names import CHECKPOINT, CHECKPOINT_UNIT
from bytemill.storage.places import Place
from bytemill.training.tallies.counter import Counting
from bytemill.training.tallies.file import Header, Tally, blocks_of, is_tally, save_tally

VERSION = 1
JOB = CHECKPOINT


class _Job(Struct, frozen=True):
    """All that the units' tallies depend on."""

    version: int
    splitting: Header
    corpora: tuple[str, ...]
    unit_sizes: tuple[int, ...]


def is_part_of_checkpoint(path: Place, folder: Place) -> bool:
    """Whether a file is the record of the checkpoint in `folder`, or the tally of one of its units."""
    if (
        not (path.name == JOB or CHECKPOINT_UNIT.fullmatch(path.name))
        or path.parent.resolve() != folder.resolve()
    ):
        return False
    return path.name == JOB or is_tally(str(path) if isinstance(path, Path) else path)


class Checkpoint:
    def __init__(
        self, folder: Place, corpora: Sequence[Corpus], counting: Counting, unit_size: int | None
    ) -> None:
        """Begins the folder, or checks that it holds work on the same job."""
        stored = (folder / JOB).read_bytes() if (folder / JOB).is_file() else b""
        corpora = [corpus.as_begun(lambda c: c.fingerprint().encode() in stored) for corpus in corpora]
        self.folder = folder
        sizes = tuple(runner.unit_size(corpus.size) if unit_size is None else unit_size for corpus in corpora)
        self._units = [corpus.units(size) for corpus, size in zip(corpora, sizes, strict=True)]
        job = _Job(VERSION, counting.splitting.header(), tuple(c.fingerprint() for c in corpora), sizes)
        self._tasks = [_Task(folder, index, corpus, counting) for index, corpus in enumerate(corpora)]
        self._paths = [list(map(task.path, own)) for task, own in zip(self._tasks, self._units, strict=True)]
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / JOB).exists():
            self._check(job)
        # Another rank may begin the folder at any moment, so the record is looked for again.
        elif any(map(CHECKPOINT_UNIT.fullmatch, places.names_in(folder))) and not (folder / JOB).exists():
            raise Error(f"the checkpoint is damaged: {folder / JOB} is missing")
        else:
            with places.writing(folder / JOB) as file:
                file.write(msgspec.json.format(msgspec.json.encode(job)) + b"\n")

    def _check(self, job: _Job) -> None:
        try:
            data = (self.folder / JOB).read_bytes()
            if (version := msgspec.json.decode(data)["version"]) != VERSION:
                raise Error(
                    f"{self.folder} is a checkpoint of version {version}, which this bytemill cannot read"
                )
            earlier = msgspec.json.decode(data, type=_Job)
        except (ValueError, KeyError, TypeError, msgspec.MsgspecError) as error:
            raise Error(f"the checkpoint is damaged: {self.folder / JOB}: {error}") from None
        for cause, same in (
            ("the special tokens have", job.splitting.special_tokens == earlier.splitting.special_tokens),
            ("the pattern has", job.splitting == earlier.splitting),
            ("the corpus's files, or the options for reading them, have", job.corpora == earlier.corpora),
            ("the size of a work unit has", job == earlier),
        ):
            if not same:
                raise Error(
                    f"{cause} changed since {self.folder} was begun: delete it, or name another folder"
                )

    def count(
        self, placement: runner.Placement, threads: int | None, advance: Callable[[int], None]
    ) -> list[list[Tally]] | None:
        """The tallies of each corpus's units, or None if other ranks have yet to finish."""
        paths = self._paths
        if done := self._done():
            total = sum(map(len, paths))
            logging.getLogger("bytemill").info(
                "resuming: %d of %d work units are already counted", done, total
            )
        for task, units in zip(self._tasks, self._units, strict=True):
            for _ in runner.run_units(task, units, placement, threads=threads, advance=advance, at_once=1):
                pass
            task.corpus.warn_of_rewritten_files()
        if self._done() < sum(map(len, paths)):
            return None
        return [[Tally(path) for path in own] for own in paths]

    def _done(self) -> int:
        names = set(places.names_in(self.folder))
        return sum(path.name in names for own in self._paths for path in own)

    def remove(self) -> None:
        """Removes the files of this job, and the folder if that leaves it empty."""
        for path in [*(path for own in self._paths for path in own), self.folder / JOB]:
            path.unlink(missing_ok=True)
        with suppress(OSError):  # it holds something else
            self.folder.rmdir()


@dataclass(frozen=True)
class _Task:
    """Counts one unit of corpus number `index`, or checks the tally that an earlier run saved for it."""

    folder: Place
    index: int
    corpus: Corpus
    counting: Counting

    def path(self, unit: Unit) -> Place:
        return self.folder / f"unit-{self.index}-{unit.index:05}.arrow"

    def __call__(self, unit: Unit, worker: runner.Worker) -> None:
        path, splitting = self.path(unit), self.counting.splitting
        if isinstance(self.folder, Path) and not self.folder.is_dir():
            raise Error(f"{self.folder} is missing here: it must be on a file system that all nodes share")
        if path.exists():
            try:
                for _ in blocks_of(Tally(path)):
                    pass
            except Error as error:
                raise Error(f"{error}. Delete that file, and only its part is counted again") from None
            return worker.advance(unit.size)
        for partial in self.folder.glob(f".{path.name}.*.partial") if isinstance(self.folder, Path) else ():
            partial.unlink(missing_ok=True)
        skipped = self.corpus.skipped
        with closing(self.counting.batches(self.corpus, worker.threads, unit)) as batches:
            stream = self.counting.count(batches, self.corpus, worker.threads, worker.advance)
        try:
            save_tally(
                path, structs.replace(splitting.header(), skipped=self.corpus.skipped - skipped), stream
            )
        except OSError as error:
            raise Error(f"cannot write {path}: {error.strerror}. The finished parts are kept") from None
        return None
