"""`train`: from documents or tallies to a tokenizer."""

import logging
import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal, overload

from msgspec import structs

from bytemill.errors import Error, option
from bytemill.runtime.engine import thread_count
from bytemill.spec import Pattern, Roles, Spec
from bytemill.storage.places import locate
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.loading import load
from bytemill.training.bpe.extending import FromTokenizer, why_not_saved, with_named_tokens
from bytemill.training.bpe.merger import MergeStage
from bytemill.training.bpe.parity import Parity
from bytemill.training.budget import Budget
from bytemill.training.like.origin import Like
from bytemill.training.recipes import names_of, origin_of
from bytemill.training.tallies.sources import Source, Sources, listed, without_output
from bytemill.training.tallies.total import Total
from bytemill.training.vocabularies import most_tokens, vocabularies
from bytemill.vocabulary import NO_TOKEN

_log = logging.getLogger("bytemill")


@overload
def train(documents: Sources | None = None, vocab_size: int | None = None, **options: Any) -> Tokenizer: ...
@overload
def train(documents: Sources, vocab_size: Sequence[int], **options: Any) -> list[Tokenizer]: ...
def train(  # type: ignore[misc]
    documents: Sources | None = None,
    vocab_size: int | Sequence[int] | None = None,
    *,
    model: Literal["bpe", "sentencepiece", "unigram", "wordpiece"] = "bpe",
    like: object = None,
    superwords: int = 0,
    parity: Sequence[float] | Sequence[Source] | None = None,
    shared_merges: int = 0,
    parity_window: int | None = None,
    pattern: str | Pattern | None = None,
    special_tokens: Iterable[str] = (),
    ties: Literal["ids", "huggingface", "bytes"] = "ids",
    weights: Sequence[float] | None = None,
    temperature: float | None = None,
    min_count: int = 1,
    min_pair_count: int = 1,
    max_token_length: int | None = None,
    extend: object = None,
    scripts: Iterable[str] | None = None,
    bos: str | None = None,
    eos: str | None = None,
    pad: str | None = None,
    chat_template: str | None = None,
    memory: int | str | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    unit_size: int | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Tokenizer | list[Tokenizer]:
    """Train a tokenizer of `vocab_size` ids in all, or one for each of several sizes.

    `documents` is a `Corpus`, any iterable of `str` or `bytes`, a `Tally`, or a list of such sources.
    `pattern` is by default the first tally's, or "gpt4"; docs/training.md describes all the options. What a
    run leaves out, and why it stops early, goes to the logger "bytemill". If a run fails once the text is
    counted, the error says where the tally is kept.

    With `extend`, new tokens follow those of that tokenizer. With `scripts` too, such as `["Cyrillic"]`, none
    of them can occur in a text that has none of those scripts. Without `documents`, only `special_tokens`
    are added.
    """
    if extend is not None and (documents is None or (isinstance(documents, list | tuple) and not documents)):
        need_text = {"like": like, "superwords": superwords, "parity": parity, "scripts": scripts}
        need_text |= {"model": model != "bpe", "pattern": pattern, "weights": weights}
        if name := next((name for name, value in need_text.items() if value), None):
            raise Error(f"{option(name)} cannot be given without a corpus")
        return _with_names(extend, special_tokens, vocab_size, Roles(bos, eos, pad, None, chat_template))
    if documents is None or vocab_size is None:
        raise Error(
            f"training needs a corpus and {option('vocab_size')}. Only {option('extend')} does without both, "
            f"to add {option('special_tokens', flag='--special')}"
        )
    sources, budget = listed(documents), Budget.of(memory)
    origin = origin_of(
        sources,
        pattern=pattern,
        special_tokens=special_tokens,
        extend=extend,
        like=like,
        model=model,
        superwords=bool(superwords),
        ties=ties,
        parity=parity is not None,
        scripts=scripts,
        chat_template=chat_template,
    )
    sizes = [
        operator.index(size) for size in (vocab_size if isinstance(vocab_size, Iterable) else [vocab_size])
    ]
    _check_sizes(sizes, origin.fixed_ids, operator.index(superwords))
    turns = Parity.of(parity, len(sources), shared_merges, parity_window)
    stage = MergeStage(
        budget,
        most_tokens(origin, max(sizes)),
        min_count,
        min_pair_count,
        max_token_length,
        seed,
        turns,
        thread_count(threads),
        progress,
    )
    if min_count > 1 and isinstance(origin, Like) and origin.splitting.has_sentences:
        raise Error(
            f"{option('min_count')} would leave out nearly all of the text, since this tokenizer does not "
            f"split it into words. With {option('memory')}, training uses a sample that fits"
        )
    roles = _checked(Roles(bos, eos, pad, None, chat_template), origin.names)
    folder = None if checkpoint is None else locate(checkpoint)
    counting = origin.splitting, budget, threads, progress
    total = Total(
        without_output(sources, folder), weights, *counting, temperature=temperature, apart=bool(turns)
    )
    total.check(folder, unit_size)
    _tell_of(origin)

    parallel = Total(turns.texts, None, *counting, apart=True).tallies() if turns and turns.texts else []
    counts = total.tallies(folder, unit_size)
    with total.kept_on_failure([each.blocks for each in counts]):
        specs = vocabularies(origin, stage, counts, parallel, sizes, superwords)
    del counts, parallel
    if (reached := specs[max(sizes)].vocab_size) < max(sizes):
        _log.warning(
            "training stopped at %s tokens: no pair is left to merge", f"{reached:,} of {max(sizes):,}"
        )
    if isinstance(origin, FromTokenizer):
        for size in sorted(specs):
            origin.report(specs[size])
    starts_with_bos = model in ("sentencepiece", "unigram")
    tokenizers = [Tokenizer(_with_roles(specs[size], roles, starts_with_bos)) for size in sizes]
    return tokenizers if isinstance(vocab_size, Iterable) else tokenizers[0]


def plain_run(origin: Like, texts: Iterable[bytes], size: int, min_pair_count: int) -> Spec:
    """Train with no further option, no check of the size, and no word in the log."""
    budget = Budget.of(None)
    stage = MergeStage(budget, size, 1, min_pair_count, None, 0, None, thread_count(None), silent)
    counts = Total([texts], None, origin.splitting, budget, None, silent).tallies()
    return vocabularies(origin, stage, counts, [], [size])[size]


def _with_names(
    extend: object, names: Iterable[str], vocab_size: int | Sequence[int] | None, roles: Roles
) -> Tokenizer | list[Tokenizer]:
    """Extend a tokenizer of any kind by named tokens alone."""
    if not (names := names_of(names)):
        raise Error(f"{option('extend')} needs a corpus, or {option('special_tokens', flag='--special')}")
    spec = with_named_tokens(load(extend).spec, names)
    sizes = list(vocab_size) if isinstance(vocab_size, Iterable) else [vocab_size]
    if any(size not in (None, spec.vocab_size) for size in sizes):
        raise Error(
            f"without a corpus the tokenizer gets {spec.vocab_size:,} ids: leave out {option('vocab_size')}, "
            "or give a corpus to learn more tokens from"
        )
    roles = _checked(roles, tuple(token.content for token in spec.added_tokens))
    tokenizer = Tokenizer(_with_roles(spec, roles, starts_with_bos=False))
    return [tokenizer for _ in sizes] if isinstance(vocab_size, Iterable) else tokenizer


def _check_sizes(sizes: list[int], fixed_ids: int, superwords: int) -> None:
    for size in sizes or [0]:
        if not fixed_ids <= size < NO_TOKEN:
            raise Error(
                f"{option('vocab_size')} must be from {fixed_ids:,}, for the tokens that the vocabulary "
                f"starts with, to {NO_TOKEN - 1:,}, not {size:,}"
            )
        if not 0 <= superwords <= size - fixed_ids:
            raise Error(
                f"{option('superwords')} must be from 0 to {size - fixed_ids:,}, which is all the merges of "
                f"{size:,} tokens, not {superwords:,}"
            )


def _tell_of(origin: object) -> None:
    """Log what the user may not expect of the result."""
    if isinstance(origin, FromTokenizer) and (cause := why_not_saved(origin.base)):
        _log.warning("the extended tokenizer can be used and pickled, but not saved: %s", cause)
    if isinstance(origin, Like) and (dropped := origin.layout.dropped):
        which = f"{len(dropped):,} added tokens, such as {dropped[0].content!r}, are not special"
        unless = f"unless {option('special_tokens', flag='--special')} names them"
        _log.info("%s", Error(f"{which} and in no chat template: they go with the old vocabulary, {unless}"))


def _checked(roles: Roles, names: tuple[str, ...]) -> Roles:
    for name in ("bos", "eos", "pad"):
        if (token := getattr(roles, name)) not in (None, *names):
            raise Error(
                f"{option(name)} is {token!r}, but must be one of the special tokens: "
                f"add it with {option('special_tokens', flag='--special')}"
            )
    return roles


def _with_roles(spec: Spec, roles: Roles, starts_with_bos: bool) -> Spec:
    given = {name: value for name, value in structs.asdict(roles).items() if value is not None}
    if starts_with_bos and roles.bos:
        spec = structs.replace(spec, before=tuple(t.id for t in spec.added_tokens if t.content == roles.bos))
    return structs.replace(spec, roles=structs.replace(spec.roles, **given))
