"""The matches of a pattern, as strings: in the library of its dialect, and in bytemill."""

import tiktoken
from tokenizers import Regex, normalizers, pre_tokenizers

from bytemill.compiler.backtracker import backtracking_matcher

MARK = "\ue000"


class RefusedError(Exception):
    """The library rejects the pattern, or gives up on the text."""


def library_matches(pattern, texts):
    try:
        return (tiktoken_matches if pattern.dialect == "tiktoken" else tokenizers_matches)(
            pattern.source, texts
        )
    except BaseException as error:  # tokenizers raises Exception itself, and a panic is not even that
        if isinstance(error, KeyboardInterrupt):
            raise
        raise RefusedError from error


def tiktoken_matches(source, texts):
    """With every substring in the vocabulary, each match is one token."""
    parts = {text[start:end] for text in texts for end in range(len(text) + 1) for start in range(end + 1)}
    ranks = {part.encode(): rank for rank, part in enumerate(parts)}
    encoding = tiktoken.Encoding("test", pat_str=source, mergeable_ranks=ranks, special_tokens={})
    return [[encoding.decode([token]) for token in encoding.encode_ordinary(text)] for text in texts]


def tokenizers_matches(source, texts):
    """Split shows the matches that are not empty, and Replace where all of them are."""
    split = pre_tokenizers.Split(Regex(source), "removed", invert=True)
    replace = normalizers.Replace(Regex(source), MARK)
    return [
        ([piece for piece, _ in split.pre_tokenize_str(text)], replace.normalize_str(text)) for text in texts
    ]


def our_matches(pattern, texts, dialect=None):
    """In the form in which the library of `dialect` shows them."""
    results = []
    for data in map(str.encode, texts):
        spans = backtracking_matcher(pattern)(data).tolist()
        matches = [data[start:end].decode() for start, end in spans]
        bounds = [0, *(bound for span in spans for bound in span), len(data)]
        gaps = [data[start:end].decode() for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
        shown = ([match for match in matches if match], MARK.join(gaps))
        results.append(matches if (dialect or pattern.dialect) == "tiktoken" else shown)
    return results
