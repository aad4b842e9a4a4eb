"""What the differential tests share: texts to try, and a call's whole result as plain data."""

import contextlib
from typing import NamedTuple

import numpy as np
import tokenizers

from bytemill.compat.backend import methods, original, streams

FIELDS = [
    "ids", "attention_mask", "type_ids", "special_tokens_mask", "n_sequences", "offsets", "word_ids",
    "sequence_ids",
]  # fmt: skip
PARTS = [
    "Hello", " world", ",", ".", " ", "  ", "\n", "\n\n", "\t", " don't", "'s", " 12345", "naïve", "e\u0301",
    " 中文字", "🙂", " Привет", "▁", "\0", "def f(x):\n    return x", " <", "s>", " the quick brown fox",
]  # fmt: skip


def some_text(rng, specials=()):
    return "".join(rng.choices([*PARTS, *PARTS, *specials], k=rng.choice([0, 1, 3, 8, 25])))


def some_options(rng, **choices):
    """Each option is left out half the time."""
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.5}


def our_fields(encoding, depth=0):
    """All that bytemill answers itself. Overflow windows are many, so only some are read in full."""
    found = [len(encoding), *(getattr(encoding, name) for name in FIELDS)]
    for index in (0, 1, 4, max(0, len(encoding) - 2), len(encoding), 1000):
        found += [
            encoding.token_to_sequence(index),
            encoding.token_to_chars(index),
            encoding.token_to_word(index),
        ]
        for text in range(encoding.n_sequences):
            found += [encoding.char_to_token(index, text), encoding.char_to_word(index, sequence_index=text)]
            found += [encoding.word_to_tokens(index, text), encoding.word_to_chars(index, text)]
    windows = encoding.overflowing
    return found, [window.ids for window in windows], [our_fields(w, depth + 1) for w in some(windows, depth)]


def some(windows, depth):
    return (windows[:2] + windows[2:][-1:])[depth:]


def tokens(encoding, depth=0):
    return encoding.tokens, encoding.ids, [tokens(w, depth + 1) for w in some(encoding.overflowing, depth)]


def plain(value):
    """Reading `tokens` makes the original answer for the whole batch, so all else is read first."""
    return *described(value, our_fields), described(value, tokens)


def described(value, read=our_fields):
    """Keeps the types, so that a tuple does not pass for a list, nor one dtype for another."""
    if isinstance(value, tokenizers.Encoding):
        return "Encoding", read(value)
    if isinstance(value, np.ndarray) or type(value).__name__ == "Tensor":
        return str(value.dtype), value.shape, described(value.tolist(), read)
    if isinstance(value, list | tuple):
        return type(value), [item if type(item) is int else described(item, read) for item in value]
    if hasattr(value, "encodings"):
        data = [(key, described(value[key], read)) for key in value]
        return (
            type(value),
            data,
            getattr(value, "n_sequences", None),
            described((value.encodings or [])[:12], read),
        )
    return type(value), value


class Failure(NamedTuple):
    kind: str  # the name of the error's class
    message: str | None


STRIDE = "stride too long"
# What a generated call with truncation may meet. A text that cannot be cut gets a plain Exception.
TRUNCATION_ERRORS = ("Exception", "ValueError", STRIDE)


def outcome(function, *arguments, raises=None, may_raise=()):
    """A call's result as plain data, or its Failure. An error that the test has not named fails the test.

    `raises` names the error that the call must raise, and `may_raise` those that a generated call may.
    """
    try:
        result = function(*arguments)
        found = plain(result)  # An encoding may put off its work, and its error, until it is read.
    except BaseException as error:  # A panic in Rust is no Exception.
        failure = Failure(type(error).__name__, str(error))
        if failure.kind in ("PanicException", "StrideError") and "stride" in failure.message:
            failure = Failure(STRIDE, None)
        if failure.kind not in (raises, *may_raise):
            raise
        return failure
    assert raises is None, f"no {raises}, but {result!r}"
    return found


def agree(both, call, note=None, **errors):
    """The original and ours, in that order, give the same result or the same error. Returns that outcome."""
    expected, found = (outcome(call, side, **errors) for side in both)
    assert same_outcome(found, expected), note
    return expected


def same_outcome(found, expected):
    """Of two errors in a batch, the original raises whichever its threads meet first."""
    either = {found[0], expected[0]} == {STRIDE, "Exception"}
    return found == expected or (either and "Truncation error" in (found[1] or expected[1]))


@contextlib.contextmanager
def fast_only(monkeypatch):
    """Fail if an accelerated backend leaves anything to the original, which is reached by this name."""

    class Refusing:
        def __getattr__(self, name):
            raise AssertionError("the original was asked")

    with monkeypatch.context() as patch:
        for module in (methods, original, streams):
            patch.setattr(module, "Tokenizer", Refusing())
        yield
