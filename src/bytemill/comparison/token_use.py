"""Counting how often each token is used, and all that follows from the counts."""

import heapq
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bytemill.comparison.findings import Change, Findings, Point, Run, Sample, SourceSize, Token
from bytemill.comparison.losses import Losses
from bytemill.comparison.measures import Measures
from bytemill.comparison.reading import Counts, Reading
from bytemill.comparison.relatives import Relatives, find_relatives
from bytemill.comparison.results import Comparison
from bytemill.corpus import Documents
from bytemill.errors import Error
from bytemill.spec import Bpe, Spec
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.display import token_runs
from bytemill.tokenizer.loading import load
from bytemill.tokenizer.matching import token_texts
from bytemill.tokenizer.reachability import fallback_ids, unreachable_ids

LONGEST = 20
CURVE_POINTS = 24


def compare(
    tokenizers: Mapping[str, Any] | Iterable[Any],
    corpus: Mapping[str, Documents] | Documents,
    *,
    samples: Iterable[str] | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Compare tokenizers on one source of documents, or on several by name, each read once.

    A tokenizer is a `Tokenizer` or whatever `load` takes, and a mapping gives them names. `samples` are
    texts to show tokenized; by default, the start of each source.
    """
    if isinstance(tokenizers, str) or isinstance(samples, str):
        raise TypeError("tokenizers and samples are lists: put a single one in a list")
    named = tokenizers if isinstance(tokenizers, Mapping) else dict(map(_named, enumerate(tokenizers, 1)))
    sources = corpus if isinstance(corpus, Mapping) else {"corpus": corpus}
    if not named or not sources:
        raise Error("a comparison needs at least one tokenizer and one source")
    loaded = {
        _label(name): each if isinstance(each, Tokenizer) else load(each) for name, each in named.items()
    }
    shown = None if samples is None else [_sample(text, loaded) for text in samples]
    members = list(loaded.values())
    losses, relatives = list(map(Losses, members)), find_relatives(members)
    passes = {}
    for name, source in sources.items():
        reading, measures = Reading(_label(name), source, members), Measures(losses, relatives)
        uses = [np.zeros(tokenizer.vocab_size, np.int64) for tokenizer in members]
        reading.encode(progress, threads, uses=uses, measures=measures)
        if not reading.bytes:
            raise Error(f"{reading.name} is empty: it holds no text")
        passes[reading.name] = _Pass(reading, measures, uses)
    vocabularies = [
        _Vocabulary(tokenizer, np.sum([each.uses[index] for each in passes.values()], axis=0))
        for index, tokenizer in enumerate(members)
    ]
    return Comparison(
        {
            name: SourceSize(p.reading.documents, p.reading.bytes, p.measures.words)
            for name, p in passes.items()
        },
        {name: _findings(vocabularies[index], index, passes) for index, name in enumerate(loaded)},
        [_sample(each.reading.opening, loaded) for each in passes.values()] if shown is None else shown,
        [_change(pair, index, list(loaded), vocabularies, passes) for index, pair in enumerate(relatives)],
    )


class _Pass(NamedTuple):
    """What was counted in one source."""

    reading: Reading
    measures: Measures
    uses: list[Counts]


class _Vocabulary:
    """A tokenizer's tokens, with their uses in all sources."""

    def __init__(self, tokenizer: Tokenizer, uses: Counts) -> None:
        self.spec, self.uses = tokenizer.spec, uses
        self.tokens: dict[int, Token] = {}
        self.fallback = fallback_ids(self.spec.model)
        counts, byte_level = uses.tolist(), self.spec.model.byte_level
        for id, data in token_texts(tokenizer).items():
            text = data.decode(errors="backslashreplace")
            self.tokens[id] = Token(id, text, len(data), counts[id])
            if byte_level and "\\" in text and text.encode() != data:
                self.fallback.append(id)

    def listed(self, ids: Iterable[int]) -> list[Token]:
        return [self.tokens[id] for id in sorted(ids)]


def _named(numbered: tuple[int, Any]) -> tuple[str, Any]:
    number, source = numbered
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"tokenizer {number}", source


def _label(name: str) -> str:
    """Spell out what is not UTF-8 in a name. A file's name need not be, but JSON and HTML must."""
    return str(name).encode(errors="backslashreplace").decode()


def _sample(text: str, tokenizers: Mapping[str, Tokenizer]) -> Sample:
    runs = {
        name: [Run(*run) for run in token_runs(tokenizer, tokenizer.encode_list(text))]
        for name, tokenizer in tokenizers.items()
    }
    return Sample(_label(text), runs)


def _findings(vocabulary: _Vocabulary, index: int, passes: dict[str, _Pass]) -> Findings:
    spec, uses = vocabulary.spec, vocabulary.uses
    ordinary = vocabulary.listed(_ordinary_ids(spec))
    never_used = [token for token in ordinary if not token.uses]
    used = len(ordinary) - len(never_used)
    size = sum(each.reading.bytes for each in passes.values())
    curve = [Point(vocab_size, size / max(total, 1)) for vocab_size, total in _truncations(spec, uses)]
    tokens = {name: each.reading.tokens[index] for name, each in passes.items()}
    return Findings(
        vocab_size=spec.vocab_size,
        tokens=tokens,
        bytes_per_token={name: each.reading.bytes / max(tokens[name], 1) for name, each in passes.items()},
        overall_bytes_per_token=curve[-1].bytes_per_token,
        used=used,
        used_share=used / max(len(ordinary), 1),
        common=int(np.searchsorted(10 * np.sort(uses)[::-1].cumsum(), 9 * uses.sum())) + 1,
        longest=heapq.nlargest(LONGEST, ordinary, key=lambda token: token.bytes),
        never_used=never_used,
        curve=curve,
        lost_share={name: each.measures.lost[index] / each.reading.bytes for name, each in passes.items()},
        tokens_per_word={name: tokens[name] / max(each.measures.words, 1) for name, each in passes.items()},
        byte_fallback_share={
            name: int(each.uses[index][vocabulary.fallback].sum()) / max(tokens[name], 1)
            for name, each in passes.items()
        },
        gini=_gini([tokens[name] / each.reading.bytes for name, each in passes.items()]),
        unreachable=vocabulary.listed(unreachable_ids(spec)),
    )


def _gini(costs: list[float]) -> float:
    """Returns half of the mean difference between two costs, as a share of the mean cost."""
    return sum(abs(a - b) for a in costs for b in costs) / (2 * len(costs) * sum(costs) or 1)


def _change(
    pair: Relatives, index: int, names: list[str], vocabularies: list[_Vocabulary], passes: dict[str, _Pass]
) -> Change:
    old, new = vocabularies[pair.first], vocabularies[pair.second]
    return Change(
        old=names[pair.first],
        new=names[pair.second],
        added=new.listed(new.tokens.keys() - pair.old_ids.keys()),
        removed=old.listed(old.tokens.keys() - set(pair.old_ids.values())),
        renumbered=sum(id != was for id, was in pair.old_ids.items()),
        changed_documents={name: each.measures.changed[index] for name, each in passes.items()},
    )


def _ordinary_ids(spec: Spec) -> list[int]:
    ordinary = np.zeros(spec.vocab_size, bool)
    ordinary[: spec.model.size] = np.diff(spec.model.bounds) > 0
    ordinary[list(spec.model.unmatchable)] = False
    for token in spec.added_tokens:
        ordinary[token.id] = not token.special
    return list(map(int, np.flatnonzero(ordinary)))


def _truncations(spec: Spec, uses: Counts) -> list[tuple[int, int]]:
    """Returns rising vocabulary sizes, each with the number of tokens that the text has at that size.

    Where every token comes from one merge of older tokens, a smaller vocabulary only stops merging
    earlier. So undoing the last merge turns each use of its token into a use of both its parts.
    """
    total = int(uses.sum())
    if not isinstance(spec.model, Bpe):
        return [(spec.vocab_size, total)]
    merges = spec.model.merges
    order = np.arange(len(merges))
    made_by = np.full(spec.vocab_size, -1)  # for each id, the number of the merge that makes it
    made_by[merges[:, 2]] = order
    in_order = (made_by[merges[:, 2]] == order).all() and (made_by[merges[:, :2]].max(axis=1) < order).all()
    if spec.model.ignore_merges or not in_order or len(np.unique(merges[:, 3])) < len(merges):
        return [(spec.vocab_size, total)]
    counts, totals = uses.tolist(), [total]
    for left, right, result, _ in merges[::-1].tolist():
        counts[left] += counts[result]
        counts[right] += counts[result]
        totals.append(totals[-1] + counts[result])
    sizes = np.geomspace(spec.vocab_size - len(merges), spec.vocab_size, CURVE_POINTS).round().astype(int)
    return [(size, totals[spec.vocab_size - size]) for size in np.unique(sizes).tolist()]
