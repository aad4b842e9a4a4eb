"""What a work unit has written so far, kept on disk so that it can go on from there."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from bytemill.shards.manifest import Shard
from bytemill.support.files import atomic_write

_DONE = "done"


class Receipt(Struct, frozen=True):
    shards: tuple[Shard, ...]
    skipped: int  # bad records, up to the end of these shards or a little further
    skipped_records: tuple[str, ...] = ()


class Receipts:
    """A unit's folder: a receipt for each shard, and at the end one for them all.

    A receipt is believed only if the files still match it. So nothing has to be forced to disk, and neither
    a power cut nor a deleted shard can leave a hole.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, receipt: Receipt, *, done: bool = False) -> None:
        with atomic_write(self.folder / (_DONE if done else receipt.shards[0].name), durable=False) as file:
            file.write(msgspec.json.encode(receipt))

    def done(self) -> Receipt | None:
        return _read(self.folder / _DONE)

    def shards(self) -> list[Shard]:
        """Every shard that has a receipt, whether or not its files are sound."""
        try:
            receipts = [
                _read(self.folder / name) for name in os.listdir(self.folder) if ".partial" not in name
            ]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [shard for receipt in receipts if receipt for shard in receipt.shards]

    def prepare(self) -> None:
        """Make the folder, and remove the half-written files that a stopped run left in it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for partial in self.folder.glob("*.partial"):
            partial.unlink(missing_ok=True)

    def recover(self, output: Path, skips: bool) -> tuple[Receipt, bool]:
        """The sound work so far, up to the end of a document, and whether that is the whole unit."""
        self.prepare()
        shards: list[Shard] = []
        for number, path in enumerate(sorted(self.folder.glob("shard-*"))):
            receipt = _read(path)
            if not receipt or not path.name.endswith(f"-{number:05}") or (receipt.skipped and not skips):
                break
            if receipt.shards[0].faults(output):
                break
            shards += receipt.shards
        if (done := self.done()) and list(done.shards) == shards and (skips or not done.skipped):
            return done, True
        (self.folder / _DONE).unlink(missing_ok=True)
        while shards and shards[-1].continues:
            shards.pop()
        return Receipt(tuple(shards), 0), False

    def tidy(self) -> None:
        """Remove the folder if it records nothing, so that a change to the unit's inputs is no obstacle."""
        with suppress(OSError):
            self.folder.rmdir()


def _read(path: Path) -> Receipt | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Receipt)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return None
