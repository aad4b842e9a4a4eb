"""A Spec's ids, computed in the plainest way. Only the search for a regex's matches is bytemill's."""

import re
from itertools import pairwise
from typing import NamedTuple

from bytemill import unicode
from bytemill.patterns import sets
from bytemill.spec import (
    Lowercase,
    Metaspace,
    Pattern,
    PrefixSpace,
    Prepend,
    Replace,
    Split,
    Strip,
    UnicodeForm,
)
from tests.reference.matcher import regex_matcher
from tests.reference.normal_forms import normal_form

SPACES = "".join(
    chr(code) for first, last in unicode.ranges("White_Space") for code in range(first, last + 1)
)
LOWERCASE = {code: "".join(map(chr, lower)) for code, lower in unicode.lowercase().items()}


class Piece(NamedTuple):
    """The first `lead` characters stem from the document's first, which Metaspace's "first" asks about."""

    text: str
    lead: int

    def part(self, start, end):
        return Piece(self.text[start:end], max(0, min(self.lead, end) - start))

    def prefixed(self, prefix):
        return Piece(prefix + self.text, self.lead and self.lead + len(prefix))


def stretches(pattern, text):
    """The whole text as (start, end, is_match)."""
    data, found, done, characters = text.encode(), [], 0, 0
    for start, end in [*regex_matcher(pattern)(data).tolist(), (len(data), None)]:
        for stop, is_match in ((start, False), (end, True)):
            if stop is not None and (is_match or stop > done):
                length = len(data[done:stop].decode())
                found.append((characters, characters + length, is_match))
                done, characters = stop, characters + length
    return found if text else []


def normalize(normalizers, piece):
    for normalizer in normalizers:
        text, lead = piece
        match normalizer:
            case UnicodeForm(form):
                piece = Piece(normal_form(form, text), len(normal_form(form, text[:lead])))
            case Lowercase():
                piece = Piece(text.translate(LOWERCASE), len(text[:lead].translate(LOWERCASE)))
            case Prepend(prefix) if text:
                piece = piece.prefixed(prefix)
            case Strip(left, right):
                start = len(text) - len(text.lstrip(SPACES)) if left else 0
                piece = piece.part(start, len(text.rstrip(SPACES)) if right else len(text))
            case Replace(pattern, content):  # the content stems from the last character that it replaces
                parts = [
                    Piece(content, len(content) * (end <= lead)) if is_match else piece.part(start, end)
                    for start, end, is_match in stretches(pattern, text)
                ]
                piece = Piece("".join(part.text for part in parts), sum(part.lead for part in parts))
    return piece


def split(splitter, piece):
    match splitter:
        case PrefixSpace():
            return [piece if piece.text.startswith(" ") else piece.prefixed(" ")]
        case Metaspace(mark, prepend, splits):
            piece = Piece(piece.text.replace(" ", mark), piece.lead)
            if not piece.text.startswith(mark) and (
                prepend == "always" or (prepend == "first" and piece.lead)
            ):
                piece = piece.prefixed(mark)
            return split(Split(Pattern(mark, "literal"), "merged_with_next"), piece) if splits else [piece]
    spans = [
        (start, end, hit != splitter.invert) for start, end, hit in stretches(splitter.pattern, piece.text)
    ]
    if splitter.behavior == "removed":
        return [piece.part(start, end) for start, end, hit in spans if start < end and not hit]
    joined = {
        "isolated": [],
        "merged_with_previous": [(False, True)],
        "merged_with_next": [(True, False)],
        "contiguous": [(True, True), (False, False)],
    }[splitter.behavior]
    bounds = [left[1] for left, right in pairwise(spans) if (left[2], right[2]) not in joined]
    return [piece.part(start, end) for start, end in pairwise([0, *bounds, len(piece.text)]) if start < end]


def find_added(tokens, piece, allowed):
    """Pieces, and the ids of added tokens between them. `tokens` is keyed by the text to look for."""
    text, done, parts = piece.text, 0, []
    for found in re.finditer("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)", text):
        token, (start, end) = tokens[found[0]], found.span()
        neighbours = text[:start][-1:] + text[end : end + 1] if token.single_word else ""
        if allowed(token) and not any(sets.contains(unicode.ranges("rust_word"), ord(c)) for c in neighbours):
            start = max(done, len(text[:start].rstrip(SPACES))) if token.lstrip else start
            end = len(text) - len(text[end:].lstrip(SPACES)) if token.rstrip else end
            parts += [piece.part(done, start)] + [token.id] * (start < end)
            done = end
    return [part for part in [*parts, piece.part(done, len(text))] if isinstance(part, int) or part.text]


class Encoder:
    def __init__(self, spec):
        self.spec, self.model = spec, spec.model
        hidden = set(self.model.unmatchable)
        self.ids = {token: id for id, token in enumerate(self.model.tokens()) if token and id not in hidden}
        self.merges = {(left, right): (rank, id) for left, right, id, rank in self.model.merges.tolist()}

    def encode(self, text, allow_special=False):
        def allowed(token):
            named = allow_special is True or token.content in (allow_special or ())
            return named or not token.special

        # Only in tokenizers does a special token that is not allowed still hide the tokens that it overlaps.
        tokens = [
            token for token in self.spec.added_tokens if allowed(token) or self.spec.reference == "tokenizers"
        ]
        raw = {token.content: token for token in tokens if not token.normalized}
        normal = {self.normal_content(token): token for token in reversed(tokens) if token.normalized}

        steps = [
            lambda piece: find_added(raw, piece, allowed),
            lambda piece: find_added(normal, normalize(self.spec.normalizers, piece), allowed),
            *(lambda piece, splitter=splitter: split(splitter, piece) for splitter in self.spec.splitters),
            lambda piece: self.merge(piece.text),
        ]
        parts = [Piece(text, 1)]
        for step in steps:
            parts = [new for part in parts for new in ([part] if isinstance(part, int) else step(part))]
        return parts

    def normal_content(self, token):
        return normalize(() if token.verbatim else self.spec.normalizers, Piece(token.content, 0)).text

    def merge(self, text):
        if self.model.ignore_merges and text.encode() in self.ids:
            return [self.ids[text.encode()]]
        ids = self.symbols(text)
        while found := [
            (self.merges[pair][0], index) for index, pair in enumerate(pairwise(ids)) if pair in self.merges
        ]:
            _, index = min(found)
            ids[index : index + 2] = [self.merges[ids[index], ids[index + 1]][1]]
        return ids

    def symbols(self, text):
        """An unknown token is held back until the next known character, also past fallback bytes."""
        model, ids, held = self.model, [], []
        units = [bytes([byte]) for byte in text.encode()] if model.byte_level else list(map(str.encode, text))
        units[1:] = [model.continuing_prefix + unit for unit in units[1:]]
        units[-1] += model.end_of_word_suffix
        for unit in units:
            if unit in self.ids:
                ids, held = ids + held + [self.ids[unit]], []
            elif model.byte_fallback and all(model.byte_fallback[byte] >= 0 for byte in unit):
                ids += [model.byte_fallback[byte] for byte in unit]
            elif model.unknown is not None:
                ids, held = ids + ([] if model.fuse_unknown else held), [model.unknown]
        return ids + held
