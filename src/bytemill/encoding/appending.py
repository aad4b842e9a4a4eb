"""Adding files to a finished output.

Each append plans its own units, which are numbered after those before it, so no shard changes. The manifest
stays as it was until the last new shard is whole, and is then replaced in one step. Its `appends` say where
each one began, so that a damaged shard can still be written again.
"""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from msgspec import structs

from bytemill.corpus import Unit
from bytemill.errors import Error, option
from bytemill.shards.manifest import Append, Input, Job, Manifest, storable
from bytemill.storage.listing import File, identity
from bytemill.storage.places import Place
from bytemill.storage.urls import URL, without_passwords

Planner = Callable[[Sequence[File]], list[Unit]]
# These follow from the files, unless they were chosen.
_BY_THE_FILES = ("inputs", "unit_size", "reading_version")
_log = logging.getLogger("bytemill")


def as_input(file: File) -> Input:
    return Input(storable(without_passwords(file.location)), file.size, file.stamp)


def continued(base: Manifest, job: Job, folder: Place, unit_size: int | None) -> Job:
    """`job` as it goes on from `base`: with the settings that that began with, and its inputs first."""
    if base.packing or base.input_tokens:
        raise Error(f"{folder} is a mix or a pack, and only the output of encode can be appended to")
    differences = [name for name in job.differences(base) if name not in _BY_THE_FILES]
    differences += ["unit_size"] * (unit_size not in (None, base.settings["unit_size"]))
    if differences:
        raise Error(f"cannot append to {folder}, which was written with another {', '.join(differences)}")
    known = {input.path: input for input in base.inputs if input.size is not None}
    for input in job.inputs:
        if known.get(input.path, input) != input:
            raise _changed(folder, input.path)
    new = _without_aliases(folder, known.values(), [input for input in job.inputs if input.path not in known])
    named = {input.path for input in job.inputs}
    _refuse_moved(folder, [input for path, input in known.items() if path not in named], new)
    return structs.replace(job, settings=job.settings | base.settings, inputs=(*base.inputs, *new))


def _changed(folder: Place, name: str) -> Error:
    return Error(
        f"cannot append to {folder}: {name} has changed since it was encoded, and shards are "
        f"never changed; leave that file out, or encode everything with {option('overwrite', True)}"
    )


def _without_aliases(folder: Place, known: Iterable[Input], new: list[Input]) -> list[Input]:
    """Leave out the files that are encoded already, and are now reached by another path, such as a link."""
    encoded = {identity(input.path): input for input in known} if new else {}
    kept, aliases = [], []
    for input in new:
        if input.size is None or (twin := encoded.get(identity(input.path))) is None:
            kept.append(input)
            continue
        # The stamp of a path cannot be compared with that of a file:// URL.
        comparable = bool(URL.match(input.path)) == bool(URL.match(twin.path))
        if input.size != twin.size or (comparable and input.stamp != twin.stamp):
            raise _changed(folder, f"{input.path}, which is {twin.path},")
        aliases.append(f"{input.path} is {twin.path}")
    if aliases:
        more = f", and {len(aliases) - 1:,} more like it" * (len(aliases) > 1)
        _log.warning("encoded already under another path, and not added again: %s%s", aliases[0], more)
    return kept


def _refuse_moved(folder: Place, absent: list[Input], new: list[Input]) -> None:
    """A corpus that was moved would otherwise be added a second time."""
    gone = [input for input in absent if not os.path.exists(input.path)]
    # An old path may lead to another file by now, as when a link is pointed elsewhere.
    replaced = [i for i in absent if new and File(i.path, i.path, i.size, i.stamp).was_rewritten()]
    by_stamp = {(input.size, input.stamp): input for input in (*gone, *replaced) if input.stamp}
    by_name = {(i.size, os.path.basename(i.path)): i for i in gone if not URL.match(i.path)}
    for input in new:
        if twin := by_stamp.get((input.size, input.stamp)) or by_name.get(
            (input.size, os.path.basename(input.path))
        ):
            raise Error(
                f"cannot append to {folder}: {input.path} seems to be {twin.path}, which is encoded already, "
                "under another path; name only the new files"
            )
    if gone := [input for input in gone if not URL.match(input.path)]:
        more = f" and {len(gone) - 1:,} more" * (len(gone) > 1)
        message = "no longer there: %s%s; the documents stay in the shards"
        _log.warning(message, gone[0].path, more)


def next_append(base: Manifest) -> Append:
    return Append(len(base.inputs), int(base.shards[-1].name.split("-")[1]) + 1)


def digits_of(base: Manifest) -> int:
    """Those of a unit's number in the names of its shards."""
    return len(base.shards[0].name.split("-")[1])


def numbered(units: Sequence[Unit], first: int) -> list[Unit]:
    return [Unit(first + unit.index, unit.parts) for unit in units]


def earlier_units(base: Manifest, files: Sequence[File], plan: Planner) -> list[Unit]:
    """The units that wrote `base`, of each run all of whose files are among `files`."""
    at_hand = {as_input(file): file for file in files if file.size is not None}
    units = []
    for run, following in pairwise([Append(0, 0), *(base.appends or ()), Append(len(base.inputs), 0)]):
        inputs = base.inputs[run.input : following.input]
        if all(input in at_hand for input in inputs):
            units += numbered(plan([at_hand[input] for input in inputs]), run.unit)
    return units
