"""Putting a call that bytemill has answered to the original, for a field such as `tokens`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from bytemill.compat.backend.snapshot import Snapshot


class Request(NamedTuple):
    """How the backend was called, and the options that transformers sets on it before each call."""

    method: str
    add_special_tokens: bool
    truncation: Any
    padding: Any
    specials_are_text: bool

    @staticmethod
    def read(backend: Any, method: str, add_special_tokens: bool) -> "Request":
        return Request(
            method, add_special_tokens, backend.truncation, backend.padding, backend.encode_special_tokens
        )


class OriginalCall:
    """It is made for the whole batch at once, since a caller who needs one row will need the others."""

    # Empty until one is needed. From then on they answer everything, because a caller can change them.
    encodings: Sequence[Any] = ()

    def __init__(
        self, backend: Any, snapshot: Snapshot, request: Request, texts: Sequence[str], size: int
    ) -> None:
        self._backend = backend
        self._snapshot = snapshot
        self._request = request
        self._texts = texts
        self._size = size

    def encoding(self, index: int) -> Any:
        if not self.encodings:
            self.encodings = self._ask()
        return self.encodings[index]

    @cached_property
    def overflowing(self) -> list[list[Any]]:
        """For each input. They come from a second call, so changes to `encodings` do not reach them."""
        return [encoding.overflowing for encoding in self._ask()]

    def _ask(self) -> list[Any]:
        self._backend._bytemill.counts["details_original"] += 1
        if self._backend_is_as_it_was():
            encodings = self._call(self._backend)
            if self._backend_is_as_it_was():  # Another thread may have changed it meanwhile.
                return encodings
        backend, request = self._snapshot.take_backend(), self._request
        backend.encode_special_tokens = request.specials_are_text
        backend.enable_truncation(**request.truncation) if request.truncation else backend.no_truncation()
        backend.enable_padding(**request.padding) if request.padding else backend.no_padding()
        encodings = self._call(backend)
        self._snapshot.return_backend(backend)
        return encodings

    def _backend_is_as_it_was(self) -> bool:
        backend, request = self._backend, self._request
        same_options = Request.read(backend, request.method, request.add_special_tokens) == request
        return same_options and backend._bytemill.is_current(backend, self._snapshot)

    def _call(self, backend: Any) -> list[Any]:
        texts = self._texts
        inputs = texts if len(texts) == self._size else list(zip(texts[::2], texts[1::2], strict=True))
        method = getattr(Tokenizer, self._request.method)
        return list(method(backend, inputs, False, self._request.add_special_tokens))
