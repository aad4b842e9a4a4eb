"""Plain records that cost almost nothing to define.

Importing msgspec, or defining a few dozen dataclasses, takes about as long as a whole load from the cache. So
what such a load needs is made of these.
"""

from typing import TYPE_CHECKING, ClassVar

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
        vars(self).update(zip(self.field_names, values, strict=False), **named)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
        )
