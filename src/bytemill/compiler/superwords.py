"""Tables that encode superwords in two steps. kernels/models/superwords.hpp has the idea."""

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from bytemill.compiler import tables
from bytemill.compiler.automaton import build_automaton
from bytemill.compiler.bpe import BpeCompiler, Merges, token_lengths
from bytemill.compiler.cuts import cut_rules_within_gaps
from bytemill.compiler.plan import Plan
from bytemill.patterns import parse
from bytemill.spec import Bpe, Split
from bytemill.vocabulary import merge_table

# With fewer early merges than this share, little would be cached.
_LEAST_EARLY = 0.05


def compile_superwords(
    plan: Plan, pipeline: tables.Pipeline, model: Bpe, merges: Merges
) -> tables.Superwords | None:
    """Returns None if two steps would gain nothing, or might give other ids."""
    match plan.steps, pipeline.steps:
        case [Split(behavior="isolated") as split], [
            tables.Split(tables.Automaton() as table, over_alphabet=False)
        ]:
            if _matches_words(table) or merges.joins_for_cuts() is None:
                return None
        case _:
            return None
    rows, automaton = merges.rows, build_automaton(parse(split.pattern))
    count = _count_early(model, rows)
    early, late = rows[:count], rows[count:]
    if not _LEAST_EARLY * len(rows) <= count < len(rows) or np.isin(early[:, :2], late[:, 2]).any():
        return None
    compiler = BpeCompiler(structs.replace(model, merge_data=early.tobytes(), ignore_merges=False))
    first = compiler.merges()
    cuts = automaton and cut_rules_within_gaps(split, automaton.searches(), lambda: first.joins)
    if not cuts:
        return None
    links = np.column_stack(
        [_edges(late, model.size, 1)[late[:, 0]], _edges(late, model.size, 0)[late[:, 1]]]
    )
    has_stand_ins = compiler.may_drop or model.unknown is not None or model.byte_fallback
    bounds = model.token_bounds if model.byte_level and token_lengths(model) and not has_stand_ins else b""
    return tables.Superwords(cuts, compiler.table(first), merge_table(late), links.tobytes(), bounds)


def _matches_words(table: tables.Automaton) -> bool:
    """Whether a match can start with "e", as in any ordinary pattern. The start is the table's second row."""
    return bool(np.frombuffer(table.steps, np.uint32)[table.width + table.classes[1][ord("e")]])


def _count_early(model: Bpe, rows: NDArray[np.uint32]) -> int:
    """Counts the merges that rank before the first that joins a space to what is not white space."""
    data, bounds = model.token_data, model.bounds
    for left, _, _, rank in rows[np.frombuffer(data, np.uint8)[bounds[rows[:, 1]]] == ord(" ")].tolist():
        if not data[bounds[left] : bounds[left + 1]].decode(errors="replace").isspace():
            return int(np.searchsorted(rows[:, 3], rank))
    return len(rows)


def _edges(late: NDArray[np.uint32], size: int, side: int) -> NDArray[np.uint32]:
    """Returns for each token the early one that it starts with, or with `side` 1 that it ends with."""
    edges = np.arange(size, dtype=np.uint32)
    edges[late[:, 2]] = late[:, side]
    while not np.array_equal(deeper := edges[edges], edges):
        edges = deeper
    return edges
