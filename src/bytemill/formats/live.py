"""Objects of other libraries. They are known by what they offer, so that none has to be imported."""

from typing import Any

from msgspec import structs

from bytemill.errors import UnsupportedError
from bytemill.formats.huggingface.config import Config, from_settings
from bytemill.formats.huggingface.reader import from_json, parse_json, read_json
from bytemill.formats.sentencepiece.reader import read_sentencepiece
from bytemill.formats.tiktoken.reader import from_ranks
from bytemill.spec import Pattern, Spec


def read_live(tokenizer: Any) -> Spec:
    if isinstance(spec := getattr(tokenizer, "spec", None), Spec):
        return spec
    if hasattr(tokenizer, "_mergeable_ranks"):
        pattern = Pattern(tokenizer._pat_str, "tiktoken")
        return from_ranks(tokenizer._mergeable_ranks, pattern, tokenizer._special_tokens)
    if hasattr(tokenizer, "backend_tokenizer"):
        refuse_sampling(tokenizer.backend_tokenizer)
        file, vocab = parse_json(tokenizer.backend_tokenizer.to_str().encode())
        # transformers sets these two anew on every call, so they are only what the last call left.
        return read_json(
            structs.replace(file, truncation=None, padding=None), vocab, _config_of(tokenizer), live=True
        )
    if hasattr(tokenizer, "to_str"):
        refuse_sampling(tokenizer)
        return from_json(tokenizer.to_str(), live=True)
    if hasattr(tokenizer, "serialized_model_proto"):
        return read_sentencepiece(tokenizer.serialized_model_proto())
    if hasattr(tokenizer, "save_pretrained"):
        raise UnsupportedError("a transformers tokenizer without a tokenizers backend is not supported")
    raise TypeError(
        "a tokenizer is a path, a Hub id, a tiktoken name, or an object of tokenizers, transformers, "
        f"tiktoken or sentencepiece, not {type(tokenizer).__name__}"
    )


def refuse_sampling(backend: Any) -> None:
    """A Unigram model can be set to pick its tokens at random, which its JSON does not show."""
    if getattr(getattr(backend, "model", None), "alpha", None):
        raise UnsupportedError("sampling in a Unigram model (alpha) is not supported")


def _config_of(tokenizer: Any) -> Config:
    settings = {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    template = tokenizer.chat_template
    if isinstance(template, dict):
        template = [{"name": name, "template": text} for name, text in template.items()]
    settings |= {name: value for name, value in vars(tokenizer).items() if name.startswith("clean_up_")}
    for name in ("sanitize_control_tokens", "chat_control_tokens"):
        settings[name] = getattr(tokenizer, name, None) or None
    config = from_settings(settings | {"chat_template": template})
    return structs.replace(config, added_tokens=())  # the backend has all that count
