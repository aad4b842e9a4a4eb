"""Without `allow_special`, no text gives a special token, even if the model's own vocabulary spells one."""

import json

import pytest
import sentencepiece
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

import bytemill
from bytemill import shards
from bytemill.formats import from_json
from tests.properties.random_models import awkward_alphabet, random_model_json
from tests.properties.random_texts import random_alphabet, random_text
from tests.properties.random_tokenizers import random_json
from tests.properties.search import SCALE, seeds

pytestmark = pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
# The last two become "</s>" and "<pad>" only when they are normalized.
TEXTS = ["was <s>12</s> 10", "</s>", "a<pad>b <unk> c<mask>", "x ＜/s＞ y", "＜ｐａｄ＞"]


@pytest.fixture(scope="module", params=["t5-small", "xlm-roberta-base"])
def published(request, vocabularies):
    folder = vocabularies / "models" / request.param
    original = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    pieces = sentencepiece.SentencePieceProcessor(str(next(folder.glob("*.model"))))
    return bytemill.load(folder / "tokenizer.json"), original, pieces


def test_unigram_spells_the_text_as_sentencepiece_does(published):
    tokenizer, original, pieces = published
    for text in TEXTS:
        expected = [pieces.id_to_piece(id) for id in pieces.encode(text)]
        assert list(map(original.id_to_token, tokenizer.encode_list(text))) == expected


def test_every_way_of_encoding_gives_those_ids(published, tmp_path):
    tokenizer = published[0]
    texts = [*TEXTS, " ".join(TEXTS) * 500]
    expected = [tokenizer.encode_list(text) for text in texts]
    assert not {tokenizer.special_tokens["</s>"], tokenizer.special_tokens["<pad>"]} & set(expected[-1])
    for text, ids in zip(texts, expected, strict=True):
        tokenizer.encode(text, allow_special=True)  # This must leave nothing in a cache that the rest use.
        conversation = tokenizer.conversation()
        for start in range(0, len(text), 97):
            conversation.append(text[start : start + 97])
        assert tokenizer.encode(text).tolist() == conversation.ids.tolist() == ids
        assert tokenizer.encode_with_offsets(text)[0].tolist() == ids
        assert tokenizer.encode_list(text, allow_special={"<unk>"} if "<unk>" not in text else ()) == ids
        assert (tokenizer.encode_list(text, limit=9), tokenizer.count(text)) == (ids[:9], len(ids))
    assert (
        tokenizer.encode_batch(texts).to_lists() == tokenizer.encode_batch(iter(texts)).to_lists() == expected
    )
    assert tokenizer.encode_batch(texts, spans="char").to_lists() == expected
    shards.write_shards(texts, tokenizer, tmp_path / "shards", eot="none")
    assert [ids.tolist() for ids in shards.open_shards(tmp_path / "shards")] == expected


def test_a_conversation_guards_the_users_part(published):
    tokenizer = published[0]
    conversation = tokenizer.conversation(allow_special=True)
    conversation.append("a</s>")
    conversation.append("b</s> ＜/s＞", allow_special=False)
    conversation.append("</s>")
    assert conversation.ids.tolist().count(tokenizer.special_tokens["</s>"]) == 2


def test_allowing_all_and_the_drop_in_give_what_tokenizers_gives(published):
    tokenizer, original, _ = published
    fast = bytemill.accelerate(tokenizers.Tokenizer.from_str(original.to_str()))
    for as_text in (True, False):
        original.encode_special_tokens = fast.encode_special_tokens = as_text
        expected = [each.ids for each in original.encode_batch(TEXTS, add_special_tokens=False)]
        assert [each.ids for each in fast.encode_batch(TEXTS, add_special_tokens=False)] == expected
    assert bytemill.call_counts(fast)["encode_original"] == 0
    assert [tokenizer.encode_list(text, allow_special=True) for text in TEXTS] == expected
    assert tokenizer.encode_batch(TEXTS, allow_special=True, spans="char").to_lists() == expected


def numbered(tokens):
    return {token: id for id, token in enumerate(tokens.split())}


def bpe(tokens, merges="", **options):
    return models.BPE(numbered(tokens), [tuple(pair.split("+")) for pair in merges.split()], **options)


