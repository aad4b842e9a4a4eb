"""Special tokens that a message spells, which must stay text while the template's own become tokens.

Such a chat is rendered twice: as it is, and with the first character of each spelled token replaced. The
two texts then differ exactly where a token came from a message.
"""

import re
from collections.abc import Collection, Iterable
from itertools import accumulate, groupby
from typing import Any

from bytemill.chats.messages import Message, TextParts

_SPACES = re.compile(r"\s*")


def _any_of(texts: list[str]) -> str:
    """Returns a regex for the longest of some sorted texts. As a trie, it tries few of a thousand tokens."""
    if len(texts) == 1:
        return re.escape(texts[0])
    groups = groupby(filter(None, texts), key=lambda text: text[0])
    branches: list[str] = [
        re.escape(first) + _any_of([text[1:] for text in group]) for first, group in groups
    ]
    if len(branches) == 1 and texts[0]:
        return branches[0]
    return f"(?:{'|'.join(branches)}){'' if texts[0] else '?'}"


def _stand_in(character: str) -> str:
    """Returns a character that JSON escapes to as many others as it does this one, as far as can be."""
    return ("Q" if character != "Q" else "X") if character.isascii() else "丰" if character != "丰" else "中"


class SpecialTokens:
    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = sorted(filter(None, set(tokens)))
        # Looking for one character is many times faster than a regex, and most texts have none of them.
        self._by_first = {
            first: re.compile(_any_of(list(group)))
            for first, group in groupby(self.tokens, key=lambda token: token[0])
        }

    def following(self, text: str, place: int) -> tuple[str | None, int]:
        """Returns the token that comes next after any white space, if one does, and where it ends."""
        start = _SPACES.match(text, place).end()  # type: ignore[union-attr]
        pattern = self._by_first.get(text[start : start + 1])
        match = pattern and pattern.match(text, start)
        return (match[0], match.end()) if match else (None, place)

    def ending(self, text: str) -> str:
        """Returns the token that a text ends with, or an empty string."""
        return max(filter(text.endswith, self.tokens), key=len, default="")

    def spelled_in(self, text: str) -> bool:
        for first, pattern in self._by_first.items():  # noqa: SIM110 (a generator would be slower)
            if first in text and pattern.search(text):
                return True
        return False

    def disguised(self, value: Any, but: Collection[str] = ()) -> Any:
        """Returns a copy in which no string spells a token but those in `but`. Strings keep their sizes."""
        if isinstance(value, str):
            characters = list(value)
            for first, pattern in self._by_first.items():
                place = 0
                while match := pattern.search(value, place):
                    if match[0] not in but:
                        characters[match.start()] = _stand_in(first)
                    place = match.start() + 1
            return "".join(characters)
        if isinstance(value, dict):
            return {self.disguised(key, but): self.disguised(item, but) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self.disguised(item, but) for item in value)
        return value

    def disguised_message(self, message: Message, but: Collection[str] = ()) -> Message:
        """As `disguised`. The parts of the content may also spell a token together, once they are trimmed."""
        copy: Message = self.disguised(message, but)
        if isinstance(parts := copy.get("content"), TextParts):
            cores = [part["text"].strip() for part in parts]
            joined = self.disguised("".join(cores), but)
            for part, core, end in zip(parts, cores, accumulate(map(len, cores)), strict=True):
                part["text"] = part["text"].replace(core, joined[end - len(core) : end], 1)
        return copy

    def differences(self, text: str, disguised: str) -> list[int] | None:
        """Returns where the disguised tokens start, or None if the texts differ in anything else."""
        if len(text) != len(disguised):
            return None
        places, restored = [], list(disguised)
        for first in self._by_first:
            for match in re.finditer(re.escape(first), text):
                if disguised[place := match.start()] == _stand_in(first):
                    places.append(place)
                    restored[place] = first
        return sorted(places) if "".join(restored) == text else None
