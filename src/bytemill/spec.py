"""A tokenizer as frozen plain data: what every format is read into, and all that the compiler sees.

Text goes through the parts in this order: raw added tokens, normalizers, normalized added tokens,
splitters, the model. Each part means what its namesake means in HuggingFace tokenizers.
"""

from typing import Literal

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

Dialect = Literal["tiktoken", "tokenizers"]
Behavior = Literal["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]


class Part(Struct, frozen=True, tag=True):
    """Tagged, so that a Spec survives a round trip through msgspec."""


class Pattern(Part, frozen=True):
    """A regular expression in one library's dialect, or with "literal" a plain string.

    With "built-in", the source is the name of a pre-tokenizer that no regex of a fair length could spell.
    """

    source: str
    dialect: Dialect | Literal["literal", "built-in"]


class UnicodeForm(Part, frozen=True):
    form: Literal["NFC", "NFD", "NFKC", "NFKD"]
    tokenizers1: bool = False  # with the newer Unicode data of tokenizers 1.0, here and below


class Lowercase(Part, frozen=True):
    tokenizers1: bool = False


class Prepend(Part, frozen=True):
    """Put `text` before every passage that is not empty."""

    text: str


class Replace(Part, frozen=True):
    """Replace every match. Both a normalizer and a decoder."""

    pattern: Pattern
    content: str


class Strip(Part, frozen=True):
    left: bool
    right: bool


class BertNormalizer(Part, frozen=True):
    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool | None = None  # None follows `lowercase`
    lowercase: bool = True
    # All of these as llama.cpp does them, which also sets punctuation apart. There, a `strip_accents` of None
    # keeps the marks that stand apart, as its builds up to b9222 did.
    llama_cpp: bool = False
    tokenizers1: bool = False


class StripAccents(Part, frozen=True):
    pass


class Nmt(Part, frozen=True):
    pass


class Precompiled(Part, frozen=True):
    """SentencePiece's normalization rules, applied as tokenizers applies them."""

    charsmap: bytes


class SentencePieceRules(Part, frozen=True):
    """The same rules, applied as sentencepiece does. The strings in `kept` pass unchanged."""

    charsmap: bytes
    kept: tuple[str, ...] = ()


Normalizer = (
    UnicodeForm
    | Lowercase
    | Prepend
    | Replace
    | Strip
    | BertNormalizer
    | StripAccents
    | Nmt
    | Precompiled
    | SentencePieceRules
)


class Split(Part, frozen=True):
    """Split each piece at a pattern. tiktoken's rule, which keeps only matches, is "removed", inverted."""

    pattern: Pattern
    behavior: Behavior = "isolated"
    invert: bool = False


class ByteSplit(Split, frozen=True):
    """A Split after ByteLevel. It sees each byte as a letter of GPT-2's alphabet, so can part a character."""


class PrefixSpace(Part, frozen=True):
    """Put a space before each piece that does not start with one (ByteLevel's add_prefix_space)."""


class Metaspace(Part, frozen=True):
    replacement: str
    prepend: Literal["always", "first", "never"]
    split: bool


Splitter = Split | ByteSplit | PrefixSpace | Metaspace


class Vocabulary(Part, frozen=True):
    """What every model has: its tokens, in little-endian flat arrays.

    Token `i` is `token_data[bounds[i]:bounds[i + 1]]`, and an empty one is a gap in the ids. A
    byte-level model holds its tokens as raw bytes and reads a text byte by byte; any other holds
    them as UTF-8 and reads characters.
    """

    token_data: bytes
    token_bounds: bytes  # uint32, one more than there are ids

    @property
    def bounds(self) -> NDArray[np.uint32]:
        return np.frombuffer(self.token_bounds, np.uint32)

    @property
    def size(self) -> int:
        return len(self.token_bounds) // 4 - 1

    def arrays(self) -> dict[str, bytes]:
        """Returns the fields that are bytes, by name. They are nearly all of a Spec's size."""
        return {name: value for name, value in structs.asdict(self).items() if isinstance(value, bytes)}

    def tokens(self) -> list[bytes]:
        bounds = self.bounds.tolist()
        return [self.token_data[start:end] for start, end in zip(bounds, bounds[1:], strict=False)]


class Bpe(Vocabulary, frozen=True, tag="Model"):
    """Merges the bytes or characters of a piece in pairs. Stored digests and pickles know it by its tag."""

    # uint32 rows of (left, right, result, rank). The lowest rank merges first, and the leftmost among
    # equal ranks. Ranks rise from row to row or stay equal, and no (left, right) occurs twice.
    merge_data: bytes
    byte_level: bool
    # A whole piece that is in the vocabulary is one token, whatever the merges would make of it.
    ignore_merges: bool = False
    # Ids that text can never start from or match whole: they hold a UTF-8 name, not text. Such are a
    # byte-level token spelled outside GPT-2's alphabet, and SentencePiece's control pieces.
    unmatchable: tuple[int, ...] = ()
    # The ids of <0x00> to <0xFF>, -1 for a missing one; empty without byte fallback.
    byte_fallback: tuple[int, ...] = ()
    unknown: int | None = None
    fuse_unknown: bool = False
    # In the same form as the tokens: raw bytes in a byte-level model, else UTF-8.
    continuing_prefix: bytes = b""
    end_of_word_suffix: bytes = b""

    @property
    def merges(self) -> NDArray[np.uint32]:
        return np.frombuffer(self.merge_data, np.uint32).reshape(-1, 4)


class WordLevel(Vocabulary, frozen=True):
    """Each piece is one token. Here and below, a field that Bpe has too means what it means there."""

    byte_level: bool
    unmatchable: tuple[int, ...]
    unknown: int | None  # without it, a text that needs it is an error


class WordPiece(Vocabulary, frozen=True):
    """Takes the longest token that fits, from left to right. If none does, the whole piece is unknown."""

    byte_level: bool
    unmatchable: tuple[int, ...]
    unknown: int | None
    continuing_prefix: bytes
    longest_word: int  # a piece of more characters is unknown


class Unigram(Vocabulary, frozen=True):
    """Spells a piece with the tokens whose scores have the greatest sum."""

    byte_level: bool
    unmatchable: tuple[int, ...]
    unknown: int | None
    score_data: bytes  # float64, one for each id
    byte_fallback: tuple[int, ...] = ()
    # That library adds scores in 32 bits. It never matches the unknown piece, a byte's piece or an unused
    # one, and gives a user-defined piece a score by its length.
    sentencepiece: bool = False
    unused: tuple[int, ...] = ()
    user_defined: tuple[int, ...] = ()

    @property
    def scores(self) -> NDArray[np.float64]:
        return np.frombuffer(self.score_data, np.float64)


AnyModel = Bpe | WordLevel | WordPiece | Unigram
Model = Bpe  # only for the pickles of 0.1, which ask for it by this name


class AddedToken(Part, frozen=True):
    id: int
    content: str
    special: bool = True
    # Matched in normalized text. Its content is normalized too, unless `verbatim` says that it is
    # already written as it will be found (SentencePiece's user-defined pieces).
    normalized: bool = False
    verbatim: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False


class DecoderStep(Part, frozen=True):
    """A decoder of tokenizer.json other than Replace and Sequence: its "type", and its other fields."""

    kind: str
    options: dict[str, str | int | bool] = {}


class Roles(Part, frozen=True):
    """What tokenizer_config.json adds. The tokens are given by their text."""

    bos: str | None = None
    eos: str | None = None
    pad: str | None = None
    unk: str | None = None
    chat_template: str | None = None


class Spec(Part, frozen=True):
    model: AnyModel
    # The library whose behaviour is the reference, for the few points where they differ.
    reference: Literal["tokenizers", "tokenizers 1.0", "tiktoken", "sentencepiece", "llama.cpp"] = (
        "tokenizers"
    )
    normalizers: tuple[Normalizer, ...] = ()
    splitters: tuple[Splitter, ...] = ()
    added_tokens: tuple[AddedToken, ...] = ()
    # The ids that the post-processor puts around a single text.
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    # None is a tokenizer without a decoder, which joins its tokens with spaces.
    decoders: tuple[DecoderStep | Replace, ...] | None = (DecoderStep("ByteLevel"),)
    roles: Roles = Roles()
    # JSON that only the format that wrote it reads, to save again what encoding does not need.
    extras: bytes = b""

    @property
    def vocab_size(self) -> int:
        """One more than the greatest id."""
        return max([self.model.size, *(token.id + 1 for token in self.added_tokens)])

    @property
    def space_mark(self) -> str | None:
        """The character that a model of characters sees in place of a space, such as SentencePiece's "▁"."""
        for step in () if self.model.byte_level else (*self.normalizers, *self.splitters):
            match step:
                case Replace(Pattern(" ", "literal"), mark) | Metaspace(mark) if len(mark) == 1:
                    return mark
        return None
