"""Real WordPiece and Unigram models against their references, and the folders that they come in."""

import io
import json
import pickle
import shutil
from functools import cache

import numpy as np
import pytest
import sentencepiece
import tokenizers
import transformers

import bytemill
from bytemill import UnsupportedError
from bytemill.formats import to_json
from bytemill.shards import open_shards
from scripts.data.make_unicode_data import charsmap
from scripts.data.make_vocabularies import MODELS
from tests.formats.huggingface.test_folders import assert_as_in_transformers, load
from tests.formats.references import SentencePiece, Tokenizers, short_texts
from tests.formats.test_real import check
from tests.properties.checks import all_cuts, encode_in_parts
from tests.properties.test_models import streamed

pytestmark = pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")

MINILM, MPNET, MBERT, T5, XLMR = MODELS
TEXTS = [
    "Crème ガス中文",
    " I don't , do not [MASK]  <mask> x <UNK> it ' s .",
    "a</s>b [SEP] <extra_id_3>",
    "",
]


@pytest.fixture(scope="module")
def models(vocabularies):
    return vocabularies / "models"


@cache
def tokenizer_of(path):
    return bytemill.load(path)


def copy_of(folder, target, *left_out, **settings):
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns(*left_out))
    path = target / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | settings))
    return target


@pytest.mark.parametrize("name", MODELS)
def test_ids_offsets_text_and_cuts(models, cases, sample_documents, name):
    ours, reference = tokenizer_of(path := models / name / "tokenizer.json"), Tokenizers(path)
    theirs = reference.tokenizer
    theirs.no_padding()
    theirs.no_truncation()
    theirs.post_processor = None  # MPNet's trims spaces off the offsets.
    texts = TEXTS + short_texts(cases) + [text[:2500] for text in sample_documents[:60]]
    check(ours, reference, texts)
    for text, expected in zip(texts, theirs.encode_batch(texts), strict=True):
        ids, spans = ours.encode_with_offsets(text, allow_special=True)
        same = ids.tolist() == expected.ids and list(map(tuple, spans.tolist())) == expected.offsets
        assert same, ascii(text[:100])
    for ids in reference.encode(TEXTS):
        assert streamed(ours, ids) == reference.decode(ids)

    text = "\n\n".join(text[:300] for text in sample_documents[:30])
    data = np.frombuffer(text.encode(), np.uint8)
    cuts = all_cuts(ours.engine, data)
    assert len(cuts) > len(data) / 50
    assert [encode_in_parts(ours.engine, data, cuts, True)] == reference.encode([text])


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        (MINILM, "Crème ガス", [101, 13675, 21382, 1700, 30233, 102]),
        (MBERT, "Crème ガス", [101, 140, 84227, 99626, 102]),
        (MINILM, "x\U0002b830y", [101, 100, 102]),
        (T5, "\ufb01\u0301n", [2202, 1]),
    ],
)
def test_the_quirks_of_tokenizers(models, name, text, ids):
    assert tokenizer_of(models / name / "tokenizer.json").encode_list(text, add_special_tokens=True) == ids


@pytest.mark.parametrize("name", [MINILM, T5])
def test_a_word_of_a_million_letters(models, name):
    path = models / name / "tokenizer.json"
    reference = Tokenizers(path)
    reference.tokenizer.no_padding()
    reference.tokenizer.no_truncation()
    check(tokenizer_of(path), reference, ["aaaab" * 200_000, "\u0e01" * 20_000 + "a"])


