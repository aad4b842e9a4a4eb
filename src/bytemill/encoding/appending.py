"""Adding files to a finished output.

Each append plans its own units, which are numbered after those before it, so no shard changes. The manifest
stays as it was until the last new shard is whole, and is then replaced in one step. Its `appends` say where
each one began, so that a damaged shard can still be written again.
"""

import logging
from contextlib import suppress
from itertools import pairwise

from msgspec import structs

from bytemill.corpus import Corpus, Unit
from bytemill.encoding.known_inputs import new_files
from bytemill.encoding.plan import Planner, Units, as_input, next_append
from bytemill.encoding.task import Encoder
from bytemill.errors import Error
from bytemill.shards.claim import Claim, decide_append
from bytemill.shards.folder import ShardUnit
from bytemill.shards.manifest import Append, Job, Manifest, read_manifest
from bytemill.shards.reader import Shards
from bytemill.storage.names import MANIFEST
from bytemill.storage.places import Place

# These follow from the files, unless they were chosen.
_BY_THE_FILES = ("unit_size", "reading_version")
_log = logging.getLogger("bytemill")


def base_in(place: Place, job: Job, append: bool) -> Manifest | None:
    """Returns the finished output to go on from: any with `append`, or one that grew to just these files."""
    if not (place / MANIFEST).exists():
        return None
    if append:
        return read_manifest(place)
    with suppress(Error):  # Claiming the folder explains what is wrong with it.
        manifest = read_manifest(place)
        if manifest.appends and set(manifest.inputs) == set(job.inputs):
            return manifest if all(input.size is not None for input in job.inputs) else None
    return None


def continued(base: Manifest, job: Job, place: Place, unit_size: int | None) -> Job:
    """Returns `job` with the settings that `base` began with, or raises an error if they conflict."""
    if not base.can_be_appended_to:
        raise Error(f"{place} is a mix or a pack, and only the output of encode can be appended to")
    differences = [name for name in job.differences(base) if name not in _BY_THE_FILES]
    if unit_size not in (None, base.settings["unit_size"]):
        differences.append("unit_size")
    if differences:
        raise Error(f"cannot append to {place}, which was written with another {', '.join(differences)}")
    return structs.replace(job, settings=job.settings | base.settings)


def plan(place: Place, base: Manifest, encoder: Encoder, *, check_contents: bool) -> tuple[Claim, Units]:
    """Returns the units of the files that `base` lacks. If it lacks none, they are its own, to be repaired.

    Those are returned only with `check_contents`, or if a shard's size is wrong, since a repair reads all.
    """
    corpus = encoder.documents if isinstance(encoder.documents, Corpus) else None
    planner, digits = Planner(corpus, encoder.job), len(base.shards[0].name.split("-")[1])
    files = new_files(Shards(place, base), planner.files, encoder)
    job = structs.replace(encoder.job, inputs=(*base.inputs, *map(as_input, files)))
    units = planner.units(files, next_append(base).unit, digits)
    if units and units[-1].index >= 10**digits:
        raise Error(f"cannot append to {place}: the names of its shards allow {10**digits:,} work units")
    claim = decide_append(place, job, base, {unit.name for unit in units})
    if units:
        _log.info("appending to %s: its inputs grow from %d to %d", place, len(base.inputs), len(job.inputs))
    elif check_contents or base.size_faults(place):
        units = _earlier_units(base, planner, digits)
    return claim, units


def _earlier_units(base: Manifest, planner: Planner, digits: int) -> Units:
    """Returns the units that wrote `base`, of each run all of whose files are at hand."""
    at_hand = {as_input(file): file for file in planner.files if file.size is not None}
    units: list[ShardUnit[Unit]] = []
    for run, following in pairwise([Append(0, 0), *(base.appends or ()), Append(len(base.inputs), 0)]):
        inputs = base.inputs[run.input : following.input]
        if all(input in at_hand for input in inputs):
            units += planner.units([at_hand[input] for input in inputs], run.unit, digits, base)
    return units
