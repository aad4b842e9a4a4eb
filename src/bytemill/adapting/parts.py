"""For each kind of model: which tokens pruning must keep, and what takes the place of one that it removes."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence

import numpy as np

from bytemill.errors import UnsupportedError
from bytemill.spec import AnyModel, Bpe, Spec, Unigram, WordLevel, WordPiece
from bytemill.tokenizer.reachability import bare_text, is_letter, unreachable_ids, useful_merges


class Parts(ABC):
    """Only BPE builds tokens from others. In the other models, any may go that its letters can spell."""

    needed: set[int]  # Without one of these, some text would become unknown, or would decode to another.
    unreachable: set[int]
    halves = np.empty(0, np.uint32)  # all that `built_from` gives

    def built_from(self, id: int) -> Sequence[int]:
        """Returns the tokens without which this one cannot be made."""
        return ()

    @abstractmethod
    def respelled(self, id: int, remaining: Container[int]) -> Sequence[int]:
        """Returns the tokens that spell this one's text once it has gone."""


def parts_of(spec: Spec) -> Parts:
    model = spec.model
    if isinstance(model, Bpe):
        return _Merged(model, spec.space_mark)
    if isinstance(model, WordLevel):
        raise UnsupportedError("a WordLevel model cannot be pruned, since a word that it lacks is lost")
    unusable = {*unreachable_ids(spec), *model.unmatchable}
    tokens = {id: token for id, token in enumerate(model.tokens()) if token and id not in unusable}
    parts = (
        _BestScored(model, tokens, spec.space_mark)
        if isinstance(model, Unigram)
        else LongestFirst(model, tokens)
    )
    parts.unreachable = unusable
    return parts


def _encoding(model: AnyModel) -> str:
    """Returns the one that gives a character for each of the model's letters."""
    return "latin-1" if model.byte_level else "utf-8"


def _as_bytes(model: Bpe | Unigram, text: bytes, mark: str | None) -> list[int]:
    """Returns a text's ids by byte fallback, if they decode to it. The mark of a space would not."""
    ids = [model.byte_fallback[byte] for byte in text] if model.byte_fallback else [-1]
    return [] if -1 in ids or text.decode() == mark else ids


class _Merged(Parts):
    def __init__(self, model: Bpe, mark: str | None) -> None:
        self._model, self._mark = model, mark
        merges = useful_merges(model)  # Where words are marked, a token can have several.
        self.halves = merges[np.argsort(merges[:, 2], kind="stable"), :2].ravel()
        ways, bounds = np.bincount(merges[:, 2], minlength=model.size), model.bounds
        self._halves, self._starts = self.halves.tolist(), np.append(0, 2 * ways.cumsum()).tolist()
        unmade = set(np.flatnonzero(ways == 0).tolist()).difference(model.unmatchable)
        self._unmade = {id: model.token_data[bounds[id] : bounds[id + 1]] for id in unmade}
        letters = {id: token for id, token in self._unmade.items() if is_letter(model, token)}
        self.unreachable = {*model.unmatchable, *(() if model.ignore_merges else unmade - letters.keys())}
        self.needed = {
            id
            for id, token in letters.items()
            if bare_text(model, token) != token or not self.respelled(id, ())
        }

    def built_from(self, id: int) -> Sequence[int]:
        return self._halves[self._starts[id] : self._starts[id + 1]] if id + 1 < len(self._starts) else ()

    def respelled(self, id: int, remaining: Container[int]) -> Sequence[int]:
        """A token that only matches a whole piece has no parts, and passes its uses to none."""
        return self.built_from(id)[:2] or _as_bytes(self._model, self._unmade[id], self._mark)


class LongestFirst(Parts):
    def __init__(self, model: WordPiece, tokens: dict[int, bytes]) -> None:
        self._model, self._tokens = model, tokens
        self._ids = {token: id for id, token in tokens.items()}
        prefix, *texts = (
            token.decode(_encoding(model)) for token in (model.continuing_prefix, *tokens.values())
        )
        starting = {text for text in texts if len(text) == 1}
        continuing = {text[-1] for text in texts if text[:-1] == prefix}
        self.needed = set()
        for id, text in zip(tokens, texts, strict=True):
            bare = text.removeprefix(prefix) or text
            firsts = starting if bare == text else continuing
            if len(bare) == 1 or bare[0] not in firsts or not continuing.issuperset(bare[1:]):
                self.needed.add(id)

    def respelled(self, id: int, remaining: Container[int]) -> Sequence[int]:
        text = bare_text(self._model, self._tokens[id])
        return self.spelled(text, text != self._tokens[id], remaining)

    def spelled(self, text: bytes, continues: bool, remaining: Container[int]) -> list[int]:
        """Returns the ids of a word, or of the rest of one. There are none if it would be unknown."""
        ids: list[int] = []
        while text:
            prefix = self._model.continuing_prefix if ids or continues else b""
            for end in range(len(text), 0, -1):
                if (id := self._ids.get(prefix + text[:end], -1)) in remaining:
                    break
            else:
                return []
            ids.append(id)
            text = text[end:]
        return ids


class _BestScored(Parts):
    def __init__(self, model: Unigram, tokens: dict[int, bytes], mark: str | None) -> None:
        self._model, self._tokens, self._mark = model, tokens, mark
        self._ids, self._scores = {token: id for id, token in tokens.items()}, model.scores.tolist()
        encoding = _encoding(model)
        texts = {id: token.decode(encoding) for id, token in tokens.items()}
        letters = {text for text in texts.values() if len(text) == 1}
        self.needed = set(model.user_defined)
        for id, text in texts.items():
            lacking = text if len(text) == 1 else set(text) - letters
            if lacking and not all(_as_bytes(model, letter.encode(encoding), mark) for letter in lacking):
                self.needed.add(id)

    def respelled(self, id: int, remaining: Container[int]) -> Sequence[int]:
        encoding = _encoding(self._model)
        letters = [letter.encode(encoding) for letter in self._tokens[id].decode(encoding)]
        best: list[tuple[float, list[int]]] = [(0.0, [])]  # for each number of letters, a score and its ids
        for end in range(1, len(letters) + 1):
            ways = [
                (best[start][0] + self._scores[part], [*best[start][1], part])
                for start in range(end)
                if (part := self._ids.get(b"".join(letters[start:end]), -1)) in remaining
            ]
            score, ids = best[-1]
            best.append(max(ways or [(score, ids + _as_bytes(self._model, letters[end - 1], self._mark))]))
        return best[-1][1]
