"""The work units of `encode`, and the manifest that their receipts add up to."""

import os
from collections import Counter
from collections.abc import Sequence, Set

from bytemill.corpus import Corpus, Unit
from bytemill.digests import key
from bytemill.encoding.iterables import GIVEN
from bytemill.errors import Error
from bytemill.shards.claim import Claim
from bytemill.shards.folder import ShardUnit
from bytemill.shards.formats import FORMATS
from bytemill.shards.manifest import ORIGINS_SUFFIX, Append, Input, Job, Manifest, Origins, SourceFiles
from bytemill.shards.reader_needs import without_tiny_units
from bytemill.shards.receipts import Receipt
from bytemill.storage.listing import File, Part
from bytemill.storage.names import storable
from bytemill.storage.urls import public_name

Units = Sequence[ShardUnit[Unit]]


def as_input(file: File) -> Input:
    """Returns a file as a manifest lists it."""
    return Input(storable(public_name(file.location)), file.size, file.stamp)


def next_append(base: Manifest) -> Append:
    """Returns where an append to `base` begins. Shards are named shard-UNIT-NUMBER."""
    return Append(len(base.inputs), int(base.shards[-1].name.split("-")[1]) + 1)


class Planner:
    """Divides a job's files into units. `corpus` is None for an iterable or `Tokens`, which are one unit."""

    def __init__(self, corpus: Corpus | None, job: Job) -> None:
        self._corpus, self._job = corpus, job
        self.files = corpus.files if corpus else (GIVEN,)
        self.skips = corpus is not None and corpus.settings.on_error == "skip"

    def units(
        self,
        files: Sequence[File],
        first: int = 0,
        digits: int | None = None,
        repaired: Manifest | None = None,
        begun: Set[str] = frozenset(),
    ) -> Units:
        """Returns the units of some files, numbered from `first` with so many digits.

        0.1.0 joined no tiny units, so a job keeps them apart if the names in `begun` show that it did so.
        """
        if self._corpus:
            size = self._job.settings["unit_size"]
            whole = FORMATS[self._job.format].has_documents or self._job.has_masks
            shares = self._corpus.narrowed(files).units(size, whole_documents=whole)
        else:
            shares = [Unit(0, (Part(file),)) for file in files]
        digits = digits or max(5, len(str(len(shares) - 1)))
        apart = {int(shard.name.split("-")[1]) - first for shard in repaired.shards} if repaired else ()
        units = _named(without_tiny_units(self._job, shares, apart), first, digits)
        if begun <= {unit.name for unit in units}:
            return units
        unjoined = _named(shares, first, digits)
        return unjoined if begun <= {unit.name for unit in unjoined} else units


def _named(shares: Sequence[Unit], first: int, digits: int) -> Units:
    units = []
    for index, share in enumerate(shares, first):
        prefix = f"shard-{first + share.index:0{digits}}-"
        units.append(ShardUnit(index, share.size, prefix + _digest(share), share, prefix))
    return units


def _digest(share: Unit) -> str:
    """Names what a unit reads. No two readings of a pipe are known to be alike, so none is ever resumed."""
    if any(part.file.size is None for part in share.parts):
        return os.urandom(16).hex()
    return key([(storable(p.file.location), p.file.size, p.file.stamp, p.start, p.stop) for p in share.parts])


def manifest_of(claim: Claim, units: Units, receipts: Sequence[Receipt]) -> Manifest:
    """Adds up the units' receipts, after what the folder held if this is an append."""
    base, runs = claim.finished, list(receipts)
    if base:
        runs.insert(0, Receipt(base.shards, base.skipped, base.skipped_records, counts=base.counts or {}))
    counts = Counter[str]()
    for run in runs:
        counts.update(run.counts)
    manifest = Manifest.of(
        claim.job,
        [shard for run in runs for shard in run.shards],
        sum(run.skipped for run in runs),
        [record for run in runs for record in run.skipped_records],
        origins=_origins(units, receipts, base),
        appends=(*(base.appends or ()), next_append(base)) if base else None,
        tokenizer=base.tokenizer if base else None,
        counts=dict(sorted(counts.items())) or None,
    )
    if not manifest.documents:
        but = " but skipped ones" if manifest.skipped else ""
        raise Error(f"the corpus is empty: it holds no documents{but}")
    return manifest


def _origins(units: Units, receipts: Sequence[Receipt], base: Manifest | None) -> Origins | None:
    """Lays the units' records end to end. Each numbers its own from 0, knowing nothing of the others."""
    records: list[int] = []
    bases: list[int | None] = []
    if base and base.origins:
        records, bases = list(base.origins.sources[0].records), list(base.origins.bases)
    elif base:
        records, bases = [0] * len(base.inputs), [None] * len(base.shards)
    first = 1 + sum(records)
    for unit, receipt in zip(units, receipts, strict=True):
        if receipt.records is None:  # The unit was finished by a release that stored no origins.
            return None
        bases += [first if shard.name + ORIGINS_SUFFIX in shard.files else None for shard in receipt.shards]
        for part, count in zip(unit.work.parts, receipt.records, strict=True):
            records.append(count + (records.pop() if part.start else 0))
            first += count
    return Origins((SourceFiles(tuple(records)),), tuple(bases))
