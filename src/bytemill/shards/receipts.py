"""What a work unit has written so far, kept on disk so that it can go on from there."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from bytemill.shards.manifest import Shard
from bytemill.storage import places
from bytemill.storage.places import Place

_DONE = "done"


class Receipt(Struct, frozen=True):
    shards: tuple[Shard, ...]
    skipped: int  # bad records, up to the end of these shards or a little further
    skipped_records: tuple[str, ...] = ()
    # In the receipt for a whole unit, how many records each of its parts has.
    records: tuple[int, ...] | None = None


class Receipts:
    """A unit's folder: a receipt for each shard, and at the end one for them all.

    A receipt is believed only if the files still match it. So nothing has to be forced to disk, and neither
    a power cut nor a deleted shard can leave a hole.
    """

    def __init__(self, folder: Place) -> None:
        self.folder = folder

    def add(self, receipt: Receipt, *, done: bool = False) -> None:
        name = _DONE if done else receipt.shards[0].name
        places.write_bytes(self.folder / name, msgspec.json.encode(receipt))

    def done(self) -> Receipt | None:
        return _read(self.folder / _DONE)

    def shards(self) -> list[Shard]:
        """Every shard that has a receipt, whether or not its files are sound."""
        receipts = [
            _read(self.folder / name) for name in places.branches(self.folder) if ".partial" not in name
        ]
        return [shard for receipt in receipts if receipt for shard in receipt.shards]

    def prepare(self) -> None:
        """Make the folder, and remove the half-written files that a stopped run left in it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for partial in self.folder.glob("*.partial") if isinstance(self.folder, Path) else ():
            partial.unlink(missing_ok=True)

    def recover(self, output: Place, skips: bool) -> tuple[Receipt, bool]:
        """The sound work so far, up to the end of a document, and whether that is the whole unit."""
        self.prepare()
        shards: list[Shard] = []
        names = sorted(name for name in places.branches(self.folder) if name.startswith("shard-"))
        for number, name in enumerate(names):
            receipt = _read(self.folder / name)
            if not receipt or not name.endswith(f"-{number:05}") or (receipt.skipped and not skips):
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


def _read(path: Place) -> Receipt | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Receipt)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return None
