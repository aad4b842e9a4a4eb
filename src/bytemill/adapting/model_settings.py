"""The sizes and token ids in a model's config.json and generation_config.json."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from bytemill.adapting.rows import RowMap
from bytemill.errors import Error, UnsupportedError
from bytemill.formats.extras import named_tokens
from bytemill.tokenizer import Tokenizer

Settings = dict[str, Any]

_SIZE = re.compile(r"(\w+_)?vocab_size\w*|n_vocab|n_words")
# These hold an id, or a list or a mapping of ids.
_IDS = re.compile(
    r"(\w+_)?token(_ids?|_index)?|(bos|eos|eod|pad|unk|sep|cls|mask)_(id|index)|padding_idx|\w+_to_id"
    r"|force_words_ids|stop_words_ids"
)
_NOT_IDS = re.compile(r".*(per|num|max|min)_(\w+_)?token")  # such as num_experts_per_token
# These keep tokens from being generated, so one that no longer exists needs no mention.
_SUPPRESSED = ("suppress_tokens", "begin_suppress_tokens", "bad_words_ids")
# These models count positions from the id of the padding token.
_POSITIONS_FROM_PADDING = "camembert data2vec-text esm ibert longformer luke mpnet roberta xlm-roberta xmod"


def vocabulary_sizes(config: Settings) -> set[int]:
    """Returns the sizes that the settings of the model, and of its parts, give a vocabulary."""
    return {value for name, value in _numbers(config) if _SIZE.fullmatch(name) and name != "type_vocab_size"}


def layer_sizes(config: Settings) -> set[int]:
    """Returns the sizes that layers may have otherwise. Some hold up to four matrices side by side."""
    others = (value for name, value in _numbers(config) if not (_SIZE.fullmatch(name) or _holds_ids(name)))
    return {times * value for value in others for times in (1, 2, 3, 4)}


def _numbers(settings: Settings) -> Iterator[tuple[str, int]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _numbers(value)
        elif type(value) is int:
            yield name, value


def _holds_ids(name: str) -> bool:
    return bool(_IDS.fullmatch(name)) and not _NOT_IDS.fullmatch(name)


class Renumbering:
    """Gives the ids in a model's settings their new values."""

    def __init__(self, old: Tokenizer, new: Tokenizer, rows: RowMap, old_rows: int) -> None:
        self._old, self._new, self._rows, self._old_rows = old, new, rows, old_rows

    def with_new_ids(self, settings: Settings, file: str) -> Settings:
        own_size = settings.get("vocab_size")
        if own_size is not None and own_size not in (self._old_rows, self._old.vocab_size):
            # These are the settings of a part with another vocabulary, such as one of sounds.
            return {
                name: self.with_new_ids(value, file) if isinstance(value, dict) else value
                for name, value in settings.items()
            }
        try:
            changed = {name: self._setting(name, value, file) for name, value in settings.items()}
        except (TypeError, ValueError) as error:
            raise Error(f"{file} has token ids that cannot be read ({error})") from None
        kind = str(settings.get("model_type")).removesuffix("-xl").removesuffix("-prelayernorm")
        if kind in _POSITIONS_FROM_PADDING.split() and changed.get("pad_token_id") != settings.get(
            "pad_token_id"
        ):
            raise UnsupportedError(
                f"a {kind} model counts positions from its pad_token_id, so the new tokenizer must have the "
                f"padding token at {settings['pad_token_id']}, not at {changed['pad_token_id']}"
            )
        return changed

    def with_new_size(self, settings: Settings) -> Settings:
        changed = dict(settings)
        for name, value in settings.items():
            if isinstance(value, dict):
                changed[name] = self.with_new_size(value)
            elif _SIZE.fullmatch(name) and value in (self._old_rows, self._old.vocab_size):
                changed[name] = len(self._rows.kept)
        return changed

    def _setting(self, name: str, value: Any, file: str) -> Any:
        def renumbered(ids: Any) -> Any:
            return _mapped(ids, lambda id: self._new_id(id, name, file))

        if value is None:
            return None
        if name in _SUPPRESSED:
            return [renumbered(ids) for ids in value if self._are_kept(ids)]
        if name == "sequence_bias":
            return [[renumbered(ids), bias] for ids, bias in value if bias > 0 or self._are_kept(ids)]
        if name == "forced_decoder_ids":
            return [[position, renumbered(id)] for position, id in value]
        if _holds_ids(name):
            return renumbered(value)
        return self.with_new_ids(value, file) if isinstance(value, dict) else value

    def _are_kept(self, ids: int | list[int]) -> bool:
        return all(id in self._rows.new_ids for id in (ids if isinstance(ids, list) else [ids]))

    def _new_id(self, id: int, name: str, file: str) -> int:
        if id in self._rows.new_ids:
            return self._rows.new_ids[id]
        if not 0 <= id < self._old_rows:  # such as -1 for none
            return id
        if id >= self._old.vocab_size:
            return self._rows.keep_padding(id)
        # Another tokenizer may have another token for the same role.
        old_roles = [
            role for role, token in named_tokens(self._old.spec).items() if self._old.token_id(token) == id
        ]
        new_roles = named_tokens(self._new.spec)
        for role in (name.removesuffix("_id"), *old_roles):
            if role in new_roles and (new := self._new.token_id(new_roles[role])) is not None:
                return new
        text = self._old.token_bytes(id).decode(errors="backslashreplace")
        raise Error(
            f"{name} in {file} has the token {text!r} ({id}), which the new tokenizer lacks: add the token "
            "to it, or take the id out of that file"
        )


def _mapped(value: Any, change: Callable[[int], int]) -> Any:
    if isinstance(value, list):
        return [_mapped(each, change) for each in value]
    if isinstance(value, dict):
        return {name: _mapped(each, change) for name, each in value.items()}
    if isinstance(value, float) or (isinstance(value, str) and value.isdecimal()):
        raise ValueError(f"{value!r} is not a whole number")
    return change(value) if type(value) is int else value
