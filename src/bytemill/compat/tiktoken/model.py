"""Which encoding each of OpenAI's models uses."""

from bytemill.compat.tiktoken.core import Encoding
from bytemill.compat.tiktoken.registry import get_encoding


def _by_model(**models: str) -> dict[str, str]:
    return {model: encoding for encoding, names in models.items() for model in names.split()}


_SIZES = ("ada", "babbage", "curie", "davinci")

MODEL_TO_ENCODING = _by_model(
    gpt2="gpt2 gpt-2",
    r50k_base="code-search-ada-code-001 code-search-babbage-code-001 "
    + " ".join(f"{s} text-{s}-001 text-similarity-{s}-001 text-search-{s}-doc-001" for s in _SIZES),
    p50k_base="code-cushman-001 code-cushman-002 code-davinci-001 code-davinci-002 cushman-codex "
    "davinci-codex text-davinci-002 text-davinci-003",
    p50k_edit="code-davinci-edit-001 text-davinci-edit-001",
    cl100k_base="babbage-002 davinci-002 gpt-3.5 gpt-3.5-turbo gpt-35-turbo gpt-4 "
    "text-embedding-3-large text-embedding-3-small text-embedding-ada-002",
    o200k_base="gpt-4.1 gpt-4o gpt-5 o1 o3 o4-mini",
)
# The first prefix that matches wins, so ft:gpt-4o stands before ft:gpt-4.
MODEL_PREFIX_TO_ENCODING = _by_model(
    o200k_harmony="gpt-oss-",
    o200k_base="chatgpt-4o- ft:gpt-4o gpt-4.1- gpt-4.5- gpt-4o- gpt-5 o1- o3- o4-mini-",
    cl100k_base="ft:babbage-002 ft:davinci-002 ft:gpt-3.5-turbo ft:gpt-4 gpt-3.5-turbo- gpt-35-turbo- gpt-4-",
)


def encoding_name_for_model(model_name: str) -> str:
    by_prefix = (name for prefix, name in MODEL_PREFIX_TO_ENCODING.items() if model_name.startswith(prefix))
    if name := MODEL_TO_ENCODING.get(model_name) or next(by_prefix, None):
        return name
    raise KeyError(f"no encoding is known for the model {model_name}; name one with get_encoding")


def encoding_for_model(model_name: str) -> Encoding:
    return get_encoding(encoding_name_for_model(model_name))
