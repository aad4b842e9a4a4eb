"""`train` and `tally`."""

import logging
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Literal, overload

from msgspec import structs

from bytemill import formats, vocabulary
from bytemill.errors import Error, UnsupportedError, option
from bytemill.formats.sources import local_files
from bytemill.jobs.runner import Placement
from bytemill.patterns import resolve, translate
from bytemill.runtime.engine import thread_count
from bytemill.spec import Pattern, Roles, Spec
from bytemill.storage.guard import refuse_inputs
from bytemill.storage.places import Place, locate
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.loading import load
from bytemill.training.bpe import merger as merging
from bytemill.training.bpe.origins import FromBytes, FromTokenizer, Origin
from bytemill.training.budget import Budget
from bytemill.training.own_files import input_paths, keep_aside, without_own_files
from bytemill.training.tallies.census import Census
from bytemill.training.tallies.counter import Counting
from bytemill.training.tallies.file import Tally, save_tally
from bytemill.training.tallies.sources import Source, Sources, Totalling, listed
from bytemill.training.tallies.spills import stored
from bytemill.vocabulary import NO_TOKEN

_Path = str | os.PathLike[str]
_log = logging.getLogger("bytemill")


class _Default(str):
    """Tells the default pattern, which a tally or a tokenizer overrides, from "gpt4" given by the caller."""


DEFAULT_PATTERN = _Default("gpt4")


class EmptyCorpusError(Error):
    def __str__(self) -> str:
        return "the corpus is empty: it holds no text that the pattern matches"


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
    checkpoint: _Path | None = None,
    unit_size: int | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Tokenizer | list[Tokenizer]:
    """Train a tokenizer of `vocab_size` ids in all, or one for each of several sizes.

    `documents` is a `Corpus`, any iterable of `str` or `bytes`, a `Tally`, or a list of corpora and tallies
    with optional `weights`. docs/training.md describes the options. What a run leaves out, and why it stops
    early, goes to the logger "bytemill".
    """
    sources, budget = listed(documents), Budget.of(memory)
    origin = _origin(sources, pattern, special_tokens, extend, ties)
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
    stage = merging.Merging(
        budget, max(sizes), ties, min_count, min_pair_count, max_token_length, thread_count(threads)
    )
    roles = _checked(Roles(bos, eos, pad, None, chat_template), origin)

    with _naming_the_file():
        folder = None if checkpoint is None else locate(checkpoint).absolute()
        sources = [without_own_files(source, folder) for source in sources]
        totalling = _totalling(sources, weights, origin, budget, folder, unit_size, threads, progress)
        census = Census()
        counts = stored(
            census.watch(totalling.run(Placement()) or ()), budget.finished_tally, totalling.counting.folder
        )
    if not census.pieces():
        raise EmptyCorpusError
    least = stage.threshold(census, totalling.header.unit)
    start = origin.start(counts, least, min(sizes) - origin.fixed_ids)
    taken = len(start.spellings) + len(origin.splitting.special_tokens)
    merger = stage.load(counts, census.cells(least), least, totalling.header.unit, start, max(sizes) - taken)
    del counts, start
    merges = merging.run(merger, max(sizes) - taken, progress)
    del merger
    if taken + len(merges) < max(sizes):
        reached = f"{taken + len(merges):,} of {max(sizes):,}"
        _log.warning("training stopped at %s tokens: no pair is left to merge", reached)
    tokenizers = [Tokenizer(_with_roles(origin.finish(merges[: size - taken]), roles)) for size in sizes]
    return tokenizers if isinstance(vocab_size, Iterable) else tokenizers[0]


def tally(
    documents: Sources,
    output: _Path,
    *,
    pattern: str = DEFAULT_PATTERN,
    special_tokens: Iterable[str] = (),
    weights: Sequence[float] | None = None,
    extend: object = None,
    memory: int | str | None = None,
    checkpoint: _Path | None = None,
    unit_size: int | None = None,
    threads: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> Tally | None:
    """Count the pieces of `documents`, or add up tallies, and save the result as the file `output`.

    The options are those of `train`. A file at `output` that is no tally is kept in replaced-1/ beside it.
    Returns None only to a rank that finishes before the others.
    """
    sources, budget, path = listed(documents), Budget.of(memory), locate(output)
    origin = _origin(sources, pattern, special_tokens, extend, "ids")
    placement = Placement(rank, world_size, ray)
    shared = checkpoint is None and placement != Placement()
    folder = None if checkpoint is None else locate(checkpoint).absolute()
    if shared:
        folder = (path.parent / f"{path.name}.parts").absolute()
    with _naming_the_file():
        if path.is_dir():
            raise Error(f"{path} is a folder: a tally is one file")
        sources = [without_own_files(source, folder, path) for source in sources]
        refuse_inputs([path], chain(input_paths(sources), local_files(extend)))
        totalling = _totalling(sources, weights, origin, budget, folder, unit_size, threads, progress)
        if (stream := totalling.run(placement)) is None:
            return None
        if (first := next(stream, None)) is None:
            raise EmptyCorpusError
        keep_aside(path)
        save_tally(path, totalling.header, chain([first], stream))
        # With several ranks the parts stay, since another rank may still be adding them up.
        if shared and totalling.checkpoint and (world_size or 1) == 1:
            totalling.checkpoint.remove()
    return Tally(path)


def why_not_saved(extended: Spec) -> str | None:
    """Only a tokenizer.json can hold new merges, so a tokenizer that has none cannot be saved with them."""
    try:
        formats.to_json(extended)
    except UnsupportedError as error:
        return f"{error}. Extend the model's tokenizer.json"
    return None


def _origin(
    sources: list[Source], pattern: str | Pattern, special_tokens: Iterable[str], extend: object, ties: str
) -> Origin:
    if isinstance(special_tokens, str | bytes):
        raise TypeError("special_tokens takes a list of strings, not one string")
    tallies = [source for source in sources if isinstance(source, Tally)]
    tokens = tuple(special_tokens) or (tallies[0].special_tokens if tallies else ())
    vocabulary.special_tokens_at((token, 0) for token in tokens)
    if extend is not None:
        if pattern is not DEFAULT_PATTERN:
            raise Error(
                f"{option('pattern')} cannot be given with {option('extend')}: the tokenizer has its own"
            )
        if ties == "huggingface":
            raise Error(f"{option('ties', ties)} numbers the bytes anew, which {option('extend')} cannot do")
        return FromTokenizer(load(extend).spec, tokens)
    if pattern is DEFAULT_PATTERN and tallies and tallies[0].pattern:
        pattern = Pattern(tallies[0].pattern, "tiktoken")
    if isinstance(pattern, str):
        pattern = resolve(str(pattern))
    translate(pattern, "tokenizers")  # What could not be saved is refused before the work.
    return FromBytes(pattern, tokens, ties)


def _totalling(
    sources: list[Source],
    weights: Sequence[float] | None,
    origin: Origin,
    budget: Budget,
    folder: Place | None,
    unit_size: int | None,
    threads: int | None,
    progress: Progress,
) -> Totalling:
    spills = folder if isinstance(folder, Path) else None
    totalling = Totalling(sources, weights, Counting(origin.splitting, budget, spills), threads, progress)
    if folder:
        totalling.keep_in(folder, unit_size)
    elif unit_size is not None:
        raise Error(f"{option('unit_size')} applies only with a checkpoint, ranks or Ray")
    return totalling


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


@contextmanager
def _naming_the_file() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise Error(f"{error.filename}: {error.strerror}") from None
