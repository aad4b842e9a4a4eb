"""BertNormalizer, StripAccents, Nmt and the charsmaps against their libraries, over every code point."""

import pytest
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import normalizers

from bytemill import unicode
from bytemill.runtime.compiling import normalize
from bytemill.spec import BertNormalizer, Nmt, Precompiled, SentencePieceRules, StripAccents
from scripts.data import make_unicode_data
from scripts.data.make_unicode_data import EVERY


def wrong(step, theirs, template):
    """The first of some stretches of characters that differs, with each character put into the template."""
    for start in range(0, len(EVERY), 4096):
        text = "".join(map(template.format, EVERY[start : start + 4096]))
        if normalize((step,), text) != theirs(text):
            return f"from U+{ord(EVERY[start]):04X}"
    return None


@pytest.mark.parametrize(
    "flags",
    [
        (True, True, None, True),
        (True, True, None, False),
        pytest.param((False, False, True, False), marks=pytest.mark.slow),
        pytest.param((False, True, False, True), marks=pytest.mark.slow),
    ],
)
def test_bert(flags):
    assert not wrong(BertNormalizer(*flags), normalizers.BertNormalizer(*flags).normalize_str, "{}")


def test_bert_character_by_character():
    """A text with a mark that has to be sorted takes another path, and hides the table of the usual one."""
    theirs = normalizers.BertNormalizer()
    characters = [
        c for c in EVERY if c < "\u3400" or "\ua000" <= c < "\uac00" or "\uf900" <= c < "\U0001f000"
    ]
    assert [c for c in characters if normalize((BertNormalizer(),), c) != theirs.normalize_str(c)] == []


def test_nmt_and_strip_accents():
    assert not wrong(Nmt(), normalizers.Nmt().normalize_str, "{}")
    assert not wrong(StripAccents(), normalizers.StripAccents().normalize_str, "{}")


@pytest.mark.parametrize(
    "template", ["{}", pytest.param("\xaa{0}\u0301 {0}\xaa\u0301", marks=pytest.mark.slow)]
)
def test_the_usual_rules(vocabularies, template):
    path = vocabularies / "models/t5-small/spiece.model"
    rules = ModelProto.FromString(path.read_bytes()).normalizer_spec.precompiled_charsmap
    assert not wrong(Precompiled(rules), normalizers.Precompiled(rules).normalize_str, template)
    theirs = sentencepiece.SentencePieceNormalizer(
        model_file=str(path), add_dummy_prefix=False, escape_whitespaces=False, remove_extra_whitespaces=False
    )
    assert not wrong(SentencePieceRules(rules), theirs.normalize, template)


@pytest.mark.slow
def test_the_classes_of_graphemes():
    for name, characters in make_unicode_data.grapheme_sets().items():
        assert unicode.ranges(name) == tuple(make_unicode_data.ranges(characters)), name
