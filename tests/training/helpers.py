import re
from collections import Counter

from bytemill.patterns import backtracking_matcher, resolve


def merges_of(tokenizer):
    tokens = tokenizer.spec.model.tokens()
    return [(tokens[left], tokens[right]) for left, right in tokenizer.spec.model.merges[:, :2].tolist()]


def pieces_of(documents, pattern="gpt4", special_tokens=()):
    """Counted through the regex library, not the automaton."""
    find, counts = backtracking_matcher(resolve(pattern)), Counter()
    special = "|".join(map(re.escape, sorted(special_tokens, key=len, reverse=True))) or "(?!)"
    for document in documents:
        for data in map(str.encode, re.split(special, document)):
            counts.update(data[start:end] for start, end in find(data).tolist() if start < end)
    return counts


def saved(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def write_corpus(path, documents):
    path.write_text("<|doc|>".join(documents), encoding="utf-8", newline="")
    return path
