"""An output folder: whose it is, and the work in progress inside it.

    manifest.json             written last: the job is finished
    shard-*                   whole shards
    kept-tokenizer/           written just before the manifest
    .unfinished/JOB/UNIT/     a work unit's receipts, and the shard that it is writing
    .unfinished/JOB/DAY.day   the day on which it began, if its chat template prints the date
    .unfinished/JOB/CHECKSUM.staged.partial   a file of the tokenizer, ready to be moved to its place

JOB is a digest of the settings and the inputs' paths, and UNIT one of the inputs that the unit reads, so a
listing tells whether the work so far is this job's. Nothing is locked: whoever writes a file writes the
same bytes, and renames or uploads them into place. An object store has no empty folders, so there a job makes
its work folder by writing .unfinished/JOB/.begun.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import msgspec

from bytemill.errors import Error, marked, option
from bytemill.shards import records
from bytemill.shards.formats import FORMATS, SUFFIXES
from bytemill.shards.manifest import (
    KEPT,
    MANIFEST,
    MASK_SUFFIX,
    ORIGINS_SUFFIX,
    ROWS_SUFFIX,
    WORK,
    Checksum,
    Job,
    Manifest,
    key,
    read_manifest,
)
from bytemill.shards.receipts import Receipts
from bytemill.storage import places
from bytemill.storage.names import KEPT_SUFFIX, SHARD_FILE
from bytemill.storage.places import Place

_KEPT_NAMES = ("tokenizer.json", "tokenizer_config.json", "tokenizer.model")
_DAY = ".day"
_BEGUN = ".begun"
_STAGED = ".staged.partial"


class Output:
    """`identity` tells the job's work from that of others with the same settings."""

    def __init__(self, folder: Place, job: Job, identity: Sequence[str] | None = None) -> None:
        self.folder, self.job = folder, job
        identity = [input.path for input in job.inputs] if identity is None else identity
        self.work = folder / WORK / key(msgspec.structs.replace(job, inputs=()), identity)

    @property
    def begun(self) -> bool:
        return (self.work if isinstance(self.work, Path) else self.work / _BEGUN).exists()

    def _begin(self) -> None:
        if isinstance(self.work, Path):
            self.work.mkdir(parents=True, exist_ok=True)
        else:
            (self.work / _BEGUN).touch()

    def _units_begun(self) -> list[str]:
        others = ".partial", _DAY, _BEGUN, KEPT_SUFFIX
        return [name for name in places.branches(self.work) if not name.endswith(others)]

    def claim(self, units: Collection[str], overwrite: bool, *, skips: bool = False) -> Manifest | None:
        """Take the folder, or refuse to. Returns the manifest if this very job has finished there."""
        if self.folder.exists() and not self.folder.is_dir():
            raise Error(f"{self.folder} is not a folder")
        self.folder.mkdir(parents=True, exist_ok=True)
        names = self._check_names()
        try:
            return self._inspect(units, skips)
        except Error as error:
            if not overwrite:
                self.tidy()
                advice = f"choose another folder, or replace that with {option('overwrite', True)}"
                raise Error(f"{marked(error)}; {advice}") from None
        self._refuse_unrecorded(names)
        records.remove_output(self.folder)
        self._begin()
        return None

    def claim_for_append(self, base: Manifest, units: Collection[str], shared: bool) -> None:
        """Take a finished folder to add `units`, and remove what a stopped append of others left in it."""
        self._check_names()
        if stale := [name for name in self._units_begun() if name not in units]:
            if shared:
                raise Error(
                    f"{self.folder} holds an unfinished append of other files; "
                    f"run the same command without {option('rank')} to give that up"
                )
            listed = {name for shard in base.shards for name in shard.files}
            for unit in stale:
                for name in {name for s in Receipts(self.work / unit).shards() for name in s.files} - listed:
                    places.remove_file(self.folder / name)
                places.remove_tree(self.work / unit)
        self._begin()

    def _check_names(self) -> list[str]:
        """Refuse a folder with another's files in the way. Returns all the names that are in the way."""
        names = sorted(filter(self._is_in_the_way, places.names_in(self.folder)))
        names += [f"{KEPT}/{name}" for name in places.names_in(self.folder / KEPT) if name in _KEPT_NAMES]
        # A job that is under way checked the folder when it began, and `finish` checks it again. So ranks
        # need not read each other's receipts.
        begun = self.begun
        self._refuse_unrecorded([name for name in names if not (begun and SHARD_FILE.fullmatch(name))])
        return names

    def _is_in_the_way(self, name: str) -> bool:
        """Whether this job might write over such a file, or a trainer's glob take it for a shard."""
        if name == MANIFEST or (name.endswith(SUFFIXES) and not name.startswith(".")):
            return True
        format, beside = FORMATS[self.job.format], [".ds.metadata", MASK_SUFFIX, ROWS_SUFFIX, ORIGINS_SUFFIX]
        beside += [".parquet"] * bool(self.job.settings.get("parquet"))
        return bool(SHARD_FILE.fullmatch(name)) and name.endswith((format.index_suffix, *beside))

    def _refuse_unrecorded(self, names: list[str]) -> None:
        recorded = records.recorded_files(self.folder) if names else set()
        for name in sorted(names, key=lambda name: name != MANIFEST):
            if name not in recorded:
                self.tidy()
                raise Error(self._why_not_replaced(name) + "; move it, or choose another folder")

    def _why_not_replaced(self, name: str) -> str:
        if name == MANIFEST:
            try:
                read_manifest(self.folder)
            except Error as error:
                return str(error)
        return (
            f"{self.folder} already holds {name}, which is in no manifest or receipt of bytemill, and which "
            + ("this job would write over" if "/" in name else "a trainer would take for part of a shard")
        )

    def _inspect(self, units: Collection[str], skips: bool) -> Manifest | None:
        """Raise an `Error` if the folder holds another job's work."""
        if (self.folder / MANIFEST).exists():
            manifest = read_manifest(self.folder)
            differences = self.job.differences(manifest)
            differences += ["inputs"] * (self.job.inputs != manifest.inputs)
            differences += ["on_error"] * (manifest.skipped > 0 and not skips)
            if differences:
                named = ", ".join(dict.fromkeys(differences))
                raise Error(f"{self.folder} holds the output of another job, which differs in {named}")
            if faults := manifest.listing_faults(self.folder):
                if not manifest.listing_faults(self.folder, records.recorded_files(self.folder)):
                    raise Error(
                        f"{self.folder} holds an unfinished {option('append', True)}, which can go on"
                    )
                raise Error(faults[0])
            return manifest
        # Each job makes its work folder before it looks for another's. So of two that start at once, at
        # least one sees the other.
        with suppress(FileNotFoundError):  # another rank has just finished the job
            self._begin()
        if any(work != self.work for work in records.unfinished_jobs(self.folder)):
            raise Error(f"{self.folder} holds an unfinished job with other inputs or settings")
        if any(name not in units for name in self._units_begun()):
            raise Error(f"{self.folder} holds an unfinished job whose input files have changed since")
        return None

    def first_day(self) -> date:
        """The day on which the job began, which every rank and every later run must tell a template."""
        while len(days := self._days()) != 1:
            if days:  # Ranks began on both sides of midnight, at the same moment.
                (self.work / max(days)).unlink(missing_ok=True)
            else:
                self.work.mkdir(parents=True, exist_ok=True)
                (self.work / f"{date.today()}{_DAY}").touch()
        return date.fromisoformat(days[0].removesuffix(_DAY))

    def _days(self) -> list[str]:
        return [name for name in places.branches(self.work) if name.endswith(_DAY)]

    def verify(self, manifest: Manifest) -> None:
        """Raise an `Error` unless the folder holds just the manifest's shards, each at its full size."""
        if faults := manifest.size_faults(self.folder):
            raise Error(f"{faults[0]}; to write it again, run the same command in a single process")
        if faults := manifest.listing_faults(self.folder):
            raise Error(f"{faults[0]}; move it, and run the same command again")

    def stage(self, tokenizer: dict[str, bytes]) -> None:
        """Put the tokenizer's files on disk during the work, so that `finish` need only rename them."""
        for data in tokenizer.values() if isinstance(self.work, Path) else ():
            self._write(self._staged(Checksum.of_bytes(data)), data)

    def _staged(self, checksum: Checksum) -> Place:
        return self.work / (checksum.xxh128 + _STAGED)

    def finish(self, manifest: Manifest, tokenizer: dict[str, bytes] | None = None) -> Manifest:
        """Write any files of the tokenizer to keep, and then the manifest, which lists them."""
        self.verify(manifest)
        checksums = {name: Checksum.of_bytes(data) for name, data in (tokenizer or {}).items()}
        if checksums:
            manifest = msgspec.structs.replace(manifest, tokenizer=checksums)
        try:
            self.work.mkdir(parents=True, exist_ok=True)
            for name, data in (tokenizer or {}).items():
                (self.work / (name + KEPT_SUFFIX)).touch()
                (self.folder / KEPT).mkdir(exist_ok=True)
                if isinstance(staged := self._staged(checksums[name]), Path):
                    with suppress(FileNotFoundError):
                        places.publish(staged, self.folder / KEPT / name)
                        continue
                self._write(self.folder / KEPT / name, data)
            self._write(self.folder / MANIFEST, manifest.encode())
        except FileNotFoundError:
            if not (self.folder / MANIFEST).exists():  # else another rank was quicker
                raise
        self.remove_work()
        return manifest

    def _write(self, target: Place, data: bytes) -> None:
        if not isinstance(self.work, Path):
            places.write_bytes(target, data)
            return
        partial = self.work / f"{os.urandom(8).hex()}.partial"
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # the receipts are about to go
            places.publish(partial, target)
        finally:
            partial.unlink(missing_ok=True)

    def remove_work(self) -> None:
        records.remove_work(self.folder)

    def tidy(self) -> None:
        """Remove the work folder if it is empty, so that it does not keep another job out."""
        with suppress(OSError):  # the store may be out of reach
            names = places.branches(self.work)
            if all(name.endswith((_DAY, _BEGUN, _STAGED)) for name in names):
                for name in names:
                    (self.work / name).unlink(missing_ok=True)
        for folder in (self.work, self.work.parent):
            with suppress(OSError):
                folder.rmdir()

    def give_up(self) -> None:
        """Leave no trace of a mix or a pack that failed before its first shard."""
        with suppress(OSError):
            alone = records.unfinished_jobs(self.folder) == [self.work]
            if alone and set(places.names_in(self.folder)) <= {WORK}:
                self.remove_work()
        self.tidy()
        with suppress(OSError):
            self.folder.rmdir()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(
                f"{error.filename or self.folder}: {error.strerror}; "
                "once that is put right, the same command goes on"
            ) from error
