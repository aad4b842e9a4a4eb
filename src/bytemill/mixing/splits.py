"""Which documents are for validation and which for training, and how much each source gives to each.

No document is on both sides, nor is any copy of one: copies have the same hash, in whichever source they lie.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.jobs.runner import Worker
from bytemill.mixing.lists import DECIDING_HASH, HASH, DocumentList, ListUnit, Planner, in_steps
from bytemill.mixing.order import Deck, among, shuffle
from bytemill.mixing.sources import Sources
from bytemill.mixing.stream import Overhang, Stream
from bytemill.shards.manifest import LeftOut

_UNIT = 1 << 19  # documents
Choice = Callable[[Offsets], NDArray[np.bool_]]


def as_fraction(holdout: float | str) -> float:
    """Reads 0.005, "0.005" or "0.5%"."""
    text = str(holdout).strip()
    try:
        fraction = Fraction(str(float(text.removesuffix("%")))) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = Fraction(0)
    if not 0 < fraction < 1:
        raise Error(
            f"{option('holdout')} takes a fraction between 0 and 1, such as 0.005 or 0.5%, not {text}"
        )
    return float(fraction)


def apportion(total: int, shares: Sequence[Fraction | int]) -> list[int]:
    """Returns whole numbers that add up to `total`, none of them above its exact share rounded up."""
    whole = sum(shares)
    return [int(b - a) for a, b in pairwise(total * s // whole for s in accumulate([0, *shares]))]


def choose(planner: Planner, name: str, lists: Sequence[DocumentList], choice: Choice) -> list[DocumentList]:
    """Returns the lists with only the rows for which `choice` is true."""
    groups = [in_steps(range(listed.documents), _UNIT) for listed in lists]
    return planner.run(f"finding {name} documents", partial(_chosen, lists, choice), groups)


def _chosen(lists: Sequence[DocumentList], choice: Choice, unit: ListUnit, _: Worker) -> Iterator[Offsets]:
    rows = lists[unit.group].rows_of(unit.documents)
    yield rows.compress(choice(rows), axis=0)


def _is_on_side(fraction: float, held: bool, rows: Offsets) -> NDArray[np.bool_]:
    """A document is held out if its hash is below `fraction * 2^64`. This rule may never change."""
    below = rows[:, DECIDING_HASH].view(np.uint64) < np.uint64(int(fraction * 2**64))
    return below if held else ~below


@dataclass(frozen=True)
class Parted:
    """A validation split, if there is one, and what it leaves of each source to train on."""

    validation: Stream | None
    training: list[Deck]
    left_out: Sequence[LeftOut] = ()


def decks_of(lists: Sequence[DocumentList], seed: int) -> list[Deck]:
    return [Deck.of(listed, (seed, number)) for number, listed in enumerate(lists)]


def by_hash(planner: Planner, lists: Sequence[DocumentList], fraction: float, seed: int) -> Parted:
    """Holds out a fraction of the documents by their hashes, and so the same ones in every mix."""
    held = choose(planner, "held-out", lists, partial(_is_on_side, fraction, True))
    kept = choose(planner, "training", lists, partial(_is_on_side, fraction, False))
    quotas = [listed.tokens for listed in held]
    if not any(quotas) or not any(listed.tokens for listed in kept):
        which = "every" if any(quotas) else "no"
        raise Error(f"{option('holdout', fraction)} holds out {which} document of these sources")
    orders = shuffle(planner, "validation", decks_of(held, seed), quotas)
    return Parted(Stream(orders, quotas, [Overhang.KEEP] * len(lists), seed), decks_of(kept, seed))


def by_size(
    planner: Planner, sources: Sources, lists: Sequence[DocumentList], quotas: Sequence[int], seed: int
) -> Parted:
    """Holds out the documents that each source's shuffle puts first, and leaves their copies out of training.

    They stay whole, since the rest of a document that was cut could be used on neither side.
    """
    for source, listed, quota in zip(sources.opened, lists, quotas, strict=True):
        if quota and quota >= listed.tokens:
            raise Error(
                f"{option('validation_tokens')} takes {quota:,} tokens from {source.folder}, "
                f"which has only {listed.tokens:,}"
            )
    orders = shuffle(planner, "validation", decks_of(lists, seed), quotas)
    overhangs = [Overhang.LEAVE if each.has_masks else Overhang.KEEP for each in sources.manifests]
    validation = Stream(orders, quotas, overhangs, seed)
    if not validation.tokens:
        raise Error(f"the validation split, of {sum(quotas):,} tokens, is too small for its first chat")
    parts = [
        np.unique(order.dealt.rows_of(some)[:, HASH])
        for order, count in zip(orders, validation.input_documents, strict=True)
        for some in in_steps(range(count), _UNIT)
    ]
    hashes = np.unique(np.concatenate(parts))
    decks, left_out = [], []
    for number, alike in enumerate(choose(planner, "copied", lists, partial(among, hashes))):
        listed, taken = lists[number], validation.input_documents[number]
        documents, tokens = listed.documents - alike.documents, listed.tokens - alike.tokens
        copies = alike.documents - taken
        decks.append(Deck(listed, (seed, number), documents, tokens, taken, hashes if copies else None))
        if copies:
            lost = alike.tokens - validation.input_tokens[number]
            left_out.append(LeftOut(number, "copy of a validation document", copies, lost))
    return Parted(validation, decks, left_out)


def training_quotas(
    sources: Sources, decks: Sequence[Deck], weights: Sequence[Fraction] | None, tokens: int | None
) -> list[int]:
    """Returns each source's tokens in training. Unless `tokens` is given, none has to repeat."""
    shares = weights or [Fraction(deck.tokens) for deck in decks]
    for source, deck, share in zip(sources.opened, decks, shares, strict=True):
        if not deck.tokens and (share or not any(shares)):
            raise Error(f"no document of {source.folder} is left to train on")
    if tokens is None:
        pairs = zip(decks, shares, strict=True)
        tokens = math.floor(sum(shares) * min(deck.tokens / share for deck, share in pairs if share))
    quotas = apportion(tokens, shares)
    for source, deck, quota in zip(sources.opened, decks, quotas, strict=True):
        if quota > deck.tokens:
            logging.getLogger("bytemill").warning(
                "%s is repeated: %.2f epochs", source.folder, quota / deck.tokens
            )
    return quotas


def unused(decks: Sequence[Deck], stream: Stream) -> list[LeftOut]:
    """Returns what training could have drawn from each source, and did not."""
    drawn = zip(decks, stream.input_documents, stream.input_tokens, strict=True)
    return [
        LeftOut(number, "unused", deck.documents - documents, deck.tokens - tokens)
        for number, (deck, documents, tokens) in enumerate(drawn)
        if tokens < deck.tokens
    ]
