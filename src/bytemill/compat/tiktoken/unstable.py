"""What `encode_with_unstable` needs: the end of a text that more text could change, and how."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator

from bytemill.compiler.backtracker import backtracking_matcher
from bytemill.spec import Pattern
from bytemill.tokenizer import Tokenizer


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


def encode_piece(ranks: dict[bytes, int], piece: bytes) -> list[int]:
    return [ranks[piece]] if piece in ranks else merge(ranks, piece)


def split(
    tokenizer: Tokenizer, ranks: dict[bytes, int], pattern: str, text: bytes, ids: list[int]
) -> tuple[list[int], bytes]:
    """Part `ids` into those that no further text can change, and the bytes of the others.

    The others are those of the last piece. If it starts with white space, the tokens of white space before
    it are among them too, since further text could join them to it.
    """
    special = set(tokenizer.special_tokens.values())
    if (last := next(filter(special.__contains__, reversed(ids)), None)) is not None:
        text = text.split(tokenizer.token_bytes(last))[-1]
    matches = backtracking_matcher(Pattern(pattern, "tiktoken"))(text)
    if not len(matches):
        return ids, b""
    start, end = matches[-1]
    stable = len(ids) - len(encode_piece(ranks, text[start:end]))

    def is_blank(at: int) -> bool:
        return 0 <= at < len(ids) and not tokenizer.token_bytes(ids[at]).strip(b" \n\t")

    if is_blank(stable):
        while is_blank(stable - 1):
            stable -= 1
    return ids[:stable], tokenizer.decode_bytes(ids[stable:])


def completions(
    tokenizer: Tokenizer, ranks: dict[bytes, int], tokens: list[bytes], rest: bytes
) -> list[list[int]]:
    """Returns the runs of ids that `rest` could turn into, up to the first token that reaches its end."""
    if not rest:
        return []

    def starting_with(prefix: bytes) -> Iterator[bytes]:
        at = bisect_left(tokens, prefix)
        while at < len(tokens) and tokens[at].startswith(prefix):
            yield tokens[at]
            at += 1

    def covering(text: bytes) -> Iterator[int]:
        """Yields the first ids of `text`, as many as it takes to spell `len(rest)` bytes."""
        try:
            ids = tokenizer.encode_list(text.decode())
        except UnicodeDecodeError:
            ids = merge(ranks, text)
        covered = 0
        for id in ids:
            if covered < len(rest):
                yield id
                covered += len(tokenizer.token_bytes(id))

    found: set[tuple[int, ...]] = {(ranks[token],) for token in starting_with(rest)}
    for at in range(max(1, len(rest) - max(map(len, tokens))), len(rest)):
        found.update(tuple(covering(rest[:at] + token)) for token in starting_with(rest[at:]))
    # More text may take the last of several spaces away from the others.
    last = rest.decode(errors="replace")[-1]
    if last.isspace() and last not in "\x1c\x1d\x1e\x1f" and (head := rest.removesuffix(last.encode())):
        found.add((*merge(ranks, head), *merge(ranks, last.encode())))
    return [list(ids) for ids in sorted(found)]
