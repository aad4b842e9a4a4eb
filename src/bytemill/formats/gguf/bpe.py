"""llama.cpp's two kinds of BPE: by a list of merges, and by SentencePiece's scores.

Both merge strings, and look their ids up afterwards. A Bpe merges ids, so a vocabulary in which something
without an id can be merged is refused.
"""

import re

import numpy as np
from numpy.typing import NDArray

from bytemill import vocabulary
from bytemill.errors import Error, UnsupportedError
from bytemill.formats.gguf.pre_tokenizers import PreTokenizer
from bytemill.formats.gguf.tokens import MARK_SPACES, PREFIX, Tokens, c_strings
from bytemill.formats.sentencepiece.reader import Kind
from bytemill.spec import Bpe, ByteSplit, Pattern, Split

_BYTES_OF_TEXT = [*range(0xC0), *range(0xC2, 0xF5)]


def by_merges(tokens: Tokens, rules: PreTokenizer, unknown: int | None) -> Bpe:
    """Build the model from the file's list of merges.

    `unknown` is for a character without a token, which otherwise falls back to its bytes.
    """
    merges, ignore_merges = _listed_merges(tokens), rules.ignore_merges
    unmatchable = _unused(tokens, merges, ignore_merges)
    if not rules.byte_level:
        if MARK_SPACES in rules.normalizers or (unknown is None and _has_byte_tokens(tokens)):
            return _with_byte_fallback(tokens, merges, unmatchable, None)
        data, bounds = vocabulary.flatten([text.encode() for text in tokens.texts])
        merges = merges[~np.isin(merges[:, :2], -1 if unknown is None else unknown).any(axis=1)]
        return Bpe(
            data, bounds.tobytes(), merges.tobytes(), False, False, tuple(sorted(unmatchable)), (), unknown
        )
    spellings = list(map(vocabulary.unspell, tokens.texts))
    unmatchable |= {id for id, spelling in enumerate(spellings) if spelling is None}
    data, bounds = vocabulary.flatten(
        [
            spelling if spelling and id not in unmatchable else tokens.texts[id].encode()
            for id, spelling in enumerate(spellings)
        ]
    )
    merges = merges[~np.isin(merges[:, :2], list(unmatchable)).any(axis=1)]
    return Bpe(data, bounds.tobytes(), merges.tobytes(), True, ignore_merges, tuple(sorted(unmatchable)))


def by_scores(tokens: Tokens, unknown: int | None) -> Bpe:
    """Build the model from the tokens' scores.

    A token of any type can be merged into, even a control token.
    """
    texts, ids = tokens.texts, tokens.ids
    for text in texts:
        for edge, rest in ((text[0], text[1:]), (text[-1], text[:-1])):
            if edge not in ids and (len(rest) == 1 or rest in ids) and " " not in text:
                raise UnsupportedError(f"the token {text[:80]!r} has a character that is not a token itself")
    merges = vocabulary.implied_merges(*vocabulary.flatten([text.encode() for text in texts])).copy()
    merges[:, 3] = np.unique(-tokens.scores()[merges[:, 2]], return_inverse=True)[1]
    merges = merges[np.argsort(merges[:, 3], kind="stable")]
    return _with_byte_fallback(tokens, merges, _unused(tokens, merges, False), unknown)


def _has_byte_tokens(tokens: Tokens) -> bool:
    return any(f"<0x{byte:02X}>" in tokens.ids for byte in range(256))


def dropping_what_is_missing(tokens: Tokens, model: Bpe) -> tuple[Split, ...]:
    """Return the split that removes what has no token, if one is needed.

    A byte or character without a token is dropped. Unlike in tokenizers, nothing merges across it.
    """
    if not model.byte_level:
        if model.byte_fallback or model.unknown is not None:
            return ()
        # Only ASCII is escaped, so that ten thousand ideographs fit in a pattern.
        known = (text for text in tokens.texts if len(text) == 1)
        members = "".join(rf"\x{{{ord(text):X}}}" if text.isascii() else text for text in known)
        return (Split(Pattern(f"[^{members}]", "tokenizers"), "removed"),)
    missing = [chr(code) for code in map(vocabulary.ALPHABET.__getitem__, _BYTES_OF_TEXT)]
    missing = [letter for letter in missing if letter not in tokens.ids]
    if not missing:
        return ()
    if model.ignore_merges:
        raise UnsupportedError("a vocabulary that lacks some bytes is not supported with this pre-tokenizer")
    members = "".join(rf"\x{{{ord(letter):X}}}" for letter in missing)
    return (ByteSplit(Pattern(f"[{members}]", "tokenizers"), "removed"),)


