"""A tokenizer in the library that defines its ids, which reads the files for itself where it can."""

import base64
import codecs
import shutil
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from msgspec import Struct

from bytemill.errors import Error
from bytemill.formats import Located
from bytemill.formats.extras import Extras
from bytemill.formats.huggingface.auto_tokenizer import load_in_transformers
from bytemill.formats.huggingface.config import token_fields
from bytemill.formats.layout import WORD_LIST
from bytemill.spec import Spec, Split
from bytemill.storage.places import temporary_folder
from bytemill.verification.llama_cpp import open_llama_cpp

Encode = Callable[[list[str]], list[list[int]]]
Decode = Callable[[list[int]], str]


class Reference(Struct, frozen=True):
    name: str
    encode: Encode
    decode: Decode
    skips_special: bool = False  # in decoding


def open_reference(source: Located, spec: Spec, *, allow_special: bool) -> Reference:
    """Load the source in the library that defines its ids.

    `spec` supplies only what the file does not hold: added tokens, and a rank file's pattern.
    """
    if source.live is not None or Extras.of(spec).overruled:
        live = _in_transformers(source) if source.live is None else source.live
        return Reference(f"transformers {version('transformers')}", *_transformers(live, allow_special))
    if spec.reference == "llama.cpp":
        return Reference(*open_llama_cpp(source.files[0], spec, allow_special))
    data = b"" if source.encoding else source.files[0].read_bytes().removeprefix(codecs.BOM_UTF8)
    is_tekken = spec.reference == "tiktoken" and not source.encoding and data.lstrip().startswith(b"{")
    library = "mistral-common" if is_tekken else spec.reference.removesuffix(" 1.0")
    try:
        name = f"{library} {version(library)}"
    except PackageNotFoundError:
        raise Error(f"the reference for {source.name} is not installed: pip install {library}") from None
    if spec.reference == "tokenizers 1.0" and name.startswith("tokenizers 0."):
        raise Error(f"{name} cannot read version 2.0 of tokenizer.json: pip install 'tokenizers>=1'")
    if allow_special and library not in ("tokenizers", "tiktoken"):
        raise Error(f"--allow-special cannot be verified: {library} never finds special tokens in text")
    try:
        match library:
            case "tokenizers" if not name.startswith("tokenizers 0."):
                return Reference(name, *_compiled_tokenizers(data, spec, allow_special))
            case "tokenizers":
                return Reference(name, *_tokenizers(data, spec, allow_special))
            case "tiktoken":
                return Reference(name, *_tiktoken(source.encoding, data, spec, allow_special))
            case "sentencepiece":
                return Reference(name, *_sentencepiece(data), skips_special=True)
        return Reference(name, *_tekken(source.files[0]))
    except Exception as error:  # tokenizers raises no narrower kind
        raise Error(f"{name} cannot load {source.name}: {error}") from error


def _in_transformers(source: Located) -> object:
    if [path.name for path in source.files] != [WORD_LIST]:
        return load_in_transformers(source.name, source.files[0].parent, source.files)
    # With no settings beside it, it is read as BERT's. transformers needs a folder that says so.
    with temporary_folder() as folder:
        shutil.copyfile(source.files[0], Path(folder, WORD_LIST))
        Path(folder, "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
        return load_in_transformers(source.name, folder, ())


def _transformers(tokenizer: Any, allow_special: bool) -> tuple[Encode, Decode]:
    options = {"add_special_tokens": False, "verbose": False}
    if hasattr(tokenizer, "backend_tokenizer"):  # mistral-common's never finds special tokens in text.
        options["split_special_tokens"] = not allow_special
    return lambda texts: tokenizer(texts, **options)["input_ids"] if texts else [], tokenizer.decode


def _tokenizers(data: bytes, spec: Spec, allow_special: bool) -> tuple[Encode, Decode]:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_buffer(data)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    _add_missing_tokens(tokenizer, tokenizer.get_added_tokens_decoder(), spec)
    tokenizer.encode_special_tokens = not allow_special
    return (
        lambda texts: [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)],
        lambda ids: tokenizer.decode(ids, skip_special_tokens=False),
    )


def _compiled_tokenizers(data: bytes, spec: Spec, allow_special: bool) -> tuple[Encode, Decode]:
    """Load a file in tokenizers 1.0. tokenizers 1.0 encodes through an object that is compiled from the one
    that it loads.
    """
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_str(data.decode())
    tokenizer.truncation = tokenizer.padding = None
    _add_missing_tokens(tokenizer, tokenizer.compile().added_tokens, spec)
    compiled = tokenizer.compile()
    options = {"add_special_tokens": False, "encode_special_tokens": not allow_special}
    return (
        lambda texts: [each.ids for each in compiled.encode_batch(texts, **options)],
        lambda ids: compiled.decode(ids, skip_special_tokens=False),
    )


def _add_missing_tokens(tokenizer: Any, present: dict[int, Any], spec: Spec) -> None:
    """Add the tokens that only the settings beside the file name."""
    from tokenizers import AddedToken

    listed = {token.content for token in present.values()}
    more = [token_fields(token) for token in spec.added_tokens if token.content not in listed]
    tokenizer.add_tokens([AddedToken(**fields) for fields in more])


def _tiktoken(name: str | None, data: bytes, spec: Spec, allow_special: bool) -> tuple[Encode, Decode]:
    import tiktoken

    if name:
        ranks = tiktoken.get_encoding(name)._mergeable_ranks
    else:  # tiktoken's own reader keeps a copy by the file's name, and would not see a change.
        words = data.split()
        ranks = dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))
    [split] = spec.splitters
    assert isinstance(split, Split)
    special = {token.content: token.id for token in spec.added_tokens}
    encoding = tiktoken.Encoding(
        "", pat_str=split.pattern.source, mergeable_ranks=ranks, special_tokens=special
    )

    def encode(text: str) -> list[int]:
        return (
            encoding.encode(text, allowed_special="all") if allow_special else encoding.encode_ordinary(text)
        )

    return lambda texts: list(map(encode, texts)), encoding.decode


def _sentencepiece(data: bytes) -> tuple[Encode, Decode]:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(model_proto=data)
    return processor.encode, processor.decode


def _tekken(path: Path) -> tuple[Encode, Decode]:
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    tokenizer = Tekkenizer.from_file(path)
    return lambda texts: [tokenizer.encode(text, bos=False, eos=False) for text in texts], tokenizer.decode
