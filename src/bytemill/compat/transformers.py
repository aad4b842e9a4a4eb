"""Making the tokenizers of transformers and tokenizers fast, in place.

transformers does its work through a `tokenizers.Tokenizer`, its backend. That is what is accelerated, so the
class, the arguments and the results stay those of whichever release is installed.
"""

import functools
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from bytemill.errors import Error, TokenizerWarning

AnyTokenizer = TypeVar("AnyTokenizer")

_BACKEND_CLASSES = ("Tokenizer", "CompiledTokenizer")
# What `patch_transformers` has replaced: the class or module, the attribute's name, and its own value.
_replaced: list[tuple[Any, str, Any]] = []
# While a tokenizer is being loaded, those that the loaders it called in turn have returned.
_loaded: ContextVar[list[Any] | None] = ContextVar("loaded", default=None)


def accelerate(tokenizer: AnyTokenizer) -> AnyTokenizer:
    """Make a transformers tokenizer or a `tokenizers.Tokenizer` fast, and return that same object.

    One that bytemill cannot run is left as it is, with a warning.
    """
    _warn_of(try_to_accelerate(tokenizer), stacklevel=3)
    return tokenizer


def try_to_accelerate(tokenizer: Any) -> str | None:
    """Accelerates a tokenizer, or returns why it is left as it is."""
    backend = getattr(tokenizer, "_tokenizer", tokenizer)
    if type(backend).__module__ == "tokenizers" and type(backend).__name__ in _BACKEND_CLASSES:
        if refusal := _refuse_release():
            return refusal
        from bytemill.compat.backend import methods

        return methods.attach(backend)
    if hasattr(tokenizer, "save_pretrained"):
        return f"{type(tokenizer).__name__} has no tokenizers backend"
    raise TypeError(
        f"accelerate takes a tokenizer of transformers or tokenizers, not {type(tokenizer).__name__}; "
        "see bytemill.load for files and names, and bytemill.compat.tiktoken for tiktoken"
    )


def _refuse_release() -> str | None:
    """Returns why the installed tokenizers cannot be accelerated, if so. 1.0 has another interface."""
    import tokenizers

    if tokenizers.__version__.startswith("0."):
        return None
    return f"it is of tokenizers {tokenizers.__version__}, and the drop-in is for 0.x; bytemill.load takes it"


def _warn_of(refusal: str | None, stacklevel: int) -> None:
    if refusal is not None:
        warnings.warn(f"bytemill leaves this tokenizer as it is: {refusal}", TokenizerWarning, stacklevel)


def call_counts(tokenizer: object) -> dict[str, int]:
    """Counts how many calls of an accelerated tokenizer bytemill answered, and how many the original did.

    The keys are `encode`, `details` (offsets and the like), `decode`, `stream` and `train`, each with
    `_fast` and `_original`, and `prefix_hits` and `prefix_misses`.
    A tokenizer and its copies count together.
    """
    tracker = getattr(getattr(tokenizer, "_tokenizer", tokenizer), "_bytemill", None)
    if tracker is None:
        raise Error(
            f"this {type(tokenizer).__name__} is not accelerated, so the original answers all its calls"
        )
    return dict(tracker.counts)


def patch_transformers() -> None:
    """Accelerate every tokenizer that transformers loads from now on, and `DecodeStream` with them."""
    on_each_load(lambda tokenizer: _warn_of(try_to_accelerate(tokenizer), stacklevel=4))


def on_each_load(handle: Callable[[Any], None]) -> None:
    """Does what `patch_transformers` does, but calls `handle` to accelerate each tokenizer."""
    import tokenizers.decoders
    from transformers import AutoTokenizer, PreTrainedTokenizerBase, PreTrainedTokenizerFast

    if _replaced:
        return
    # Processors and pipelines load through one of these. AutoTokenizer may also run a model's own class.
    for owner in (AutoTokenizer, PreTrainedTokenizerBase):
        load = _handling_loads(vars(owner)["from_pretrained"].__func__, handle)
        _replace(owner, "from_pretrained", classmethod(load))
    construct = PreTrainedTokenizerFast.__init__

    @functools.wraps(construct)
    def initialize(tokenizer: Any, /, *arguments: Any, **options: Any) -> None:
        construct(tokenizer, *arguments, **options)
        if _loaded.get() is None:
            handle(tokenizer)

    _replace(PreTrainedTokenizerFast, "__init__", initialize)
    if _refuse_release() is None:
        from bytemill.compat.backend.streams import DecodeStream

        _replace(tokenizers.decoders, "DecodeStream", DecodeStream)


def _handling_loads(load: Callable[..., Any], handle: Callable[[Any], None]) -> Callable[..., Any]:
    """Wraps a loader. Loaders call each other and change the result, so only the outermost handles it."""

    @functools.wraps(load)
    def from_pretrained(cls: type, /, *arguments: Any, **options: Any) -> Any:
        outer = _loaded.get()
        loaded: list[Any] = [] if outer is None else outer
        mark = _loaded.set(loaded)
        try:
            result = load(cls, *arguments, **options)
        finally:
            _loaded.reset(mark)
        # A model's own code may return anything.
        if hasattr(result, "save_pretrained") and not any(result is other for other in loaded):
            loaded.append(result)
        if outer is None:
            for tokenizer in loaded:
                handle(tokenizer)
        return result

    return from_pretrained


def _replace(owner: Any, name: str, value: Any) -> None:
    _replaced.append((owner, name, vars(owner)[name]))
    setattr(owner, name, value)


def unpatch_transformers() -> None:
    """Undo `patch_transformers`. The tokenizers that were loaded meanwhile stay fast."""
    while _replaced:
        setattr(*_replaced.pop())
