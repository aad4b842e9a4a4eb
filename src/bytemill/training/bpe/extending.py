"""Extending a tokenizer with more merges, or only with named tokens."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import structs

from bytemill import formats, vocabulary
from bytemill.errors import Error, UnsupportedError, option
from bytemill.formats.extras import under_own_class
from bytemill.spec import Bpe, ByteSplit, Metaspace, Pattern, Spec, Split
from bytemill.training.bpe import scripts
from bytemill.training.bpe.origins import NO_MERGES, Merges, Start, Ties, as_pieces, encoded_by, extended
from bytemill.training.bpe.token_rules import TokenRule, token_rule
from bytemill.training.tallies.alphabet import Alphabet, covering
from bytemill.training.tallies.blocks import Stream
from bytemill.training.tallies.counter import Splitting

_log = logging.getLogger("bytemill")
_MOST_LISTED = 20


def with_named_tokens(spec: Spec, names: Iterable[str]) -> Spec:
    """Returns the tokenizer with these special tokens after all its ids. One that it has keeps its id."""
    known, plain = {token.content for token in spec.added_tokens}, set(spec.model.tokens())
    new = [name for name in names if name not in known]
    for name in new:
        if plain.intersection(as_pieces((name,), spec.model.byte_level)):
            raise Error(f"{name!r} cannot be a new special token, since the tokenizer has it as a plain one")
    added = vocabulary.special_tokens_at((name, id) for id, name in enumerate(new, spec.vocab_size))
    return under_own_class(structs.replace(spec, added_tokens=spec.added_tokens + added))


class FromTokenizer:
    """New ids follow the old: characters (in a model of those), then merges, then special tokens."""

    def __init__(
        self, base: Spec, special_tokens: tuple[str, ...], ties: str, script_names: Iterable[str] | None
    ) -> None:
        if not isinstance(base.model, Bpe):
            raise UnsupportedError(f"a {type(base.model).__name__} model cannot be extended, only BPE")
        if base.model.continuing_prefix or base.model.end_of_word_suffix:
            raise UnsupportedError("a tokenizer that marks words with a prefix or suffix cannot be extended")
        self.base, self.model = base, base.model
        self._chosen = None if script_names is None else scripts.characters_of(script_names)
        counted = with_named_tokens(
            structs.replace(base, splitters=base.splitters + _words(base)), special_tokens
        )
        self.names = tuple(token.content for token in counted.added_tokens)
        self.special_tokens = self.names[len(base.added_tokens) :]
        self.ties = Ties.GREATEST_BYTES if ties == "bytes" else Ties.IDS
        self.fixed_ids = counted.vocab_size
        self.tokens = base.model.tokens() + [b""] * (base.vocab_size - base.model.size)
        self.splitting = Splitting.like(counted, self.special_tokens)

    def start(self, tallies: Sequence[Stream], least: int, room: int) -> Start:
        model = self.model
        forbidden = [*filter(None, self.tokens), *as_pieces(self.names, model.byte_level)]
        if not model.byte_level:
            self.tokens += self._new_characters(self._characters(tallies, least), set(forbidden))[: room // 2]
        elif self._chosen is not None and not any(isinstance(s, ByteSplit) for s in self.base.splitters):
            # After a ByteSplit, pieces may end within a character, and so cannot be read as text.
            scripts.check_bytes_can_join(self._chosen, self._characters(tallies, least), set(self.tokens))
        spellings = self.tokens.copy()
        special = (token.id for token in self.base.added_tokens if token.special)
        for id in (*model.unmatchable, *model.byte_fallback, *special, model.unknown):
            if id is not None and id >= 0:
                spellings[id] = b""
        symbols = encoded_by(extended(model, self.tokens, NO_MERGES), threads=1)
        rules = [_own_rule(model, mark)] if (mark := self.base.space_mark) else []
        if self._chosen is not None:
            rules.append(scripts.holding_one_of(self._chosen, model.byte_level))
        taken = len(spellings) + len(self.special_tokens)
        return Start(spellings, forbidden, symbols, taken, self.ties, rules)

    def _characters(self, tallies: Sequence[Stream], least: int) -> dict[str, int]:
        """Counts the text's characters that new tokens may have, the commonest first."""
        uses = {Alphabet.character(key): n for key, n in Alphabet(False).counts(tallies, least).items()}
        if self._chosen is None:
            return uses
        if not (uses := {letter: count for letter, count in uses.items() if self._chosen[ord(letter)]}):
            raise Error(f"the corpus has no text in the scripts that {option('scripts')} names")
        return uses

    def _new_characters(self, uses: dict[str, int], known: set[bytes]) -> list[bytes]:
        """Returns the commonest characters that have no token."""
        # A line feed that falls back to its byte is one token already, and must keep that id.
        known |= {bytes([byte]) for byte, id in enumerate(self.model.byte_fallback) if id >= 0}
        return [letter for letter in map(str.encode, covering(uses)) if letter not in known]

    def finish(self, merges: Merges) -> Spec:
        model = extended(self.model, self.tokens, merges)
        return with_named_tokens(structs.replace(self.base, model=model), self.special_tokens)

    def report(self, spec: Spec) -> None:
        """Log the new tokens by script, and warn of those that text in ASCII can have."""
        space = (self.base.space_mark or " ").encode()
        new = [token.replace(space, b" ") for token in spec.model.tokens()[self.base.vocab_size :]]
        counts = Counter(map(scripts.script_of, new)).most_common()
        if self.special_tokens:
            counts.append(("special", len(self.special_tokens)))
        listed = ", ".join(f"{count:,} {name}" for name, count in counts) or "none"
        _log.info("new tokens, of %s in all: %s", f"{spec.vocab_size:,}", listed)
        if not (in_ascii := [repr(token.decode()) for token in new if token.isascii()]):
            _log.info("no new token can change the ids of ASCII text")
            return
        more = f" and {len(in_ascii) - _MOST_LISTED:,} more" if len(in_ascii) > _MOST_LISTED else ""
        advice = (
            f". With {option('scripts')}, text in other scripts keeps its ids" if self._chosen is None else ""
        )
        which = f"{', '.join(in_ascii[:_MOST_LISTED])}{more}{advice}"
        _log.warning(
            "%s", Error(f"the ids of ASCII text can change, by {len(in_ascii):,} of the new tokens: {which}")
        )