@pytest.mark.parametrize("name", [MINILM, MPNET, MBERT, T5, pytest.param(XLMR, marks=pytest.mark.slow)])
def test_a_folder_and_saving_it(models, tmp_path, name):
    ours, said = load(models / name)
    assert "other ids" not in said
    theirs = assert_as_in_transformers(ours, models / name, TEXTS)
    ours.save(tmp_path)
    saved = assert_as_in_transformers(ours, tmp_path, TEXTS)
    assert saved("a", "b") == theirs("a", "b")
    assert (
        bytemill.load(tmp_path).spec.model == ours.spec.model == pickle.loads(pickle.dumps(ours)).spec.model
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (MINILM, {}),
        (MPNET, {}),
        (
            MBERT,
            {"tokenize_chinese_chars": False, "strip_accents": True, "additional_special_tokens": ["<a>"]},
        ),
    ],
)
def test_a_folder_with_vocab_txt(models, tmp_path, name, settings):
    folder = copy_of(models / name, tmp_path / "model", "tokenizer.json", **settings)
    ours, said = load(folder)
    assert not said
    theirs = assert_as_in_transformers(ours, folder, TEXTS)
    words = folder / "vocab.txt"
    words.write_bytes(b"\xef\xbb\xbf" + words.read_bytes().replace(b"\n", b"\r\n"))
    assert bytemill.load(folder).spec == ours.spec
    ours.save(tmp_path / "saved")
    assert assert_as_in_transformers(ours, tmp_path / "saved", TEXTS)("a", "b") == theirs("a", "b")


def test_odd_files_named_vocab_txt(tmp_path):
    words, config = tmp_path / "vocab.txt", tmp_path / "tokenizer_config.json"
    words.write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n\nb \na\n##b")
    assert "uncased BERT" in load(tmp_path)[1]
    config.write_text('{"tokenizer_class": "BertTokenizer"}')
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert bytemill.load(tmp_path).encode_list("Ab b c", add_special_tokens=True) == theirs.encode("Ab b c")
    for data, cause in [(b"a\nb\n", "unknown token '\\[UNK]'"), (b"[UNK]\n\xff\n", "line 2 of vocab.txt")]:
        words.write_bytes(data)
        with pytest.raises(bytemill.Error, match=cause):
            bytemill.load(tmp_path)
    words.write_text("[UNK]\n")
    config.write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    with pytest.raises(UnsupportedError, match="BertJapaneseTokenizer"):
        bytemill.load(tmp_path)


def test_settings_win_over_the_file(models, tmp_path):
    folder = copy_of(
        models / MINILM, tmp_path / "model", do_lower_case=False, clean_up_tokenization_spaces=True
    )
    ours, said = load(folder)
    assert "do_lower_case: false" in said
    texts = [*TEXTS, "it ' s , isn't it ? we ' ve '"]
    theirs = assert_as_in_transformers(ours, folder, texts)
    ours.save(tmp_path / "saved")
    assert_as_in_transformers(ours, tmp_path / "saved", texts)
    for ids in theirs(texts)["input_ids"]:
        assert streamed(ours, ids) == theirs.decode(ids) == ours.decode_bytes(ids).decode()


@pytest.mark.parametrize("has_settings", [True, False])
def test_a_folder_with_only_spiece_model(models, tmp_path, has_settings):
    folder = copy_of(models / T5, tmp_path / "model", "tokenizer.json")
    if not has_settings:
        (folder / "tokenizer_config.json").unlink()
    (folder / "config.json").write_text('{"model_type": "t5"}')
    ours, said = load(folder)
    assert "can get other ids in transformers" in said
    assert_as_in_transformers(ours, folder, ["Hello world", "a<extra_id_3> b <extra_id_99>"])
    ours.save(tmp_path / "saved")
    assert bytemill.load(tmp_path / "saved").spec.added_tokens == ours.spec.added_tokens


@pytest.mark.parametrize(
    "name", [f"{T5}/spiece.model", pytest.param(f"{XLMR}/sentencepiece.bpe.model", marks=pytest.mark.slow)]
)
def test_unigram_model_files(models, cases, sample_documents, tmp_path, name):
    ours = bytemill.load(models / name)
    texts = [*short_texts(cases), "\ufb01\u0301n \u1100\u1161", "\n".join(sample_documents[:100])]
    check(ours, SentencePiece(models / name), texts)
    with pytest.raises(UnsupportedError, match="rounds the sums"):
        to_json(ours.spec)
    ours.save(tmp_path)
    check(ours, SentencePiece(tmp_path / "tokenizer.model"), texts)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert ours.spec.model.unknown in (ids := ours.encode_list("a 𐌀 b"))
    assert theirs.encode("a 𐌀 b", add_special_tokens=False) == ids


