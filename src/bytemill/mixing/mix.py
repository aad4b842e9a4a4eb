"""A training set, and a validation set apart from it, drawn from corpora that are already encoded."""

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from bytemill.errors import Error, option
from bytemill.jobs.runner import Placement
from bytemill.mixing import layout, settings, splits, writing
from bytemill.mixing.filters import Filters
from bytemill.mixing.lists import DocumentList, planning
from bytemill.mixing.naming import Names
from bytemill.mixing.order import shuffle
from bytemill.mixing.settings import Recipe
from bytemill.mixing.sources import Sources, pieces_in
from bytemill.mixing.stream import Overhang, Stream
from bytemill.shards import reader_needs
from bytemill.shards.claim import Discards, Mode, everything_in
from bytemill.shards.folder import Folder, discard, holding
from bytemill.shards.formats import FORMATS
from bytemill.shards.manifest import FILTERS, Job, LeftOut, Manifest, Pieces, read_manifest
from bytemill.shards.reader import open_shards
from bytemill.shards.receipts import Receipt
from bytemill.storage import places
from bytemill.storage.names import MANIFEST
from bytemill.storage.places import Location, Place, locate, remote_errors
from bytemill.storage.record import unfinished_jobs
from bytemill.support.progress import Progress, silent

if TYPE_CHECKING:
    from bytemill.corpus import Documents
    from bytemill.tokenizer import Tokenizer

# Whole documents may put a source off its weight by this share of a split, or by this many tokens.
_TOLERATED_SHARE, _TOLERATED_TOKENS = 0.02, 1 << 15


