"""Plain records that cost almost nothing to define, for what a load from the cache needs.

The libraries' records are slow to define. With a NamedTuple in place of each of these, importing bytemill and
loading GPT-2 from the cache took 22.0 ms instead of 20.0, once NumPy was imported.
"""

from typing import TYPE_CHECKING, ClassVar, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options):
        return lambda kind: kind


# Every subclass, by its `kind_name`.
KINDS: "dict[str, type[Record]]" = {}


def kind_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


@dataclass_transform(frozen_default=True)
class Record:
    """Its fields are those that its own class annotates. A value in the class is the field's default."""

    field_names: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        cls.field_names = cls.__match_args__ = tuple(cls.__annotations__)  # type: ignore[attr-defined, misc]
        KINDS[kind_name(cls)] = cls

    def __init__(self, *values: object, **named: object) -> None:
        names = self.field_names
        if named or len(values) != len(names):
            rest = names[len(values) :]
            required = {name for name in rest if not hasattr(self, name)}
            if len(values) > len(names) or not required <= named.keys() <= set(rest):
                given = f"{len(values)} values and {tuple(named)}"
                raise TypeError(f"{type(self).__name__} has the fields {names}, not {given}")
        vars(self).update(zip(names, values, strict=False), **named)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


_Kind = TypeVar("_Kind", bound=Record)


def replace(record: _Kind, **changes: object) -> _Kind:
    return type(record)(**(vars(record) | changes))