def check_runs_of_newlines(tokens: Tokens, model: Bpe) -> None:
    """Refuse a run of newlines that is a token, and that the merges would not make."""
    made = set(vocabulary.reachable_merges(model)[:, 2].tolist())
    for id, text in enumerate(tokens.texts):
        if (
            len(text) > 1
            and not text.strip("\n")
            and id not in made
            and tokens.kinds[id] != Kind.USER_DEFINED
        ):
            raise UnsupportedError(
                f"the token of {len(text)} newlines is not supported: no merges lead to it"
            )


def _listed_merges(tokens: Tokens) -> NDArray[np.uint32]:
    """Read the merges as rows of ids. Of a merge that is listed twice, the first counts."""
    listed = tokens.header.texts(PREFIX + "merges")
    if listed is None:
        raise Error(f"the GGUF file has no {PREFIX}merges")
    find = tokens.ids.get
    rows: list[tuple[int | None, ...]] = []
    for merge in dict.fromkeys(c_strings(listed)):
        space = merge.find(" ", 1)
        left, right = merge[:space], merge[space + 1 :]
        row = (find(left), find(right), find(left + right), len(rows))
        if space < 0:
            continue
        if None not in row:
            rows.append(row)
        elif all(part in tokens.ids or len(part) == 1 for part in (left, right)):
            raise UnsupportedError(
                f"the merge {merge[:80]!r} is not supported: it needs a token that is missing"
            )
    return np.array(rows, np.uint32).reshape(-1, 4)


def _unused(tokens: Tokens, merges: NDArray[np.uint32], ignore_merges: bool) -> set[int]:
    """Return the fillers, such as [PAD151665], that no text gives. They decode to nothing."""
    ids = np.setdiff1d(np.flatnonzero((tokens.kinds == Kind.UNUSED) | (tokens.kinds == 0)), merges[:, :3])
    # No pattern that comes with ignore_merges makes one piece of a word and the bracket after it.
    unreachable = re.compile(r"[A-Za-z0-9][\]>]" if ignore_merges else "(?s)..")
    return {id for id in ids.tolist() if unreachable.search(tokens.texts[id])}


def _with_byte_fallback(
    tokens: Tokens, merges: NDArray[np.uint32], unmatchable: set[int], unknown: int | None
) -> Bpe:
    fallback = [tokens.ids.get(f"<0x{byte:02X}>", -1) for byte in range(256)]
    if any(fallback[byte] < 0 and (byte > 0x7F or chr(byte) not in tokens.ids) for byte in _BYTES_OF_TEXT):
        # llama.cpp fails on a character that needs one. With a list of merges, it drops the byte.
        if unknown is None:
            raise UnsupportedError("a vocabulary of characters that lacks some byte tokens is not supported")
    else:
        unknown = None
    # Text has no spaces left when it is merged, and falls back to bytes only afterwards.
    apart = [*fallback, -1 if unknown is None else unknown]
    apart += [id for id, text in enumerate(tokens.texts) if " " in text]
    data, bounds = vocabulary.flatten([text.encode() for text in tokens.texts])
    return Bpe(
        data,
        bounds.tobytes(),
        merges[~np.isin(merges[:, :2], apart).any(axis=1)].tobytes(),
        byte_level=False,
        unmatchable=tuple(sorted(unmatchable.difference(apart))),
        byte_fallback=tuple(fallback) if max(fallback) >= 0 else (),
        unknown=unknown,
    )
