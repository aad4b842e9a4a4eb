"""Every cut that the rules report, early or late, leaves the pieces of tokenizers as they are."""

import numpy as np
from tokenizers import Regex, pre_tokenizers

from bytemill.compiler.pipeline import compile_pipeline
from bytemill.compiler.plan import Plan
from bytemill.spec import Pattern, Split
from tests.properties.search import seeds

ATOMS = ["a", "b", "[ab]", " ", r"\s", r"\.", r"[^\sa]", "[^ab1]", r"\d", r"\n", r"\S"]
REPEATS = ["", "", "+", "+", "?", "*", "{1,2}", "+?"]
BEHAVIOURS = ["isolated"] * 4 + ["removed", "merged_with_previous", "merged_with_next", "contiguous"]


def random_split(rng):
    def branch():
        items = [rng.choice(ATOMS) + rng.choice(REPEATS) for _ in range(rng.randrange(3))]
        items.insert(rng.randint(0, len(items)), rng.choice(ATOMS) + rng.choice(["", "+"]))
        return "".join(items) + rng.choice(["", "", "", r"(?!\S)", "(?=a)"])

    branches = [branch() for _ in range(rng.randint(1, 4))] + rng.choice([[], [r"\s+", r"\S"]])
    return Split(Pattern("|".join(branches), "tokenizers"), rng.choice(BEHAVIOURS), rng.random() < 0.2)


def test_cuts_of_random_chains_of_splits():
    checked = {"early": 0, "late": 0}
    for seed, rng in seeds(120):
        splits = [random_split(rng) for _ in range(rng.choice([1, 1, 2]))]
        rules = np.frombuffer(compile_pipeline(Plan(steps=tuple(splits))).cuts, np.uint8)
        if not len(rules):
            continue
        tables, late = rules[:768].reshape(3, 256), rules[768]
        reference = pre_tokenizers.Sequence(
            [pre_tokenizers.Split(Regex(each.pattern.source), each.behavior, each.invert) for each in splits]
        )
        for _ in range(25):
            text = "".join(rng.choices("aab  .\n1-é", k=12)).encode()
            data = np.frombuffer(text + b"\xff", np.uint8)
            hits = tables[0][data[:-2]] & tables[1][data[1:-1]] & tables[2][data[2:]]
            cuts = {"early": np.flatnonzero(hits & ~late) + 1, "late": np.flatnonzero(hits & late) + 2}
            bounds = sorted({0, len(text), *cuts["early"].tolist(), *cuts["late"].tolist()})
            segments = [text[start:end].decode() for start, end in zip(bounds, bounds[1:], strict=False)]
            pieces = [piece for segment in segments for piece, _ in reference.pre_tokenize_str(segment)]
            assert pieces == [piece for piece, _ in reference.pre_tokenize_str(text.decode())], (seed, text)
            for kind, places in cuts.items():
                checked[kind] += len(places)
    assert checked["early"] > 6000 and checked["late"] > 600, checked
