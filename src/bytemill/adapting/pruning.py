"""`prune`: a smaller vocabulary, without the tokens that a corpus needs least.

This is pruning by leaves (Purason and others, 2025). A leaf is a token that no other is built from. The
rarest leaf goes, its uses pass to its parts, and those may then be leaves. So every token that stays can
still be made.
"""

import heapq
import operator
from collections import Counter
from itertools import chain

import numpy as np

from bytemill.adapting.parts import Parts, parts_of
from bytemill.comparison.reading import Reading
from bytemill.corpus import Corpus, Documents
from bytemill.errors import Error, option
from bytemill.formats.extras import Extras, named_tokens, under_own_class
from bytemill.formats.renumbering import ids_around_texts, with_only
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.loading import load
from bytemill.tokenizer.reachability import fallback_ids, unreachable_ids


def prune(
    tokenizer: object,
    corpus: Documents,
    vocab_size: int,
    *,
    threads: int | None = None,
    progress: Progress = silent,
) -> Tokenizer:
    """Returns a tokenizer of exactly `vocab_size` ids, which keeps the tokens that `corpus` uses most.

    `tokenizer` is a `Tokenizer` or whatever `load` takes, with a BPE, WordPiece or Unigram model. Added
    tokens stay, and so does every token without which some text could no longer be spelled. The tokens keep
    their order but not their ids, so a model needs `resize`.
    """
    loaded, vocab_size = load(tokenizer), operator.index(vocab_size)
    spec = loaded.spec
    named = _named_ids(loaded)
    ids = named.union(np.flatnonzero(np.diff(spec.model.bounds)).tolist())
    unreachable = set(unreachable_ids(spec))
    parts = parts_of(spec, unreachable)
    fixed = _with_their_parts(named | parts.needed, parts)
    if not len(fixed) <= vocab_size <= len(ids):
        raise Error(
            f"{option('vocab_size')} must be from {len(fixed):,}, for the added tokens and those that spell "
            f"all text, to {len(ids):,}, which is all the tokens, not {vocab_size:,}"
        )

    uses = _uses(loaded, corpus, threads, progress)
    holders = Counter(chain.from_iterable(map(parts.built_from, ids)))

    def turn(id: int) -> tuple[int, bool, int]:
        """Of equally rare tokens, an unreachable one goes first, and then the one that was learned last."""
        return uses[id], id not in unreachable, -id

    leaves = [turn(id) for id in ids - fixed - holders.keys()]
    heapq.heapify(leaves)
    while len(ids) > vocab_size:
        count, _, id = heapq.heappop(leaves)
        id = -id
        if count < uses[id]:  # It has taken over the uses of another since it was queued.
            heapq.heappush(leaves, turn(id))
            continue
        ids.remove(id)
        for part in parts.respelled(id, ids) if count else ():
            uses[part] += count
        for part in parts.built_from(id):
            holders[part] -= 1
            if not holders[part] and part not in fixed:
                heapq.heappush(leaves, turn(part))
    return Tokenizer(under_own_class(with_only(spec, ids)))


def _named_ids(tokenizer: Tokenizer) -> set[int]:
    """Returns the ids that the tokenizer's settings name."""
    spec = tokenizer.spec
    ids: set[int | None] = {*(token.id for token in spec.added_tokens), *fallback_ids(spec.model)}
    ids |= {*ids_around_texts(spec), spec.model.unknown, (Extras.of(spec).padding or {}).get("pad_id")}
    ids |= {tokenizer.token_id(token) for token in named_tokens(spec).values()}
    return {id for id in ids if id is not None and id < spec.vocab_size}


def _with_their_parts(ids: set[int], parts: Parts) -> set[int]:
    found, new = set(ids), ids
    while new := {part for id in new for part in parts.built_from(id)} - found:
        found |= new
    return found


def _uses(tokenizer: Tokenizer, corpus: Documents, threads: int | None, progress: Progress) -> list[int]:
    """Counts each id in the corpus. As in training, text that spells a special token is that token."""
    if isinstance(corpus, Corpus):
        corpus = corpus.with_special_tokens(tokenizer.special_tokens)
    reading, uses = Reading("the corpus", corpus, [tokenizer]), np.zeros(tokenizer.vocab_size, np.int64)
    reading.encode(progress, threads, allow_special=True, uses=[uses])
    if not reading.bytes:
        raise Error("the corpus is empty: it holds no text")
    return list(uses.tolist())
