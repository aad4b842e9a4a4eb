"""BPE training in the plainest way: count every pair afresh before each merge."""

from collections import Counter
from itertools import pairwise

from bytemill.vocabulary import ALPHABET


def train(pieces, merges, ties="ids", longest=None, least=1):
    """`pieces` maps bytes to counts. Returns the merges, each as the bytes of its two sides."""
    order = sorted(range(256), key=ALPHABET.__getitem__) if ties == "huggingface" else range(256)
    ids = {bytes([byte]): id for id, byte in enumerate(order)}
    words = [([bytes([byte]) for byte in piece], count) for piece, count in pieces.items()]
    return go_on(words, ids, merges, ties, longest, least)


def go_on(words, ids, merges, ties="ids", longest=None, least=1, allowed=bool):
    """`words` are lists of tokens with their counts, and `ids` numbers the tokens."""
    found = []
    while len(found) < merges:
        counts = Counter()
        for word, count in words:
            for pair in pairwise(word):
                counts[pair] += count
        pairs = [
            pair for pair in counts if counts[pair] >= least and len(b"".join(pair)) <= (longest or 2**40)
        ]
        pairs = [pair for pair in pairs if allowed(b"".join(pair))]
        if not pairs:
            break
        if ties == "bytes":
            best = max(pairs, key=lambda pair: (counts[pair], pair))
        else:
            best = min(pairs, key=lambda pair: (-counts[pair], ids[pair[0]], ids[pair[1]]))
        found.append(best)
        ids[b"".join(best)] = max(ids.values()) + 1
        words = [(merged(word, best), count) for word, count in words]
    return found


def merged(word, pair):
    result = []
    for token in word:
        if result and (result[-1], token) == pair:
            result[-1] += token
        else:
            result.append(token)
    return result


def train_superwords(pieces, sentences, merges, superwords, ties="ids"):
    """SuperBPE: merges within `pieces`, which are replayed on `sentences`, and then merges within those."""
    first = train(pieces, merges - superwords, ties)
    order = sorted(range(256), key=ALPHABET.__getitem__) if ties == "huggingface" else range(256)
    ids = {token: id for id, token in enumerate([*(bytes([byte]) for byte in order), *map(b"".join, first)])}
    words = [([bytes([byte]) for byte in sentence], count) for sentence, count in sentences.items()]
    for pair in first:
        words = [(merged(word, pair), count) for word, count in words]
    return first + go_on(words, ids, superwords, ties, allowed=_may_be_a_superword)


def _may_be_a_superword(token):
    return b": " not in token and len(list(filter(None, token.split(b" ")))) <= 4
