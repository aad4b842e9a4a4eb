"""What is tallied: corpora, iterables of texts, and files of tallies."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

from bytemill.corpus import Corpus, Documents
from bytemill.errors import Error
from bytemill.storage.guard import Input
from bytemill.storage.places import Place
from bytemill.storage.record import written_in
from bytemill.training.tallies.file import Tally

Sources = Documents | Tally | Sequence[Documents | Tally]
Source = Documents | Tally


def listed(documents: Sources) -> list[Source]:
    """Returns the sources. A list of texts is one, and a list of corpora, tallies or lists is several."""
    if isinstance(documents, list | tuple) and documents and _is_source(documents[0]):
        if not all(map(_is_source, documents)):
            raise TypeError("a list of sources may hold only corpora, tallies and iterables of texts")
        return list(documents)
    return [documents]  # type: ignore[list-item]


def _is_source(item: object) -> bool:
    if isinstance(item, str | bytes | bytearray | memoryview | Mapping):
        return False
    return isinstance(item, Corpus | Tally | Iterable)


def inputs_of(sources: Iterable[Source]) -> Iterator[Input]:
    """Yields the files that the sources read, which no output may replace."""
    for source in sources:
        if isinstance(source, Tally):
            yield source.path
        elif isinstance(source, Corpus):
            yield from (path for path, _ in source.by_source())
            yield from source.files
        elif isinstance(name := getattr(source, "name", None), str):  # the lines of an open file
            yield name


def without_output(sources: list[Source], output: Place | None) -> list[Source]:
    """Leave out of each corpus the checkpoint or tally at `output`, which a wildcard may have named."""
    kept = []
    for source in sources:
        if output and isinstance(source, Corpus) and (ours := written_in(output, source.files)):
            source = source.without(ours)
            if not source.files:
                raise Error("the corpus holds nothing but this run's own checkpoint or output")
            logging.getLogger("bytemill").info(
                "left out of the corpus: %d of its files, which are this run's own checkpoint or output",
                len(ours),
            )
        kept.append(source)
    return kept
