"""The tables of the models that look their tokens up in a trie: WordPiece, WordLevel and Unigram."""

import numpy as np
from msgspec import structs

from bytemill.compiler import tables
from bytemill.compiler.codes import Flags
from bytemill.compiler.cuts import Joins, no_joins
from bytemill.compiler.plan import Plan, keep_spaces
from bytemill.compiler.words import cut_between_words, cut_inside_words, word_mark
from bytemill.errors import UnsupportedError
from bytemill.spec import Unigram, WordLevel, WordPiece
from bytemill.vocabulary import NO_TOKEN

LONGEST_TOKEN = 4096
MOST_TOKEN_BYTES = 64 << 20
# In both libraries, an unknown character scores this much below the worst token.
_UNKNOWN_PENALTY = 10
# Provisional ids are the model's own, and then two for each byte.
BYTE_IDS = 512


def compile_lookup(
    plan: Plan, model: WordPiece | WordLevel | Unigram, guard: tables.Guard
) -> tuple[Plan, Joins, tables.Model]:
    """Returns the plan with the cuts that the model allows, the joins for more, and the model's table."""
    _check_limits(model)
    unknown = NO_TOKEN if model.unknown is None else model.unknown
    plan = cut_between_words(plan)
    match model:
        case WordLevel():
            return plan, no_joins, tables.WordLevel(_tokens(model, model.unmatchable), unknown)
        case WordPiece():
            tokens = _tokens(model, model.unmatchable)
            return (
                plan,
                no_joins,
                tables.WordPiece(tokens, model.continuing_prefix, unknown, model.longest_word),
            )
    if model.sentencepiece and model.unknown is not None and not plan.steps:
        # Its one piece is the whole passage. kernels/models/unigram_chain.hpp says how that can be cut.
        plan, spaced = keep_spaces(plan, model, (*model.unused, *guard.hidden))
        tokens = _tokens(spaced, _hidden(model))
        joins = _joins(tokens)
        return structs.replace(plan, chained=True), lambda: joins, _unigram(model, tokens, joins.tobytes())
    tokens, mark = _tokens(model, _hidden(model)), word_mark(plan).encode()
    table = _unigram(model, tokens, mark=mark)
    is_usual = model.unknown is not None and table.unknown_score < 0 and -1 not in model.byte_fallback
    if mark and is_usual and not (model.sentencepiece or model.byte_level):
        ids = _ids_of(mark, tokens)
        if ids and not ids & {model.unknown, *guard.hidden}:
            return cut_inside_words(plan, _joins(tokens)), no_joins, table
    return plan, no_joins, _unigram(model, tokens)


def _ids_of(token: bytes, tokens: tables.Tokens) -> set[int]:
    data, bounds = np.frombuffer(tokens[0], np.uint8), np.frombuffer(tokens[1], np.uint32)
    ids = np.flatnonzero(np.diff(bounds) == len(token))
    for offset, byte in enumerate(token):
        ids = ids[data[bounds[ids] + offset] == byte]
    return set(ids.tolist())


def _check_limits(model: WordPiece | WordLevel | Unigram) -> None:
    if model.size >= NO_TOKEN or len(model.token_data) > MOST_TOKEN_BYTES:
        raise UnsupportedError(
            f"the model is over the limit of {NO_TOKEN - 1:,} ids or {MOST_TOKEN_BYTES >> 20} MiB of tokens"
        )
    if np.diff(model.bounds).max(initial=0) > LONGEST_TOKEN and not isinstance(model, WordLevel):
        raise UnsupportedError(f"a token is over the limit of {LONGEST_TOKEN:,} bytes")


def _joins(tokens: tables.Tokens) -> Flags:
    """Returns, for bytes x and y, whether a token or a character may hold x just before y."""
    data, bounds = np.frombuffer(tokens[0], np.uint8), np.frombuffer(tokens[1], np.uint32)
    inside = np.ones(len(data) + 1, bool)
    inside[bounds] = False
    places = np.flatnonzero(inside)
    joins = np.zeros((256, 256), bool)
    joins[data[places - 1], data[places]] = joins[:, 0x80:0xC0] = True
    return joins


def _hidden(model: Unigram) -> tuple[int, ...]:
    if not model.sentencepiece:
        return model.unmatchable
    unknown = [] if model.unknown is None else [model.unknown]
    return (*model.unmatchable, *model.unused, *model.byte_fallback, *unknown)


def _unigram(model: Unigram, tokens: tables.Tokens, joins: bytes = b"", mark: bytes = b"") -> tables.Unigram:
    scores, hidden = model.scores.copy(), _hidden(model)
    counted = np.ones(model.size, bool)
    if model.sentencepiece:
        user_defined = list(model.user_defined)
        counted[[*hidden, *user_defined]] = False
        scores[user_defined] = 0.1 * (np.diff(model.bounds)[user_defined] - 1.0)
    worst = scores[counted].min(initial=np.finfo(np.float32 if model.sentencepiece else np.float64).max)
    unknown_score = float(worst - _UNKNOWN_PENALTY)
    return tables.Unigram(
        tokens,
        np.append(scores, unknown_score).tobytes(),
        NO_TOKEN if model.unknown is None else model.unknown,
        unknown_score,
        np.array([NO_TOKEN if id < 0 else id for id in model.byte_fallback], np.uint32).tobytes(),
        model.sentencepiece,
        joins,
        mark,
    )


def _tokens(model: WordPiece | WordLevel | Unigram, hidden: tuple[int, ...]) -> tables.Tokens:
    """Returns the tokens, of which those that no text may match are left empty."""
    lengths = np.diff(model.bounds)
    shown = np.ones(model.size, bool)
    shown[list(hidden)] = False
    data = np.frombuffer(model.token_data, np.uint8)[np.repeat(shown, lengths)]
    bounds = np.append(0, np.cumsum(lengths * shown)).astype(np.uint32)
    return data.tobytes(), bounds.tobytes(), model.byte_level
