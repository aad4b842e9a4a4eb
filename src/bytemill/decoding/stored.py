"""The ids in a folder of shards, and the tokenizer that may decode them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from bytemill.decoding.text import Stretch
from bytemill.errors import Error, option
from bytemill.shards.kept_tokenizer import wrote
from bytemill.shards.reader import Shards, document_ends
from bytemill.support.permutation import permute
from bytemill.tokenizer import Tokenizer


def tokenizer_for(shards: Shards, given: Tokenizer | None, any_tokenizer: bool = False) -> Tokenizer:
    """Returns the tokenizer that the shards keep, or the given one if it gives their text."""
    if given is None:
        return shards.tokenizer
    if any_tokenizer or wrote(given, shards.manifest):
        return given
    if shards.manifest.tokenizer and _spell_alike(given, shards.tokenizer):
        return given
    keeps = shards.manifest.tokenizer
    advice = f"leave out {option('tokenizer')} to use the one that it keeps" if keeps else "name that one"
    raise Error(
        f"{shards.folder} was written with another tokenizer, so the text could be wrong: {advice}, "
        f"or give {option('any_tokenizer', True)}"
    )


def _spell_alike(first: Tokenizer, second: Tokenizer) -> bool:
    """Whether each id that both have is the same token, as in two files of one tokenizer, or an extension."""
    for id in range(min(first.vocab_size, second.vocab_size)):
        with suppress(Error):  # One of them has no such id.
            if first.token_bytes(id) != second.token_bytes(id):
                return False
    return True


def stretches_of(shards: Shards, only: int | None) -> Iterator[Stretch]:
    """Yields the ids of all the shards, or of shard number `only`."""
    for number in range(len(shards.manifest.shards)) if only is None else [only]:
        ids, shard = np.asarray(shards.ids(number)), shards.manifest.shards[number]
        start = 0
        for ends in document_ends(shards, number):
            stop = int(ends[-1])
            yield Stretch(ids[start:stop], (ends[ends < shard.tokens] if shard.continues else ends) - start)
            start = stop


def sampled_documents(shards: Shards, count: int, seed: int) -> Iterable[int]:
    """Returns the numbers of `count` documents, drawn at random, in rising order."""
    return map(int, np.sort(permute(np.arange(min(count, len(shards))), len(shards), seed, "sample")))


def listed_documents(shards: Shards, lists: Sequence[str]) -> Iterable[int]:
    """Returns the numbers in lists such as "3,10:20"."""
    ranges = []
    for text in ",".join(lists).split(","):
        if not (match := re.fullmatch(r"(\d{1,18})(?::(\d{1,18}))?", text.strip())):
            raise Error(f"{option('document')} takes numbers and ranges, such as 3,10:20, not {text!r}")
        ranges.append(range(int(match[1]), int(match[2] or int(match[1]) + 1)))
        if not ranges[-1] or ranges[-1].stop > len(shards):
            raise Error(
                f"{option('document')} {text}: {shards.folder} has the documents from 0 to {len(shards) - 1}"
            )
    return chain(*ranges)


def origin_of(shards: Shards, document: int) -> str:
    origin = shards.stored_origin(document)
    return "{}, record {}".format(*origin) if origin else "no origin was stored"
