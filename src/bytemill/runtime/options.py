"""What a caller asks of an encode, in the form that the kernels take."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence

from bytemill._kernels import Options as Options
from bytemill.errors import Error

# Whether text that spells a special token becomes that token: for none, for all, or for those named.
AllowSpecial = bool | Collection[str]
# A part of a text, with the special tokens that may match in it:
# (where it ends, whether all may, or else the sorted ids of those that may).
Stretch = tuple[int, bool, Sequence[int]]
EVERYWHERE = 2**63
PLAIN = Options([], (), (), None)
ALLOW_ALL = Options([(EVERYWHERE, True, ())], (), (), None, unguarded=True)


def whole_text_stretch(allow_special: AllowSpecial, special_tokens: Mapping[str, int]) -> Stretch:
    if isinstance(allow_special, str | bytes):
        raise TypeError("allow_special takes True, False or a collection of tokens, not one string")
    if not isinstance(allow_special, Iterable):
        return EVERYWHERE, bool(allow_special), ()
    try:
        return EVERYWHERE, False, sorted({special_tokens[name] for name in allow_special})
    except KeyError as error:
        raise Error(f"allow_special: {error} is not one of the tokenizer's special tokens") from None


def make_options(stretch: Stretch, before: Sequence[int], after: Sequence[int], limit: int | None) -> Options:
    """Makes a call's options. `before` and `after` go around each document, and `limit` counts them."""
    if limit is not None:
        added = len(before) + len(after)
        if operator.index(limit) < added:
            raise Error(f"limit must be at least {added}, not {limit}")
        limit = min(limit - added, 2**62)
    _, every, named = stretch
    return Options([stretch] if every or named else [], before, after, limit, every)
