"""Finding the documents that hold a benchmark's passage, by the letters of their ids."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise

import msgspec
import numpy as np

from bytemill import _kernels
from bytemill.corpus import Documents
from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.jobs.runner import Worker
from bytemill.mixing.benchmarks import Benchmarks
from bytemill.mixing.lists import START, DocumentList, ListUnit, Made, Planner, in_steps
from bytemill.mixing.sources import Sources
from bytemill.runtime.letters import folding, letters_of, remainders_of
from bytemill.shards.texts import keeps_letters
from bytemill.storage.names import storable
from bytemill.storage.places import stored_name
from bytemill.support.background import Background
from bytemill.tokenizer import Tokenizer

_SMALLEST_UNIT, _LARGEST_UNIT = 1 << 22, 1 << 28  # tokens
_ROWS_AT_ONCE = 1 << 17


class Searcher:
    """Reads and indexes the benchmarks. `tokenizer` is for sources that keep none."""

    def __init__(self, sources: Sources, documents: Documents, tokenizer: Tokenizer | None) -> None:
        self._sources, self._tokens, self.benchmarks = sources, sources.ids_only(), Benchmarks(documents)
        folding()  # It is made once, before both threads ask for it.
        with Background(self.benchmarks.index) as indexing:
            self._tokenizer = sources.tokenizer(tokenizer)
            _letters_of_tokens(self._tokenizer)
            indexing.result()

    def without_matches(self, planner: Planner, lists: Sequence[DocumentList]) -> list[DocumentList]:
        """Leaves out the documents that match. Each list has its lines of the report attached."""
        if not keeps_letters(self._tokenizer):
            self._refuse_lost_letters()
        size = min(max(sum(listed.tokens for listed in lists) // 256, _SMALLEST_UNIT), _LARGEST_UNIT)
        groups = [_in_parts(listed, size) for listed in lists]
        return planner.run("decontaminating", partial(self._search, lists), groups)

    def _search(self, lists: Sequence[DocumentList], unit: ListUnit, _: Worker) -> Iterator[Made]:
        finder = _kernels.PassageFinder(_letters_of_tokens(self._tokenizer), self.benchmarks.passages())
        source, first_token = self._sources.opened[unit.group], self._sources.first_tokens[unit.group]
        name = storable(stored_name(source.folder))
        for rows in map(lists[unit.group].rows_of, in_steps(unit.documents, _ROWS_AT_ONCE)):
            clean, done = np.ones(len(rows), bool), 0
            for run in self._tokens.runs(rows):
                lines = []
                for index, item, words in finder.add(run.ids, run.ends):
                    clean[done + index] = False
                    document = source.document_at(rows.item(done + index, START) - first_token)
                    file, record = source.stored_origin(document) or (None, None)
                    line = {"source": name, "document": document, "file": file, "record": record}
                    lines.append(line | self.benchmarks.describe(item, words))
                done += len(run.ends)
                yield memoryview(msgspec.json.Encoder().encode_lines(lines))
            yield rows.compress(clean, axis=0)

    def _refuse_lost_letters(self) -> None:
        """Raises an error for an item whose letters no shard can show, such as those of an unknown token."""
        items = self.benchmarks.texts()
        for item in self._with_lost_letters(items)[:1].tolist():
            words = items[item].split()
            lost = next((words[index] for index in self._with_lost_letters(words)), items[item])
            found = self.benchmarks.describe(item, lost.decode()[:40])
            raise Error(
                f"{option('decontaminate')} could miss item {found['item']} of "
                f"{found['benchmark'] or 'the texts'}, since the shards' tokenizer loses letters of "
                f"{found['words']!r}; leave such items out, or encode with another tokenizer"
            )

    def _with_lost_letters(self, texts: list[bytes]) -> Offsets:
        tokens = self._tokenizer.dropping().encode_batch(texts)
        found = _kernels.RemainderFinder(_letters_of_tokens(self._tokenizer)).add(
            tokens.ids, tokens.offsets[1:]
        )
        return np.flatnonzero(np.frombuffer(found, np.uint64) != remainders_of([*texts])[:, 0])


def _in_parts(listed: DocumentList, size: int) -> list[range]:
    """Returns ranges of the documents that have about `size` tokens each."""
    edges = {0, listed.documents}
    for token in range(size, listed.tokens, size):
        first, _, bounds = listed.around(token, token)
        edges.add(first + int(bounds.searchsorted(token)))
    return [range(*pair) for pair in pairwise(sorted(edges))]


@lru_cache(1)
def _letters_of_tokens(tokenizer: Tokenizer) -> _kernels.TokenLetters:
    """Spells each token as the decoder does. A special token, and the unknown one, part words."""
    spellings, spec = tokenizer.spellings(), tokenizer.spec
    for id in (*tokenizer.special_tokens.values(), spec.model.unknown):
        if id is not None:
            spellings[id] = b" "
    if spec.decoders is None and not spec.model.byte_level:  # Then a space stands between any two tokens.
        spellings = [b" " + spelling for spelling in spellings]
    return letters_of(spellings)
