"""Random texts over few characters, so that patterns, merges and added tokens meet often."""

# fmt: off
ASCII = [*"aaabbcABsStx112   \n\n\r\t'.,-_!<>|=", "'s", "'LL", "\r\n", "  ", "\0", "\x1c", "\x7f"]
WIDE = [
    *"éÉßſİΣяЯ²½٣中中文語あ한😀▁▁\x85\xa0\u2003\u3000\u200d\ufeff\ufffd、。’ĠĊ", "\U0002ebf0", "\U000323b0",
    "\U0010ffff", "\x80", "\u07ff", "\u0800", "\uffff", "\U00010000",
]
UNNORMAL = [
    *"\u0301\u0301\u0323\u0338\u0345\u1df9\u212b\u0958\ufb01\u2460\u00a8\u0344\u0f73\u1100\u1161\u11a8\uac00",
    "e\u0301", "\u1e9b\u0323", "\uff21", "\u09c7\u09be",
]
# fmt: on
# Either side of the sizes of a key, a vector and a tile.
LENGTHS = [size + step for size in (8, 16, 32, 64, 128) for step in (-1, 0, 1)]


def random_alphabet(rng):
    pool = ASCII * rng.choice([1, 3]) + rng.choice([[], WIDE, WIDE, WIDE + UNNORMAL, UNNORMAL * 2])
    return [" ", "a", *rng.choices(pool, k=rng.choice([2, 5, 10, 25]))]


def random_text(rng, alphabet, most=30):
    """Of up to `most` parts, a few of which are runs."""

    def part():
        unit = rng.choice(alphabet)
        kind = rng.random()
        if kind < 0.02:
            return unit * (rng.choice(LENGTHS) // len(unit.encode()))
        return unit * rng.randint(2, 5) if kind < 0.15 else unit

    return "".join(part() for _ in range(rng.randint(0, rng.choice([3, most, most]))))


def of_size(text, size):
    """`text`, repeated and cut to exactly `size` bytes."""
    data = text.encode() or b"a"
    whole = (data * (size // len(data) + 1))[:size].decode(errors="ignore")
    return whole + "a" * (size - len(whole.encode()))
