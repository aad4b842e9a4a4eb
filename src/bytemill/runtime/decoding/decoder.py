"""Decoding whole sequences of ids."""

from typing import SupportsIndex

from bytemill._kernels import Table
from bytemill.compiler import decoders
from bytemill.errors import UnsupportedError
from bytemill.runtime.decoding.ids import Ids, checked_id, checked_ids
from bytemill.runtime.decoding.stream import MetaspaceStream, StreamDecoder, TidyingStream
from bytemill.runtime.decoding.tables import compile_tables, split_off_tidying
from bytemill.runtime.decoding.vocabulary import Vocabulary
from bytemill.runtime.engine import thread_count
from bytemill.spec import Spec

# What the kernel raises for a bad id, or for a container that it cannot read. It does not say which id is
# bad, so `checked_ids` then goes through them, and either names it or converts the container.
_DECLINED = (TypeError, ValueError, LookupError)


def _thread_count() -> int:
    return thread_count(None)


class Decoder:
    """Runs a Spec's decoders: from tables where the chain allows it, else step by step."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._steps, self._tidying = split_off_tidying(decoders.check(spec.decoders))
        self._vocabulary = Vocabulary(spec, self._steps)
        self._tables = tables = compile_tables(self._steps, self._vocabulary)
        self.table = tables and Table(tables.body, tables.first, tables.last, _thread_count)

    def decode(self, ids: Ids, skip_special: bool = False) -> str:
        text = self._untidied(ids, skip_special)
        for old, new in self._tidying:
            text = text.replace(old, new)
        return text

    def decode_bytes(self, ids: Ids, skip_special: bool = False) -> bytes:
        return self.decode(ids, skip_special).encode() if self._tidying else self._joined(ids, skip_special)

    def _untidied(self, ids: Ids, skip_special: bool) -> str:
        if self._tables and not self._tables.byte_fallback:
            return self._joined(ids, skip_special).decode("utf-8", "replace")
        if self.table:
            try:
                data = self.table.join(ids, bool(skip_special), True)
            except _DECLINED:
                ids = checked_ids(ids, self._vocabulary.known)
                data = self.table.join(ids, bool(skip_special), True)
            try:
                if data is not None:
                    return data.decode()
            except UnicodeDecodeError:
                pass
        return self._step_by_step(ids, skip_special)

    def _joined(self, ids: Ids, skip_special: bool) -> bytes:
        if not self.table:
            return self._step_by_step(ids, skip_special).encode()
        try:
            return self.table.join(ids, bool(skip_special), False)
        except _DECLINED:
            pass
        return self.table.join(checked_ids(ids, self._vocabulary.known), bool(skip_special), False)

    def token_bytes(self, id: SupportsIndex) -> bytes:
        """Returns the bytes of one token, as in the middle of a text."""
        id = checked_id(id, self._vocabulary.known)
        if self._tables and self._spec.decoders is not None:
            return self._tables.body[id]
        name = self._vocabulary.names[id]
        return decoders.byte_level_bytes(name) if self._spec.model.byte_level else name.encode()

    def spellings(self) -> list[bytes]:
        """Returns `token_bytes` for every id, and nothing for a gap in the ids."""
        tables = None if self._spec.decoders is None else self._tables
        spell = tables.body.__getitem__ if tables else self.token_bytes
        return [spell(id) if known else b"" for id, known in enumerate(self._vocabulary.known.tolist())]

    def stream(self, prompt: Ids = (), skip_special: bool = False) -> StreamDecoder:
        stream = self._untidied_stream(prompt, skip_special)
        return TidyingStream(stream, self._tidying) if self._tidying else stream

    def _untidied_stream(self, prompt: Ids, skip_special: bool) -> StreamDecoder:
        if self._tables:
            return StreamDecoder(self._tables, self._vocabulary, prompt, skip_special)
        match self._steps:
            case [decoders.ByteFallback() as fallback, decoders.Metaspace() as metaspace, *rest] if rest in (
                [],
                [decoders.Fuse()],
            ) and (tables := compile_tables([fallback], self._vocabulary)):
                return MetaspaceStream(metaspace, tables, self._vocabulary, prompt, skip_special)
        chain = ", ".join(getattr(step, "kind", "Replace") for step in self._spec.decoders or ())
        raise UnsupportedError(f"the chain of decoders {chain} cannot be streamed; use decode")

    def _step_by_step(self, ids: Ids, skip_special: bool) -> str:
        names = self._vocabulary.names
        skipped = self._vocabulary.special if skip_special else ()
        checked = checked_ids(ids, self._vocabulary.known).tolist()
        if self._spec.reference == "sentencepiece":
            # A control piece spells nothing there, but still ends a run of bytes.
            tokens = ["" if id in skipped else names[id] for id in checked]
        else:
            tokens = [names[id] for id in checked if id not in skipped]
        for step in self._steps:
            tokens = step(tokens)
        return "".join(tokens)
