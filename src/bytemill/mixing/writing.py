"""What a mix and a pack do alike in their output folders."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from bytemill.errors import Error
from bytemill.mixing.lists import Planner
from bytemill.mixing.sources import Sources, pieces_in
from bytemill.shards.claim import Claim, decide
from bytemill.shards.folder import Folder, ShardTask, ShardUnit
from bytemill.shards.manifest import FILTERS, Job, LeftOut, Manifest, Pieces, Shard, read_manifest
from bytemill.storage import places
from bytemill.storage.names import MANIFEST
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


def write_units(
    folder: Folder,
    units: Sequence[ShardUnit[Work]],
    make_task: Callable[[], ShardTask[Work]],
    planner: Planner,
    stage: str,
    counted: str,
) -> None:
    """Writes the units that are still to do. The task takes planning, so it is made only if there are any."""
    if units := folder.to_do(units):
        task, advance = make_task(), planner.begin(stage, sum(unit.size for unit in units), counted)
        folder.write(task, units, threads=planner.threads, advance=advance, at_once=_MOST_AT_ONCE)


def manifest_of(
    job: Job,
    sources: Sources,
    shards: Sequence[Shard],
    left_out: Sequence[LeftOut],
    pieces: Pieces,
    **more: Any,
) -> Manifest:
    sources.check_unchanged()
    manifest = Manifest.of(
        job, shards, origins=sources.origins(len(shards)), left_out=tuple(left_out) or None, **more
    )
    return manifest if pieces_in(manifest) == pieces else replace(manifest, pieces=pieces)


def report_left_out(manifest: Manifest) -> None:
    """Warns of what was left out although no option asked for that."""
    for each in manifest.left_out or ():
        if each.reason in FILTERS:
            continue
        logging.getLogger("bytemill").warning(
            "left out %s tokens of %s, in %s: %s",
            f"{each.tokens:,}",
            manifest.inputs[each.input].path,
            "1 document" if each.documents == 1 else f"{each.documents:,} documents",
            each.reason,
        )


@contextmanager
def unless_overtaken(place: Place, planner: Planner) -> Iterator[None]:
    """Ends the block if other ranks finish the job in `place`, and remove the lists that this one reads."""
    try:
        yield
    except FileNotFoundError:
        if not (planner.placement.has_other_ranks and (place / MANIFEST).exists()):
            raise
        places.remove_tree(planner.folder)
