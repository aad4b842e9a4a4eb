"""What a work unit has written so far, kept on disk so that it can go on from there."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from bytemill.shards.manifest import Shard
from bytemill.storage import places
from bytemill.storage.places import Place

_DONE = "done"


class Receipt(Struct, frozen=True):
    """The record of one shard, or of a whole unit. Only the latter has the fields with defaults."""

    shards: tuple[Shard, ...]
    skipped: int  # bad records, up to the end of these shards or a little further
    skipped_records: tuple[str, ...] = ()
    records: tuple[int, ...] | None = None  # how many each of the unit's parts has
    counts: dict[str, int] = {}


@dataclass
class Report:
    """What a task notes of its unit while it works. `counts` has whatever its job adds up over all units."""

    skipped: int = 0
    skipped_records: list[str] = field(default_factory=list)
    records: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def receipt(self, shards: Sequence[Shard]) -> Receipt:
        listed, records = tuple(self.skipped_records), tuple(self.records)
        return Receipt(tuple(shards), self.skipped, listed, records, dict(self.counts))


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
        """Returns every shard that has a receipt, whether or not its files are sound."""
        receipts = [_read(self.folder / name) for name in places.branches(self.folder) if "." not in name]
        return [shard for receipt in receipts if receipt for shard in receipt.shards]

    def recover(self, output: Place, prefix: str, numbers: range, skips: bool) -> tuple[list[Shard], bool]:
        """Returns the sound shards so far, and whether they are the whole unit.

        It also removes the half-written files that a stopped run left.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        places.remove_partials(self.folder)
        names = set(places.branches(self.folder))
        shards: list[Shard] = []
        for number in numbers:
            name = f"{prefix}{number:05}"
            receipt = _read(self.folder / name) if name in names else None
            if not receipt or (receipt.skipped and not skips) or receipt.shards[0].faults(output):
                break
            shards += receipt.shards
        if _DONE in names:
            if (done := self.done()) and list(done.shards) == shards and (skips or not done.skipped):
                return shards, True
            places.remove_file(self.folder / _DONE)
        return shards, False


def _read(path: Place) -> Receipt | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Receipt)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return None
