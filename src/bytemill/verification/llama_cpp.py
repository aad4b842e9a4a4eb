"""llama.cpp as the reference for a GGUF file, through llama-cpp-python."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path

from bytemill.errors import Error
from bytemill.spec import DecoderStep, Spec


def open_llama_cpp(
    path: Path, spec: Spec, allow_special: bool
) -> tuple[str, Callable[[list[str]], list[list[int]]], Callable[[list[int]], str]]:
    """Load only the vocabulary in llama.cpp. Returns its name, and how it encodes and decodes."""
    try:
        import llama_cpp
    except ImportError:
        raise Error(f"the reference for {path} is not installed: pip install llama-cpp-python") from None
    name = f"llama-cpp-python {llama_cpp.__version__}"
    llama_cpp._logger.set_verbose(False)
    settings = llama_cpp.llama_model_default_params()
    settings.vocab_only = True
    model = llama_cpp.llama_model_load_from_file(bytes(path), settings)
    if not model:
        raise Error(f"{name} cannot load {path}")
    vocab = llama_cpp.llama_model_get_vocab(model)
    strips_space = any(isinstance(step, DecoderStep) and step.kind == "Strip" for step in spec.decoders or ())

    def encode(text: str) -> list[int]:
        data, size = text.encode(), 2 * len(text)
        while True:  # Without enough room, it returns minus the number of ids.
            ids = (ctypes.c_int32 * size)()
            if (
                size := -llama_cpp.llama_tokenize(vocab, data, len(data), ids, size, False, allow_special)
            ) <= 0:
                return ids[:-size]

    @cache
    def piece(id: int) -> bytes:
        size = abs(llama_cpp.llama_token_to_piece(vocab, id, None, 0, 0, True))
        buffer = ctypes.create_string_buffer(size)
        llama_cpp.llama_token_to_piece(vocab, id, buffer, size, 0, True)
        return buffer.raw

    def decode(ids: list[int]) -> str:
        """Decode as in generation. `llama_detokenize` would also delete the spaces before punctuation."""
        return b"".join(map(piece, ids)).removeprefix(b" " if strips_space else b"").decode(errors="replace")

    return name, lambda texts: list(map(encode, texts)), decode