def _words(spec: Spec) -> tuple[Split, ...]:
    """Returns a split into words for a tokenizer that only marks spaces, since SentencePiece trains so."""
    if not (mark := spec.space_mark) or any(isinstance(s, Metaspace) and s.split for s in spec.splitters):
        return ()
    return (Split(Pattern(f"{re.escape(mark)}+", "tiktoken"), "merged_with_next"),)


def _own_rule(model: Bpe, mark: str) -> TokenRule:
    """Returns the rule that a new token joins only such characters as the old merges do.

    No pre-tokenizer shows how SentencePiece was set to train. But if no old merge joins a digit to anything,
    or a letter to a full stop, or anything to a line feed, then the model never saw such a token.
    """
    kinds = scripts.sentencepiece_scripts()
    common, letter = scripts.COMMON, -2  # `letter` stands for every script.
    space, digit, line_feed, carriage_return, control = range(first := int(kinds.max()) + 1, first + 5)
    kinds[:0x20] = control
    kinds[ord("\n")], kinds[ord("\r")], kinds[ord(mark)] = line_feed, carriage_return, space
    kinds[ord("0") : ord("9") + 1] = kinds[ord("０") : ord("９") + 1] = digit

    def coarse(kind: int) -> int:
        return letter if scripts.INHERITED < kind < first else kind

    # Only ASCII is asked, since the script of other characters differs among the versions of Unicode.
    texts = [token.decode() for token in model.tokens()]
    pairs = {(texts[left][-1], texts[right][0]) for left, right, _, _ in model.merges.tolist()}
    asked = {character: coarse(int(kinds[ord(character)])) for character in (*map(chr, range(0x80)), mark)}
    joined = {(asked[left], asked[right]) for left, right in pairs if left in asked and right in asked}
    joined |= {(space, letter), (space, common), (common, common)}
    mixes_scripts = (letter, common) in joined or (common, letter) in joined

    def step(last: int, kind: int) -> int | None:
        if kind == scripts.INHERITED or last < 0:  # A combining mark belongs to what it follows.
            return last if kind == scripts.INHERITED else kind
        if coarse(last) == coarse(kind) == letter:
            return kind if last == kind or mixes_scripts else None
        return kind if (coarse(last), coarse(kind)) in joined else None

    return token_rule(kinds, -1, step, by_character=True)


def why_not_saved(spec: Spec) -> str | None:
    """Returns why a tokenizer could not be saved once extended: only a tokenizer.json holds new merges."""
    try:
        formats.to_json(spec)
    except UnsupportedError as error:
        return f"{error}. Extend the model's tokenizer.json"
    return None
