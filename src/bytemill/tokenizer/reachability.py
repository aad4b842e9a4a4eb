"""Tokens that no text encodes to. A model never trains their rows, which then act oddly if they are used."""

import numpy as np
from numpy.typing import NDArray

from bytemill import vocabulary
from bytemill.runtime.compiling import compile_spec
from bytemill.runtime.engine import Engine
from bytemill.spec import AnyModel, Bpe, Spec, Unigram, WordLevel, WordPiece


def fallback_ids(model: AnyModel) -> list[int]:
    """Returns the ids of the tokens <0x00> to <0xFF> that the model falls back on."""
    return [id for id in model.byte_fallback if id >= 0] if isinstance(model, Bpe | Unigram) else []


def bare_text(model: AnyModel, token: bytes) -> bytes:
    """Returns a token without the marks that say where in a word it stands, such as "##"."""
    if isinstance(model, Bpe | WordPiece):
        token = token.removeprefix(model.continuing_prefix) or token
    if isinstance(model, Bpe):
        token = token.removesuffix(model.end_of_word_suffix) or token
    return token


def is_letter(model: AnyModel, token: bytes) -> bool:
    text = bare_text(model, token)
    return len(text if model.byte_level else text.decode()) == 1


def useful_merges(model: Bpe) -> NDArray[np.uint32]:
    """Returns the merges that a text can reach, or all of them in a model that marks the parts of words."""
    marks_words = model.continuing_prefix or model.end_of_word_suffix
    return model.merges if marks_words else vocabulary.reachable_merges(model)


def unreachable_ids(spec: Spec) -> list[int]:
    """Returns the sorted ids of the model's tokens that no text encodes to.

    In BPE, merging such a token's own text gives other tokens. In the other models the pre-tokenizer parts
    it, as BERT's does "[unused0]", or Unigram finds a spelling of it with a better score.
    """
    model = spec.model
    has_other_use = {*(token.id for token in spec.added_tokens), *fallback_ids(model), model.unknown}
    is_open = np.diff(model.bounds) > 0
    is_open[[id for id in has_other_use if id is not None and 0 <= id < model.size]] = False
    found = {id for id in model.unmatchable if is_open[id]}
    is_open[list(found)] = False
    if isinstance(model, Bpe):
        is_open[slice(None) if model.ignore_merges else useful_merges(model)[:, 2]] = False
    ids = np.flatnonzero(is_open)
    spans = zip(ids.tolist(), model.bounds[ids].tolist(), model.bounds[ids + 1].tolist(), strict=True)
    tokens = {id: bytes(model.token_data[start:end]) for id, start, end in spans}
    if isinstance(model, Bpe):
        found |= {id for id, token in tokens.items() if not is_letter(model, token)}
    elif not model.byte_level:  # A part of a character could not be tried as a text.
        found |= _outscored(model, tokens) if isinstance(model, Unigram) else _parted(spec, tokens)
    return sorted(found)


def _outscored(model: Unigram, tokens: dict[int, bytes]) -> set[int]:
    ids, offsets = Engine(compile_spec(Spec(model))).encode_flat(list(tokens.values()))
    own = np.fromiter(tokens, np.int64, len(tokens))
    return set(own[(np.diff(offsets) != 1) | (np.append(ids, 0)[offsets[:-1]] != own)].tolist())


def _parted(spec: Spec, tokens: dict[int, bytes]) -> set[int]:
    data, bounds = vocabulary.flatten([b"?"])
    id_for_each_piece = WordLevel(data, bounds.tobytes(), False, (), unknown=0)
    engine = Engine(compile_spec(Spec(id_for_each_piece, spec.reference, spec.normalizers, spec.splitters)))

    def are_parted(texts: list[str | bytes]) -> NDArray[np.bool_]:
        return np.diff(engine.encode_flat(texts)[1]) > 1

    texts = [bare_text(spec.model, token) for token in tokens.values()]
    continues = np.array([text != token for text, token in zip(texts, tokens.values(), strict=True)], bool)
    # A token that continues a word has to follow something: a letter, or a character of its own kind.
    follows_nothing = are_parted([b"a" + text for text in texts]) & are_parted([2 * text for text in texts])
    parted = are_parted(list(texts)) | (continues & follows_nothing)
    return {id for id, is_parted in zip(tokens, parted.tolist(), strict=True) if is_parted}
