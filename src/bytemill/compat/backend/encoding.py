"""One row of a batch, in place of a `tokenizers.Encoding`."""

import copy
import functools
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding

from bytemill.compat.backend.alignment import Alignment, Spans
from bytemill.compat.backend.batch import Batch, Windows
from bytemill.runtime.tokens import as_pairs


class _Text(NamedTuple):
    """The tokens of a row that come from one text."""

    start: int  # in the row
    spans: Spans
    alignment: Alignment
    place: slice  # in the alignment's arrays

    @property
    def words(self) -> NDArray[np.int32]:
        return self.alignment.words[self.place]


def _field(read: Callable[["LazyEncoding"], Any]) -> Any:
    """Returns a property that the original answers if it exists already, or if `read` returns None."""
    name = read.__name__

    def get(encoding: "LazyEncoding") -> Any:
        value = None if encoding._has_original() else read(encoding)
        return getattr(encoding._original(), name) if value is None else value

    return property(get)


def _lookup(find: Callable[..., Any]) -> Any:
    """Returns a method that takes indices. The original answers other arguments, mostly with an error."""

    @functools.wraps(find)
    def method(encoding: "LazyEncoding", *arguments: Any, **options: Any) -> Any:
        indices = (*arguments, *options.values())
        if all(isinstance(index, int | np.integer) and 0 <= index < 2**32 for index in indices):
            usable = not encoding._has_original() and encoding._batch.template.marks_texts
            if usable and (texts := encoding._aligned_texts()) is not None:
                try:
                    return find(encoding, texts, *arguments, **options)
                except (IndexError, TypeError):  # A text that the row lacks, or a wrong argument's name.
                    pass
        return getattr(encoding._original(), find.__name__)(*arguments, **options)

    return method


