"""One call's texts as rows of ids: truncated, put in the post-processor's template, and padded.

A *row* is what one input, a text or a pair, becomes. It is named by the input's index and by one window
number for each of its texts. The row that the call returns has window 0 of each; the others overflow.
"""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np

from bytemill.compat.backend.alignment import Alignment
from bytemill.compat.backend.original import OriginalCall, Request
from bytemill.compat.backend.snapshot import Snapshot
from bytemill.compat.backend.templates import Slot, Template
from bytemill.compat.backend.truncation import StrideError, kept_lengths, window_bounds, window_count
from bytemill.compat.lists import encode_groups, encode_lists
from bytemill.errors import Error
from bytemill.runtime.prefixes import SHORTEST_PREFIX
from bytemill.runtime.tokens import Tokens, as_list

Windows = tuple[int, ...]

# The values of TOKENIZERS_PARALLELISM that mean one thread.
_OFF = ("", "off", "false", "f", "no", "n", "0")
# Less text than this gains nothing from threads, so the variable is not even read.
_FEW_CHARACTERS = 1 << 14
# With more characters than this for each id that is kept, stopping early saves more than the prefix cache.
_CHARACTERS_PER_ID = 8


def prepare(backend: Any, inputs: Any, request: Request) -> "Batch | None":
    """Returns a batch to encode, or None if only the original can answer, as for most errors."""
    if not (isinstance(inputs, (list, tuple)) and inputs and isinstance(request.add_special_tokens, bool)):
        return None
    texts = inputs = tuple(inputs)
    if is_pair := not isinstance(inputs[0], str):
        if not all(isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in inputs):
            return None
        texts = tuple(chain.from_iterable(inputs))
    if not all(map(isinstance, texts, repeat(str))) or (is_pair and request.method == "encode_batch_fast"):
        return None
    characters = sum(map(len, texts))
    snapshot = backend._bytemill.snapshot(backend, characters)
    if snapshot is None or (template := snapshot.template(is_pair, request.add_special_tokens)) is None:
        return None
    alone = characters < _FEW_CHARACTERS or os.environ.get("TOKENIZERS_PARALLELISM", "1").lower() in _OFF
    return Batch(backend, snapshot, request, template, texts, 1 if alone else None)


