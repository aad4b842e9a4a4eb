"""A bytemill tokenizer that does what a backend does, and keeping it so when the backend changes."""

import warnings
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import tokenizers
from tokenizers import normalizers

from bytemill.errors import Error, TokenizerWarning, UnsupportedError
from bytemill.formats import from_json
from bytemill.formats.live import refuse_sampling
from bytemill.tokenizer import Tokenizer

# Making a twin takes about as long as the original takes for this many characters.
TWIN_COST = 1_000_000
# What a call costs the original beside its text, in characters.
CALL_COST = 100
# So many changes are followed at once, before any more have to be earned.
FREE_TWINS = 4

_steps = attrgetter("pre_tokenizer", "post_processor", "decoder")
_MODEL_OPTIONS: dict[str, Callable[[Any], object]] = {
    "BPE": attrgetter(
        "dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk",
        "byte_fallback", "ignore_merges",
    ),
    "WordPiece": attrgetter("unk_token", "continuing_subword_prefix", "max_input_chars_per_word"),
    "WordLevel": attrgetter("unk_token"),
    "Unigram": lambda model: getattr(model, "alpha", None),
}  # fmt: skip


class Replacements:
    """Counts how often a normalizer was put into any Sequence. The Sequence does not know whose it is."""

    count = 0


def _settings(backend: Any) -> object:
    """All that can be changed in place without our hearing of it, or None if it cannot be read."""
    try:
        steps = [None if step is None else step.__getstate__() for step in _steps(backend)]
        model = backend.model
        return _normalizer_state(backend.normalizer), steps, _MODEL_OPTIONS[type(model).__name__](model)
    except Exception:  # What tokenizers raises for a step written in Python.
        return None


def _normalizer_state(step: Any) -> object:
    """Precompiled would take longer to write out than a text to encode. It can only be replaced whole."""
    if isinstance(step, normalizers.Precompiled):
        return Replacements.count
    if isinstance(step, normalizers.Sequence):
        members = [step[index] for index in range(len(step))]
        if any(isinstance(member, normalizers.Precompiled) for member in members):
            return list(map(_normalizer_state, members))
    return None if step is None else step.__getstate__()


class Twin:
    """A backend as it was at one moment."""

    def __init__(self, backend: Any) -> None:
        refuse_sampling(backend)
        try:
            self._json: bytes = backend.__getstate__()
        except Exception as error:
            raise UnsupportedError("a step written in Python is not supported") from error
        with warnings.catch_warnings():
            # They tell of what the original does too, in silence.
            warnings.simplefilter("ignore", TokenizerWarning)
            self.tokenizer = Tokenizer(from_json(self._json, live=True))
            self.tokenizer.encode("")
        probe = tokenizers.Encoding()
        probe.pad(1)
        processor = backend.post_processor
        self.has_type_ids = processor is not None and any(processor.process(probe).type_ids)
        self._spares: list[Any] = []
        self.decodes = self._try_normalized_tokens(backend)

    def _try_normalized_tokens(self, backend: Any) -> bool:
        """Refuse a backend that matches them otherwise, and say whether it decodes them as we do.

        tokenizers 0.22 matches them by the normalizer of the day they were added, and only 0.23 decodes them
        in their normalized form.
        """
        added = {token.id: token.content for token in self.tokenizer.spec.added_tokens if token.normalized}
        allow = not backend.encode_special_tokens
        for id, content in added.items():
            try:
                found = id in tokenizers.Tokenizer.encode(backend, content, add_special_tokens=False).ids
            except Exception:  # What it raises where it may not truncate.
                found = False
            if found != (id in self.tokenizer.encode_list(content, allow_special=allow)):
                raise UnsupportedError(f"the normalizer has changed since the token {content!r} was added")
        ids = [*added] * 2  # A decoder may treat the first apart.
        return not ids or bool(self.tokenizer.decode(ids) == tokenizers.Tokenizer.decode(backend, ids, False))

    def borrow(self) -> Any:
        """A private backend as that one was. No lock guards them, since a fork could leave it locked."""
        try:
            return self._spares.pop()
        except IndexError:
            return tokenizers.Tokenizer.from_buffer(self._json)

    def give_back(self, backend: Any) -> None:
        self._spares = [backend]


class Link:
    """What an accelerated backend carries: its latest twin, and the state that the twin was made from."""

    def __init__(self) -> None:
        self.version = 0
        self._latest: tuple[object, Twin | None] = (None, None)
        self._credit = FREE_TWINS * TWIN_COST
        self._warned = False

    def twin_of(self, backend: Any, characters: int = 0) -> Twin | None:
        """None leaves the call to the original.

        Some tokenizers change their own settings on every call. Each new twin is therefore paid for by
        text that was seen, so that they never take much longer than the original would.
        """
        self._credit = min(self._credit + characters + CALL_COST, FREE_TWINS * TWIN_COST)
        state = (self.version, _settings(backend))
        made_from, twin = self._latest
        if state == made_from:
            return twin
        if self._credit < TWIN_COST:
            return None
        self._credit -= TWIN_COST
        try:
            twin = Twin(backend)
        except Error as error:
            twin = None
            if not self._warned:
                self._warned = True
                warnings.warn(f"bytemill leaves this tokenizer as it is: {error}", TokenizerWarning, 4)
        self._latest = (state, twin)
        return twin

    def is_current(self, backend: Any, twin: Twin) -> bool:
        return self._latest == ((self.version, _settings(backend)), twin)

    def copy(self) -> "Link":
        """One for a copy of the backend, which shares the twin until either changes."""
        link = Link()
        link.__dict__.update(self.__dict__)
        return link

    def __deepcopy__(self, memo: object) -> "Link":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """Holds nothing, so that the fingerprints of datasets do not depend on what was encoded."""
        return Link, ()
