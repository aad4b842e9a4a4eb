"""Training. Results are compared by the bytes of each new token, in the order of merging."""

import os
from collections.abc import Iterable, Iterator

from benchmarks.trials.common import SEPARATOR, Clock, Measurement, checksum, documents

GPT2 = r"""'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""
NANOCHAT = (
    r"""'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}| ?[^\s\p{L}\p{N}]++[\r\n]*"""
    r"""|\s*[\r\n]|\s+(?!\S)|\s+"""
)

# A first training compiles its pattern, and that is on the clock.
os.environ["BYTEMILL_CACHE"] = os.path.abspath("cache")


def digest(tokens: Iterable[bytes]) -> str:
    return checksum(repr([token for token in tokens if len(token) > 1]).encode())


def from_strings(clock: Clock, library: str, texts: Iterable[str], size: int, pattern: str) -> Measurement:
    if library == "bytemill":
        from bytemill.compat.rustbpe import Tokenizer
    else:
        from rustbpe import Tokenizer  # type: ignore[no-redef]

    tokenizer = Tokenizer()
    with clock.running():
        tokenizer.train_from_iterator(iter(texts), size, pattern=pattern)
    return clock.read(digest(bytes(token) for token, _ in tokenizer.get_mergeable_ranks()))


def iterator(clock: Clock, library: str, corpus: str, size: int) -> Iterator[Measurement]:
    yield from_strings(clock, library, documents(corpus), size, NANOCHAT)


def file(clock: Clock, library: str, corpus: str, size: int) -> Iterator[Measurement]:
    """With GPT-2's pattern, the only one that all the peers have."""
    if library == "bytemill":
        from bytemill import Corpus, train

        with clock.running():
            tokenizer = train(Corpus(corpus, separator=SEPARATOR), size, pattern=GPT2)
        yield clock.read(digest(map(tokenizer.token_bytes, range(tokenizer.vocab_size))))
    elif library == "gigatoken":
        from gigatoken import TextFileSource, train_bpe

        with clock.running():
            source = TextFileSource([corpus], separator=SEPARATOR)
            _, merges = train_bpe(source, size, [], tie_breaking="raw_token_ids")
        yield clock.read(digest(left + right for left, right in merges))
    elif library == "gigabpe":
        import gigabpe

        with clock.running():
            _, merges = gigabpe.train_bpe([corpus], size, pretokenizer="bytelevel")
        # It has no separator and no other tie rule, so its merges cannot be the same.
        yield clock.read(digest((left + right).encode() for left, right in merges))
    else:
        yield from_strings(clock, library, documents(corpus), size, GPT2)
