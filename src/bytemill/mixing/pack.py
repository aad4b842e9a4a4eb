"""Encoded documents, shuffled and packed into rows of one length.

A packed folder is a folder of shards whose documents lie row by row, with one more file beside each shard
that says where each row ends. No padding is stored: the loader adds it.
"""

import operator
from functools import cached_property
from typing import Literal

from bytemill.errors import Error, option
from bytemill.jobs.runner import Placement
from bytemill.mixing import writing
from bytemill.mixing.listing import Lister
from bytemill.mixing.lists import DocumentList, in_steps, planning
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

    with holding(place, job, placement) as lock:
        _refuse_a_mix(place)
        claim = writing.claim(place, job, overwrite)
        with (
            Folder(claim, lock, placement) as folder,
            planning(claim, placement, threads, progress) as planner,
        ):
            if not _Pack(sources, job, planner).write(folder):
                return None
        manifest = read_manifest(place)
    writing.report_left_out(manifest)
    return manifest


def _describe_job(sources: Sources, length: int, seed: int, too_long: str, parquet: bool) -> Job:
    (given,) = sources.manifests
    settings = {"length": length, "seed": seed, "too_long": too_long, "parquet": parquet}
    carried = ("bos_id", "contents", "pad_id", "keep")
    settings |= {name: given.settings[name] for name in carried if name in given.settings}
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


class _Pack(writing.Copier):
    def write(self, folder: Folder) -> bool:
        """Does this process's share. Returns whether the pack is finished."""
        finished, length = folder.claim.finished, self.job.settings["length"]
        count = finished.packing.rows if finished and finished.packing else self._examples.counts["rows"]
        if not count:
            fits = "a whole answer within" if self.job.settings["too_long"] == "cut" else "at most"
            source = self.sources.opened[0].folder
            raise Error(f"nothing is left of {source} to pack: no chat has {fits} {length:,} tokens")
        step = self.job.shard_size // length
        if count > step * MOST_SHARDS:
            raise Error(f"a pack has at most {step * MOST_SHARDS:,} rows of this length, not {count:,}")
        units = [
            ShardUnit(n, len(rows), f"rows-{n:05}", rows, "rows-", range(n, n + 1))
            for n, rows in enumerate(in_steps(range(count), step))
        ]
        self.write_units(
            folder, units, lambda: RowWriter(self._examples, self.tokens, self.job), "packing", "rows"
        )
        return folder.finish(units, self._manifest, self.sources.tokenizer_files) is not None

    @cached_property
    def _examples(self) -> DocumentList:
        (listed,), _ = Lister(self.sources).run(self.planner)
        deck = Deck.of(listed, (self.job.settings["seed"], 0))
        (order,) = shuffle(self.planner, "documents", [deck], [deck.tokens])
        fitter = Fitter(order.dealt, self.sources.tokens(self.job.dtype), self.job)
        pools = list(pools_of(order.dealt, self.job.settings["length"]))
        return self.planner.run("fitting rows", fitter, [pools])[0]

    def _manifest(self, receipts: list[Receipt]) -> Manifest:
        counts, length = self._examples.counts, self.job.settings["length"]
        reasons = {
            "cut": f"chats cut after their last whole turn within {length:,} tokens",
            "dropped": f"chats of over {length:,} tokens dropped",
        }
        if self.job.settings["too_long"] == "cut":
            reasons["dropped"] += ", since no whole turn fits"
        left_out = [
            LeftOut(0, reason, counts[name], counts[f"{name} tokens"])
            for name, reason in reasons.items()
            if counts[name]
        ]
        has_pieces = counts["cut"] or counts["split"] or pieces_in(self.sources.manifests[0]) != "none"
        packing = Packing(length, counts["rows"], counts["cut"], counts["dropped"])
        return self.manifest(receipts, left_out, "any" if has_pieces else "none", packing=packing)
