"""An output folder: whose it is, and the work in progress inside it.

    manifest.json             written last: the job is finished
    shard-*                   whole shards
    .unfinished/JOB/UNIT/     a work unit's receipts, and the shard that it is writing
    .unfinished/JOB/DAY.day   the day on which it began, if its chat template prints the date

JOB is a digest of the settings and the inputs' paths, and UNIT one of the inputs that the unit reads, so a
listing tells whether the work so far is this job's. Nothing is locked: whoever writes a file writes the
same bytes, and renames them into place.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import msgspec

from bytemill.errors import Error, option
from bytemill.shards import records
from bytemill.shards.formats import FORMATS, SUFFIXES
from bytemill.shards.manifest import (
    MANIFEST,
    MASK_SUFFIX,
    ROWS_SUFFIX,
    WORK,
    Job,
    Manifest,
    key,
    read_manifest,
)

SHARD_FILE = re.compile(r"(shard-\d+|train|validation|rows)-\d{5}\.[a-z.]+")
_DAY = ".day"


def local_folder(path: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(path):
        raise Error(f"{path}: shards live in a local or mounted folder, not at a URL")
    return Path(path).expanduser()


class Output:
    def __init__(self, folder: Path, job: Job) -> None:
        self.folder, self.job = folder, job
        paths = [input.path for input in job.inputs]
        self.work = folder / WORK / key(msgspec.structs.replace(job, inputs=()), paths)

    def claim(self, units: Collection[str], overwrite: bool, *, skips: bool = False) -> Manifest | None:
        """Take the folder, or refuse to. Returns the manifest if this very job has finished there."""
        if self.folder.exists() and not self.folder.is_dir():
            raise Error(f"{self.folder} is not a folder")
        self.folder.mkdir(parents=True, exist_ok=True)
        names = sorted(filter(self._is_in_the_way, os.listdir(self.folder)))
        # A job that is under way checked the folder when it began, and `finish` checks it again. So ranks
        # need not read each other's receipts.
        begun = self.work.exists()
        self._refuse_unrecorded([name for name in names if not (begun and SHARD_FILE.fullmatch(name))])
        try:
            return self._inspect(units, skips)
        except Error as error:
            if not overwrite:
                self.tidy()
                advice = f"choose another folder, or replace that with {option('overwrite', True)}"
                raise Error(f"{error}; {advice}") from None
        self._refuse_unrecorded(names)
        records.remove_output(self.folder)
        self.work.mkdir(parents=True)
        return None

    def _is_in_the_way(self, name: str) -> bool:
        """Whether this job might write over such a file, or a trainer's glob take it for a shard."""
        if name == MANIFEST or (name.endswith(SUFFIXES) and not name.startswith(".")):
            return True
        format, beside = FORMATS[self.job.format], [".ds.metadata", MASK_SUFFIX, ROWS_SUFFIX]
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
            "a trainer would take for part of a shard"
        )

    def _inspect(self, units: Collection[str], skips: bool) -> Manifest | None:
        """Raise an `Error` if the folder holds another job's work."""
        if (self.folder / MANIFEST).exists():
            manifest = read_manifest(self.folder)
            differences = self.job.differences(manifest)
            differences += ["inputs"] * any(input.size is None for input in self.job.inputs)
            differences += ["on_error"] * (manifest.skipped > 0 and not skips)
            if differences:
                named = ", ".join(dict.fromkeys(differences))
                raise Error(f"{self.folder} holds the output of another job, which differs in {named}")
            if faults := manifest.listing_faults(self.folder):
                raise Error(faults[0])
            return manifest
        # Each job makes its work folder before it looks for another's. So of two that start at once, at
        # least one sees the other.
        with suppress(FileNotFoundError):  # another rank has just finished the job
            self.work.mkdir(parents=True, exist_ok=True)
        if any(work != self.work for work in records.unfinished_jobs(self.folder)):
            raise Error(f"{self.folder} holds an unfinished job with other inputs or settings")
        if any(
            name not in units and not name.endswith((".partial", _DAY)) for name in records.listing(self.work)
        ):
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
        return [name for name in records.listing(self.work) if name.endswith(_DAY)]

    def verify(self, manifest: Manifest) -> None:
        """Raise an `Error` unless the folder holds just the manifest's shards, each at its full size."""
        for shard in manifest.shards:
            if faults := shard.faults(self.folder, sizes_only=True):
                raise Error(f"{faults[0]}; to write it again, run the same command in a single process")
        if faults := manifest.listing_faults(self.folder):
            raise Error(f"{faults[0]}; move it, and run the same command again")

    def finish(self, manifest: Manifest) -> None:
        self.verify(manifest)
        partial = self.work / f"{os.urandom(8).hex()}.partial"
        try:
            self.work.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(manifest.encode())
                file.flush()
                os.fsync(file.fileno())  # the receipts are about to go
            partial.replace(self.folder / MANIFEST)
        except FileNotFoundError:
            if not (self.folder / MANIFEST).exists():  # else another rank was quicker
                raise
        self.remove_work()

    def remove_work(self) -> None:
        records.remove_work(self.folder)

    def tidy(self) -> None:
        """Remove the work folder if it is empty, so that it does not keep another job out."""
        if records.listing(self.work) == (days := self._days()):
            for name in days:
                (self.work / name).unlink(missing_ok=True)
        for folder in (self.work, self.work.parent):
            with suppress(OSError):
                folder.rmdir()

    def give_up(self) -> None:
        """Leave no trace of a mix or a pack that failed before its first shard."""
        if records.unfinished_jobs(self.folder) == [self.work] and os.listdir(self.folder) == [WORK]:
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
