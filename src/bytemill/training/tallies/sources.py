"""What is tallied: corpora, iterables of texts, and files of tallies."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from bytemill.corpus import Corpus, Documents
from bytemill.errors import Error
from bytemill.storage.guard import Input
from bytemill.storage.places import Place
from bytemill.storage.record import written_in
from bytemill.training.tallies.file import Tally

Sources = Documents | Tally | Sequence[Corpus | Tally]
Source = Documents | Tally


def listed(documents: Sources) -> list[Source]:
    """Returns the sources. A list of corpora and tallies is several, and any other list is one, of texts."""
    if isinstance(documents, list | tuple) and documents and isinstance(documents[0], Corpus | Tally):
        if not all(isinstance(source, Corpus | Tally) for source in documents):
            raise TypeError("a list of sources may hold only Corpus and Tally objects")
        return list(documents)
    return [documents]  # type: ignore[list-item]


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
