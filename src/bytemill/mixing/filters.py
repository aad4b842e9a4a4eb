"""The steps of a mix that remove documents, in their order.

1. `where` comes first, so that a document that fails it does not take the place of a copy that meets it.
2. `dedup` comes next, so that each text is searched and reported once.
3. `decontaminate`.

All come before the validation split is taken, so that it is made of what training is made of. A step's module
is imported only if it is asked for: that of `where` loads pyarrow and sqlglot.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from bytemill.errors import Error, option
from bytemill.mixing.listing import Lister
from bytemill.mixing.lists import DocumentList, Planner
from bytemill.mixing.settings import Recipe
from bytemill.mixing.sources import Sources
from bytemill.shards.manifest import LeftOut

if TYPE_CHECKING:
    from bytemill.corpus import Documents
    from bytemill.tokenizer import Tokenizer


class Filtered(NamedTuple):
    lists: list[DocumentList]
    left_out: list[LeftOut]
    report: DocumentList | None  # The lines of JSON about matches with benchmarks are attached to it.


class Filters:
    """Checks the options against the sources, and reads the benchmarks."""

    def __init__(
        self,
        sources: Sources,
        recipe: Recipe,
        where: Sequence[str | None],
        dedup: bool,
        decontaminate: "Documents | None",
        tokenizer: "Tokenizer | None",
    ) -> None:
        self._sources, self._dedup, self._searcher = sources, dedup, None
        self._lister = Lister(sources)
        self.settings: dict[str, Any] = {}
        if any(text is not None for text in where):
            from bytemill.mixing.conditions import Condition

            pairs = enumerate(zip(where, sources.opened, strict=True))
            self._lister.conditions = {
                n: Condition(text, own) for n, (text, own) in pairs if text is not None
            }
            self.settings["where"] = list(where)
        if dedup:
            self.settings["dedup"] = True
        if dedup or (recipe.has_validation and recipe.holdout_by == "ids"):
            self._lister.hash_seed = recipe.seed
        if tokenizer is not None and decontaminate is None and recipe.holdout_by != "text":
            uses = f"{option('decontaminate')} and {option('holdout_by', 'text')}"
            raise Error(f"{option('tokenizer')} is for {uses}")
        if recipe.holdout_by == "text":
            from bytemill.mixing.texts import TextHasher

            self._lister.hash_texts = TextHasher(sources, partial(sources.tokenizer, tokenizer), recipe.seed)
        if decontaminate is not None:
            from bytemill.mixing.matches import Searcher

            self._searcher = Searcher(sources, decontaminate, tokenizer)
            self.settings["decontaminate"] = self._searcher.benchmarks.settings()

    def run(self, planner: Planner, whole_only: bool) -> Filtered:
        """Lists the documents that are left."""
        lists, left_out = self._lister.run(planner, whole_only)
        if self._dedup:
            from bytemill.mixing.duplicates import without_duplicates

            lists, before = without_duplicates(planner, lists, self._sources.ids_only()), lists
            left_out += _removed("dedup", before, lists)
        if not self._searcher:
            return Filtered(lists, left_out, None)
        lists, before = self._searcher.without_matches(planner, lists), lists
        if not any(listed.tokens for listed in lists):
            raise Error(f"{option('decontaminate')} leaves nothing: every document matches a benchmark")
        return Filtered(lists, left_out + _removed("decontaminate", before, lists), planner.joined(*lists))


def _removed(step: str, before: Sequence[DocumentList], after: Sequence[DocumentList]) -> list[LeftOut]:
    return [
        LeftOut(number, step, old.documents - new.documents, old.tokens - new.tokens)
        for number, (old, new) in enumerate(zip(before, after, strict=True))
        if new.documents < old.documents
    ]
