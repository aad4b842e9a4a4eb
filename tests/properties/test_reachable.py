"""The merges that the compiler keeps are those that end the merging of their own token's text."""

import random

import numpy as np
import pytest

from bytemill import vocabulary
from bytemill.spec import Bpe


def last_merge(token, ranks):
    symbols, last = list(token), None
    while found := [
        (ranks[pair], at) for at, pair in enumerate(zip(symbols, symbols[1:], strict=False)) if pair in ranks
    ]:
        at = min(found)[1]
        last = symbols[at], symbols[at + 1]
        symbols[at : at + 2] = ["".join(last)]
    return last if len(symbols) == 1 else None


@pytest.mark.parametrize("order", ["as made", "by length", "with ties", "one moved", "shuffled"])
def test_against_merging_each_token(order):
    for seed in range(150):
        rng = random.Random(seed)
        tokens = list("abé"[: rng.randint(1, 3)])
        for _ in range(rng.randint(1, 40)):
            if len(token := rng.choice(tokens) + rng.choice(tokens)) < 12 and token not in tokens:
                tokens.append(token)
        splits = [(token[:at], token[at:]) for token in tokens for at in range(1, len(token))]
        pairs = [pair for pair in splits if {*pair} <= {*tokens} and rng.random() < 0.9]
        if order in ("by length", "with ties"):
            pairs.sort(key=lambda pair: (len("".join(pair)), rng.random()))
        elif order == "shuffled":
            rng.shuffle(pairs)
        elif order == "one moved" and pairs:
            pairs.insert(0, pairs.pop(rng.randrange(len(pairs))))
        steps = [rng.random() < 0.4 if order == "with ties" else 1 for _ in pairs]
        ranks = dict(zip(pairs, np.cumsum(steps).tolist(), strict=True))

        rows = {pair: [*map(tokens.index, (*pair, "".join(pair))), rank] for pair, rank in ranks.items()}
        data, bounds = vocabulary.flatten([token.encode() for token in tokens])
        model = Bpe(data, bounds.tobytes(), np.array([*rows.values()], np.uint32).tobytes(), False)
        expected = [row for pair, row in rows.items() if last_merge("".join(pair), ranks) == pair]
        assert vocabulary.reachable_merges(model).tolist() == expected, seed
