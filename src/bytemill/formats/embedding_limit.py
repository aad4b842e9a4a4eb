"""The most tokens that an embedding model reads, which sentence-transformers keeps in a file of its own."""

import json
from functools import lru_cache
from pathlib import Path

from bytemill.errors import Error, option
from bytemill.formats.sources import Located

_FILE = "sentence_bert_config.json"


def chunk_size(source: Located | None, max_tokens: int | None) -> int:
    """Returns `max_tokens`, or by default the model's limit. More than that limit is an error."""
    limit = None if source is None else _limit(source)
    if max_tokens is None:
        if limit is None:
            raise Error(f"give {option('max_tokens')}: this tokenizer has no {_FILE} that states a limit")
        return limit
    if source and limit is not None and max_tokens > limit:
        raise Error(
            f"{option('max_tokens')} is {max_tokens}, but {source.name} cuts its input at {limit} tokens, "
            f"as its {_FILE} says; if you raise the model's max_seq_length, load the tokenizer's own file, "
            f"{source.files[0]}"
        )
    return max_tokens


@lru_cache(16)
def _limit(source: Located) -> int | None:
    """The file is looked for only now, since it bears on no id, and would slow every load from the Hub."""
    if source.folder is None:
        return None
    path: Path | None = source.folder / _FILE
    if source.hub and not (source.folder / _FILE).is_file():
        from bytemill.formats.hub import Repository

        path = Repository(*source.hub).further_file(_FILE)
    if path is None or not path.is_file():
        return None
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise Error(f"{path} is not valid JSON: {error}") from None
    limit = config.get("max_seq_length") if isinstance(config, dict) else ""
    if limit is None or type(limit) is int:
        return limit
    raise Error(f"{path} must hold an object whose max_seq_length is a whole number")
