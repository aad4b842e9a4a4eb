"""Keeping an accelerated backend's snapshot up to date."""

import os
import warnings
from operator import attrgetter
from typing import Any

from bytemill.compat.backend import changes
from bytemill.compat.backend.snapshot import Snapshot
from bytemill.errors import Error, TokenizerWarning
from bytemill.pickles import reduced
from bytemill.runtime.prefixes import SHORTEST_PREFIX
from bytemill.support.sizes import byte_count

# Compiling a snapshot takes about as long as the original takes to encode this many characters.
SNAPSHOT_COST = 1_000_000
# The original's fixed cost for a call, in characters too.
CALL_COST = 100
# How many snapshots may be compiled in a row, with no text encoded between them.
MOST_SNAPSHOTS_IN_A_ROW = 4

COUNTS = (
    "encode_fast", "encode_original", "details_fast", "details_original", "decode_fast", "decode_original",
    "stream_fast", "stream_original", "prefix_hits", "prefix_misses", "train_fast", "train_original",
)  # fmt: skip
_MODEL_OPTIONS = (
    "dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk", "byte_fallback",
    "ignore_merges", "max_input_chars_per_word", "alpha", "nbest_size",
)  # fmt: skip
_steps = attrgetter(*changes.STEPS)


def prefix_cache_bytes() -> int:
    """Reads the size of the prefix cache. It is off by default, since its speed tells of others' prompts."""
    value = os.environ.get("BYTEMILL_PREFIX_CACHE") or "0"
    if 0 < (size := byte_count("BYTEMILL_PREFIX_CACHE", value)) < SHORTEST_PREFIX:
        raise Error(f"BYTEMILL_PREFIX_CACHE takes a size that holds a prompt, such as 128MiB, not {value!r}")
    return size


def _settings(backend: Any) -> object:
    """Returns the backend's steps and its model's options, or None if a step is written in Python."""
    try:
        steps = [None if step is None else step.__getstate__() for step in _steps(backend)]
    except Exception:  # tokenizers has no class of its own for the error.
        return None
    model = backend.model
    return steps, [getattr(model, name, None) for name in _MODEL_OPTIONS]


class Tracker:
    """What an accelerated backend carries, as its attribute `_bytemill`."""

    def __init__(self) -> None:
        changes.watch()
        self.vocabulary_version = 0
        self.counts = dict.fromkeys(COUNTS, 0)
        self.refusal: str | None = None  # why the latest snapshot could not be made
        self._prefix_cache_bytes = prefix_cache_bytes()
        # The count of changes when the backend was last read, what was read, and the snapshot of that. They
        # are one tuple so that another thread sees all three change together.
        self._latest: tuple[int | None, object, Snapshot | None] = (None, None, None)
        self._budget = MOST_SNAPSHOTS_IN_A_ROW * SNAPSHOT_COST

    def snapshot(self, backend: Any, characters: int = 0, *, warn: bool = True) -> Snapshot | None:
        """Returns a snapshot of the backend as it is, or None if the original has to answer this call.

        Some tokenizers change their own settings on every call, and compiling each time would make them far
        slower than the original. So each call adds its `characters` to a budget, and each snapshot is paid
        from it. Compiling then never takes much longer than the original would have taken for all the text.
        """
        self._budget += characters + CALL_COST
        checked_at, made_from, snapshot = self._latest
        if checked_at == (change_count := changes.count):
            return snapshot
        state = (self.vocabulary_version, _settings(backend))
        if state != made_from:
            if self._budget < SNAPSHOT_COST:
                return None
            self._budget = min(self._budget, MOST_SNAPSHOTS_IN_A_ROW * SNAPSHOT_COST) - SNAPSHOT_COST
            snapshot = self._compile(backend, warn)
        self._latest = (change_count, state, snapshot)
        return snapshot

    def _compile(self, backend: Any, warn: bool) -> Snapshot | None:
        try:
            return Snapshot(backend, self._prefix_cache_bytes)
        except Error as error:
            is_first, self.refusal = self.refusal is None, str(error)
            if warn and is_first:
                warnings.warn(f"bytemill leaves this tokenizer as it is: {error}", TokenizerWarning, 5)
            return None

    def is_current(self, backend: Any, snapshot: Snapshot) -> bool:
        """Tells whether the backend still equals `snapshot`. This never compiles."""
        checked_at, made_from, latest = self._latest
        return latest is snapshot and (
            checked_at == changes.count or made_from == (self.vocabulary_version, _settings(backend))
        )

    def copy(self) -> "Tracker":
        """Makes one for a copy of the backend. They share the counts, and the snapshot until a change."""
        tracker = object.__new__(Tracker)
        tracker.__dict__.update(self.__dict__, _latest=(None, *self._latest[1:]))
        return tracker

    def __deepcopy__(self, memo: object) -> "Tracker":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles no state, so that the fingerprint which datasets takes does not depend on past calls."""
        return reduced("tracker", b"")


def unpickle(data: bytes) -> Tracker:
    return Tracker()
