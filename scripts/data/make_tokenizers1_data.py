"""Writes src/bytemill/unicode/tokenizers1.json: what tokenizers 1.0 knows of Unicode and 0.23 does not.

Run it with tokenizers 1.0 and unicodedata2 17 installed: python -m scripts.data.make_tokenizers1_data
"""

import json
from pathlib import Path

import unicodedata2
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from bytemill import unicode
from bytemill.patterns import sets

CODES = [*range(0xD800), *range(0xE000, 0x34000)]
BYTES = {f"<0x{byte:02X}>": byte for byte in range(256)}


def set_apart_by(pre_tokenizer):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizer
    encoded = tokenizer.compile().encode_batch([f"a{code:c}a" for code in CODES])
    return sets.of(code for code, each in zip(CODES, encoded, strict=True) if len(each) == 3)


def newly_mapped_by(normalizer, known):
    """A row for each character that is not mapped as in `known`. Hangul syllables are computed."""
    tokenizer = Tokenizer(models.BPE(BYTES, [], byte_fallback=True))
    tokenizer.normalizer = normalizer
    encoded = tokenizer.compile().encode_batch(list(map(chr, CODES)))
    rows = ((code, *map(ord, bytes(each.ids).decode())) for code, each in zip(CODES, encoded, strict=True))
    return [row for row in rows if row[1:] != known.get(row[0], row[:1]) and not 0xAC00 <= row[0] <= 0xD7A3]


def new_compositions(decomposed):
    for whole, *_ in decomposed:
        parts = [int(part, 16) for part in unicodedata2.decomposition(chr(whole)).split()]
        if unicodedata2.normalize("NFC", "".join(map(chr, parts))) == chr(whole):
            yield whole, *parts


def main():
    canonical = newly_mapped_by(normalizers.NFD(), unicode.decompositions(False))
    marks = unicode.combining_classes()
    classes = ((code, unicodedata2.combining(chr(code))) for code in CODES if code not in marks)
    data = {
        "numeric": set_apart_by(pre_tokenizers.Digits(individual_digits=True)),
        "punctuation": set_apart_by(pre_tokenizers.Punctuation()),
        "lowercase": newly_mapped_by(normalizers.Lowercase(), unicode.lowercase()),
        "canonical": canonical,
        "compatibility": newly_mapped_by(normalizers.NFKD(), unicode.decompositions(True)),
        "combining": [row for row in classes if row[1]],
        "compositions": list(new_compositions(canonical)),
    }
    lines = (f'"{name}":{json.dumps(rows, separators=(",", ":"))}' for name, rows in data.items())
    Path(unicode.__file__).with_name("tokenizers1.json").write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    main()
