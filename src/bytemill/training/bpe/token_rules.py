"""Rules that forbid new tokens. The merger passes over a pair unless every rule allows its token."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

State = TypeVar("State", bound=Hashable)


class TokenRule(Struct, frozen=True):
    """kernels/train/token_rule.hpp says what each field means."""

    by_character: bool
    classes: NDArray[np.uint8]
    next: NDArray[np.uint16]
    allowed: NDArray[np.uint8]


def token_rule(
    classes: NDArray[np.uint8],
    start: State,
    step: Callable[[State, int], State | None],
    allowed: Callable[[State], bool] = lambda state: True,
    *,
    by_character: bool = False,
) -> TokenRule:
    """Builds a rule that reads a token from left to right, by its bytes or, if it is UTF-8, its characters.

    `classes` gives each byte or code point a class, and those past its end have the last one. `step` takes a
    state and the next letter's class to the next state, or to None if the token is forbidden whatever
    follows. `allowed` judges the state in which the token ends. This allows at most two spaces:

        token_rule(is_space, 0, lambda seen, space: seen + space if seen + space <= 2 else None)
    """
    columns, states, numbers = range(int(classes.max()) + 1), [start], {start: 1}
    table = [0 for _ in columns]
    for state in states:  # The list grows while it is read.
        for column in columns:
            if (following := step(state, column)) is not None and following not in numbers:
                states.append(following)
                numbers[following] = len(states)
            table.append(0 if following is None else numbers[following])
    ends = np.array([False, *map(allowed, states)], np.uint8)
    return TokenRule(by_character, classes, np.array(table, np.uint16), ends)


def at_most(letters: int, *, by_character: bool) -> TokenRule:
    """Returns the rule that forbids a token of more letters."""
    one_class = np.zeros(1, np.uint8)
    return token_rule(
        one_class, 0, lambda seen, _: seen + 1 if seen < letters else None, by_character=by_character
    )
