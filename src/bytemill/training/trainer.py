"""`train`: from documents or tallies to a tokenizer."""

import logging
import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal, overload

from msgspec import structs

from bytemill.errors import Error, option
from bytemill.jobs.runner import Placement
from bytemill.runtime.engine import thread_count
from bytemill.spec import Pattern, Roles, Spec
from bytemill.storage.places import locate
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer import Tokenizer
from bytemill.training.bpe.merger import MergeStage, choose_merges
from bytemill.training.bpe.origins import DEFAULT_PATTERN, Origin, origin_of, why_not_saved
from bytemill.training.budget import Budget
from bytemill.training.tallies.census import Census
from bytemill.training.tallies.pruning import Pruning
from bytemill.training.tallies.sources import Sources, listed, without_output
from bytemill.training.tallies.spills import stored
from bytemill.training.tallies.total import Total
from bytemill.vocabulary import NO_TOKEN

_log = logging.getLogger("bytemill")


@overload
def train(documents: Sources, vocab_size: int, **options: Any) -> Tokenizer: ...
@overload
def train(documents: Sources, vocab_size: Sequence[int], **options: Any) -> list[Tokenizer]: ...
def train(  # type: ignore[misc]
    documents: Sources,
    vocab_size: int | Sequence[int],
    *,
    pattern: str | Pattern = DEFAULT_PATTERN,
    special_tokens: Iterable[str] = (),
    ties: Literal["ids", "huggingface", "bytes"] = "ids",
    weights: Sequence[float] | None = None,
    min_count: int = 1,
    min_pair_count: int = 1,
    max_token_length: int | None = None,
    extend: object = None,
    bos: str | None = None,
    eos: str | None = None,
    pad: str | None = None,
    chat_template: str | None = None,
    memory: int | str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    unit_size: int | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Tokenizer | list[Tokenizer]:
    """Train a tokenizer of `vocab_size` ids in all, or one for each of several sizes.

    `documents` is a `Corpus`, any iterable of `str` or `bytes`, a `Tally`, or a list of corpora and tallies
    with optional `weights`. docs/training.md describes the options. What a run leaves out, and why it stops
    early, goes to the logger "bytemill". If a run fails once the text is counted, the error says where the
    tally is kept.
    """
    sources, budget = listed(documents), Budget.of(memory)
    origin = origin_of(sources, pattern, special_tokens, extend, ties)
    if isinstance(steps := origin.splitting.steps, Spec) and (cause := why_not_saved(steps)):
        _log.warning("the extended tokenizer can be used and pickled, but not saved: %s", cause)
    sizes = [
        operator.index(size) for size in (vocab_size if isinstance(vocab_size, Iterable) else [vocab_size])
    ]
    for size in sizes or [0]:
        if not origin.fixed_ids <= size < NO_TOKEN:
            kept = "the 256 bytes" if extend is None else "the tokenizer's ids"
            raise Error(
                f"{option('vocab_size')} must be from {origin.fixed_ids:,}, for {kept} and the special "
                f"tokens, to {NO_TOKEN - 1:,}, not {size:,}"
            )
    stage = MergeStage(budget, max(sizes), ties, min_pair_count, max_token_length, thread_count(threads))
    pruning = Pruning(min_count, budget, stage.footprint)
    roles = _checked(Roles(bos, eos, pad, None, chat_template), origin)

    folder = None if checkpoint is None else locate(checkpoint)
    total = Total(without_output(sources, folder), weights, origin.splitting, budget, threads, progress)
    census = Census()
    with total.counted(folder, unit_size, Placement()) as stream:
        counts = stored(census.watch(stream or ()), budget.finished_tally, total.spill_folder)
    with total.kept_on_failure(counts):
        least = pruning.least_count(census, total.header.unit)
        start = origin.start(counts, least, min(sizes) - origin.fixed_ids)
        taken = len(start.spellings) + len(origin.splitting.special_tokens)
        merger = stage.load(counts, census.cells(least), least, total.header.unit, start, max(sizes) - taken)
        del start
        merges = choose_merges(merger, max(sizes) - taken, progress)
    del counts, merger
    if taken + len(merges) < max(sizes):
        reached = f"{taken + len(merges):,} of {max(sizes):,}"
        _log.warning("training stopped at %s tokens: no pair is left to merge", reached)
    tokenizers = [Tokenizer(_with_roles(origin.finish(merges[: size - taken]), roles)) for size in sizes]
    return tokenizers if isinstance(vocab_size, Iterable) else tokenizers[0]


def _checked(roles: Roles, origin: Origin) -> Roles:
    steps = origin.splitting.steps
    added = [token.content for token in steps.added_tokens] if isinstance(steps, Spec) else []
    for name in ("bos", "eos", "pad"):
        if (token := getattr(roles, name)) not in (None, *origin.splitting.special_tokens, *added):
            raise Error(
                f"{option(name)} is {token!r}, but must be one of the special tokens: "
                f"add it with {option('special_tokens', flag='--special')}"
            )
    return roles


def _with_roles(spec: Spec, roles: Roles) -> Spec:
    given = {name: value for name, value in structs.asdict(roles).items() if value is not None}
    return structs.replace(spec, roles=structs.replace(spec.roles, **given))
