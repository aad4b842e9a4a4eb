"""GPT-2's printable alphabet, in which tokenizer.json spells bytes."""

# A byte that prints in Latin-1 stands for itself. The others take the characters from U+0100 up.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
ALPHABET = [0x100 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte for byte in range(256)]
_BYTE_OF = {chr(code): byte for byte, code in enumerate(ALPHABET)}


def spell(data: bytes) -> str:
    return data.decode("latin-1").translate(ALPHABET)


def unspell(spelling: str) -> bytes | None:
    """Return the bytes that `spelling` stands for, or None if it strays outside the alphabet."""
    try:
        return bytes(map(_BYTE_OF.__getitem__, spelling))
    except KeyError:
        return None
