"""Counting how often each token is used, and all that follows from the counts."""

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
from bytemill.corpus import Batch, Documents
from bytemill.corpus.batch import invalid_documents, pack
from bytemill.errors import Error
from bytemill.spec import Bpe, Spec
from bytemill.support.background import Background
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
    loaded = {_label(name): load(each, drop_unknown=True) for name, each in named.items()}
    shown = None if samples is None else [_sample(text, loaded) for text in samples]
    members = list(loaded.values())
    losses, relatives = list(map(Losses, members)), find_relatives(members)
    passes = {}
    with Background(lambda: [unreachable_ids(each.spec) for each in members]) as unreachable:
        for name, source in sources.items():
            reading, measures = Reading(_label(name), source, members), Measures(losses, relatives)
            uses = [np.zeros(tokenizer.vocab_size, np.int64) for tokenizer in members]
            reading.encode(progress, threads, uses=uses, measures=measures)
            if not reading.bytes:
                raise Error(f"{reading.name} is empty: it holds no text")
            passes[reading.name] = _Pass(reading, measures, uses)
    vocabularies = [
        _Vocabulary(tokenizer, sum(each.uses[index] for each in passes.values()), unreachable.result()[index])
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

    def __init__(self, tokenizer: Tokenizer, uses: Any, unreachable: list[int]) -> None:
        self.spec, self.uses, self.unreachable = tokenizer.spec, uses, unreachable
        model = self.spec.model
        # There may be hundreds of thousands, so only the tokens that are listed become objects.
        if isinstance(model, Bpe) and model.byte_level and not model.end_of_word_suffix:
            data, bounds, texts = model.token_data, model.bounds.astype(np.int64), {}
        else:
            data, bounds, texts = b"", np.zeros(1, np.int64), token_texts(tokenizer)
        texts |= {token.id: token.content.encode() for token in self.spec.added_tokens}
        others = pack([*texts.values()])
        self._data = bytes(data) + others.data.tobytes()
        self._starts, self._ends = starts, ends = np.zeros((2, self.spec.vocab_size), np.int64)
        starts[: len(bounds) - 1], ends[: len(bounds) - 1] = bounds[:-1], bounds[1:]
        starts[list(texts)], ends[list(texts)] = len(data) + others.starts, len(data) + others.ends
        self.sizes = ends - starts
        self.fallback = fallback_ids(model)
        if model.byte_level:
            self.fallback += invalid_documents(Batch(np.frombuffer(self._data, np.uint8), starts, ends))

    def listed(self, ids: Any) -> list[Token]:
        ids = np.asarray(ids, np.int64)
        columns = (each.tolist() for each in (ids, self._starts[ids], self._ends[ids], self.uses[ids]))
        return [
            Token(id, self._data[start:end].decode(errors="backslashreplace"), end - start, uses)
            for id, start, end, uses in zip(*columns, strict=True)
        ]

    def other_than(self, ids: Iterable[int]) -> list[Token]:
        return self.listed(np.setdiff1d(np.flatnonzero(self.sizes), list(ids)))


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
    ordinary = _ordinary_ids(spec)
    never_used = vocabulary.listed(ordinary[uses[ordinary] == 0])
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
        longest=vocabulary.listed(ordinary[np.argsort(-vocabulary.sizes[ordinary], kind="stable")[:LONGEST]]),
        never_used=never_used,
        curve=curve,
        lost_share={name: each.measures.lost[index] / each.reading.bytes for name, each in passes.items()},
        tokens_per_word={name: tokens[name] / max(each.measures.words, 1) for name, each in passes.items()},
        byte_fallback_share={
            name: int(each.uses[index][vocabulary.fallback].sum()) / max(tokens[name], 1)
            for name, each in passes.items()
        },
        gini=_gini([tokens[name] / each.reading.bytes for name, each in passes.items()]),
        unreachable=vocabulary.listed(vocabulary.unreachable),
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
        added=new.other_than(pair.old_ids),
        removed=old.other_than(pair.old_ids.values()),
        renumbered=sum(id != was for id, was in pair.old_ids.items()),
        changed_documents={name: each.measures.changed[index] for name, each in passes.items()},
    )


def _ordinary_ids(spec: Spec) -> Counts:
    ordinary = np.zeros(spec.vocab_size, bool)
    ordinary[: spec.model.size] = np.diff(spec.model.bounds) > 0
    ordinary[list(spec.model.unmatchable)] = False
    for token in spec.added_tokens:
        ordinary[token.id] = not token.special
    return np.flatnonzero(ordinary)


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
    if spec.model.ignore_merges or not in_order or not np.diff(np.sort(merges[:, 3])).all():
        return [(spec.vocab_size, total)]
    # Each round takes the tokens of the round before apart, until only letters are left.
    undone, counts = np.zeros(len(merges), np.int64), uses
    while len(apart := np.flatnonzero(times := counts[merges[:, 2]])):
        undone += times
        counts = np.zeros_like(uses)
        np.add.at(counts, merges[apart, :2].ravel(), times[apart].repeat(2))
    totals = np.append(total, undone[::-1]).cumsum()
    sizes = np.geomspace(spec.vocab_size - len(merges), spec.vocab_size, CURVE_POINTS).round().astype(int)
    return [(size, totals.item(spec.vocab_size - size)) for size in np.unique(sizes).tolist()]
