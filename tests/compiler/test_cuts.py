"""The worked example at the head of compiler/cuts.py. tests/properties/test_cuts.py tries random patterns."""

import numpy as np
import pytest

from bytemill.compiler.automaton import build_automaton
from bytemill.compiler.cuts import _judge
from bytemill.patterns import parse
from bytemill.spec import Pattern, Split


@pytest.mark.parametrize(
    ("place", "is_cut"), [("o w", True), ("lo ", False), (" wo", False), ("\nxy", False)]
)
def test_the_worked_example(place, is_cut):
    pattern = Pattern(r" ?[a-z]+|\s+(?!\S)|\s+", "tiktoken")
    automaton = build_automaton(parse(pattern))
    verdict = _judge(Split(pattern), automaton.searches(), np.arange(automaton.partition.size))
    a, b, c = automaton.partition.of(np.array(list(map(ord, place))))
    assert verdict.cuts[a, b, c] == is_cut
