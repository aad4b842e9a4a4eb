"""Finding a field in a record, and the message for a record or a table that lacks it."""

from collections.abc import Sequence
from typing import Any

from bytemill.errors import Error, option

_MOST_LISTED = 30


def field_of(record: dict[str, Any], field: str) -> Any:
    """`field` is a key, or else keys with dots between them."""
    keys, value = [field] if field in record else field.split("."), record
    for depth, key in enumerate(keys):
        if not isinstance(value, dict) or key not in value:
            raise Error(missing_field(keys, depth, list(value) if isinstance(value, dict) else []))
        value = value[key]
    return value


def missing_field(keys: Sequence[str], depth: int, present: Sequence[str]) -> str:
    """`keys` is the path that was asked for, and `present` is what stands in place of `keys[depth]`."""
    names = [repr(".".join([*keys[:depth], name])[:80]) for name in present[:_MOST_LISTED]]
    listed = ", ".join([*names, "..."] if len(present) > _MOST_LISTED else names) or "none"
    return f"no field {'.'.join(keys)!r}; fields present: {listed} (choose one with {option('field')})"
