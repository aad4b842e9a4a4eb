"""The message for a record or a table that lacks the field that was asked for."""

from collections.abc import Sequence

from bytemill.errors import option

_MOST_LISTED = 30


def missing_field(keys: Sequence[str], depth: int, present: Sequence[str]) -> str:
    """`keys` is the path that was asked for, and `present` is what stands in place of `keys[depth]`."""
    names = [repr(".".join([*keys[:depth], name])[:80]) for name in present[:_MOST_LISTED]]
    listed = ", ".join(names + ["..."] * (len(present) > _MOST_LISTED)) or "none"
    return f"no field {'.'.join(keys)!r}; fields present: {listed} (choose one with {option('field')})"
