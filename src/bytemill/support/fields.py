"""Finding a field in a record, and the message for a record or a table that lacks it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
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


def names_in(field: str) -> list[str]:
    """Returns the names that the option `field` may stand for: itself, and then any between its commas."""
    if "," not in field or "=" in field:  # With "=" it is a mapping for chats.
        return [field]
    return [field, *filter(None, map(str.strip, field.split(",")))]


def chosen_field(record: Mapping[str, Any], field: str) -> str:
    """Returns the first of the field's names under which a record has something other than null."""
    for name in names_in(field) if "," in field else ():
        with suppress(Error):
            if field_of(dict(record), name) is not None:
                return name
    return field


def names_to_keep(keep: str | Iterable[str]) -> list[str]:
    """Checks the option `keep`. A string may have several names between commas."""
    names = [name.strip() for name in keep.split(",")] if isinstance(keep, str) else list(keep)
    for name in names:
        if not (isinstance(name, str) and name and name.isprintable()):
            raise Error(f"{option('keep')} takes the names of fields, such as score,meta.url, not {name!r}")
    return list(dict.fromkeys(names))


def missing_field(keys: Sequence[str], depth: int, present: Sequence[str]) -> str:
    """`keys` is the path that was asked for, and `present` is what stands in place of `keys[depth]`."""
    names = [repr(".".join([*keys[:depth], name])[:80]) for name in present[:_MOST_LISTED]]
    listed = ", ".join([*names, "..."] if len(present) > _MOST_LISTED else names) or "none"
    return f"no field {'.'.join(keys)!r}; fields present: {listed} (choose one with {option('field')})"
