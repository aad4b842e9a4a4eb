"""What `encode_with_unstable` needs: the end of a text that more text could change, and how."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator
from typing import Protocol

from bytemill.compiler.backtracker import backtracking_matcher
from bytemill.spec import Pattern


class Completable(Protocol):
    """The part of `core.Encoding` that is used here."""

    _pat_str: str
    _mergeable_ranks: dict[bytes, int]

    @property
    def _sorted_tokens(self) -> list[bytes]: ...
    def _encode_single_piece(self, piece: bytes, /) -> list[int]: ...
    def encode_ordinary(self, text: str, /) -> list[int]: ...
    def decode_bytes(self, ids: list[int], /) -> bytes: ...
    def decode_single_token_bytes(self, id: int, /) -> bytes: ...
    def is_special_token(self, id: int, /) -> bool: ...


def merge(ranks: dict[bytes, int], piece: bytes) -> list[int]:
    """Runs plain BPE, for pieces that end inside a character, which the engine refuses."""
    # The current tokens, as a doubly linked list of byte positions: `ends[start]` and `starts[end]`.
    ends = {at: at + 1 for at in range(len(piece))}
    starts = {end: start for start, end in ends.items()}
    pairs: list[tuple[int, int, int]] = []

    def queue_pair(start: int | None) -> None:
        """Queue the token at `start` and the next one, if together they are a token."""
        if start is not None and (end := ends.get(ends[start])) and piece[start:end] in ranks:
            heapq.heappush(pairs, (ranks[piece[start:end]], start, end))

    for start in ends:
        queue_pair(start)
    while pairs:
        _, start, end = heapq.heappop(pairs)
        if start in ends and ends.get(ends[start]) == end:
            del ends[ends[start]]
            ends[start], starts[end] = end, start
            queue_pair(start)
            queue_pair(starts.get(start))
    return [ranks[piece[start:end]] for start, end in ends.items()]


def split(encoding: Completable, text: bytes, ids: list[int]) -> tuple[list[int], bytes]:
    """Part `ids` into those that no further text can change, and the bytes of the others.

    The others are those of the last piece. If it starts with white space, the tokens of white space before
    it are among them too, since further text could join them to it.
    """
    specials = (id for id in reversed(ids) if encoding.is_special_token(id))
    if (special := next(specials, None)) is not None:
        name = encoding.decode_single_token_bytes(special)
        text = text.split(name)[-1]
    matches = backtracking_matcher(Pattern(encoding._pat_str, "tiktoken"))(text)
    if not len(matches):
        return ids, b""
    start, end = matches[-1]
    stable = len(ids) - len(encoding._encode_single_piece(text[start:end]))

    def is_blank(at: int) -> bool:
        return 0 <= at < len(ids) and not encoding.decode_single_token_bytes(ids[at]).strip(b" \n\t")

    if is_blank(stable):
        while is_blank(stable - 1):
            stable -= 1
    return ids[:stable], encoding.decode_bytes(ids[stable:])


def completions(encoding: Completable, rest: bytes) -> list[list[int]]:
    """Returns the runs of ids that `rest` could turn into, up to the first token that reaches its end."""
    if not rest:
        return []
    ranks, tokens = encoding._mergeable_ranks, encoding._sorted_tokens

    def starting_with(prefix: bytes) -> Iterator[bytes]:
        at = bisect_left(tokens, prefix)
        while at < len(tokens) and tokens[at].startswith(prefix):
            yield tokens[at]
            at += 1

    def covering(text: bytes) -> Iterator[int]:
        """Yields the first ids of `text`, as many as it takes to spell `len(rest)` bytes."""
        try:
            ids = encoding.encode_ordinary(text.decode())
        except UnicodeDecodeError:
            ids = merge(ranks, text)
        covered = 0
        for id in ids:
            if covered < len(rest):
                yield id
                covered += len(encoding.decode_single_token_bytes(id))

    found: set[tuple[int, ...]] = {(ranks[token],) for token in starting_with(rest)}
    for at in range(max(1, len(rest) - max(map(len, tokens))), len(rest)):
        found.update(tuple(covering(rest[:at] + token)) for token in starting_with(rest[at:]))
    # More text may take the last of several spaces away from the others.
    last = rest.decode(errors="replace")[-1]
    if last.isspace() and last not in "\x1c\x1d\x1e\x1f" and (head := rest.removesuffix(last.encode())):
        found.add((*merge(ranks, head), *merge(ranks, last.encode())))
    return [list(ids) for ids in sorted(found)]
