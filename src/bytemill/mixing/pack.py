"""Encoded documents, shuffled and packed into rows of one length.

A packed folder is a folder of shards whose documents lie row by row, with one more file beside each shard
that says where each row ends. No padding is stored: the loader adds it.
"""

import operator
from contextlib import ExitStack
from functools import cached_property
from typing import Literal

from bytemill.errors import Error, option
from bytemill.jobs.runner import Placement
from bytemill.mixing import writing
from bytemill.mixing.listing import Lister
from bytemill.mixing.lists import DocumentList, Planner, in_steps, planning
from bytemill.mixing.order import Deck, shuffle
from bytemill.mixing.pools import Fitter, pools_of
from bytemill.mixing.rows import RowWriter
from bytemill.mixing.sources import Sources, pieces_in, template_settings
from bytemill.shards.folder import Folder, ShardUnit, holding
from bytemill.shards.formats import find_format
from bytemill.shards.manifest import VERSION, Job, LeftOut, Manifest, Packing, read_manifest
from bytemill.shards.reader import open_shards
from bytemill.shards.receipts import Receipt
from bytemill.shards.writer import MOST_SHARDS
from bytemill.storage.places import Location, Place, locate, remote_errors
from bytemill.storage.record import recorded_files, unfinished_jobs
from bytemill.support.progress import Progress, silent

LONGEST_ROW = 1 << 24
# A shard is a work unit, so a pack has about 32 where these limits allow.
_SMALLEST_SHARD, _LARGEST_SHARD = 1 << 24, 1 << 28  # tokens
_SHARD_ROWS = 1 << 20


@remote_errors()
def pack_shards(
    source: Location,
    output: Location,
    *,
    length: int,
    seed: int = 0,
    too_long: Literal["cut", "drop"] = "cut",
    parquet: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> Manifest | None:
    """Packs a folder of shards into rows of `length` tokens, or goes on where that was stopped.

    The arguments are the options of `bytemill pack`. Returns the manifest, whose `packing` and `left_out`
    have the counts, or None to a rank that finishes while others still have work to do.
    """
    placement = Placement(rank, world_size, ray)
    placement.refuse_to_overwrite(overwrite)
    length, seed = operator.index(length), operator.index(seed)
    if not 2 <= length <= LONGEST_ROW:
        raise Error(f"{option('length')} must be from 2 to {LONGEST_ROW:,}, not {length:,}")
    if too_long not in ("cut", "drop"):
        raise Error(f"{option('too_long')} must be cut or drop, not {too_long!r}")
    shards, place = open_shards(source), locate(output).absolute() if ray else locate(output)
    if shards.folder.resolve() == place.resolve():
        raise Error(f"{shards.folder} cannot be both the source and the output")
    if not shards.manifest.tokens:
        raise Error(f"nothing is left of {shards.folder} to pack: it is empty")
    sources = Sources([shards])
    job = _describe_job(sources, length, seed, too_long, bool(parquet))

    with ExitStack() as stack:
        lock = stack.enter_context(holding(place, job, placement))
        _refuse_a_mix(place)
        folder = stack.enter_context(Folder(writing.claim(place, job, overwrite), lock, placement))
        planner = stack.enter_context(planning(folder.claim.work, placement, threads, progress))
        with writing.unless_overtaken(place, planner):
            if not _Pack(sources, job, planner).write(folder):
                return None
        manifest = read_manifest(place)
    writing.report_left_out(manifest)
    return manifest


def _describe_job(sources: Sources, length: int, seed: int, too_long: str, parquet: bool) -> Job:
    (given,) = sources.manifests
    settings = {"length": length, "seed": seed, "too_long": too_long, "parquet": parquet}
    settings |= {
        name: given.settings[name]
        for name in ("bos_id", "contents", "pad_id", "keep")
        if name in given.settings
    }
    if given.has_masks:
        settings |= template_settings([given]) | {"whole_turns": True}
    shard_tokens = min(max(1 << (given.tokens // 64).bit_length(), _SMALLEST_SHARD), _LARGEST_SHARD)
    return Job(
        VERSION,
        given.tokenizer_digest,
        given.vocab_size,
        "bin",
        find_format("bin").choose_dtype(given.vocab_size, None),
        given.eot,
        given.eot_id,
        min(_SHARD_ROWS, shard_tokens // length) * length,
        settings,
        sources.inputs(),
    )


def _refuse_a_mix(place: Place) -> None:
    """A manifest beside the splits of a mix would hide them from `check` and `info`."""
    for split in (place / "train", place / "validation"):
        if recorded_files(split) or unfinished_jobs(split):
            raise Error(
                f"{place} holds a mix, which a pack would hide; choose a folder such as {place / 'rows'}"
            )


class _Pack:
    """Writes the rows. It plans them only once it has to, and so not for a pack that is complete."""

    def __init__(self, sources: Sources, job: Job, planner: Planner) -> None:
        self._sources, self._job, self._planner = sources, job, planner
        self._length: int = job.settings["length"]

    def write(self, folder: Folder) -> bool:
        """Does this process's share. Returns whether the pack is finished."""
        finished = folder.claim.finished
        count = finished.packing.rows if finished and finished.packing else self._examples.counts["rows"]
        if not count:
            raise Error(
                f"nothing is left of {self._sources.opened[0].folder} to pack: no chat has "
                + ("a whole answer within" if self._job.settings["too_long"] == "cut" else "at most")
                + f" {self._length:,} tokens"
            )
        step = self._job.shard_size // self._length
        if count > step * MOST_SHARDS:
            raise Error(f"a pack has at most {step * MOST_SHARDS:,} rows of this length, not {count:,}")
        units = [
            ShardUnit(
                n,
                len(rows),
                f"rows-{n:05}",
                rows,
                "rows-",
                range(n, n + 1),
                origins=self._sources.have_origins,
            )
            for n, rows in enumerate(in_steps(range(count), step))
        ]
        writing.write_units(folder, units, self._task, self._planner, "packing", "rows")
        return folder.finish(units, self._manifest, self._sources.tokenizer_files) is not None

    def _task(self) -> RowWriter:
        return RowWriter(self._examples, self._sources.to_copy(self._job.dtype, self._planner), self._job)

    @cached_property
    def _examples(self) -> DocumentList:
        (listed,), _ = Lister(self._sources).run(self._planner)
        deck = Deck.of(listed, (self._job.settings["seed"], 0))
        (order,) = shuffle(self._planner, "documents", [deck], [deck.tokens])
        fitter = Fitter(order.dealt, self._sources.tokens(self._job.dtype), self._job)
        return self._planner.run("fitting rows", fitter, [list(pools_of(order.dealt, self._length))])[0]

    def _manifest(self, receipts: list[Receipt]) -> Manifest:
        counts = self._examples.counts
        reasons = {
            "cut": f"chats cut after their last whole turn within {self._length:,} tokens",
            "dropped": f"chats of over {self._length:,} tokens dropped",
        }
        if self._job.settings["too_long"] == "cut":
            reasons["dropped"] += ", since no whole turn fits"
        left_out = [
            LeftOut(0, reason, counts[name], counts[f"{name} tokens"])
            for name, reason in reasons.items()
            if counts[name]
        ]
        has_pieces = counts["cut"] or counts["split"] or pieces_in(self._sources.manifests[0]) != "none"
        shards = [shard for receipt in receipts for shard in receipt.shards]
        packing = Packing(self._length, counts["rows"], counts["cut"], counts["dropped"])
        pieces: Literal["any", "none"] = "any" if has_pieces else "none"
        return writing.manifest_of(self._job, self._sources, shards, left_out, pieces, packing=packing)