@pytest.mark.parametrize(
    "options",
    [{}, {"model_type": "bpe", "normalization_rule_name": "nmt_nfkc_cf", "user_defined_symbols": ["Ａb"]}],
)
def test_models_as_sentencepiece_trains_them(cases, sample_documents, tmp_path, options):
    lines, model = "\n".join(sample_documents[:12]).splitlines(), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=700,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    (path := tmp_path / "m.model").write_bytes(model.getvalue())
    check(
        bytemill.load(path), SentencePiece(path), [*short_texts(cases), "Ａb ＡB", *sample_documents[12:20]]
    )


def test_a_model_without_an_unknown_token_fails_only_where_it_needs_one():
    for model in (
        tokenizers.models.WordPiece({"a": 0}),
        tokenizers.models.WordLevel({"a": 0}),
        tokenizers.models.Unigram([("a", -1.0)], None, False),
    ):
        ours = bytemill.load(tokenizers.Tokenizer(model))
        with pytest.raises(bytemill.Error, match="no unknown token"):
            ours.encode("b")
        assert ours.encode_list("a") == [0]
        assert tokenizers.Tokenizer.from_buffer(to_json(ours.spec)).encode("a").ids == [0]


@pytest.mark.parametrize(
    ("name", "kind"), [(MINILM, "WordPiece"), pytest.param(T5, "Unigram", marks=pytest.mark.slow)]
)
def test_the_commands(command, models, sample_documents, tmp_path, name, kind):
    folder, corpus = models / name, tmp_path / "corpus.jsonl"
    texts = sample_documents[:20]
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    ours = bytemill.load(folder)
    command("verify", folder, corpus)
    command("encode", corpus, "-t", folder, "-o", tmp_path / "shards", "--eot", "none")
    shards = open_shards(tmp_path / "shards")
    assert [shards[index].tolist() for index in range(20)] == list(map(ours.encode_list, texts))
    assert f"{sum(map(ours.count, texts)):,}" in command("compare", folder, "--corpus", corpus).stdout
    with pytest.raises(UnsupportedError, match=f"a {kind} model cannot be extended"):
        bytemill.train(texts, vocab_size=40_000, extend=folder)
    assert kind in command("convert", folder, "-o", tmp_path / "x.tiktoken", fails=True).stderr


@pytest.mark.parametrize("name", [MPNET, T5])
def test_accelerate(models, sample_documents, name):
    plain, fast = (transformers.AutoTokenizer.from_pretrained(models / name) for _ in range(2))
    backend = bytemill.accelerate(fast).backend_tokenizer
    texts = TEXTS + [text[:1000] for text in sample_documents[:10]]
    options = {"padding": True, "truncation": True, "max_length": 64, "return_offsets_mapping": True}
    assert fast(texts, **options) == plain(texts, **options)
    assert type(backend.encode("a")) is not tokenizers.Encoding
    ids = plain.encode(texts[-1])
    assert fast.decode(ids) == plain.decode(ids)


def test_accelerate_follows_changes_to_the_model_and_the_rules():
    first, second = (tokenizers.normalizers.Precompiled(charsmap({"x": text})) for text in ("a", "aa"))
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2}))
    backend.normalizer = tokenizers.normalizers.Sequence([first])
    assert bytemill.accelerate(backend).encode("x").ids == [1]
    backend.normalizer = tokenizers.normalizers.Sequence([second])
    assert backend.encode("x").ids == [1, 2]
    backend.model.max_input_chars_per_word = 1
    assert backend.encode("x").ids == [0]
    backend.normalizer[0] = first
    assert backend.encode("x").ids == [1]
