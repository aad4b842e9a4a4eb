"""Unicode's four normal forms, straight from their definition, on bytemill's pinned data."""

from functools import cache
from itertools import groupby

from bytemill import unicode

SYLLABLES, LEADS, VOWELS, TAILS = (
    range(0xAC00, 0xD7A4),
    range(0x1100, 0x1113),
    range(0x1161, 0x1176),
    range(0x11A7, 0x11C3),
)


@cache
def tables(compatibility):
    parts, wholes = unicode.decompositions(compatibility), unicode.compositions()
    for index, syllable in enumerate(SYLLABLES):
        lead, vowel, tail = LEADS[index // 588], VOWELS[index % 588 // 28], TAILS[index % 28]
        parts[syllable] = (lead, vowel, tail) if index % 28 else (lead, vowel)
        wholes[(syllable - index % 28, tail) if index % 28 else (lead, vowel)] = syllable
    return unicode.combining_classes(), parts, wholes


def normal_form(form, text):
    classes, parts, wholes = tables("K" in form)
    codes = [part for code in map(ord, text) for part in parts.get(code, (code,))]
    runs = groupby(codes, key=lambda code: code in classes)
    codes = [code for marks, run in runs for code in (sorted(run, key=classes.get) if marks else run)]
    if form.endswith("D"):
        return "".join(map(chr, codes))
    composed, starter = [], None
    for code in codes:
        if starter is not None and (composed[starter], code) in wholes:
            blocked = starter < len(composed) - 1 and classes[composed[-1]] >= classes.get(code, 0)
            if not blocked:
                composed[starter] = wholes[composed[starter], code]
                continue
        if code not in classes:
            starter = len(composed)
        composed.append(code)
    return "".join(map(chr, composed))
