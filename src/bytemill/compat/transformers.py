"""Making the tokenizers of transformers and tokenizers fast, in place.

transformers does all its work through a `tokenizers.Tokenizer`, its backend. Only that is changed, so the
class, the arguments and the results stay those of whichever release is installed.
"""

import functools
import warnings
from typing import Any, TypeVar

from bytemill.errors import TokenizerWarning

AnyTokenizer = TypeVar("AnyTokenizer")

# AutoTokenizer's own from_pretrained, while ours is in its place.
_unpatched: list[Any] = []


def accelerate(tokenizer: AnyTokenizer) -> AnyTokenizer:
    """Make a transformers tokenizer or a `tokenizers.Tokenizer` fast, and return that same object.

    One that bytemill cannot run is left as it is, with a warning.
    """
    backend = getattr(tokenizer, "_tokenizer", tokenizer)
    if (type(backend).__module__, type(backend).__name__) == ("tokenizers", "Tokenizer"):
        from bytemill.compat import detours

        detours.attach(backend)
    elif hasattr(tokenizer, "save_pretrained"):
        reason = f"{type(tokenizer).__name__} has no tokenizers backend"
        warnings.warn(f"bytemill leaves this tokenizer as it is: {reason}", TokenizerWarning, stacklevel=2)
    else:
        raise TypeError(
            f"accelerate takes a tokenizer of transformers or tokenizers, not {type(tokenizer).__name__}; "
            "see bytemill.load for files and names, and bytemill.compat.tiktoken for tiktoken"
        )
    return tokenizer


def patch_transformers() -> None:
    """Accelerate every tokenizer that `AutoTokenizer.from_pretrained` loads from now on."""
    from transformers import AutoTokenizer

    if _unpatched:
        return
    original = vars(AutoTokenizer)["from_pretrained"]

    @functools.wraps(original.__func__)
    def from_pretrained(cls: type, /, *arguments: Any, **options: Any) -> Any:
        tokenizer = original.__func__(cls, *arguments, **options)
        # A model's own code may return anything.
        return accelerate(tokenizer) if hasattr(tokenizer, "save_pretrained") else tokenizer

    _unpatched.append(original)
    AutoTokenizer.from_pretrained = classmethod(from_pretrained)


def unpatch_transformers() -> None:
    """Undo `patch_transformers`. The tokenizers that were loaded meanwhile stay fast."""
    if _unpatched:
        from transformers import AutoTokenizer

        AutoTokenizer.from_pretrained = _unpatched.pop()
