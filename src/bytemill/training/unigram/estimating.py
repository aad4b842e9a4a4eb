"""Choosing a Unigram model's tokens among candidates, and their scores.

The candidates are those that the merger makes, more of them than will stay. Expectation-maximization
estimates their probabilities, and each round removes those that add least to the likelihood of the text.
"""

import numpy as np
from numpy.typing import NDArray

from bytemill import vocabulary
from bytemill.runtime import training as kernels
from bytemill.support.progress import Progress
from bytemill.training.bpe.merger import Pieces

# More candidates fit the training text better and other text worse. With 3 in place of 1.5, held-out text
# took 1.5% to 8% more tokens.
CANDIDATES_PER_TOKEN = 1.5
_KEPT_IN_A_ROUND = 0.8
_STEPS_IN_A_ROUND = 2
# A token's first use is no sign that other text has it, and is not counted. What is left is at least this.
_LEAST_USE = 0.01
# Scores are multiples of this, so that their sums are exact in sentencepiece's 32 bits as in tokenizers' 64.
# Both then break every tie alike.
_SCORE_STEP = 1 / 16


def estimate(
    candidates: list[bytes], byte_level: bool, pieces: Pieces, count: int, threads: int, progress: Progress
) -> tuple[list[bytes], NDArray[np.float64]]:
    """Returns up to `count` of the candidates, the likeliest first, and their scores.

    The candidates begin with the letters of `pieces.start`, which all stay. An empty one is not used.
    """
    [source] = pieces.sources
    lattice = kernels.Lattice(*vocabulary.flatten(candidates), byte_level, pieces.cells, threads)
    for block in source.blocks:
        lattice.add(block, min(source.least, 2**64 - 1))
    # Where weights make an occurrence count less than 1, that is one use. Otherwise no token might have any.
    one_use = min(source.unit, source.census.smallest_count())
    alive = np.array(list(map(bool, candidates)))
    surplus = max(0, (left := int(alive.sum())) - count)
    probabilities = alive / left
    while True:
        progress("choosing", surplus - max(0, left - count), surplus, "tokens")
        for _ in range(_STEPS_IN_A_ROUND):
            uses = np.frombuffer(lattice.expect(probabilities)) / one_use
            smoothed = np.maximum(uses - 1, _LEAST_USE) * alive
            probabilities = smoothed / smoothed.sum()
        if left <= count:
            break
        others = np.frombuffer(lattice.second_best(probabilities))
        removable = np.flatnonzero(alive)
        removable = removable[removable >= len(pieces.start.spellings)]
        losses = smoothed[removable] * np.log(probabilities[removable] / others[removable])
        removed = left - max(count, int(left * _KEPT_IN_A_ROUND))
        alive[removable[np.argsort(losses, kind="stable")[:removed]]] = False
        probabilities, left = probabilities * alive, left - removed
    order = np.argsort(-probabilities, kind="stable")[:left]
    scores = np.minimum(np.round(np.log(probabilities[order]) / _SCORE_STEP), -1) * _SCORE_STEP
    return [candidates[id] for id in order], scores