class Batch:
    width = 0  # to which rows are padded

    def __init__(
        self,
        backend: Any,
        snapshot: Snapshot,
        request: Request,
        template: Template,
        texts: Sequence[str],
        threads: int | None,
    ) -> None:
        self.request = request
        self.template = template
        self.first_windows: Windows = (0,) * len(template.order)
        self.size = len(texts) // len(template.order)
        self.counts: dict[str, int] = backend._bytemill.counts
        self.original = OriginalCall(backend, snapshot, request, texts, self.size)
        self._snapshot = snapshot
        self._texts = texts  # Of pairs, the first and the second alternate.
        self._threads = threads
        self._added = len(template.before) + len(template.after)
        # How many tokens of a text are enough for the rows that the call returns, if not all of them.
        self.limit: int | None = None
        truncation = request.truncation
        self._room = room = truncation["max_length"] - self._added if truncation else None
        # Single texts that are cut to `room` whatever their length. For the rest, lengths decide first.
        self._simple = len(template.order) == 1 and (
            room is None or (room > truncation["stride"] and truncation["strategy"] != "only_second")
        )
        if self._simple and truncation and truncation["direction"] == "right":
            self.limit = room
        self._tokens_by_limit: dict[int | None, Tokens] = {}
        self._alignment_by_limit: dict[int | None, Alignment | None] = {}
        # Rows of ids that were made at once, without padding, until their first reading.
        self._unread: dict[int, list[int]] = {}
        self.kept: list[int] = []  # for each text, the length of its first window

    @property
    def is_plain(self) -> bool:
        """Whether a row is just a text's tokens, as they are encoded, between the special tokens."""
        return self._simple and self.limit == self._room and not self.request.padding

    def encode_in_groups(self, lists_each: int) -> Generator[tuple[slice, Tokens], None, None]:
        """Encodes a plain batch a group at a time, in place of `encode`. The caller sets `kept`."""
        tokenizer, allow = self._snapshot.tokenizer, not self.request.specials_are_text
        return encode_groups(
            tokenizer, self._texts, self._threads, lists_each, allow_special=allow, limit=self.limit
        )

    def encode(self, as_lists: bool, whole: bool = False) -> bool:
        """Encodes a call's texts, with `whole` even past the rows that it returns.

        Returns False if only the original can answer, as for most errors.
        """
        try:
            return self._encode(as_lists, None if whole else self.limit)
        except StrideError:
            raise
        except Error:  # Such as a lone surrogate, for which the original has its own error.
            return False

    def _encode(self, as_lists: bool, limit: int | None) -> bool:
        truncation, padding = self.request.truncation, self.request.padding
        room, per_input = self._room, len(self.first_windows)
        if self._simple and as_lists:
            rows = self._finished_rows(room)
            self._unread = dict(enumerate(rows))
            self.kept = [len(ids) - self._added for ids in rows]
        elif room is not None and room < 0:
            return False
        else:
            offsets = self.tokens(limit).offsets
            self.kept = lengths = (offsets[1:] - offsets[:-1]).tolist()
            if room is not None and limit is None:
                for at in range(0, len(lengths), per_input):
                    if (kept := kept_lengths(lengths[at : at + per_input], room, truncation)) is None:
                        return False
                    self.kept[at : at + per_input] = kept
        if padding:
            sums = self.kept if per_input == 1 else map(int.__add__, self.kept[::2], self.kept[1::2])
            self.width = max(sums) + self._added if padding["length"] is None else padding["length"]
            self.width += -self.width % (padding["pad_to_multiple_of"] or 1)
        return True

    def _finished_rows(self, room: int | None) -> list[list[int]]:
        """Returns the ids of single texts, with their special tokens, which is the common call."""
        tokenizer, texts, threads = self._snapshot.tokenizer, self._texts, self._threads
        allow, add = not self.request.specials_are_text, self.request.add_special_tokens
        limit = None if self.limit is None else self.limit + self._added
        if len(texts) > 1:
            rows = encode_lists(
                tokenizer, texts, allow_special=allow, add_special_tokens=add, limit=limit, threads=threads
            )
        elif len(texts[0]) >= SHORTEST_PREFIX and (ids := self._through_prefix_cache(room)):
            return [ids]
        else:
            ids = tokenizer.encode_list(
                texts[0], allow_special=allow, add_special_tokens=add, limit=limit, threads=threads
            )
            rows = [ids]
        if room is not None and limit is None:
            start = len(self.template.before)
            for ids in rows:
                del ids[start : start + max(0, len(ids) - self._added - room)]
        return rows

    def _through_prefix_cache(self, room: int | None) -> list[int] | None:
        cache, text, template = self._snapshot.prefixes, self._texts[0], self.template
        if cache is None or self.request.specials_are_text or type(text) is not str:
            return None
        if self.limit is not None and len(text) > _CHARACTERS_PER_ID * self.limit:
            return None
        ids, copied = cache.encode(text, self._threads)
        self.counts["prefix_hits" if copied else "prefix_misses"] += 1
        if room is not None:
            ids = ids[-room:] if self.limit is None else ids[:room]
        if self._added:
            ids = np.concatenate(
                [np.array(template.before, np.uint32), ids, np.array(template.after, np.uint32)]
            )
        return as_list(ids)

    def tokens(self, limit: int | None) -> Tokens:
        """Returns the ids of each text, without special tokens."""
        if limit not in self._tokens_by_limit:
            self._tokens_by_limit[limit] = self._snapshot.tokenizer.encode_batch(
                self._texts,
                allow_special=not self.request.specials_are_text,
                limit=limit,
                threads=self._threads,
            )
        return self._tokens_by_limit[limit]

    def bounds(self, tokens: Tokens, index: int, windows: Windows) -> list[tuple[int, int]]:
        """Returns where in `tokens.ids` each text of a row lies."""
        bounds = []
        for text, window in enumerate(windows, index * len(windows)):
            base = tokens.offsets.item(text)
            length = tokens.offsets.item(text + 1) - base
            start, end = window_bounds(length, self.kept[text], window, self.request.truncation)
            bounds.append((base + start, base + end))
        return bounds

    def overflowing(self, index: int, windows: Windows) -> list[Windows]:
        """Returns the rows that overflow from this one, in tokenizers' order.

        From a pair's (0, 0), with two windows each, they are (1, 0), (1, 1) and (0, 1). A text that is past
        its first window stays where it is, so only (1, 1) overflows from (1, 0).
        """
        if not (truncation := self.request.truncation):
            return []
        offsets, further = self.tokens(None).offsets, []
        for text, window in enumerate(windows, index * len(windows)):
            length = offsets.item(text + 1) - offsets.item(text)
            further.append(
                range(1, 1 if window else window_count(length, self.kept[text], truncation["stride"]))
            )
        if len(windows) == 1:
            return [(window,) for window in further[0]]
        outer, inner = self.template.order
        rows = [(left, right) for left in further[outer] for right in (windows[inner], *further[inner])]
        rows += [(windows[outer], right) for right in further[inner]]
        return [row[::-1] for row in rows] if outer else list(rows)

    def text_lengths(self, index: int, windows: Windows) -> list[int]:
        if any(windows):
            return [end - start for start, end in self.bounds(self.tokens(None), index, windows)]
        return self.kept[index * len(windows) : (index + 1) * len(windows)]

    def length(self, index: int, windows: Windows) -> int:
        """Returns a row's length without padding."""
        return sum(self.text_lengths(index, windows)) + self._added

    def ids(self, index: int, windows: Windows) -> list[int]:
        """Returns a row's ids, in a new list on each reading, as the original does."""
        pad_id = self.request.padding["pad_id"] if self.width else 0
        overflows = any(windows)
        if not overflows and (ids := self._unread.pop(index, None)) is not None:
            return self.padded(ids, pad_id)
        tokens = self.tokens(None if overflows or None in self._tokens_by_limit else self.limit)
        texts = [as_list(tokens.ids[start:end]) for start, end in self.bounds(tokens, index, windows)]
        return self.padded(self.laid_out(texts, lambda slot: slot.id), pad_id)

    def laid_out(self, texts: Sequence[list[Any]], special: Callable[[Slot], Any]) -> list[Any]:
        """Returns one value for each token of a row, from those of its texts and of its special tokens."""
        values: list[Any] = []
        for slot in self.template.slots:
            values += [special(slot)] if slot.text is None else texts[slot.text]
        return values

    def padded(self, values: list[Any], filler: Any) -> list[Any]:
        if (missing := self.width - len(values)) > 0:
            at = 0 if self.request.padding["direction"] == "left" else len(values)
            values[at:at] = [filler] * missing
        return values

    def alignment(self, windows: Windows) -> Alignment | None:
        """Returns what `align` does, for as much of the texts as a row needs."""
        return self.align(None if any(windows) or None in self._alignment_by_limit else self.limit)

    def align(self, limit: int | None) -> Alignment | None:
        """Returns the offsets and word ids of each text, or None if only the original can give them."""
        if limit not in self._alignment_by_limit:
            found = None
            if self.request.method != "encode_batch_fast":
                allow = not self.request.specials_are_text
                with suppress(Error):  # The original has its own.
                    found = self._snapshot.aligner.align(self._texts, allow, limit, self._threads)
            if found is not None:
                self.counts["details_fast"] += 1
                self._tokens_by_limit.setdefault(limit, found.tokens)
            self._alignment_by_limit[limit] = found
        return self._alignment_by_limit[limit]
