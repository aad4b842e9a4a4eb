"""GGUF files against llama.cpp's recorded answers, and what is saved or refused."""

import json
import os
import pickle

import pytest
import regex
import tokenizers
from msgspec import structs

import bytemill
from bytemill.formats import to_json
from tests.formats.gguf_files import CASES, RECORD, TEXTS, by_merges, by_scores, digest, our_answers, write


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.mark.parametrize("name", CASES)
def test_ids_and_text_are_those_of_llama_cpp(path, name):
    assert digest(our_answers(CASES[name](path))) == json.loads(RECORD.read_bytes())[name]


def test_a_byte_without_a_token_is_not_dropped_unasked(path):
    tokenizer = bytemill.load(by_merges(path, pre="falcon", lacking="Ą"))
    assert tokenizer.decode(tokenizer.encode("a\x05b")) == "a\x05b"
    with pytest.raises(bytemill.InvalidTextError, match="no token for the byte 0x04"):
        tokenizer.encode("a\x04b")


def test_the_weights_are_not_read(path):
    expected = bytemill.load(by_merges(path, "llama3", add_eos_token=True, eos_token_id=7))
    os.truncate(path, 1 << 40)
    tokenizer = pickle.loads(pickle.dumps(bytemill.load(path)))
    assert tokenizer.spec == expected.spec
    assert tokenizer.encode_list("", add_special_tokens=True) == [tokenizer.special_tokens["<s>"], 7]


@pytest.mark.parametrize("options", [{"pre": "gpt-4o"}, {"pre": "falcon", "lacking": "Ą"}, {"pre": "gemma4"}])
def test_a_saved_tokenizer_has_the_same_ids(path, options):
    tokenizer = bytemill.load(by_merges(path, added={"<s>": 3, "<mask>": 4}, **options), drop_unknown=True)
    tokenizer.save(path.parent / "saved")
    saved = tokenizers.Tokenizer.from_file(str(path.parent / "saved/tokenizer.json"))
    ours = tokenizer.encode_batch(TEXTS, allow_special=True, add_special_tokens=True).to_lists()
    assert ours == [each.ids for each in saved.encode_batch(TEXTS)]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("gpt-2", "llama.cpp finds '.BB.'"),
        ("strips right", "only that of ASCII"),
        ("word piece", "normalizes"),
    ],
)
def test_nothing_is_saved_that_would_give_other_ids(path, name, reason):
    with pytest.raises(bytemill.UnsupportedError, match=reason):
        to_json(bytemill.load(CASES[name](path)).spec)


def test_raon_splits_as_its_published_pattern_does(path):
    kanji = "[\u4e00-\u9fa5\u3040-\u30ff]"
    word = rf"(?:(?!{kanji})\p{{L}}\p{{M}}*)+"
    pattern = regex.compile(
        rf" ?{kanji}+| ?{word}(?: {word})*|\p{{N}}{{1,3}}(?=(?:\p{{N}}{{3}})*(?!\p{{N}}))"
        r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    ours = bytemill.load(by_merges(path, "raon", added={}))
    unsplit = bytemill.Tokenizer(structs.replace(ours.spec, splitters=()))
    for text in TEXTS:
        text = regex.sub("[\ua7cb\ua7dc\U00010d40]", "", text)  # These are newer than llama.cpp's Unicode.
        assert ours.encode_list(text) == sum(map(unsplit.encode_list, pattern.findall(text)), [])


def test_a_file_that_names_no_pre_tokenizer_needs_one(path):
    expected = bytemill.load(by_merges(path, "default")).spec
    with pytest.raises(bytemill.Error, match="has its own"):
        bytemill.load(path, pattern="qwen2")
    with pytest.raises(bytemill.Error, match="names no pre-tokenizer.*pattern='default'"):
        bytemill.load(by_merges(path, None))
    assert bytemill.load(path, pattern="default").spec == expected


def test_refusals(path):
    for make, message in [
        (lambda: by_merges(path, "novel"), "pre-tokenizer 'novel' is not supported"),
        (lambda: write(path, "rwkv", {"a": 1}), "tokenizer 'rwkv' is not supported"),
        (lambda: write(path, "none", {"a": 1}), "holds no tokenizer"),
        (lambda: write(path, "gpt2", {"a": 1}, pre="gpt-2"), "has no tokenizer.ggml.merges"),
        (lambda: write(path, "gpt2", {"a": 1}, pre="gpt-2", merges=["a a"]), "merge 'a a' is not supported"),
        (lambda: by_scores(path, bos_token_id="1"), "'tokenizer.ggml.bos_token_id' is string, not uint32"),
        (lambda: by_scores(path, "t5", **{"normalizer.nfc": True}), "normalizer.nfc = true is not supported"),
    ]:
        with pytest.raises(bytemill.Error, match=f"model.gguf: .*{message}"):
            bytemill.load(make())
