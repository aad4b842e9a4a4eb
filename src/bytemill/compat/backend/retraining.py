"""`train_new_from_iterator` of an accelerated tokenizer, with bytemill's trainer where that gives the same.

transformers makes an empty backend, trains it, and builds the new tokenizer around it. Only the training is
replaced, and only for BPE without word marks: tokenizers' other trainers differ between their own runs.
"""

import functools
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from msgspec import json, structs
from tokenizers import Tokenizer, pre_tokenizers, trainers

from bytemill.errors import Error

# The counts of the accelerated tokenizer whose `train_new_from_iterator` is running.
_counts: ContextVar[dict[str, int] | None] = ContextVar("counts", default=None)


@functools.cache
def install(base: Any) -> None:
    retrain, train = base.train_new_from_iterator, Tokenizer.train_from_iterator

    @functools.wraps(retrain)
    def train_new_from_iterator(tokenizer: Any, /, *arguments: Any, **options: Any) -> Any:
        tracker = getattr(tokenizer._tokenizer, "_bytemill", None)
        mark = _counts.set(tracker and tracker.counts)
        try:
            return retrain(tokenizer, *arguments, **options)
        finally:
            _counts.reset(mark)

    @functools.wraps(train)
    def train_from_iterator(backend: Any, iterator: Any, trainer: Any = None, length: Any = None) -> None:
        if (counts := _counts.get()) is not None:
            is_ours = _train(backend, iterator, trainer)
            counts["train_fast" if is_ours else "train_original"] += 1
            if is_ours:
                return
        train(backend, iterator, trainer, length)

    base.train_new_from_iterator, Tokenizer.train_from_iterator = train_new_from_iterator, train_from_iterator


def _train(backend: Any, iterator: Iterable[Any], trainer: Any) -> bool:
    """Train an empty backend, or return False if the original has to."""
    from bytemill import formats, vocabulary
    from bytemill.training.like.origin import Like
    from bytemill.training.tallies.total import EmptyCorpusError
    from bytemill.training.trainer import plain_run

    if type(trainer) is not trainers.BpeTrainer or trainer.vocab_size >= vocabulary.NO_TOKEN:
        return False
    marks = {name: getattr(trainer, name) for name in ("continuing_subword_prefix", "end_of_word_suffix")}
    if any(marks.values()) or (trainer.limit_alphabet, trainer.max_token_length) != (None, None):
        return False
    file = json.decode(backend.to_str())
    try:
        spec = formats.from_json(json.encode(file | {"model": {"vocab": {}, "merges": []}}), live=True)
        names = dict.fromkeys(token.content for token in trainer.special_tokens)
        special = vocabulary.special_tokens_at((name, id) for id, name in enumerate(names))
        origin = Like(structs.replace(spec, added_tokens=special), (), any_size=True)
        origin.splitting.splitter  # noqa: B018 (A pipeline that cannot be run is refused before any text is read.)
    except Error:
        return False
    if set(trainer.initial_alphabet) != set(pre_tokenizers.ByteLevel.alphabet() if origin.byte_level else ()):
        return False
    try:
        trained = plain_run(origin, _texts(iterator), trainer.vocab_size, max(1, trainer.min_frequency))
    except EmptyCorpusError:
        return False
    model = json.decode(formats.to_json(trained))["model"]
    file["model"] |= marks | {"vocab": model["vocab"], "merges": model["merges"]}
    backend.model = Tokenizer.from_buffer(json.encode(file)).model
    backend.add_special_tokens(trainer.special_tokens)
    return True


def _texts(iterator: Iterable[Any]) -> Iterator[bytes]:
    """Each item is a text or a batch of them."""
    for item in iterator:
        yield from map(str.encode, [item] if isinstance(item, str) else item)
