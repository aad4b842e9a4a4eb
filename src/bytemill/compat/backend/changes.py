"""Counting the changes to all backends and their parts.

Reading a backend's settings takes several times as long as decoding a few ids. A part, such as a decoder, can
be changed in place and can belong to several backends, so no backend hears of it. Every way of changing one
therefore adds to one count for the whole process. While that stands still, no settings need to be read.
"""

import functools
from collections.abc import Callable
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

count = 0

STEPS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_PART_CLASSES = (
    normalizers.Normalizer, pre_tokenizers.PreTokenizer, processors.PostProcessor, decoders.Decoder,
    models.Model,
)  # fmt: skip
_VOCABULARY_METHODS = ("add_tokens", "add_special_tokens", "train", "train_from_iterator", "__setstate__")


def _counted(change: Callable[..., Any], *, of_vocabulary: bool = False) -> Callable[..., Any]:
    """Wraps a method so that it is counted. A vocabulary is too large to compare, so the tracker is told."""

    @functools.wraps(change)
    def counted(changed: Any, /, *arguments: Any, **options: Any) -> Any:
        global count
        try:
            return change(changed, *arguments, **options)
        finally:
            if of_vocabulary and (tracker := changed.__dict__.get("_bytemill")):
                tracker.vocabulary_version += 1
            count += 1

    return counted


@functools.cache
def watch() -> None:
    for name in _VOCABULARY_METHODS:
        setattr(Tokenizer, name, _counted(getattr(Tokenizer, name), of_vocabulary=True))
    for name in (*STEPS, "model"):
        field = getattr(Tokenizer, name)
        setter = _counted(field.__set__, of_vocabulary=name == "model")
        setattr(Tokenizer, name, property(field.__get__, setter, doc=field.__doc__))
    for base in _PART_CLASSES:
        base.__setattr__ = _counted(base.__setattr__)
        for kind in base.__subclasses__():
            if "__setitem__" in vars(kind):  # A Sequence of steps.
                kind.__setitem__ = _counted(kind.__setitem__)
