"""The tables of a BPE model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.compiler import tables
from bytemill.compiler.byte_pairs import byte_pair_tables
from bytemill.compiler.characters import character_tables
from bytemill.compiler.codes import CODES, Flags, code_table
from bytemill.errors import UnsupportedError
from bytemill.spec import Model
from bytemill.vocabulary import NO_TOKEN, merge_table, reachable_merges

_NEVER_IN_TEXT = [0xC0, 0xC1, *range(0xF5, 0x100)]


class CompiledModel(NamedTuple):
    table: tables.Model
    # If given, no token crosses from byte x to byte y unless joins[x, y], so a piece may be cut elsewhere.
    joins: Flags | None = None
    dropped: bytes = b""  # the bytes that have no token


def compile_model(model: Model, *, parts_characters: bool = False) -> CompiledModel:
    """With `parts_characters`, a piece may end within a character, which the head start would read whole."""
    if max(model.size, len(model.merges)) >= NO_TOKEN:
        raise UnsupportedError(f"the model is over the limit of {NO_TOKEN - 1:,} ids or merges")
    units = _units(model)
    fallback = np.array([NO_TOKEN if id < 0 else id for id in model.byte_fallback], np.uint32)
    missing = _missing_bytes(units) if model.byte_level else []
    if missing and model.byte_fallback:
        raise UnsupportedError("byte_fallback in a byte-level model that lacks some bytes is not supported")

    # In a plain model, a token is only ever made of the units that spell it.
    others = np.zeros(NO_TOKEN + 1, bool)
    others[[*fallback, *model.unmatchable, NO_TOKEN if model.unknown is None else model.unknown]] = True
    plain = len(units) == 1 and not others[model.merges[:, :2]].any()
    merges, joins, head_start = model.merges, None, (b"", b"", b"", b"")
    if plain:
        merges = merges[reachable_merges(model)]
        joins = _joins(model, merges, units[0], fallback)
        if model.byte_level and not parts_characters and (model.unknown is None or not missing):
            head_start = (
                *byte_pair_tables(model, merges, units[0]),
                *character_tables(model, merges, units[0]),
            )

    whole_pieces = {}
    if model.ignore_merges:
        apart = np.diff(model.bounds) > 0
        apart[list(model.unmatchable)] = False
        if plain:
            apart[merges[:, 2]] = apart[units[0][units[0] != NO_TOKEN]] = False
        whole_pieces = _by_spelling(model, apart)
    table = tables.Bpe(
        merge_table(merges),
        model.byte_level,
        tuple(map(code_table, units)),
        fallback.tobytes(),
        model.continuing_prefix,
        model.end_of_word_suffix,
        NO_TOKEN if model.unknown is None else model.unknown,
        model.fuse_unknown,
        whole_pieces,
        *head_start,
        b"" if joins is None else np.packbits(joins, bitorder="little").tobytes(),
    )
    return CompiledModel(
        table, None if whole_pieces else joins, bytes(missing if model.unknown is None else ())
    )


def _by_spelling(model: Model, chosen: Flags) -> dict[bytes, int]:
    ids = np.flatnonzero(chosen)
    spans = zip(ids.tolist(), model.bounds[ids].tolist(), model.bounds[ids + 1].tolist(), strict=True)
    return {model.token_data[start:end]: id for id, start, end in spans}


def _units(model: Model) -> list[NDArray[np.uint32]]:
    """The id of each byte or character. With affixes: as the first unit, the only, a middle and the last."""
    prefix, suffix = model.continuing_prefix, model.end_of_word_suffix
    short = np.diff(model.bounds) <= len(prefix) + len(suffix) + (1 if model.byte_level else 4)
    short[list(model.unmatchable)] = False
    tokens = _by_spelling(model, short)
    all_units = []
    for start in (b"", prefix) if prefix or suffix else (b"",):
        for end in (b"", suffix) if prefix or suffix else (b"",):
            units = np.full(256 if model.byte_level else CODES, NO_TOKEN, np.uint32)
            for token, id in tokens.items():
                if token.startswith(start) and token.endswith(end):
                    middle = token[len(start) : len(token) - len(end)]
                    if len(unit := middle.decode("latin-1" if model.byte_level else "utf-8")) == 1:
                        units[ord(unit)] = id
            all_units.append(units)
    return all_units


def _missing_bytes(units: list[NDArray[np.uint32]]) -> list[int]:
    """None count as missing if no text can have any of them."""
    missing = np.flatnonzero((np.array(units) == NO_TOKEN).any(axis=0)).tolist()
    return missing if set(missing).difference(_NEVER_IN_TEXT) else []


def _joins(
    model: Model, merges: NDArray[np.uint32], units: NDArray[np.uint32], fallback: NDArray[np.uint32]
) -> Flags:
    data = np.frombuffer(model.token_data, np.uint8)
    joins = np.zeros((256, 256), bool)
    joins[data[model.bounds[merges[:, 0] + 1] - 1], data[model.bounds[merges[:, 1]]]] = True
    if model.byte_level or not len(fallback) or (fallback == NO_TOKEN).any():
        # What is dropped lets its neighbours meet, and what is unknown may fuse.
        doubtful = (units[:256] == NO_TOKEN) | (np.arange(256) >= (256 if model.byte_level else 0x80))
        joins[doubtful] = joins[:, doubtful] = True
    return joins


def token_lengths(model: Model) -> bytes:
    """How many bytes of a piece each token covers, with 0 for one that stands in for other text."""
    if model.continuing_prefix or model.end_of_word_suffix:
        return b""
    lengths = np.diff(model.bounds)
    standing_in = [
        id for id in (*model.byte_fallback, *model.unmatchable, model.unknown) if id not in (None, -1)
    ]
    if np.isin(model.merges[:, :2], standing_in).any():
        return b""
    lengths[standing_in] = 0
    return np.where(lengths < 256, lengths, 0).astype(np.uint8).tobytes()
