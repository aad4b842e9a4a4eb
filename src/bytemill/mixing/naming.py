"""The names of a mix's sources, and options that have a value for each."""

from collections.abc import Mapping, Sequence
from typing import TypeVar, cast

from bytemill.errors import Error, option
from bytemill.storage import places
from bytemill.storage.places import Location
from bytemill.storage.urls import public_name

Value = TypeVar("Value")


class Names:
    """A source goes by the name that it was given, or else by its path, or the last part of that."""

    def __init__(self, sources: Sequence[Location] | Mapping[str, Location]) -> None:
        if places.is_location(sources):
            sources = [cast(Location, sources)]
        self.are_given = isinstance(sources, Mapping)
        self.locations = list(sources.values() if isinstance(sources, Mapping) else sources)
        self.names = [public_name(str(name)) for name in sources]
        self._folders = [places.locate(location).absolute().name for location in self.locations]

    def find(self, name: str, keyword: str) -> int:
        """Returns the number of the source that an option names."""
        wanted = public_name(str(name)).rstrip("/")
        found = [number for number, own in enumerate(self.names) if own.rstrip("/") == wanted]
        found = found or [number for number, own in enumerate(self._folders) if own == wanted]
        if len(found) > 1:
            raise Error(
                f"{option(keyword)}: several sources are called {name!r}; give each a name of its own"
            )
        if not found:
            raise Error(f"{option(keyword)}: no source is called {name!r}; they are {', '.join(self.names)}")
        return found[0]

    def in_order(self, values: Mapping[str, Value], keyword: str) -> list[Value | None]:
        """Returns the value of each source, or None for one that is not named."""
        found: dict[int, Value] = {}
        for name, value in values.items():
            if (number := self.find(name, keyword)) in found:
                raise Error(f"{option(keyword)} names {self.names[number]} twice")
            found[number] = value
        return [found.get(number) for number in range(len(self.names))]

    def weights(self, weights: Sequence[float] | Mapping[str, float] | None) -> Sequence[float] | None:
        if not isinstance(weights, Mapping):
            return weights
        listed = self.in_order(weights, "weights")
        if None in listed:
            raise Error(f"{option('weights')} has none for {self.names[listed.index(None)]}; it may be 0")
        return cast(list[float], listed)

    def conditions(self, where: str | Mapping[str, str] | Sequence[str | None] | None) -> list[str | None]:
        if where is None or isinstance(where, str):
            return [where] * len(self.names)
        listed = self.in_order(where, "where") if isinstance(where, Mapping) else list(where)
        if len(listed) != len(self.names):
            raise Error(f"give one condition for each source, not {len(listed)} for {len(self.names)}")
        return listed
