"""From tallies to a vocabulary of each size. Each is the one that a run for that size alone would give."""

from dataclasses import replace

from bytemill.spec import Spec
from bytemill.training.bpe.merger import MergeStage, Pieces
from bytemill.training.bpe.origins import FromBytes, Merges, Origin
from bytemill.training.bpe.superwords import SecondStage
from bytemill.training.like.origin import Like
from bytemill.training.tallies import sentences
from bytemill.training.tallies.census import Counts
from bytemill.training.unigram.estimating import CANDIDATES_PER_TOKEN, estimate
from bytemill.vocabulary import NO_TOKEN


def most_tokens(origin: Origin, size: int) -> int:
    """Returns how many tokens the merger makes on the way to a vocabulary of `size`."""
    is_unigram = isinstance(origin, Like) and origin.is_unigram
    return min(int(CANDIDATES_PER_TOKEN * size), NO_TOKEN - 1) if is_unigram else size


def vocabularies(
    origin: Origin,
    stage: MergeStage,
    sources: list[Counts],
    parallel: list[Counts],
    sizes: list[int],
    superwords: int = 0,
) -> dict[int, Spec]:
    if superwords and isinstance(origin, FromBytes):
        return _with_superwords(origin, stage, sources[0], sizes, superwords)
    specs: dict[int, Spec] = {}
    while left := sorted(set(sizes) - set(specs)):
        pieces = stage.pieces(origin, sources, parallel, left[0])
        start, alike = pieces.start, left[:1] if pieces.start.is_cramped else left
        merges = stage.merges(pieces, max(0, most_tokens(origin, alike[-1]) - start.taken))
        for size in alike:
            made = start.within(most_tokens(origin, size), merges)
            if isinstance(origin, Like) and origin.is_unigram:
                specs[size] = _unigram(origin, stage, pieces, made, size)
            else:
                specs[size] = origin.finish(made)
    return specs


def _unigram(origin: Like, stage: MergeStage, pieces: Pieces, merges: Merges, size: int) -> Spec:
    kept = len(origin.layout.ids)
    candidates = [b""] * kept + origin.tokens_after(merges)[kept:]
    found = estimate(candidates, origin.byte_level, pieces, size - kept, stage.threads, stage.progress)
    return origin.finish_unigram(*found)


def _with_superwords(
    origin: FromBytes, stage: MergeStage, counts: Counts, sizes: list[int], superwords: int
) -> dict[int, Spec]:
    words, longer = sentences.apart(counts)
    pieces = stage.pieces(origin, [words], [], max(sizes))
    first = stage.merges(pieces, max(sizes) - superwords - origin.fixed_ids)
    specs, joining = {}, replace(stage, name="joining words", min_count=1)
    for size in sorted(set(sizes)):
        second = SecondStage(origin, pieces.start.within(size - superwords, first), stage.threads)
        specs[size] = second.finish(joining.merges(joining.pieces(second, [longer], [], size), superwords))
    return specs
