"""What the differential tests share: texts to try, and a call's whole result as plain data."""

import contextlib

import numpy as np
import tokenizers

from bytemill.compat import detours, encodings

FIELDS = [
    "ids", "attention_mask", "type_ids", "special_tokens_mask", "n_sequences", "offsets", "tokens",
    "word_ids", "sequence_ids",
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


def plain(value):
    """Keeps the types, so that a tuple does not pass for a list, nor one dtype for another."""
    if isinstance(value, tokenizers.Encoding):
        # The length and the first fields are read before anything makes the original run.
        return len(value), [getattr(value, name) for name in FIELDS], plain(value.overflowing)
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, plain(value.tolist())
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    if hasattr(value, "encodings"):
        return type(value), {key: plain(value[key]) for key in value}, plain(value.encodings)
    return type(value), value


def outcome(function, *arguments, **options):
    try:
        return plain(function(*arguments, **options))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        return type(error).__name__, str(error)


@contextlib.contextmanager
def fast_only(monkeypatch):
    """Fail if an accelerated backend leaves anything to the original, which both reach by this name."""

    class Refusing:
        def __getattr__(self, name):
            raise AssertionError("the original was asked")

    with monkeypatch.context() as patch:
        patch.setattr(detours, "Tokenizer", Refusing())
        patch.setattr(encodings, "Tokenizer", Refusing())
        yield
