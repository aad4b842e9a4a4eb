"""Putting one call to a plain tokenizer and to an accelerated one."""

import warnings

from transformers import AutoTokenizer

import bytemill
from tests.compat.calls import fast_only

TEXTS = ["Hello, world", "", " naïve 中文 🙂 <s> 12345\n\n  <new> Newword newword</s>" * 4]


def load_both(folder):
    original, fast = (AutoTokenizer.from_pretrained(folder) for _ in range(2))
    with warnings.catch_warnings():
        warnings.simplefilter("error", bytemill.TokenizerWarning)
        assert bytemill.accelerate(fast) is fast
    return original, fast


def agree_on_the_fast_path(both, monkeypatch):
    def calls(tokenizer):
        batch = tokenizer(TEXTS, padding=True).data
        return batch, tokenizer.decode(batch["input_ids"][-1])

    original, fast = both
    expected = calls(original)
    with fast_only(monkeypatch):
        assert calls(fast) == expected
    return expected
