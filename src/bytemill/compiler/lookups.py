"""The tables of the models that look their tokens up in a trie: WordPiece, WordLevel and Unigram."""

import numpy as np

from bytemill.compiler import tables
from bytemill.errors import UnsupportedError
from bytemill.spec import Unigram, WordLevel, WordPiece
from bytemill.vocabulary import NO_TOKEN

LONGEST_TOKEN = 4096
MOST_TOKEN_BYTES = 64 << 20
# In both libraries, an unknown character scores this much below the worst token.
_UNKNOWN_PENALTY = 10


def compile_lookup(model: WordPiece | WordLevel | Unigram) -> tables.Model:
    if model.size >= NO_TOKEN or len(model.token_data) > MOST_TOKEN_BYTES:
        raise UnsupportedError(
            f"the model is over the limit of {NO_TOKEN - 1:,} ids or {MOST_TOKEN_BYTES >> 20} MiB of tokens"
        )
    if np.diff(model.bounds).max(initial=0) > LONGEST_TOKEN and not isinstance(model, WordLevel):
        raise UnsupportedError(f"a token is over the limit of {LONGEST_TOKEN:,} bytes")
    unknown = NO_TOKEN if model.unknown is None else model.unknown
    match model:
        case WordLevel():
            return tables.WordLevel(_tokens(model, model.unmatchable), unknown)
        case WordPiece():
            tokens = _tokens(model, model.unmatchable)
            return tables.WordPiece(tokens, model.continuing_prefix, unknown, model.longest_word)
    return _unigram(model, unknown)


def _unigram(model: Unigram, unknown: int) -> tables.Unigram:
    scores, hidden = model.scores.copy(), model.unmatchable
    counted = np.ones(model.size, bool)
    if model.sentencepiece:
        hidden = (*hidden, *model.unused, *model.byte_fallback, *([unknown] if unknown < NO_TOKEN else []))
        user_defined = list(model.user_defined)
        counted[[*hidden, *user_defined]] = False
        scores[user_defined] = 0.1 * (np.diff(model.bounds)[user_defined] - 1.0)
    worst = scores[counted].min(initial=np.finfo(np.float32 if model.sentencepiece else np.float64).max)
    return tables.Unigram(
        _tokens(model, hidden),
        scores.tobytes(),
        unknown,
        float(worst - _UNKNOWN_PENALTY),
        np.array([NO_TOKEN if id < 0 else id for id in model.byte_fallback], np.uint32).tobytes(),
        model.sentencepiece,
    )


def _tokens(model: WordPiece | WordLevel | Unigram, hidden: tuple[int, ...]) -> tables.Tokens:
    """Returns the tokens, of which those that no text may match are left empty."""
    lengths = np.diff(model.bounds)
    shown = np.ones(model.size, bool)
    shown[list(hidden)] = False
    data = np.frombuffer(model.token_data, np.uint8)[np.repeat(shown, lengths)]
    bounds = np.append(0, np.cumsum(lengths * shown)).astype(np.uint32)
    return data.tobytes(), bounds.tobytes(), model.byte_level
