"""Where tokenizers would give other ids than llama.cpp does, mostly for the added tokens that it finds.

llama.cpp takes the longest tokens first, wherever they are, and tokenizers takes the leftmost first. With the
tokens "|A|" and "|BB|", one reads "|A|BB|" as "|A" and a token, and the other as a token and "BB|".
"""

from bisect import bisect_left
from collections.abc import Iterator

from bytemill.spec import Bpe, Spec


def why_tokenizers_differs(spec: Spec) -> str | None:
    """Say where tokenizers would give other ids than llama.cpp, or return None if it never would."""
    if not isinstance(spec.model, Bpe):
        return f"llama.cpp normalizes text for {type(spec.model).__name__} as no step of tokenizers does"
    tokens = spec.added_tokens
    for token in tokens:
        if token.lstrip or token.rstrip:
            return f"{token.content!r} takes the white space beside it, but only that of ASCII"
    every = {token.content for token in tokens}
    plain = {token.content for token in tokens if not token.special}
    for allowed in (every, plain):
        for first, second, text in overlaps(allowed, allowed):
            outgrown = any(text[:end] in allowed for end in range(len(first) + 1, len(text) + 1))
            if len(second) > len(first) and not outgrown:
                return f"in {text!r}, llama.cpp finds {second!r} and tokenizers finds {first!r}"
    # In tokenizers, a special token that is not allowed hides the others that overlap it.
    for first, second, text in overlaps(every - plain, plain):
        return f"in {text!r}, {first!r} would keep {second!r} from being found"
    return None


def overlaps(firsts: set[str], seconds: set[str]) -> Iterator[tuple[str, str, str]]:
    """Yield each way in which a second token can start within a first, with the text that has both."""
    ordered, sizes = sorted(seconds), sorted({*map(len, seconds)})
    for first in sorted(firsts):
        for start in range(len(first)):
            rest = first[start:]
            within = (rest[:size] for size in sizes if size <= len(rest))
            yield from ((first, second, first) for second in within if second in seconds)
            index = bisect_left(ordered, rest)
            while start and index < len(ordered) and ordered[index].startswith(rest):
                yield first, ordered[index], first[:start] + ordered[index]
                index += 1