class LazyEncoding:
    """Makes each field when it is read. The original answers what bytemill cannot, such as `tokens`."""

    __slots__ = ("_batch", "_index", "_overflow_original", "_path", "_texts", "_windows")

    def __init__(self, batch: Batch, index: int, windows: Windows, path: tuple[int, ...] = ()) -> None:
        self._batch = batch
        self._index = index
        self._windows = windows
        # How this row is reached: (2, 0) is `.overflowing[2].overflowing[0]`.
        self._path = path
        self._overflow_original: Any = None
        self._texts: list[_Text] | None = None

    @_field
    def ids(self) -> Any:
        return self._batch.ids(self._index, self._windows)

    @_field
    def attention_mask(self) -> Any:
        return self._batch.padded([1] * self._batch.length(self._index, self._windows), 0)

    @_field
    def type_ids(self) -> Any:
        batch, windows, values = self._batch, self._windows, []
        lengths = batch.text_lengths(self._index, windows)
        for slot in batch.template.slots:
            if slot.text is None:
                values.append(slot.type_id)
            else:
                values += [slot.overflow_type_id if windows[slot.text] else slot.type_id] * lengths[slot.text]
        return batch.padded(values, batch.request.padding["pad_type_id"] if batch.width else 0)

    @_field
    def special_tokens_mask(self) -> Any:
        return self._around(
            [[0] * length for length in self._batch.text_lengths(self._index, self._windows)], 1
        )

    @_field
    def n_sequences(self) -> Any:
        template = self._batch.template
        return template.n_sequences if template.marks_texts or not self._path else None

    @_field
    def overflowing(self) -> Any:
        rows = enumerate(self._batch.overflowing(self._index, self._windows))
        return [LazyEncoding(self._batch, self._index, windows, (*self._path, at)) for at, windows in rows]

    @_field
    def offsets(self) -> Any:
        if (texts := self._aligned_texts()) is None:
            return None
        return self._around([as_pairs(text.spans) for text in texts], (0, 0))

    @_field
    def word_ids(self) -> Any:
        texts = self._aligned_texts()
        return None if texts is None else self._around([text.words.tolist() for text in texts], None)

    @_field
    def sequence_ids(self) -> Any:
        if not self._batch.template.marks_texts:
            return None
        lengths = self._batch.text_lengths(self._index, self._windows)
        return self._around([[text] * length for text, length in enumerate(lengths)], None)

    @_lookup
    def token_to_sequence(self, texts: list[_Text], token_index: int) -> int | None:
        return _holding(texts, token_index)[0]

    @_lookup
    def token_to_chars(self, texts: list[_Text], token_index: int) -> tuple[int, ...] | None:
        text, at = _holding(texts, token_index)
        return None if text is None else tuple(texts[text].spans[at].tolist())

    @_lookup
    def token_to_word(self, texts: list[_Text], token_index: int) -> Any:
        text, at = _holding(texts, token_index)
        return None if text is None else texts[text].words.item(at)

    @_lookup
    def char_to_token(self, texts: list[_Text], char_pos: int, sequence_index: int = 0) -> int | None:
        at = _covering(texts[sequence_index], char_pos)
        return None if at is None else texts[sequence_index].start + at

    @_lookup
    def char_to_word(self, texts: list[_Text], char_pos: int, sequence_index: int = 0) -> Any:
        at = _covering(texts[sequence_index], char_pos)
        return None if at is None else texts[sequence_index].words.item(at)

    @_lookup
    def word_to_tokens(self, texts: list[_Text], word_index: int, sequence_index: int = 0) -> Any:
        text = texts[sequence_index]
        start, end = _tokens_of_word(text, word_index)
        return None if start == end else (text.start + start, text.start + end)

    @_lookup
    def word_to_chars(self, texts: list[_Text], word_index: int, sequence_index: int = 0) -> Any:
        text = texts[sequence_index]
        start, end = _tokens_of_word(text, word_index)
        return None if start == end else (text.spans.item(start, 0), text.spans.item(end - 1, 1))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Makes isinstance(encoding, Encoding) true."""
        return Encoding

    def __len__(self) -> int:
        if self._has_original():
            return len(self._original())
        return max(self._batch.length(self._index, self._windows), self._batch.width)

    def __getattr__(self, name: str) -> Any:
        getattr(Encoding, name)  # Raises for a name that the original lacks too, without running it.
        return getattr(self._original(), name)

    def __repr__(self) -> str:
        return repr(self._original())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._original().__reduce_ex__(protocol)

    def _has_original(self) -> bool:
        return self._overflow_original is not None if self._path else bool(self._batch.original.encodings)

    def _original(self) -> Any:
        if not self._path:
            return self._batch.original.encoding(self._index)
        if self._overflow_original is None:
            found = self._batch.original.overflowing[self._index][self._path[0]]
            for at in self._path[1:]:
                found = found.overflowing[at]
            self._overflow_original = copy.copy(found)  # Each reading of `overflowing` gives new ones.
        return self._overflow_original

    def _aligned_texts(self) -> list[_Text] | None:
        batch = self._batch
        if self._texts is None and (alignment := batch.alignment(self._windows)):
            bounds = batch.bounds(alignment.tokens, self._index, self._windows)
            at, starts = 0, {}
            if batch.width and batch.request.padding["direction"] == "left":
                at = max(0, batch.width - batch.length(self._index, self._windows))
            for slot in batch.template.slots:
                starts[slot.text] = at
                at += 1 if slot.text is None else bounds[slot.text][1] - bounds[slot.text][0]
            self._texts = [
                _Text(starts[text], alignment.window_spans(start, end), alignment, slice(start, end))
                for text, (start, end) in enumerate(bounds)
            ]
        return self._texts

    def _around(self, texts: list[list[Any]], filler: Any) -> list[Any]:
        """Returns a whole row, with `filler` for the special tokens and the padding."""
        return self._batch.padded(self._batch.laid_out(texts, lambda slot: filler), filler)


def _holding(texts: list[_Text], token: int) -> tuple[int | None, int]:
    """Returns the text that a row's token comes from, and the token's index among that text's."""
    for number, text in enumerate(texts):
        if text.start <= token < text.start + len(text.spans):
            return number, token - text.start
    return None, 0


def _covering(text: _Text, character: int) -> int | None:
    covers = (text.spans[:, 0] <= character) & (character < text.spans[:, 1])
    return int(covers.argmax()) if covers.any() else None


def _tokens_of_word(text: _Text, word: int) -> tuple[int, int]:
    return int(text.words.searchsorted(word, "left")), int(text.words.searchsorted(word, "right"))


def encodings_of(batch: Batch) -> list[LazyEncoding]:
    return list(map(LazyEncoding, repeat(batch), range(batch.size), repeat(batch.first_windows)))


def real(argument: Any) -> Any:
    """Returns an argument with real encodings in place of lazy ones."""
    if isinstance(argument, list | tuple):
        return list(map(real, argument))
    return argument._original() if type(argument) is LazyEncoding else argument
