"""The parts of a tokenizer.json, parsed and not yet understood."""

from collections.abc import Callable

import msgspec
from msgspec import Raw, Struct

from bytemill._kernels import TokenizerJson
from bytemill.errors import Error
from bytemill.formats.contents import parse_vocabulary
from bytemill.formats.huggingface.config import ListedToken
from bytemill.formats.huggingface.models import JsonModel
from bytemill.formats.huggingface.steps import Json


class JsonFile(Struct):
    model: JsonModel | None = None
    version: str | int = "1.0"
    truncation: Json | None = None
    padding: Json | None = None
    added_tokens: list[ListedToken] = []
    normalizer: Json | None = None
    pre_tokenizer: Json | None = None
    post_processor: Json | None = None
    decoder: Json | None = None
    # Only version 2.0 has these two.
    piece_normalizer: Json | None = None
    role_to_token: dict[str, str] | None = None
    config: Raw = Raw()  # only tekken.json has one


def parse_json(
    data: bytes, parsed: Callable[[], TokenizerJson] | None = None
) -> tuple[JsonFile, TokenizerJson]:
    """Return the file's settings, and its vocabulary and merges.

    `parsed` gives those, if they are under way.
    """
    try:
        vocab = parsed() if parsed else parse_vocabulary(data)
        return msgspec.json.decode(vocab.rest(), type=JsonFile), vocab
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Error(f"not a valid tokenizer.json: {error}") from None
