"""A tokenizer as the cache holds it. Encoding needs only its tables, so msgspec is imported on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bytemill.compiler.tables import Tables
from bytemill.runtime import store
from bytemill.support.records import Record

if TYPE_CHECKING:
    from bytemill.spec import Spec


class StoredSpec(Record):
    """A Spec that is not yet decoded, and the one part of it that encoding needs."""

    data: bytes  # MessagePack, in which the model's arrays are empty
    arrays: Sequence[tuple[str, bytes]]
    special_tokens: Sequence[tuple[str, int]]

    @staticmethod
    def of(spec: "Spec") -> "StoredSpec":
        from msgspec import msgpack, structs

        arrays = spec.model.arrays()
        rest = structs.replace(spec, model=structs.replace(spec.model, **dict.fromkeys(arrays, b"")))
        return StoredSpec(msgpack.encode(rest), [*arrays.items()], [*special_tokens_of(spec).items()])

    def decode(self) -> "Spec":
        from msgspec import msgpack, structs

        from bytemill.spec import Spec

        rest = msgpack.decode(self.data, type=Spec)
        arrays = {name: bytes(array) for name, array in self.arrays}
        return structs.replace(rest, model=structs.replace(rest.model, **arrays))


class Reading(Record):
    """What was read from a tokenizer's files."""

    spec: StoredSpec
    cautions: Sequence[str]  # so that a load from the cache warns as the first one did
    # The tables have a file of their own, named after the Spec, so that an unpickled tokenizer finds them.
    tables_name: str


# A tokenizer's Spec, its tables, and what to warn of.
Loaded = tuple["Spec | StoredSpec", Tables, Sequence[str]]


def from_cache(name: str | None) -> Loaded | None:
    reading = store.read(name, Reading) if name else None
    if reading is None or (tables := store.read(reading.tables_name, Tables)) is None:
        return None
    return reading.spec, tables, reading.cautions


def special_tokens_of(spec: "Spec | StoredSpec") -> dict[str, int]:
    if isinstance(spec, StoredSpec):
        return dict(spec.special_tokens)
    from bytemill.spec import Spec

    if not isinstance(spec, Spec):
        raise TypeError("a Tokenizer is made by bytemill.load or bytemill.train")
    return {token.content: token.id for token in spec.added_tokens if token.special}


def tables_of(spec: "Spec") -> Tables:
    """Returns the cache's tables for an equal tokenizer, or else new ones, which are not stored."""
    if tables := store.read(store.name_of_tables(spec), Tables):
        return tables
    from bytemill.runtime.compiling import compile_spec

    return compile_spec(spec)
