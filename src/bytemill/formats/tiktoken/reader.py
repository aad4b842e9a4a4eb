"""tiktoken's rank files: a token in Base64 and its rank on each line. The rank is also the id."""

import binascii
import re
from collections import Counter
from collections.abc import Mapping

import msgspec

from bytemill import vocabulary
from bytemill.errors import Error, UnsupportedError
from bytemill.formats.tiktoken import SpecialTokens, encodings
from bytemill.patterns import parse, resolve
from bytemill.spec import Bpe, Pattern, Roles, Spec
from bytemill.vocabulary import ID_LIMIT

_LINE = rb"[ \t]*[A-Za-z0-9+/=]+[ \t]+[0-9]{1,18}[ \t]*"


def is_rank_file(data: bytes) -> bool:
    return re.match(rb"\s*" + _LINE + rb"(?:[\r\n]|\Z)", data) is not None


def parse_ranks(data: bytes) -> dict[bytes, int]:
    ranks: dict[bytes, int] = {}
    is_line = re.compile(_LINE).fullmatch
    for number, line in enumerate(data.splitlines(), 1):
        if is_line(line):
            spelling, rank = line.split()
            try:
                token = binascii.a2b_base64(spelling)
            except binascii.Error:
                raise Error(f"line {number}: {spelling[:40].decode()} is not valid Base64") from None
            if token in ranks:
                raise Error(f"line {number}: the token {token[:40]!r} is listed twice")
            ranks[token] = int(rank)
        elif line.strip():
            raise Error(f"line {number} is not a token in Base64 and its rank: {line[:40]!r}")
    return ranks


def load_encoding(name: str) -> tuple[str, dict[bytes, int], dict[str, int]]:
    """Return the pattern, ranks and special tokens of one of encodings.ENCODINGS, as tiktoken has them."""
    known = encodings.ENCODINGS[name]
    data = encodings.contents(name)
    if name == "gpt2":  # older than rank files: an object of printable tokens and their ids
        ids = msgspec.json.decode(data, type=dict[str, int])
        ranks = {vocabulary.unspell(t) or b"": id for t, id in ids.items() if t not in known.special_tokens}
    else:
        ranks = parse_ranks(data)
    return resolve(known.pattern).source, ranks, dict(known.special_tokens)


def from_ranks(ranks: Mapping[bytes, int], pattern: Pattern, special_tokens: SpecialTokens) -> Spec:
    """Build a Spec from what tiktoken.Encoding is made of.

    Special tokens without ids follow the last rank.
    """
    parse(pattern)
    tokens = _in_order(ranks)
    data, bounds = vocabulary.flatten(tokens)
    for byte in range(256):
        if bytes([byte]) not in ranks and byte in data:
            raise UnsupportedError(f"the byte 0x{byte:02X} is in longer tokens, but is not a token itself")

    if isinstance(special_tokens, Mapping):
        added = vocabulary.special_tokens_at(special_tokens.items())
    elif isinstance(special_tokens, str):
        raise TypeError("special_tokens is a list of tokens, or a dict of tokens and ids, not one string")
    else:
        added = vocabulary.special_tokens_at(
            (name, id) for id, name in enumerate(special_tokens, len(tokens))
        )
    for token in added:
        if token.id < len(tokens) and tokens[token.id] not in (b"", token.content.encode()):
            raise Error(f"the special token {token.content!r} has the id of {tokens[token.id]!r}, {token.id}")

    model = Bpe(
        data,
        bounds.tobytes(),
        vocabulary.implied_merges(data, bounds).tobytes(),
        byte_level=True,
        ignore_merges=True,
        unmatchable=(ranks[b""],) if b"" in ranks else (),
    )
    return Spec(
        model,
        reference="tiktoken",
        splitters=vocabulary.keep_matches(pattern),
        added_tokens=added,
        roles=Roles(eos=vocabulary.usual_end_of_text(added)),
    )


def _in_order(ranks: Mapping[bytes, int]) -> list[bytes]:
    if not ranks:
        raise Error("the vocabulary has no tokens")
    for rank in (min(ranks.values()), max(ranks.values())):
        if not 0 <= rank < ID_LIMIT:
            raise Error(f"a token has the rank {rank}, but ids go from 0 to {ID_LIMIT - 1:,}")
    if len(set(ranks.values())) < len(ranks):
        raise Error(f"two tokens have the rank {Counter(ranks.values()).most_common(1)[0][0]}")
    tokens = [b""] * (max(ranks.values()) + 1)
    for token, rank in ranks.items():
        tokens[rank] = token
    return tokens


def read_rank_file(data: bytes, pattern: Pattern | None, special_tokens: SpecialTokens | None) -> Spec:
    """Read a rank file. A published file is known by its digest, also after a change of its line ends."""
    ranks = parse_ranks(data)
    known = encodings.by_digest(data) or encodings.by_digest(b"\n".join(data.strip().splitlines()) + b"\n")
    if pattern is None:
        if known is None:
            raise Error(
                "a rank file holds no pattern, and this is not a published one that bytemill knows: "
                "give its pattern, as a regular expression or a name such as gpt4"
            )
        pattern = resolve(known.pattern)
    if special_tokens is None:
        special_tokens = known.special_tokens if known else {}
    return from_ranks(ranks, pattern, special_tokens)
