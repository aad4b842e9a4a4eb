"""Every cut that the rules report, early or late, leaves the pieces of tokenizers as they are."""

from collections import Counter

import numpy as np
import pytest
from tokenizers import Regex, pre_tokenizers

from bytemill.compiler.pipeline import compile_pipeline
from bytemill.compiler.plan import Plan
from bytemill.errors import Error
from bytemill.spec import Pattern, Split
from tests.properties.search import seeds

ATOMS = ["a", "b", "[ab]", " ", r"\s", r"\.", r"[^\sa]", "[^ab1]", r"\d", r"\n", r"\S"]
REPEATS = ["", "", "+", "+", "?", "*", "{1,2}", "+?"]
BEHAVIOURS = ["isolated"] * 4 + ["removed", "merged_with_previous", "merged_with_next", "contiguous"]
# What only the backtracking matcher can run.
# fmt: off
HARD = [
    r"\b", r"\B", "^", "$", r"\A", "(?<=a)", r"(?<!\s)", "(?<=ab)", r"(?<![ab]\.)", r"(?<=^|\s)",
    r"(?<=\b\S)", r"(?<=a\B)", r"(?<=1 ?)", r"(?<=\.a+)", "(?=ab)", r"(?!\s\S)", r"(?=a*(?:\s|\z))",
    r"(?=(?:\d\d)*(?!\d))", r"(?=.(?<=1.))", "(?>a|ab)", r"(?>\s*\S?)", "(?:a*b?)+", r"(?:\d?)*",
    r"(?<g>[^\s1])\k<g>", r"(?<g>\S)(?!\k<g>)", r"(?<g>[ab]+)\.?\k<g>", r"(?<g>a?)b\k<g>", r"a*",
]
# fmt: on


def random_split(rng, hard):
    def branch():
        items = [rng.choice(ATOMS) + rng.choice(REPEATS) for _ in range(rng.randrange(3))]
        items.insert(rng.randint(0, len(items)), rng.choice(ATOMS) + rng.choice(["", "+"]))
        if hard and rng.random() < 0.6:
            items.insert(rng.randint(0, len(items)), rng.choice(HARD))
        if hard and rng.random() < 0.1:
            items = rng.choices(HARD, k=rng.randint(1, 2))
        return "".join(items) + rng.choice(["", "", "", r"(?!\S)", "(?=a)"])

    branches = [branch() for _ in range(rng.randint(1, 4))] + rng.choice([[], [r"\s+", r"\S"]])
    return Split(Pattern("|".join(branches), "tokenizers"), rng.choice(BEHAVIOURS), rng.random() < 0.2)


@pytest.mark.parametrize(("hard", "early", "late_ones"), [(False, 6000, 600), (True, 6000, 400)])
def test_cuts_of_random_chains_of_splits(hard, early, late_ones):
    checked = Counter()
    for seed, rng in seeds(120):
        splits = [random_split(rng, hard) for _ in range(rng.choice([1, 1, 2]))]
        try:
            rules = np.frombuffer(compile_pipeline(Plan(steps=tuple(splits))).cuts, np.uint8)
        except Error:
            assert hard
            continue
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
            whole = [piece for piece, _ in reference.pre_tokenize_str(text.decode())]
            assert pieces == whole, (seed, splits, text)
            for kind, places in cuts.items():
                checked[kind] += len(places)
    assert checked["early"] > early and checked["late"] > late_ones, checked
