"""What a mix and a pack do alike in their output folders."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from bytemill.errors import Error
from bytemill.mixing.copying import SourceTokens
from bytemill.mixing.lists import Planner
from bytemill.mixing.sources import Sources, pieces_in
from bytemill.shards.claim import Claim, decide
from bytemill.shards.folder import Folder, ShardTask, ShardUnit
from bytemill.shards.manifest import FILTERS, Job, LeftOut, Manifest, Pieces, read_manifest
from bytemill.shards.receipts import Receipt
from bytemill.storage.places import Place

Work = TypeVar("Work")
_MOST_AT_ONCE = 16  # units, each of which has a shard on the local disk
# Settings that no option chooses. They record rules that 0.1.0 did not keep.
_RULES = ("chat_template", "whole_documents", "whole_turns", "copies_apart")


def claim(place: Place, job: Job, overwrite: bool) -> Claim:
    """Decides what the job does in a folder. It replaces unasked what its command gave by earlier rules."""
    with suppress(Error):
        found = read_manifest(place)
        ours = {*_RULES, "shard_size"} if found.packing else set(_RULES)  # A pack chooses its shards' size.
        if found.inputs == job.inputs and (differences := job.differences(found)):
            overwrite = overwrite or ours.issuperset(differences)
    return decide(place, job, [(input.path, input.stamp) for input in job.inputs], overwrite=overwrite)


@dataclass
class Copier:
    """Writes a job's folders. It plans them only once it has to, and so not if they are complete."""

    sources: Sources
    job: Job
    planner: Planner

    @cached_property
    def tokens(self) -> SourceTokens:
        """The sources' tokens with their origins and fields. Ask only once their files have been checked."""
        sources, fields = self.sources, None
        if sources.keep:
            from bytemill.mixing.field_rows import FieldRows  # It loads pyarrow.

            fields = FieldRows(self.planner, sources.opened, sources.first_origins)
        plain = sources.tokens(self.job.dtype)
        return SourceTokens(plain.ids, plain.masks, fields, sources.have_origins)

    def write_units(
        self,
        folder: Folder,
        units: Sequence[ShardUnit[Work]],
        make_task: Callable[[], ShardTask[Work]],
        stage: str,
        counted: str,
    ) -> None:
        """Writes the units that are still to do. Their task is made only if there are any."""
        if units := folder.to_do(units):
            task, advance = make_task(), self.planner.begin(stage, sum(unit.size for unit in units), counted)
            folder.write(task, units, threads=self.planner.threads, advance=advance, at_once=_MOST_AT_ONCE)

    def manifest(
        self, receipts: Sequence[Receipt], left_out: Sequence[LeftOut], pieces: Pieces, **more: Any
    ) -> Manifest:
        self.sources.check_unchanged()
        shards = [shard for receipt in receipts for shard in receipt.shards]
        origins = self.sources.origins(len(shards))
        manifest = Manifest.of(self.job, shards, origins=origins, left_out=tuple(left_out) or None, **more)
        return manifest if pieces_in(manifest) == pieces else replace(manifest, pieces=pieces)


def report_left_out(manifest: Manifest) -> None:
    """Warns of what was left out although no option asked for that."""
    for each in manifest.left_out or ():
        if each.reason not in FILTERS:
            documents = "1 document" if each.documents == 1 else f"{each.documents:,} documents"
            facts = f"{each.tokens:,}", manifest.inputs[each.input].path, documents, each.reason
            logging.getLogger("bytemill").warning("left out %s tokens of %s, in %s: %s", *facts)