@pytest.mark.parametrize(
    ("model", "special", "text", "expected"),
    [
        (models.WordLevel(numbered("? <s> a"), "?"), "<s>", "a <s> <S>", "a ? ?"),
        (models.WordPiece(numbered("? <s> < ##s ##>"), unk_token="?"), "<s>", "<S>", "< ##s ##>"),
        (models.WordPiece(numbered("<u> < ##u ##>"), unk_token="<u>"), "<u>", "<u> x", "< ##u ##> <u>"),
        (bpe("< s > a <s <s> <s>a", "<+s <s+> <s>+a"), "<s>", "<s> a<S> <s>a", "<s > a <s > <s>a"),
        (bpe("< s > <s <s>", "<+s <s+>"), "<s <s>", "<s>", "< s >"),
        (bpe("< s > <s>", ignore_merges=True), "<s>", "<s>", "< s >"),
        (bpe("< u > <u <u>", "<+u <u+>", unk_token="<u>", fuse_unk=True), "<u>", "<u> xyz", "<u > <u>"),
        (bpe("a ##b ab", "a+##b", continuing_subword_prefix="##"), "ab", "ab", "a ##b"),
        (bpe("a ! <0x21>", byte_fallback=True), "!", "a!", "a <0x21>"),
        (bpe("a !"), "!", "a!", "a !"),  # Nothing else spells it.
    ],
)
def test_each_kind_of_model(model, special, text, expected):
    original = tokenizers.Tokenizer(model)
    original.normalizer, original.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.WhitespaceSplit()
    original.add_special_tokens(special.split())
    tokenizer = bytemill.load(original)
    ids, spans = tokenizer.encode_with_offsets(text)
    assert tokenizer.encode_list(text) == ids.tolist() == list(map(original.token_to_id, expected.split()))
    assert "".join(text[start:end] for start, end in spans) == text.replace(" ", "")
    assert tokenizer.encode_list(text, allow_special=True) == original.encode(text).ids


def random_file(rng):
    """Some of the model's own tokens are made special. Returns the file, and the parts of texts."""
    is_bpe = rng.random() < 0.5
    alphabet = random_alphabet(rng) if is_bpe else awkward_alphabet(rng)
    original = tokenizers.Tokenizer.from_str(
        json.dumps((random_json if is_bpe else random_model_json)(rng, alphabet))
    )
    tokens = sorted(token for token in original.get_vocab() if len(token) > 1 and not token.startswith("<0x"))
    original.add_special_tokens(rng.sample(tokens, len(tokens) // 3))
    return original.to_str(), alphabet + tokens[:20]


def test_random_tokenizers():
    guarded = 0
    for seed, rng in seeds(120):
        file, parts = random_file(rng)
        try:
            tokenizer = bytemill.Tokenizer(from_json(file))
            unguarded = tokenizer.unguarded()
        except bytemill.UnsupportedError:
            continue
        model = tokenizer.spec.model
        tokens, prefix = model.tokens(), getattr(model, "continuing_prefix", b"")
        suffix = getattr(model, "end_of_word_suffix", b"")
        special = {id for id in tokenizer.special_tokens.values() if id < model.size}
        letters = {id: tokens[id].removeprefix(prefix).removesuffix(suffix) for id in special}
        forbidden = {id for id, own in letters.items() if len(own if model.byte_level else own.decode()) > 1}
        forbidden -= {model.unknown, *getattr(model, "byte_fallback", ())}
        for _ in range(15):
            text = random_text(rng, parts, 10)
            try:
                before, ids = unguarded.encode_list(text), tokenizer.encode_list(text)
            except bytemill.Error:
                assert model.unknown is None, (seed, text)
                continue
            assert not forbidden & set(ids), (seed, text)
            assert tokenizer.encode_with_offsets(text)[0].tolist() == ids, (seed, text)
            if not (special | {model.unknown}) & set(before) and not getattr(model, "byte_fallback", ()):
                assert ids == before, (seed, text)
            if isinstance(model, bytemill.spec.Bpe) and model.byte_level and not (prefix or suffix):
                assert (
                    tokenizer.decode_bytes(ids) == tokenizer.decode_bytes(before)
                    or tokenizer.spec.decoders is None
                ), (seed, text)
            guarded += ids != before
    assert guarded > 150 * SCALE
