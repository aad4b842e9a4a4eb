"""Loading with transformers' AutoTokenizer, for the sources that start with `transformers:`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bytemill.errors import Error, UnsupportedError
from bytemill.formats.huggingface.classes import class_of
from bytemill.formats.huggingface.config import processor_template, read_object
from bytemill.formats.layout import MODEL_CONFIG


def load_in_transformers(name: str, place: str | Path, files: Iterable[Path], **options: str | None) -> Any:
    """Return what AutoTokenizer makes of a folder or a Hub id, `place`. No code of the repository is run.

    `files` are those of the place that bytemill has found, and `name` is for messages.
    """
    try:
        from transformers import AutoTokenizer
    except ImportError as error:
        raise Error(f"{name} is to be read by transformers: pip install transformers ({error})") from None
    by_name = {path.name: path for path in files}
    try:
        given = {option: value for option, value in options.items() if value}
        tokenizer = AutoTokenizer.from_pretrained(str(place), trust_remote_code=False, **given)
    except Exception as error:  # transformers raises errors of every kind.
        cause = " ".join(str(error).split())
        raise Error(f"transformers cannot load {name}{_with_class(by_name)}: {cause}") from error

    # A class that finds none of its files makes up a vocabulary of special tokens.
    needs_files = hasattr(tokenizer, "backend_tokenizer") and {*tokenizer.vocab_files_names} - {
        "tokenizer_file"
    }
    if needs_files and len(tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()) <= 2:
        needed = " or ".join(tokenizer.vocab_files_names.values())
        raise UnsupportedError(f"{name}: {type(tokenizer).__name__} finds no vocabulary in {needed}")
    if getattr(tokenizer, "chat_template", "") is None:
        tokenizer.chat_template = processor_template(by_name.values())
    return tokenizer


def _with_class(files: dict[str, Path]) -> str:
    configs = (
        read_object(files[name]) if name in files else {} for name in ("tokenizer_config.json", MODEL_CONFIG)
    )
    return f" with {known.name}" if (known := class_of(*configs)) else ""
