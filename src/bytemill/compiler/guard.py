"""What keeps a model from making a special token of plain text.

Many vocabularies hold their special tokens beside the ordinary ones. So T5's Unigram model reads "</s>" as
the end of a text though no added token matched, and "＜/s＞" too, once it is normalized. A guarded model
spells such text with other tokens, and gives all other text the ids that it had.

Two kinds of special token stay, because the text has no other spelling: the unknown token where it stands for
unknown text, and a token of one letter in a model without byte fallback, such as CLIP's "!" for padding.
"""

import numpy as np
from numpy.typing import NDArray

from bytemill.compiler import tables
from bytemill.compiler.bpe import Merges
from bytemill.spec import AnyModel, Bpe, Spec, Unigram, WordLevel, WordPiece


def special_ids(spec: Spec) -> list[int]:
    """Returns the sorted ids of the special tokens that the model has too."""
    ids = {token.id for token in spec.added_tokens if token.special and token.id < spec.model.size}
    return sorted(ids.difference(spec.model.unmatchable))


def guard_lookup(model: WordPiece | WordLevel | Unigram, special: list[int]) -> tables.Guard:
    """Hides the special tokens from a model that looks its tokens up."""
    prefix = model.continuing_prefix if isinstance(model, WordPiece) else b""
    if isinstance(model, Unigram) and model.sentencepiece:  # That library never matches its unknown piece.
        special = [id for id in special if id != model.unknown]
    hidden = []
    for id in special:
        token = _token(model, id).removeprefix(prefix)
        if not _is_one_letter(model, token) or _fallback_ids(model, token):
            hidden.append(id)
    return tables.Guard(hidden, [])


def guard_bpe(model: Bpe, special: list[int], merges: Merges) -> tables.Guard:
    """Hides the special tokens that match a whole piece, and takes apart those that merges make."""
    is_special = np.zeros(model.size, bool)
    is_special[special] = True
    making: NDArray[np.uint32] = merges.rows[is_special[merges.rows[:, 2]]] if special else merges.rows[:0]
    halves = {id: (left, right) for left, right, id, _ in making[::-1].tolist()}

    def parts(id: int, outer: tuple[int, ...]) -> list[tuple[int, int]]:
        """Returns the ids that spell a token, each with its number of bytes in a text."""
        token = _token(model, id)
        if id in halves and id not in outer:
            left, right = halves[id]
            return parts(left, (*outer, id)) + parts(right, (*outer, id))
        if is_special[id] and _is_one_letter(model, token) and (ids := _fallback_ids(model, token)):
            return [(byte_id, 1) for byte_id in ids]
        return [(id, max(1, len(_without_affixes(model, token))))]

    respellings = []
    for id in special:
        spelled = parts(id, ())
        if [part for part, _ in spelled] != [id]:
            only_text = _without_affixes(model, _token(model, id)) if id == model.unknown else b""
            respellings.append((id, spelled, only_text))
    return tables.Guard(sorted(id for id in merges.whole_pieces.values() if is_special[id]), respellings)


def _token(model: AnyModel, id: int) -> bytes:
    start, end = model.bounds[id : id + 2].tolist()
    return model.token_data[start:end]


def _without_affixes(model: Bpe, token: bytes) -> bytes:
    return token.removeprefix(model.continuing_prefix).removesuffix(model.end_of_word_suffix)


def _is_one_letter(model: AnyModel, token: bytes) -> bool:
    return len(token if model.byte_level else token.decode(errors="replace")) == 1


def _fallback_ids(model: AnyModel, token: bytes) -> list[int]:
    """Returns the ids of a token's bytes, or none if the model lacks one of them."""
    fallback = model.byte_fallback if isinstance(model, Bpe | Unigram) else ()
    ids = [fallback[byte] for byte in token] if fallback else []
    return [] if -1 in ids else ids