@remote_errors()
def mix_shards(
    sources: Sequence[Location] | Mapping[str, Location],
    output: Location,
    *,
    weights: Sequence[float] | Mapping[str, float] | None = None,
    where: str | Mapping[str, str] | Sequence[str | None] | None = None,
    dedup: bool = False,
    decontaminate: "Documents | None" = None,
    tokens: int | None = None,
    validation_tokens: int = 0,
    holdout: float | str | None = None,
    holdout_by: Literal["ids", "text"] = "ids",
    tokenizer: "Tokenizer | None" = None,
    seed: int = 0,
    format: str | None = None,
    shard_size: int | None = None,
    shards: int | None = None,
    dtype: str | None = None,
    tokenizer_name: str | None = None,
    mix_templates: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> dict[str, Manifest] | None:
    """Writes `output/train` and, if asked for, `output/validation`, or goes on where that was stopped.

    The arguments are the options of `bytemill mix`. A mapping gives the sources names, which are otherwise
    those of their folders. `weights` and `where` go by name, or in order; one condition is for every source.
    `decontaminate` is a `Corpus` or any texts. Returns the manifests by the splits' names, or None to a
    rank that finishes while others still have work to do.
    """
    placement = Placement(rank, world_size, ray)
    placement.refuse_to_overwrite(overwrite)
    # NumPy's integers become Python's, which a manifest can hold.
    tokens, shard_size, shards = (n if n is None else operator.index(n) for n in (tokens, shard_size, shards))
    fraction = None if holdout is None else splits.as_fraction(holdout)
    validation_tokens, seed = operator.index(validation_tokens), operator.index(seed)
    names = Names(sources)
    weights, conditions = names.weights(weights), names.conditions(where)
    recipe = Recipe(weights, tokens, validation_tokens, fraction, seed, shard_size, shards, holdout_by)
    place = locate(output).absolute() if ray else locate(output)
    opened = list(map(open_shards, names.locations))
    settings.check_sources(opened, conditions, place)
    if not mix_templates:
        settings.check_templates(opened)
    drawn = Sources(opened)
    filters = Filters(drawn, recipe, conditions, bool(dedup), decontaminate, tokenizer)
    more = filters.settings | ({"names": names.names} if names.are_given else {})
    job = settings.describe_job(drawn, recipe, format, dtype, more)
    reader_needs.refuse_misreading(job, tokenizer_name)
    whole_only = settings.check_whole(opened, recipe, job)
    default_name = reader_needs.name_of_copy(drawn.keeper.folder) if drawn.keeper.manifest.tokenizer else None
    name = reader_needs.choose_tokenizer_name(job, tokenizer_name, [s.folder for s in opened], default_name)

    with ExitStack() as stack:
        folders = _claim(stack, place, job, recipe.has_validation, placement, name, overwrite)
        with planning(folders["train"].claim, placement, threads, progress) as planner:
            if not _Mix(drawn, job, planner, recipe, filters, whole_only).write(folders):
                return None
        manifests = {split: read_manifest(place / split) for split in folders}
    writing.report_left_out(manifests["train"])
    return manifests


def _claim(
    stack: ExitStack,
    place: Place,
    job: Job,
    has_validation: bool,
    placement: Placement,
    tokenizer_name: str,
    overwrite: bool,
) -> dict[str, Folder]:
    """Takes the splits' folders, and returns them in the order in which they are written.

    All of an earlier mix goes at once, when this one has its first shard. So no split of one mix ever stands
    beside a split of another, which could hold the same documents.
    """
    stack.enter_context(holding(place, job, placement))
    if (place / MANIFEST).exists() or unfinished_jobs(place):
        raise Error(f"{place} holds the output of another job; choose another folder")
    training, validating = place / "train", place / "validation"
    lock = stack.enter_context(holding(training, job, placement))
    claim = writing.claim(training, job, overwrite)
    if has_validation:
        first_lock = stack.enter_context(holding(validating, job, placement))
        first = writing.claim(validating, job, overwrite)
        also = None if first.mode is Mode.REPAIR else _deletion(training, claim.discards)
        return {
            "validation": stack.enter_context(Folder(first, first_lock, placement, tokenizer_name, also)),
            "train": stack.enter_context(Folder(claim, lock, placement, tokenizer_name)),
        }
    if earlier := everything_in(validating):
        if not overwrite:
            advice = f"choose another folder, or remove that with {option('overwrite', True)}"
            raise Error(f"{validating} holds the output of another job; {advice}")
        stack.callback(places.remove_empty_folder, validating)
        stack.enter_context(holding(validating, job, placement))
    also = _deletion(validating, earlier)
    return {"train": stack.enter_context(Folder(claim, lock, placement, tokenizer_name, also))}


def _deletion(place: Place, discards: Discards | None) -> Callable[[], None] | None:
    return partial(discard, place, discards) if discards else None


class _Split(NamedTuple):
    stream: Stream
    shard_sizes: list[int]
    left_out: Sequence[LeftOut] = ()
    unused: Sequence[LeftOut] = ()
    report: DocumentList | None = None


@dataclass
class _Mix(writing.Copier):
    recipe: Recipe
    filters: Filters
    whole_only: bool

    def write(self, folders: dict[str, Folder]) -> bool:
        """Does this process's share. Returns whether the mix is finished."""
        unfinished = []
        for name, folder in folders.items():
            finished = folder.claim.finished
            sizes = [shard.tokens for shard in finished.shards] if finished else self._plan[name].shard_sizes
            units = layout.units_of(name, sizes)
            self.write_units(folder, units, partial(self._task, name), f"writing {name}", "tokens")
            manifest = partial(self._manifest, name)
            unfinished.append(partial(folder.finish, units, manifest, self.sources.tokenizer_files))
            # The training split is finished last, since the lists lie in its work folder.
            while unfinished and unfinished[0]():
                unfinished.pop(0)
        return not unfinished

    def _task(self, name: str) -> layout.SplitWriter:
        return layout.SplitWriter(self._plan[name].stream, self.tokens, self._plan[name].report)

    def _manifest(self, name: str, receipts: list[Receipt]) -> Manifest:
        stream, _, left_out, unused, _ = self._plan[name]
        pieces: Pieces = "last" if stream.cuts_last else "none"
        if not self.whole_only and any(pieces_in(each) != "none" for each in self.sources.manifests):
            pieces = "any"
        more = {"input_tokens": tuple(stream.input_tokens), "unused": tuple(unused) or None}
        return self.manifest(receipts, left_out, pieces, **more)

    @cached_property
    def _plan(self) -> dict[str, _Split]:
        sources, recipe, planner, seed = self.sources, self.recipe, self.planner, self.recipe.seed
        lists, left_out, report = self.filters.run(planner, self.whole_only)
        if recipe.holdout:
            parted = splits.by_hash(planner, lists, recipe.holdout, seed)
        elif recipe.validation_tokens:
            sizes = [manifest.tokens for manifest in sources.manifests]
            for each in left_out:
                if each.reason in FILTERS:
                    sizes[each.input] -= each.tokens
            quotas = splits.apportion(recipe.validation_tokens, recipe.shares or sizes)
            parted = splits.by_size(planner, sources, lists, quotas, seed)
            self._check_weights(parted.validation, "validation_tokens")
        else:
            parted = splits.Parted(None, splits.decks_of(lists, seed))

        quotas = splits.training_quotas(sources, parted.training, recipe.shares, recipe.tokens)
        layout.check_count(self.job, sum(quotas), recipe.shards)
        sees_documents = FORMATS[self.job.format].has_documents
        overhangs = [
            Overhang.LEAVE if manifest.has_masks or sees_documents else Overhang.CUT
            for manifest in sources.manifests
        ]
        stream = Stream(shuffle(planner, "train", parted.training, quotas), quotas, overhangs, seed)
        if not stream.tokens:
            first = "chat" if sources.have_masks else "document"
            raise Error(f"the train split, of {sum(quotas):,} tokens, is too small for its first {first}")
        self._check_weights(stream, "tokens")
        sizes = layout.shard_sizes(self.job, stream, recipe.shards)
        unused = splits.unused(parted.training, stream)
        plan = {"train": _Split(stream, sizes, [*left_out, *parted.left_out], unused, report)}
        if held := parted.validation:
            plan["validation"] = _Split(held, layout.shard_sizes(self.job, held, None))
        return plan

    def _check_weights(self, stream: Stream | None, size_option: str) -> None:
        """Raises an error if documents are so long that a split would be far off the weights asked for."""
        if stream is None or self.recipe.weights is None:
            return
        for source, quota, given in zip(self.sources.opened, stream.quotas, stream.input_tokens, strict=True):
            share = quota / sum(stream.quotas)
            if abs(given - share * stream.tokens) > max(_TOLERATED_SHARE * stream.tokens, _TOLERATED_TOKENS):
                raise Error(
                    f"{source.folder} would give {given / stream.tokens:.1%} of {stream.tokens:,} tokens, "
                    f"not {share:.1%}, since some documents are so long; raise {option(size_option)}, or "
                    f"encode long files with a {option('separator')}"
                )
