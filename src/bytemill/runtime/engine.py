"""The kernels, loaded with a tokenizer's tables."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from bytemill import _kernels
from bytemill.compiler import tables
from bytemill.errors import Error, InvalidTextError
from bytemill.runtime import native
from bytemill.runtime.options import ALLOW_ALL, PLAIN, Options, Stretch
from bytemill.support.cores import usable_cores
from bytemill.support.records import replace

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bytemill.corpus import Batch

CACHE_BYTES = 64 << 20
MOST_THREADS = 1024
_LISTED_AT_ONCE = 1 << 14
_SURROGATE_PAIR = "[\ud800-\udbff][\udc00-\udfff]"
Texts = list[str | bytes]

instruction_set = _kernels.instruction_set


def thread_count(threads: int | None) -> int:
    """Returns the number asked for, or by default that of the processors that this process may use."""
    if threads is None:
        return usable_cores()
    if operator.index(threads) < 1:
        raise Error(f"threads must be at least 1, not {threads}")
    return min(operator.index(threads), MOST_THREADS)


def utf8(text: str | bytes, mend_surrogates: bool) -> bytes:
    """Returns a text as the kernels read it. A lone surrogate that is not mended stays invalid."""
    if not isinstance(text, str | bytes):
        raise TypeError(f"a text must be str or bytes, not {type(text).__name__}")
    if isinstance(text, bytes):
        return text
    if mend_surrogates and not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.encode("utf-8", "surrogatepass")


def places_in(text: str) -> NDArray[np.int64]:
    """Returns where each character starts in `text`, in which a mended pair of surrogates is two."""
    return np.delete(
        np.arange(len(text) + 1), [pair.start() + 1 for pair in re.finditer(_SURROGATE_PAIR, text)]
    )


class Splitter:
    """From documents to pieces. It is also the `Cuts` that a corpus is read with."""

    def __init__(self, pipeline: tables.Pipeline) -> None:
        instruction_set()  # A wrong BYTEMILL_SIMD is an error here, and not in the middle of a text.
        self.pipeline = native.pipeline(pipeline)
        self.has_cuts = bool(pipeline.cuts) and not pipeline.chained
        self.reach = self.pipeline.reach
        # A chained model's cuts, which serve only a reader whose batches are encoded in turn.
        own = {"next_cut": self.pipeline.next_cut, "last_cut": self.pipeline.last_cut}
        self.chain = SimpleNamespace(**own, reach=self.reach, has_cuts=False) if pipeline.chained else None

    def next_cut(self, data: NDArray[np.uint8], start: int) -> int | None:
        return self.pipeline.next_cut(data, start)

    def last_cut(self, data: NDArray[np.uint8]) -> int | None:
        return self.pipeline.last_cut(data) if self.has_cuts else None


class Engine(Splitter):
    """From documents to ids.

    Its model is guarded: it makes no special token of text (see compiler/guard.py). With `guarded=False`, or
    in a call that allows every special token, the model is as its own library runs it. Unless it `drops`
    them, as those libraries do, a letter that no token stands for is an error.
    """

    def __init__(
        self,
        compiled: tables.Tables,
        cache_bytes: int = CACHE_BYTES,
        *,
        guarded: bool = True,
        drops: bool = True,
    ) -> None:
        pipeline, guard = compiled.pipeline, compiled.guard if guarded else tables.Guard()
        if compiled.drops_by_split and not drops:
            pipeline = replace(pipeline, steps=pipeline.steps[:-1])
        super().__init__(pipeline)
        self._parts = (
            self.pipeline,
            native.model(compiled.model, guard, drops),
            compiled.id_limit,
            cache_bytes,
        )
        superwords = native.superwords(compiled.superwords, pipeline, drops) if compiled.superwords else None
        self.encoder = _kernels.Encoder(*self._parts, None, superwords)
        self._lengths = bytes(compiled.lengths)  # A view would keep all of the cache's file in memory.
        self._locating_superwords = superwords if compiled.superwords and compiled.superwords.bounds else None
        self._locating_encoder: _kernels.Encoder | None = None
        self._words_encoder: _kernels.Encoder | None = None
        self._mends_surrogates = compiled.mends_surrogates
        # These two are None where they are this engine, and else what makes them, until they are first used.
        self._unguarded: Engine | partial[Engine] | None = None
        self._dropping: Engine | partial[Engine] | None = None
        if guard.hidden or guard.respellings:
            self._unguarded = partial(Engine, compiled, cache_bytes, guarded=False, drops=drops)
        if compiled.may_drop and not drops:
            self._dropping = partial(Engine, compiled, cache_bytes, guarded=guarded)
        self.unguarded_encoder = None if self._unguarded else self.encoder  # None until `unguarded` is made

    @property
    def unguarded(self) -> Engine:
        """The same without the guard. If that differs, it has caches of its own."""
        if isinstance(engine := self._unguarded, partial):
            engine = self._unguarded = engine()
            self.unguarded_encoder = engine.encoder
        return engine or self

    @property
    def dropping(self) -> Engine:
        """The same, but it drops a letter that no token stands for. This serves work that only measures."""
        if isinstance(engine := self._dropping, partial):
            engine = self._dropping = engine()
        return engine or self

    def chosen_by(self, options: Options) -> Engine:
        """Returns the engine whose encoders answer a call with these options."""
        return self.unguarded if options.unguarded else self

    @property
    def locating_encoder(self) -> _kernels.Encoder:
        """The encoder for offsets, which has caches of its own."""
        if self._locating_encoder is None:
            self._locating_encoder = _kernels.Encoder(*self._parts, self._lengths, self._locating_superwords)
        return self._locating_encoder

    @property
    def words_encoder(self) -> _kernels.Encoder:
        """The same for offsets with the numbers of their pieces, which the two steps of superwords lose."""
        if self._locating_superwords and self._words_encoder is None:
            self._words_encoder = _kernels.Encoder(*self._parts, self._lengths)
        return self._words_encoder or self.locating_encoder

    def utf8(self, text: str | bytes) -> bytes:
        return utf8(text, self._mends_surrogates)

    def encode_text(
        self, text: str | bytes, options: Options, limit: int | None, threads: int | None
    ) -> NDArray[np.uint32]:
        """Encodes one text of any length. `limit` is the one that `options` were made with."""
        if limit is not None and self.has_cuts and isinstance(text, str) and not text.isascii():
            # Making UTF-8 of the whole text would cost more than encoding the start that is wanted.
            size = 1024 + 8 * limit
            while size < len(text):
                start = text[:size].encode("utf-8", "surrogatepass")
                opening = start[: self.last_cut(np.frombuffer(start, np.uint8)) or 0]
                ids = gathered(self.encode_texts([opening.decode("utf-8", "surrogatepass")], options, 1))[0]
                if len(ids) == limit:
                    return ids
                size *= 4
        return gathered(self.encode_texts([text], options, threads))[0]

    def encode_texts(
        self, texts: Iterable[str | bytes], options: Options, threads: int | None, width: int = 4
    ) -> _kernels.Output:
        """Encodes texts into ids of `width` bytes each. With 0, the ids are only counted."""
        encode = self.chosen_by(options).encoder.encode
        count, output = thread_count(threads), _kernels.Output(width)
        self.feed(texts, lambda group: encode(group, options, count, output), output.rewind)
        return output

    def feed(
        self, texts: Iterable[str | bytes], encode: Callable[[Texts], None], rewind: Callable[[int], None]
    ) -> dict[int, str]:
        """Calls `encode` with lists of the texts, and returns by index those that mending has shortened.

        A list that fails is tried again with its surrogates mended, after `rewind(texts before it)`.
        """
        remaining, done, shortened = iter(texts), 0, {}
        while group := list(islice(remaining, _LISTED_AT_ONCE)):
            try:
                try:
                    encode(group)
                except InvalidTextError:
                    rewind(done)
                    encode(list(map(self.utf8, group)))
                    for index, text in enumerate(group, done):
                        if isinstance(text, str) and re.search(_SURROGATE_PAIR, text):
                            shortened[index] = text
            except InvalidTextError as error:
                raise error.after(done) from None
            except TypeError as error:
                index = next(i for i, text in enumerate(group) if not isinstance(text, str | bytes))
                raise TypeError(f"document {done + index}: {error}") from None
            done += len(group)
        return shortened

    def encode_flat(
        self,
        batch: Batch | list[str | bytes],
        options: Options | None = None,
        *,
        threads: int | None = None,
        allow_special: bool | Sequence[Stretch] = False,
        dtype: type[np.uint16 | np.uint32] = np.uint32,
        out: NDArray[np.uint8] | None = None,
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Returns the ids, in `out` if they fit, and where each document's start and the last one's end.

        `options` stand for `allow_special`. Stretches get the guarded model, even if they allow every token.
        """
        if options is None and isinstance(allow_special, bool):
            options = ALLOW_ALL if allow_special else PLAIN
        elif options is None:
            options = Options(cast(Sequence[Stretch], allow_special), (), (), None)
        width = np.dtype(dtype).itemsize
        output = _kernels.Output(width) if out is None else _kernels.Output(width, out)
        carried = getattr(batch, "carried", None) if self.chain else None
        if carried:
            output.carry = carried[0]
        self.chosen_by(options).encoder.encode(batch, options, thread_count(threads), output)
        if carried is not None and cast("Batch", batch).unfinished:
            carried[:] = [output.carry]
        return gathered(output, dtype, out)


def gathered(
    output: _kernels.Output,
    dtype: type[np.uint16 | np.uint32] = np.uint32,
    out: NDArray[np.uint8] | None = None,
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    data = output.take_ids()
    ids = np.frombuffer(data if data is not None else b"" if out is None else out, dtype, len(output))
    return ids, output.take_offsets()


def add_shortcuts(owner: type, slot: str) -> None:
    """Puts built-in methods in front of `encode` and `encode_list`, to spare a short text a Python frame.

    The instances of `owner` keep their encoder, or None, in `slot`.
    """
    for name, make in ("encode", _kernels.encode_shortcut), ("encode_list", _kernels.encode_list_shortcut):
        method = getattr(owner, name)
        keywords = ", ".join(f"{keyword}={value!r}" for keyword, value in method.__kwdefaults__.items())
        # This is how a built-in method tells `help` and `inspect` its signature.
        doc = f"{name}($self, /, text, *, {keywords})\n--\n\n{method.__doc__ or ''}"
        setattr(owner, name, make(method, getattr(owner, slot), doc))
