"""An output folder: whose it is, and the work in progress inside it.

    manifest.json             written last: the job is finished
    shard-*                   whole shards
    .unfinished/JOB/UNIT/     a work unit's receipts, and the shard that it is writing

JOB is a digest of the settings and the inputs' paths, and UNIT one of the inputs that the unit reads, so a
listing tells whether the work so far is this job's. Nothing is locked: whoever writes a file writes the
same bytes, and renames them into place.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from bytemill.errors import Error
from bytemill.shards.manifest import MANIFEST, WORK, Job, Manifest, key, read_manifest, token_files

OURS = re.compile(r"(shard-\d+|train|validation)-\d{5}\.[a-z.]+")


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
        for name in token_files(self.folder):
            if not OURS.fullmatch(name):
                raise Error(
                    f"{self.folder} already holds {name}, which is not bytemill's to replace, and which a "
                    "trainer would take for a shard; move it, or choose another folder"
                )
        try:
            return self._inspect(units, skips)
        except Error as error:
            if not overwrite:
                self.tidy()
                raise Error(f"{error}; choose another folder, or replace that with --overwrite") from None
        clear(self.folder)
        self.work.mkdir(parents=True)
        return None

    def _inspect(self, units: Collection[str], skips: bool) -> Manifest | None:
        # Other ranks make the work folder, then shards, then the manifest, and then remove the work folder.
        # Looking in this order, shards of this job are never seen without one or the other.
        shards = token_files(self.folder)
        begun = self.work.exists()
        if (self.folder / MANIFEST).exists():
            manifest = read_manifest(self.folder)
            differences = self.job.differences(manifest)
            differences += ["inputs"] * any(input.size is None for input in self.job.inputs)
            differences += ["on_error"] * (manifest.skipped > 0 and not skips)
            if differences:
                named = ", ".join(dict.fromkeys(differences))
                raise Error(f"{self.folder} holds the output of another job, which differs in {named}")
            return manifest
        if set(_listing(self.work.parent)) <= {self.work.name} and shards and not begun:
            raise Error(f"{self.folder} already holds {shards[0]}")
        # Of two jobs that start at once, at least one sees the other.
        with suppress(FileNotFoundError):  # another rank has just finished the job
            self.work.mkdir(parents=True, exist_ok=True)
        if not set(_listing(self.work.parent)) <= {self.work.name}:
            raise Error(f"{self.folder} holds an unfinished job with other inputs or settings")
        if any(name not in units and not name.endswith(".partial") for name in _listing(self.work)):
            raise Error(f"{self.folder} holds an unfinished job whose input files have changed since")
        return None

    def finish(self, manifest: Manifest) -> None:
        partial = self.work / f"{os.urandom(8).hex()}.partial"
        try:
            with partial.open("wb") as file:
                file.write(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
                file.flush()
                os.fsync(file.fileno())  # the receipts are about to go
            partial.replace(self.folder / MANIFEST)
        except FileNotFoundError:
            if not (self.folder / MANIFEST).exists():  # else another rank was quicker
                raise
        self.remove_work()

    def remove_work(self) -> None:
        shutil.rmtree(self.work.parent, ignore_errors=True)

    def tidy(self) -> None:
        """Give up a claim under which nothing has been written."""
        for folder in (self.work, self.work.parent):
            with suppress(OSError):
                folder.rmdir()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(
                f"{error.filename or self.folder}: {error.strerror}; "
                "once that is put right, the same command goes on"
            ) from error


def clear(folder: Path) -> None:
    """Remove what bytemill wrote in a folder, and nothing else."""
    (folder / MANIFEST).unlink(missing_ok=True)
    for name in filter(OURS.fullmatch, _listing(folder)):
        (folder / name).unlink()
    if (folder / WORK).exists():
        shutil.rmtree(folder / WORK)


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []
