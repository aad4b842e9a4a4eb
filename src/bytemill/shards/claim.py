"""Deciding what a job may do in an output folder. Nothing here changes a file.

    manifest.json             written last: the job is finished
    shard-*, train-*, ...     whole shards
    kept-tokenizer/           written just before the manifest
    .unfinished/JOB/UNIT/     a work unit's receipts, and the shard that it is writing

JOB is a digest of the settings and the inputs' paths, and UNIT ends in one of the inputs that the unit reads.
So a listing tells whether the work so far is this job's, and a file that has given no shard yet can be mended
without losing the work on the others.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from bytemill.digests import key
from bytemill.errors import Error, marked, option
from bytemill.shards.formats import FORMATS, SUFFIXES, Datatrove
from bytemill.shards.manifest import BESIDE_SUFFIXES, Job, Manifest, read_manifest
from bytemill.shards.receipts import Receipts
from bytemill.storage import places
from bytemill.storage.names import KEPT, MANIFEST, SHARD_FILE, WORK
from bytemill.storage.places import Place
from bytemill.storage.record import recorded_files, unfinished_jobs

_KEPT_NAMES = ("tokenizer.json", "tokenizer_config.json", "tokenizer.model")


class Mode(Enum):
    WRITE = auto()  # The folder is free, or holds this job's unfinished work.
    REPAIR = auto()  # This job has finished there. Whatever is missing or damaged is written again.
    APPEND = auto()  # New units follow those of a finished job, whose shards do not change.
    REPLACE = auto()  # Another job's output goes, once this job has its first shard.


@dataclass(frozen=True)
class Discards:
    """All that a job will delete, other than its own work: files by their names, and units' receipts."""

    files: frozenset[str] = frozenset()
    units: tuple[Place, ...] = ()


@dataclass(frozen=True)
class Claim:
    """What a job is going to do in a folder."""

    place: Place
    job: Job
    work: Place  # .unfinished/JOB
    mode: Mode
    finished: Manifest | None = None  # what is repaired, or appended to
    discards: Discards | None = None


def decide(
    place: Place,
    job: Job,
    identity: Sequence[object],
    units: Collection[str] | None = None,
    *,
    overwrite: bool,
    skips: bool = False,
) -> Claim:
    """Chooses among writing, repairing and replacing, or raises an error that says what is in the way.

    `identity` tells the job from others with the same settings. `units` are the names of its work units,
    which need not be given if the identity decides them. `skips` says that it may leave out bad records.
    """
    work = _work_folder(place, job, identity)
    own, others = _units_with_receipts(place, work, units)
    _refuse_strangers(place, job, shards_too=overwrite or not own)
    try:
        if (place / MANIFEST).exists():
            return Claim(place, job, work, Mode.REPAIR, _finished_by(job, place, skips))
        _refuse_other_work(place, job, work, others)
        return Claim(place, job, work, Mode.WRITE)
    except Error as error:
        if not overwrite:
            advice = f"choose another folder, or replace that with {option('overwrite', True)}"
            raise Error(f"{marked(error)}; {advice}") from None
    discards = Discards(frozenset(recorded_files(place) - _files_of(own)), tuple(others))
    return Claim(place, job, work, Mode.REPLACE, discards=discards)


def decide_append(place: Place, job: Job, base: Manifest, units: Collection[str]) -> Claim:
    """Plans to add `units` to `base`. What a stopped append of other files left is given up."""
    work = _work_folder(place, job, ["append", key(base.shards, [input.path for input in base.inputs])])
    own, others = _units_with_receipts(place, work, units)
    _refuse_strangers(place, job, shards_too=not own)
    if faults := base.total_faults(place) or (base.size_faults(place) if units else []):
        raise Error(f"{faults[0]}; to write it again, run the command on the files that are encoded already")
    unlisted = _files_of(others) - base.shard_files().keys()
    discards = Discards(frozenset(unlisted), tuple(others)) if unlisted else None
    return Claim(place, job, work, Mode.APPEND if units else Mode.REPAIR, base, discards)


def begun_units(place: Place, job: Job, identity: Sequence[object]) -> set[str]:
    """Returns the names of the work units that earlier runs of a job have begun."""
    return {name for name in places.branches(_work_folder(place, job, identity)) if "." not in name}


def everything_in(place: Place) -> Discards | None:
    """Returns all that bytemill has written to a folder, or None if there is nothing."""
    files = recorded_files(place)
    return Discards(frozenset(files), tuple(unfinished_jobs(place))) if files else None


def _work_folder(place: Place, job: Job, identity: Sequence[object]) -> Place:
    return place / WORK / key(replace(job, inputs=()), identity)


def _units_with_receipts(
    place: Place, work: Place, units: Collection[str] | None
) -> tuple[list[Place], list[Place]]:
    """Returns the folders of this job's units that were begun, and of other units that wrote a shard."""
    own, others = [], []
    for job in unfinished_jobs(place):
        for name in places.branches(job):
            if "." in name:
                continue
            if job == work and (units is None or name in units):
                own.append(job / name)
            elif Receipts(job / name).shards():
                others.append(job / name)
    return own, others


def _files_of(units: Sequence[Place]) -> set[str]:
    return {name for unit in units for shard in Receipts(unit).shards() for name in shard.files}


def _refuse_strangers(place: Place, job: Job, *, shards_too: bool) -> None:
    """Refuses a file that is not ours, and that the job might write over, or a trainer take for a shard.

    A job that is under way checked the shards' names when it began, and checks them again at its end. So
    without `shards_too` they are passed over, and ranks need not read each other's receipts.
    """
    beside = [
        FORMATS[job.format].index_suffix,
        Datatrove.metadata_suffix,
        job.fields_suffix,
        *BESIDE_SUFFIXES,
    ]
    if job.settings.get("parquet"):
        beside.append(".parquet")

    def is_in_the_way(name: str) -> bool:
        if SHARD_FILE.fullmatch(name):
            return shards_too and name.endswith((*SUFFIXES, *beside))
        return name == MANIFEST or (name.endswith(SUFFIXES) and not name.startswith("."))

    names = set(filter(is_in_the_way, places.names_in(place)))
    names |= {f"{KEPT}/{name}" for name in places.names_in(place / KEPT) if name in _KEPT_NAMES}
    if not names or not (strangers := names - recorded_files(place)):
        return
    advice = "move it, or choose another folder"
    if MANIFEST in strangers:
        try:
            read_manifest(place)
        except Error as error:
            raise Error(f"{error}; {advice}") from None
    name = min(strangers)
    harm = "this job would write over" if "/" in name else "a trainer would take for part of a shard"
    raise Error(
        f"{place} already holds {name}, which is in no manifest or receipt of bytemill, and which {harm}; "
        + advice
    )


def _finished_by(job: Job, place: Place, skips: bool) -> Manifest:
    """Returns the folder's manifest, or raises an error unless this very job wrote it."""
    manifest = read_manifest(place)
    differences = job.differences(manifest)
    if manifest.skipped and not skips:
        differences.append("on_error")
    if change := _change_of_inputs(job, manifest, only_difference=not differences):
        differences.append(f"inputs ({change})")
    elif manifest.appends:
        differences.append("appends")
    if differences:
        raise Error(f"{place} holds the output of another job, which differs in {', '.join(differences)}")
    if faults := manifest.listing_faults(place):
        if not manifest.listing_faults(place, recorded_files(place)):
            raise Error(f"{place} holds an unfinished {option('append', True)}, which can go on")
        raise Error(faults[0])
    return manifest


def _change_of_inputs(job: Job, earlier: Manifest, only_difference: bool) -> str | None:
    """Says of one input how it differs from those of an earlier job. Returns None if none does."""
    mine, theirs = ({input.path: input for input in each.inputs} for each in (job, earlier))
    for path, input in mine.items():
        if input.size is None:
            return f"{path} can be read only once"
        if theirs.get(path, input) != input:
            return f"{path} has changed"
    if new := [path for path in mine if path not in theirs]:
        can_append = only_difference and earlier.can_be_appended_to
        return f"{new[0]} is new" + (f", and {option('append', True)} would add it" if can_append else "")
    if missing := [path for path in theirs if path not in mine]:
        return f"{missing[0]} is left out"
    return None if job.inputs == earlier.inputs else "their order has changed"


def _refuse_other_work(place: Place, job: Job, work: Place, others: Sequence[Place]) -> None:
    if any(unit.parent != work for unit in others):
        raise Error(
            f"{place} holds an unfinished job with other inputs or settings, or one that an earlier bytemill "
            "began when it read these files differently"
        )
    if others and any(input.size is None for input in job.inputs):
        raise Error(f"{place} holds unfinished work on a pipe or an iterable, which cannot be resumed")
    if others:
        raise Error(f"{place} holds an unfinished job whose input files have changed since")
