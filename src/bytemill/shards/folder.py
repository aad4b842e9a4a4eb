"""The one way to write a folder of shards: hold it, claim it, write its units, and finish it.

    with holding(place, job, placement) as lock:
        claim = decide(place, job, identity, overwrite=overwrite)
        with Folder(claim, lock, placement) as folder:
            folder.write(task, units, threads=threads, advance=advance)
            return folder.finish(units, make_manifest, tokenizer_files)

`claim.py` decides the mode, and this file runs it. A task only fills a `ShardWriter`. Resuming, repairing,
ranks, Ray and the deletion of old output are the same for `encode`, `mix` and `pack`.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import structs

from bytemill.errors import Error, option
from bytemill.jobs.runner import Placement, Worker, run_units
from bytemill.shards import reader_needs
from bytemill.shards.claim import Claim, Discards, Mode
from bytemill.shards.formats import Datatrove
from bytemill.shards.manifest import (
    ORIGINS_SUFFIX,
    TEXTS_SUFFIX,
    Checksum,
    Job,
    Manifest,
    Shard,
    file_faults,
    read_manifest,
)
from bytemill.shards.receipts import Receipt, Receipts, Report
from bytemill.shards.writer import MOST_SHARDS, ShardWriter
from bytemill.storage import places
from bytemill.storage.locks import Lock, locked
from bytemill.storage.names import KEPT, KEPT_SUFFIX, MANIFEST, WORK
from bytemill.storage.places import Place
from bytemill.storage.record import unfinished_jobs

Work = TypeVar("Work")
Files = dict[str, bytes]

_DAY = ".day"
_log = logging.getLogger("bytemill")


@dataclass(frozen=True)
class ShardUnit(Generic[Work]):
    """A work unit that writes the shards PREFIX + FIVE DIGITS, for as many of `numbers` as it needs."""

    index: int
    size: int  # what it adds to the job's progress
    name: str  # of its folder of receipts. It has no dot, and changes when what the unit reads does.
    work: Work  # whatever its task needs
    prefix: str
    numbers: range = range(MOST_SHARDS)
    shard_sizes: Sequence[int] | None = None  # the exact tokens of each of its shards, if they are fixed
    listed_sizes: Sequence[int] | None = None  # the same by the manifest, for a repair of llm.c's shards

    def wrote(self, shard: Shard) -> bool:
        return shard.name[:-5] == self.prefix and int(shard.name[-5:]) in self.numbers


# It writes the unit's documents that follow those in `writer.shards`, which an earlier run has left, and
# notes in the report what the manifest is to say of the whole unit. For Ray it is pickled.
ShardTask = Callable[[Work, Worker, ShardWriter, Report], None]


@contextmanager
def holding(place: Place, job: Job, placement: Placement) -> Iterator[Lock]:
    """Makes the folder, and keeps every other job out of it. The ranks of one job share it."""
    described = msgspec.json.encode(job).decode()
    try:
        with locked(place, described, placement.has_other_ranks, placement.rank) as lock:
            yield lock
    except OSError as error:
        advice = "once that is put right, the same command goes on"
        raise Error(f"{error.filename or place}: {error.strerror or error}; {advice}") from error


def discard(place: Place, discards: Discards) -> None:
    """Deletes old output. Its records go last, so that a deletion that is stopped can be finished."""
    for name in sorted(discards.files, key=lambda name: name == MANIFEST):
        places.remove_file(place / name)
    for unit in discards.units:
        places.remove_tree(unit)
    places.remove_empty_folder(place / KEPT)


def first_day(claim: Claim) -> date:
    """Returns the day on which the job began, on which every rank and every later run agree."""
    work = claim.work
    while len(days := [name for name in places.branches(work) if name.endswith(_DAY)]) != 1:
        if days:  # Ranks began on both sides of midnight, at the same moment.
            places.remove_file(work / max(days))
        else:
            work.mkdir(parents=True, exist_ok=True)
            (work / f"{date.today()}{_DAY}").touch()
    return date.fromisoformat(days[0].removesuffix(_DAY))


class Folder:
    """A claimed folder, to be used in a `with` block.

    `tokenizer_name` is for datatrove's metadata. `also_discard` deletes old output that lies elsewhere, and
    is called once, just before the folder's own goes.
    """

    def __init__(
        self,
        claim: Claim,
        lock: Lock,
        placement: Placement,
        tokenizer_name: str = "",
        also_discard: Callable[[], None] | None = None,
    ) -> None:
        if placement.has_other_ranks and (claim.discards or also_discard):
            raise Error(
                f"{claim.place} holds another job's shards, and ranks would delete each other's work; "
                f"run the same command without {option('rank')}, or choose another folder"
            )
        self.claim, self._placement = claim, placement
        self._lock, self._tokenizer_name = lock, tokenizer_name or claim.job.tokenizer_digest
        self._also_discard = also_discard
        self._must_discard = bool(claim.discards or also_discard)
        self._discarding = threading.Lock()
        self._staged: dict[bytes, Path] = {}
        self._stack = ExitStack()

    def __enter__(self) -> "Folder":
        own = self.claim.work / f"{self._placement.rank or 0}.rank"
        self._scratch = self._stack.enter_context(places.scratch(own))
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self._tidy()

    def to_do(self, units: Sequence[ShardUnit[Work]]) -> list[ShardUnit[Work]]:
        """Returns this process's share of the units; in a finished folder, only those that are damaged."""
        mine, finished = self._placement.share(units), self.claim.finished
        if self.claim.mode is not Mode.REPAIR or not finished:
            return mine
        by_prefix: dict[str, list[Shard]] = {}
        for shard in finished.shards:
            by_prefix.setdefault(shard.name[:-5], []).append(shard)
        damaged = []
        for unit in mine:
            shards = list(filter(unit.wrote, by_prefix.get(unit.prefix, ())))
            if fault := next((fault for shard in shards for fault in shard.faults(self.claim.place)), None):
                if self._placement.has_other_ranks:
                    raise Error(f"{fault}; to write it again, run the same command without {option('rank')}")
                _log.warning("%s, and is written again", fault)
                # 0.1.0 did not even them out. Should the input give more, the next shard is refused.
                sizes = [*(shard.tokens for shard in shards), finished.shard_size]
                damaged.append(replace(unit, listed_sizes=sizes) if finished.format == "llmc" else unit)
        if not damaged:
            _log.info("%s is already complete", self.claim.place)
        return damaged

    def write(
        self,
        task: ShardTask[Work],
        units: Sequence[ShardUnit[Work]],
        *,
        threads: int | None,
        advance: Callable[[int], None],
        at_once: int | None = None,
        skips: bool = False,
    ) -> None:
        """Runs the task on `units`, which `to_do` has chosen, from where an earlier run stopped in each."""
        if begun := len(set(places.branches(self.claim.work)).intersection(unit.name for unit in units)):
            _log.info("resuming: %d of %d work units were begun or finished before", begun, len(units))

        listed = self.claim.finished.shard_files() if self.claim.finished else {}
        given = self._placement
        job = _UnitJob(self.claim, self._lock, self._tokenizer_name, task, skips, listed, None)

        def run(units: Sequence[ShardUnit[Work]], ray: str | None) -> None:
            own = job if ray else replace(job, before_shard=self._discard_once)
            # The machine that hands work to Ray need not have a card.
            placement = Placement(ray=ray, device=given.device if ray == given.ray else "cpu")
            for _ in run_units(own, units, placement, threads=threads, advance=advance, at_once=at_once):
                pass

        # Ray may run a task twice, so old output is deleted here, on the way to the job's first shard.
        while given.ray and self._must_discard and units:
            run(units[:1], None)
            units = units[1:]
        if units:
            run(units, given.ray)

    def stage(self, files: Files) -> None:
        """Puts the tokenizer's files on disk while the work goes on, so that `finish` need only move them."""
        for data in files.values():
            self._staged[data] = self._on_disk(data)

    def finish(
        self,
        units: Sequence[ShardUnit[Any]],
        make_manifest: Callable[[list[Receipt]], Manifest],
        tokenizer_files: Callable[[], Files],
    ) -> Manifest | None:
        """Writes the manifest if all the job's `units` are done. Returns None while other ranks work."""
        place, earlier = self.claim.place, self.claim.finished
        if self.claim.mode is Mode.REPAIR and earlier:
            manifest = earlier
        elif (receipts := self._receipts(units)) is not None:
            manifest = make_manifest(receipts)
        elif (place / MANIFEST).exists() and (found := read_manifest(place)) != earlier:
            return self._close(found)  # Another rank was quicker.
        else:
            return None

        if self.claim.mode is Mode.REPAIR and self._placement.has_other_ranks:
            self._verify(manifest)  # Ranks only read a finished folder.
            return self._close(manifest)
        self._discard_once()
        manifest = reader_needs.with_tokenizer_name(manifest, self._tokenizer_name, self._put)
        self._verify(manifest)
        if faults := file_faults(place / KEPT, manifest.tokenizer or {}):
            _log.warning("%s, and is written again", faults[0])
        try:
            if faults or not (manifest.tokenizer or self.claim.mode is Mode.REPAIR):
                manifest = self._keep(tokenizer_files(), manifest)
            if manifest != earlier:
                self._put(MANIFEST, manifest.encode())
        except FileNotFoundError:  # A quicker rank has removed the work folder.
            if not (place / MANIFEST).exists() or read_manifest(place) == earlier:
                raise
            manifest = read_manifest(place)
        return self._close(manifest)

    def _receipts(self, units: Sequence[ShardUnit[Any]]) -> list[Receipt] | None:
        receipts = []
        for unit in reversed(units):  # The last are the likeliest to be missing.
            if (receipt := Receipts(self.claim.work / unit.name).done()) is None:
                return None
            receipts.append(receipt)
        return receipts[::-1]

    def _discard_once(self) -> None:
        with self._discarding:
            if self._must_discard:
                self._lock.check()
                if self._also_discard:
                    self._also_discard()
                if self.claim.discards:
                    discard(self.claim.place, self.claim.discards)
                self._must_discard = False

    def _verify(self, manifest: Manifest) -> None:
        """Raises an error unless the folder holds just the manifest's shards, each at its full size."""
        if faults := manifest.size_faults(self.claim.place):
            raise Error(f"{faults[0]}; to write it again, run the same command in a single process")
        if faults := manifest.listing_faults(self.claim.place):
            raise Error(f"{faults[0]}; move it, and run the same command again")

    def _keep(self, files: Files, manifest: Manifest) -> Manifest:
        """Writes the tokenizer's files, each after its receipt. Returns the manifest with them listed."""
        for name, data in files.items():
            self.claim.work.mkdir(parents=True, exist_ok=True)
            (self.claim.work / (name + KEPT_SUFFIX)).touch()
            (self.claim.place / KEPT).mkdir(exist_ok=True)
            self._put(f"{KEPT}/{name}", data)
        checksums = {name: Checksum.of_bytes(data) for name, data in files.items()}
        return structs.replace(manifest, tokenizer=checksums or None)

    def _put(self, name: str, data: bytes) -> None:
        local = self._staged.pop(data, None) or self._on_disk(data)
        self._lock.check()
        places.publish(local, self.claim.place / name)

    def _on_disk(self, data: bytes) -> Path:
        self._scratch.mkdir(parents=True, exist_ok=True)
        path = self._scratch / f"{os.urandom(8).hex()}.partial"
        # The receipts, which would reveal a loss, are about to go.
        places.write_bytes(path, data, durable=True)
        return path

    def _close(self, manifest: Manifest) -> Manifest:
        for work in unfinished_jobs(self.claim.place):
            self._lock.check()
            places.remove_tree(work)
        return manifest

    def _tidy(self) -> None:
        """Leaves no work folder that records no shard. Other ranks may be about to write to theirs."""
        work = self.claim.work
        with suppress(OSError, Error):  # The store may be out of reach, or the lock lost.
            self._lock.check()
            places.remove_tree(self._scratch)
            if not self._placement.has_other_ranks:
                units = (name for name in places.branches(work) if "." not in name)
                if not any(Receipts(work / unit).shards() for unit in units):
                    places.remove_tree(work)
            if not self._placement.has_other_ranks or (self.claim.place / MANIFEST).exists():
                places.remove_empty_folder(work)
                places.remove_empty_folder(self.claim.place / WORK)


