"""The search for a document that bytemill and the reference encode, or decode, differently."""

import logging
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from msgspec import Struct

from bytemill.corpus import Corpus
from bytemill.errors import Error, InvalidTextError
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer import Tokenizer
from bytemill.verification.references import Reference

# A reference takes a document whole, and tokenizers needs a hundred times its size.
LONGEST_DOCUMENT = 64 << 20
_BATCH_SIZE = 1 << 20
_Items = TypeVar("_Items", str, list[int])


class Difference(Struct, frozen=True):
    """`given` is a short text that is encoded differently, or a few ids that are decoded differently."""

    document: int  # counted from 1
    given: str | list[int]
    ours: str | list[int]
    theirs: str | list[int]


class Verdict(Struct):
    """The totals are of what agreed. `unanswered` counts the documents on which the reference failed."""

    documents: int = 0
    bytes: int = 0
    tokens: int = 0
    unanswered: int = 0
    # The documents in which the reference's model makes a special token of text, and bytemill keeps it text.
    guarded: int = 0
    difference: Difference | None = None


def check_corpus(
    tokenizer: Tokenizer,
    reference: Reference,
    corpus: Corpus,
    *,
    allow_special: bool = False,
    most_bytes: int | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Verdict:
    """Stops at the first difference, or after the document that reaches `most_bytes`."""

    tokenizer = tokenizer.dropping()
    unguarded = tokenizer.unguarded()

    def encode(text: str) -> list[int]:
        return unguarded.encode_list(text, allow_special=allow_special)

    def decode(ids: list[int]) -> str:
        return tokenizer.decode(ids, skip_special=reference.skips_special)

    verdict, done, special_ids = Verdict(), 0, set(tokenizer.special_tokens.values())
    # The ids must agree whether or not a special token in the text counts as one.
    corpus = corpus.with_special_tokens(tokenizer.special_tokens)
    for batch in corpus.batches(size=_BATCH_SIZE):
        if (batch.ends - batch.starts > LONGEST_DOCUMENT).any():
            raise Error(
                f"a document is over the limit of {LONGEST_DOCUMENT >> 20} MiB for {reference.name}: "
                "give a separator that parts it"
            )
        try:
            flat, offsets = tokenizer.engine.encode_flat(batch, threads=threads, allow_special=allow_special)
        except InvalidTextError as error:
            raise corpus.explain(error, batch) from None
        spans = list(zip(batch.starts.tolist(), batch.ends.tolist(), strict=True))
        texts = [batch.data[start:end].tobytes().decode() for start, end in spans]
        rows = zip(spans, texts, np.split(flat, offsets[1:-1]), _answers(reference, texts), strict=False)
        for (start, end), text, array, expected in rows:
            number, ids = verdict.documents + verdict.unanswered + 1, array.tolist()
            if isinstance(expected, BaseException):
                message = "%s fails on document %d: %s"
                logging.getLogger("bytemill").warning(message, reference.name, number, expected)
                verdict.unanswered += 1
                continue
            if ids != expected and encode(text) == expected and not special_ids.isdisjoint(expected):
                verdict.guarded += 1
                ids = expected
            if ids != expected:
                short = _shortened(number, text, encode, lambda text: reference.encode([text])[0])
                whole = Difference(number, text, ids, expected)
                verdict.difference = whole if short.ours == short.theirs else short
            elif decode(ids) != reference.decode(ids):
                verdict.difference = _shortened(number, ids, decode, reference.decode)
            if verdict.difference:
                return verdict
            verdict.documents += 1
            verdict.bytes += end - start
            verdict.tokens += len(ids)
            if most_bytes is not None and verdict.bytes >= most_bytes:
                return verdict
        progress("verifying", done := done + batch.progress, corpus.size)
    return verdict


def _answers(reference: Reference, texts: list[str]) -> list[list[int] | BaseException]:
    try:
        return list(reference.encode(texts))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        return [error] if len(texts) == 1 else [_answers(reference, [text])[0] for text in texts]


def _shortened(
    document: int,
    items: _Items,
    ours: Callable[[_Items], str | list[int]],
    theirs: Callable[[_Items], str | list[int]],
) -> Difference:
    """Drop ever shorter stretches from the end, and then from the start, while the two still differ."""
    for from_end in (True, False):
        step = len(items) // 2
        while step:
            rest = items[:-step] if from_end else items[step:]
            if rest and ours(rest) != theirs(rest):
                items = rest
            else:
                step //= 2
    return Difference(document, items, ours(items), theirs(items))
