"""Counting how often each token is used, and all that follows from the counts."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bytemill.comparison.findings import Findings, Point, Run, Sample, Source, Token
from bytemill.comparison.reading import Counts, Reading
from bytemill.comparison.results import Comparison
from bytemill.corpus import Documents
from bytemill.errors import Error
from bytemill.spec import Bpe, Spec
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.display import token_runs
from bytemill.tokenizer.loading import load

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
    readings = [Reading(_label(name), source, list(loaded.values())) for name, source in sources.items()]
    uses = [np.zeros(tokenizer.vocab_size, np.int64) for tokenizer in loaded.values()]
    for reading in readings:
        reading.encode(progress, threads, uses=uses)
        if not reading.bytes:
            raise Error(f"{reading.name} is empty: it holds no text")
    tokens = [{reading.name: reading.tokens[index] for reading in readings} for index in range(len(loaded))]
    sizes = {reading.name: Source(reading.documents, reading.bytes) for reading in readings}
    return Comparison(
        sizes,
        {name: _findings(loaded[name], uses[i], tokens[i], sizes) for i, name in enumerate(loaded)},
        [_sample(reading.opening, loaded) for reading in readings] if shown is None else shown,
    )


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


def _findings(
    tokenizer: Tokenizer, uses: Counts, tokens: dict[str, int], sizes: dict[str, Source]
) -> Findings:
    vocabulary = []
    for id in _ordinary_ids(tokenizer.spec):
        data = tokenizer.token_bytes(id)
        vocabulary.append(Token(id, data.decode(errors="backslashreplace"), len(data), int(uses[id])))
    never_used = [token for token in vocabulary if not token.uses]
    used = len(vocabulary) - len(never_used)
    size = sum(source.bytes for source in sizes.values())
    curve = [
        Point(vocab_size, size / max(total, 1)) for vocab_size, total in _truncations(tokenizer.spec, uses)
    ]
    return Findings(
        vocab_size=tokenizer.vocab_size,
        tokens=tokens,
        bytes_per_token={name: sizes[name].bytes / max(count, 1) for name, count in tokens.items()},
        overall_bytes_per_token=curve[-1].bytes_per_token,
        used=used,
        used_share=used / max(len(vocabulary), 1),
        common=int(np.searchsorted(10 * np.sort(uses)[::-1].cumsum(), 9 * uses.sum())) + 1,
        longest=sorted(vocabulary, key=lambda token: -token.bytes)[:LONGEST],
        never_used=never_used,
        curve=curve,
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