@dataclass(frozen=True)
class _UnitJob(Generic[Work]):
    """Runs a task on one unit, with a receipt for each shard before it appears, and one for them all."""

    claim: Claim
    lock: Lock
    tokenizer_name: str
    task: ShardTask[Work]
    skips: bool
    listed: dict[str, Checksum]  # the files of a finished folder
    before_shard: Callable[[], None] | None

    def __call__(self, unit: ShardUnit[Work], worker: Worker) -> None:
        claim = self.claim
        places.require_shared(claim.place)
        receipts, report = Receipts(claim.work / unit.name), Report()

        def record(shard: Shard) -> Shard:
            if claim.mode is Mode.REPAIR:
                shard = self._as_listed(shard)
            if self.before_shard:
                self.before_shard()
            self.lock.check()
            receipts.add(Receipt((shard,), report.skipped))
            return shard

        earlier, done = receipts.recover(claim.place, unit.prefix, unit.numbers, self.skips)
        if done:
            worker.advance(unit.size)
            return
        # Unless their sizes tell where it is, a task can go on only from the end of a document.
        while earlier and earlier[-1].continues and not unit.shard_sizes:
            earlier.pop()
        with (
            places.scratch(receipts.folder) as scratch,
            ShardWriter(
                claim.job,
                claim.place,
                scratch,
                unit.prefix,
                numbers=unit.numbers,
                tokenizer_name=self.tokenizer_name,
                shards=earlier,
                sizes=unit.shard_sizes or unit.listed_sizes,
                record=record,
            ) as writer,
        ):
            self.task(unit.work, worker, writer, report)
        receipts.add(report.receipt(writer.shards), done=True)

    def _as_listed(self, shard: Shard) -> Shard:
        """Returns a repaired shard without the files that an earlier release did not write.

        The others must be what the manifest lists. Only the name in datatrove's metadata may change.
        """
        unlisted = {shard.name + end for end in (ORIGINS_SUFFIX, TEXTS_SUFFIX)}.difference(self.listed)
        files = {name: checksum for name, checksum in shard.files.items() if name not in unlisted}
        for name, checksum in files.items():
            if self.listed.get(name) != checksum and not name.endswith(Datatrove.metadata_suffix):
                raise Error(
                    f"{self.claim.place / name} cannot be repaired, since its input now gives other bytes "
                    "than the manifest lists; restore it from a copy, or write the output to another folder"
                )
        return structs.replace(shard, files=files)
