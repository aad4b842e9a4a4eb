"""Objects of other libraries. They are known by what they offer, so that none has to be imported."""

from typing import Any

from msgspec import structs

from bytemill.errors import Error, UnsupportedError, marked
from bytemill.formats.huggingface.config import Config, from_settings
from bytemill.formats.huggingface.json_file import parse_json
from bytemill.formats.huggingface.reader import from_json, read_json
from bytemill.formats.sentencepiece.reader import read_sentencepiece
from bytemill.formats.tiktoken.reader import from_ranks
from bytemill.formats.tiktoken.tekken import read_tekken
from bytemill.spec import Pattern, Spec


def read_live(tokenizer: Any) -> Spec:
    if isinstance(spec := getattr(tokenizer, "spec", None), Spec):
        return spec
    if hasattr(tokenizer, "_mergeable_ranks"):
        pattern = Pattern(tokenizer._pat_str, "tiktoken")
        return from_ranks(tokenizer._mergeable_ranks, pattern, tokenizer._special_tokens)
    if hasattr(tokenizer, "save_pretrained"):
        try:
            return _read_transformers(tokenizer)
        except Error as error:
            raise type(error)(f"{type(tokenizer).__name__}: {marked(error)}") from None
    if hasattr(tokenizer, "to_str"):
        refuse_sampling(tokenizer)
        return from_json(tokenizer.to_str(), live=True)
    if type(tokenizer).__name__ == "CompiledTokenizer":  # It shows its JSON only to pickle.
        return from_json(tokenizer.__reduce__()[1][0])
    if hasattr(tokenizer, "serialized_model_proto"):
        return read_sentencepiece(tokenizer.serialized_model_proto())
    raise TypeError(
        "a tokenizer is a path, a Hub id, a tiktoken name, or an object of tokenizers, transformers, "
        f"tiktoken or sentencepiece, not {type(tokenizer).__name__}"
    )


def _read_transformers(tokenizer: Any) -> Spec:
    if path := getattr(tokenizer, "_tokenizer_path", None):  # MistralCommonBackend keeps only its file.
        return (read_tekken if path.suffix == ".json" else read_sentencepiece)(path.read_bytes())
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise UnsupportedError(
            "a class that tokenizes in Python, with no tokenizers backend, is not supported"
        )
    refuse_sampling(tokenizer.backend_tokenizer)
    try:
        data = tokenizer.backend_tokenizer.to_str().encode()
    except Exception as error:  # tokenizers raises no narrower kind.
        raise UnsupportedError(f"a step that is written in Python is not supported ({error})") from None
    file, vocab = parse_json(data)
    # transformers sets these two anew on every call, so they are only what the last call left.
    return read_json(
        structs.replace(file, truncation=None, padding=None), vocab, _config_of(tokenizer), live=True
    )


def refuse_sampling(backend: Any) -> None:
    """Refuse a model that samples.

    A Unigram model can be set to pick its tokens at random, which its JSON does not show.
    """
    if getattr(getattr(backend, "model", None), "alpha", None):
        raise UnsupportedError("sampling in a Unigram model (alpha) is not supported")


def _config_of(tokenizer: Any) -> Config:
    settings: dict[str, Any] = {
        role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)
    }
    template = tokenizer.chat_template
    if isinstance(template, dict):
        template = [{"name": name, "template": text} for name, text in template.items()]
    settings |= {name: value for name, value in vars(tokenizer).items() if name.startswith("clean_up_")}
    for name in ("sanitize_control_tokens", "chat_control_tokens"):
        settings[name] = getattr(tokenizer, name, None) or None
    config = from_settings(settings | {"chat_template": template})
    return structs.replace(config, added_tokens=())  # the backend has all that count
