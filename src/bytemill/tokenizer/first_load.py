"""Loading a tokenizer that the cache does not know by its files' stamps.

The readers and the compiler are imported only once the cache has failed to know the files' contents too.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from bytemill import formats
from bytemill.compiler.tables import Tables
from bytemill.errors import Error
from bytemill.formats.contents import Contents
from bytemill.formats.sources import MAX_FILE_SIZE, Located, is_gguf
from bytemill.runtime import store
from bytemill.support.background import Background
from bytemill.tokenizer.cache_entries import Loaded, Reading, StoredSpec, from_cache, tables_of

if TYPE_CHECKING:
    from bytemill.spec import Spec

_Made = TypeVar("_Made")


class Reader:
    def __init__(
        self, source: Located, pattern: str | None, special_tokens: dict[str, int] | list[str] | str | None
    ) -> None:
        self._source, self._pattern, self._special_tokens = source, pattern, special_tokens
        self._settings = source.key, pattern, special_tokens

    def load(self, stamps: str | None) -> Loaded:
        """Reads the tokenizer. A later load will look under the name `stamps`, if there are files."""
        files = self._source.files
        if stamps is None or not all(path.is_file() for path in files):
            return self._apart_from_cache()
        settled = store.are_settled(files)  # This must be known before they are read.
        if is_gguf(files[0]):
            name = self._name_of_header()
            loaded = from_cache(name) or self._into_cache(self._read(), name, self._name_of_header)
        elif all(path.stat().st_size <= MAX_FILE_SIZE for path in files):
            data = store.contents(files[0])
            naming = partial(self._name_of_contents, store.digest(data))
            name = naming()
            loaded = from_cache(name) or self._into_cache(self._read_from(data), name, naming)
        else:
            return self._apart_from_cache()
        if settled and store.name_of_stamps(self._settings, files) == stamps:
            store.write(stamps, name)
        return loaded

    def _name_of_header(self) -> str:
        """Returns a GGUF file's name in the cache, for which its weights are not read."""
        from bytemill.formats.gguf.header import Header

        header = self._naming_errors(partial(Header, self._source.files[0]))
        return store.name_of(self._settings, store.digest(header.data))

    def _name_of_contents(self, digest_of_first: bytes) -> str:
        others = [store.digest(store.contents(path)) for path in self._source.files[1:]]
        return store.name_of(self._settings, digest_of_first, others)

    def _read_from(self, data: bytes) -> tuple["Spec", list[str]]:
        with Contents(data) as first:
            import_module("bytemill.runtime.compiling")  # There is time for it while the file is parsed.
            return self._read(first)

    def _read(self, first: Contents | None = None) -> tuple["Spec", list[str]]:
        cautions: list[str] = []
        spec = formats.read(
            self._source,
            pattern=self._pattern,
            special_tokens=self._special_tokens,
            warn=cautions.append,
            first=first,
        )
        return spec, [*cautions, *_unapplied_settings(spec)]

    def _into_cache(self, read: tuple["Spec", list[str]], name: str, naming: Callable[[], str]) -> Loaded:
        from bytemill.runtime.compiling import compile_spec

        spec, cautions = read
        tables_name, unchanged = store.name_of_tables(spec), naming() == name

        def keep_reading() -> None:
            if unchanged:  # Otherwise a file was written to while it was read.
                store.write(name, Reading(StoredSpec.of(spec), cautions, tables_name))

        with Background(keep_reading) as keeping:
            if (tables := store.read(tables_name, Tables)) is None:
                tables = self._naming_errors(partial(compile_spec, spec))
                store.write(tables_name, tables)
            keeping.result()
        return spec, tables, cautions

    def _apart_from_cache(self) -> Loaded:
        """Reads and compiles without storing: a live object may have been trained on private text."""
        spec, cautions = self._read()
        return spec, self._naming_errors(partial(tables_of, spec)), cautions

    def _naming_errors(self, make: Callable[[], _Made]) -> _Made:
        try:
            return make()
        except Error as error:
            raise type(error)(f"{self._source.name}: {error}") from None


def _unapplied_settings(spec: "Spec") -> Iterator[str]:
    from bytemill.formats.extras import Extras

    extras = Extras.of(spec)
    for name, remedy in (("truncation", "encode(limit=...)"), ("padding", "Tokens.to_padded")):
        if getattr(extras, name):
            yield f"is set up for {name}, which bytemill does not apply: use {remedy}"
