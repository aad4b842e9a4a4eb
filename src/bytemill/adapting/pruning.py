"""`prune`: a smaller vocabulary, without the tokens that a corpus needs least.

This is pruning by leaves (Purason and others, 2025). A leaf is a token that no other is built from. The
rarest leaf goes, its uses pass to its parts, and those may then be leaves. So every token that stays can
still be made.
"""

import heapq
import operator

import numpy as np

from bytemill.adapting.parts import parts_of
from bytemill.comparison.reading import Reading
from bytemill.corpus import Corpus, Documents
from bytemill.errors import Error, option
from bytemill.formats.extras import Extras, named_tokens, under_own_class
from bytemill.formats.renumbering import ids_around_texts, with_only
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.loading import load
from bytemill.tokenizer.reachability import fallback_ids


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
    parts = parts_of(spec)
    fixed, new = set[int](), named | parts.needed
    while new:
        fixed |= new
        new = {part for id in new for part in parts.built_from(id)} - fixed
    if not len(fixed) <= vocab_size <= len(ids):
        raise Error(
            f"{option('vocab_size')} must be from {len(fixed):,}, for the added tokens and those that spell "
            f"all text, to {len(ids):,}, which is all the tokens, not {vocab_size:,}"
        )

    uses = _uses(loaded, corpus, threads, progress)
    size, unreachable = spec.vocab_size, parts.unreachable
    # How many tokens are built from each. One that is fixed has one more, and so never becomes a leaf.
    holding = np.bincount(np.append(parts.halves, np.fromiter(fixed, np.uint32)), minlength=size)
    holders = holding.tolist()

    def turn(id: int) -> int:
        """Of equally rare tokens, an unreachable one goes first, and then the one that was learned last."""
        return (2 * uses[id] + (id not in unreachable)) * size + size - 1 - id

    leaves = list(map(turn, ids.intersection(np.flatnonzero(holding == 0).tolist())))
    heapq.heapify(leaves)
    while len(ids) > vocab_size:
        id = size - 1 - leaves[0] % size
        if heapq.heappop(leaves) < turn(id):  # It has taken over the uses of another since it was queued.
            heapq.heappush(leaves, turn(id))
            continue
        ids.remove(id)
        for part in parts.respelled(id, ids) if uses[id] else ():
            uses[part] += uses[id]
        for part in parts.built_from(id):
            holders[part] -= 1
            if not holders[part]:
                heapq.heappush(leaves, turn(part))
    return Tokenizer(under_own_class(with_only(spec, ids)))


def _named_ids(tokenizer: Tokenizer) -> set[int]:
    """Returns the ids that the tokenizer's settings name."""
    spec = tokenizer.spec
    ids: set[int | None] = {*(token.id for token in spec.added_tokens), *fallback_ids(spec.model)}
    ids |= {*ids_around_texts(spec), spec.model.unknown, (Extras.of(spec).padding or {}).get("pad_id")}
    ids |= {tokenizer.token_id(token) for token in named_tokens(spec).values()}
    return {id for id in ids if id is not None and id < spec.vocab_size}


def _uses(tokenizer: Tokenizer, corpus: Documents, threads: int | None, progress: Progress) -> list[int]:
    """Counts each id in the corpus. As in training, text that spells a special token is that token."""
    if isinstance(corpus, Corpus):
        corpus = corpus.with_special_tokens(tokenizer.special_tokens)
    reading, uses = (
        Reading("the corpus", corpus, [tokenizer.dropping()]),
        np.zeros(tokenizer.vocab_size, np.int64),
    )
    reading.encode(progress, threads, allow_special=True, uses=[uses])
    if not reading.bytes:
        raise Error("the corpus is empty: it holds no text")
    return list(uses.tolist())
