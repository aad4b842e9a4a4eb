"""Settings that are easy to ignore, files as people save them, and files that are refused."""

import codecs
import gzip
import json
import random

import pytest
import tokenizers

import bytemill
from bytemill import Error, UnsupportedError
from bytemill.formats import from_ranks
from bytemill.patterns import resolve
from tests.formats.small import BYTE_LEVEL, RANKS, TOKENS, added, tekken_json, tokenizer_json, written
from tests.properties.checks import lists
from tests.properties.random_tokenizers import random_sentencepiece

TEXTS = ["abc ab  ab", "a,,b abc", "xabcx abc"]


def split(behavior, pattern=None):
    step = {"type": "Split", "pattern": pattern or {"String": " "}, "behavior": behavior, "invert": False}
    return {"type": "Sequence", "pretokenizers": [step, BYTE_LEVEL | {"use_regex": False}]}


SUFFIXED = {"vocab": {"a": 0, "b": 1, "b</w>": 2, "ab</w>": 3, "c</w>": 4}, "merges": [["a", "b</w>"]]}
SETTINGS = {
    "use_regex": {"pre_tokenizer": BYTE_LEVEL | {"use_regex": False}, "model": {"merges": ["Ġ Ġ", "a b"]}},
    "single_word": {"added_tokens": [added("abc", single_word=True)]},
    "removed": {"pre_tokenizer": split("Removed")},
    "contiguous": {"pre_tokenizer": split("Contiguous")},
    "duplicate merges": {"model": {"merges": ["a b", "b c", "a b"]}},
    "suffix": {"model": SUFFIXED | {"end_of_word_suffix": "</w>"}},
    "no dropout": {"model": {"dropout": 0.0}},
    "look-behind": {"pre_tokenizer": split("Isolated", {"Regex": "(?<= )a"})},
    "thousands of added tokens": {"added_tokens": [added(f"{i}", 260 + i) for i in range(5000)]},
}


@pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
@pytest.mark.parametrize("name", SETTINGS)
def test_settings(tmp_path, name):
    path, texts = written(tmp_path, tokenizer_json(**SETTINGS[name])), [*TEXTS, "49990 5000 12345"]
    expected = [each.ids for each in tokenizers.Tokenizer.from_file(str(path)).encode_batch(texts)]
    assert lists(bytemill.load(path, drop_unknown=True).encode_batch(texts)) == expected


@pytest.mark.parametrize("data", [tokenizer_json(), tekken_json(), RANKS], ids=["json", "tekken", "ranks"])
def test_files_as_people_save_them(tmp_path, data):
    def ids(data):
        path = written(tmp_path, data, "tokenizer.model")
        return lists(bytemill.load(path, pattern=None if b"{" in data else "gpt2").encode_batch(TEXTS))

    for variant in (
        codecs.BOM_UTF8 + data,
        data.replace(b"\n", b"\r\n"),
        b"\n" + data + b"\n\n",
        data.strip(),
    ):
        assert ids(variant) == ids(data)


def test_a_published_rank_file_is_known_whatever_its_name_and_line_ends(vocabularies, tmp_path):
    data = (vocabularies / "p50k_base.tiktoken").read_bytes().replace(b"\n", b"\r\n")
    assert bytemill.load(written(tmp_path, data, "tokenizer.model").parent).eos_id == 50256


def sentencepiece(change):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    file = ModelProto.FromString(random_sentencepiece(random.Random(1), list("ab ")))
    change(file)
    return file.SerializeToString()


def nested(depth):
    return {"type": "Sequence", "normalizers": [nested(depth - 1)] if depth else []}


UNSUPPORTED = {
    "a Trigram model": tokenizer_json({"type": "Trigram"}),
    "a token is over the limit": tokenizer_json({"type": None, "vocab": [["a" * 4097, 0.0]], "merges": None}),
    "dropout": tokenizer_json({"dropout": 0.1}),
    "ByteLevel normalizer": tokenizer_json(normalizer={"type": "ByteLevel"}),
    "CTC": tokenizer_json(decoder={"type": "CTC"}),
    "version 2.0": tokenizer_json(version="2.0"),
    "limit of 64": tokenizer_json(normalizer=nested(64)),
    "limit of 4,096 bytes": tokenizer_json(added_tokens=[added("x" * 4097)]),
    "limit of 2,097,150 ids": tokenizer_json({"vocab": {"a": 2_097_150}, "merges": []}),
    "SentencePiece word": sentencepiece(lambda file: setattr(file.trainer_spec, "model_type", 3)),
}
DAMAGED = {
    "charsmap is damaged": sentencepiece(
        lambda file: setattr(file.normalizer_spec, "precompiled_charsmap", b"x")
    ),
    "precompiled_charsmap": tokenizer_json(normalizer={"type": "Precompiled", "precompiled_charsmap": "?"}),
    '"unk_token"': tokenizer_json({"type": "WordPiece"}),
    "score of the token 'a'": tokenizer_json({"type": "Unigram", "vocab": [["a", "1.5"]], "merges": None}),
    "unk_id 1": tokenizer_json({"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1, "merges": None}),
    "is empty": b"\n",
    "not a valid tokenizer.json": tokenizer_json()[:2000],
    'no "model"': b'{"architectures": []}',
    "merge 1 needs a token": tokenizer_json({"merges": ["zz b"]}),
    "unknown token": tokenizer_json({"vocab": {"a": 0}, "merges": [], "unk_token": "?"}),
    "regex": tokenizer_json(pre_tokenizer=split("Isolated", {"Regex": "(a"})),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "gzip": gzip.compress(tokenizer_json(), mtime=0),
    "UTF-16": tokenizer_json().decode().encode("utf-16"),
    "merges.txt": b"#version: 0.2\na b\n",
    "holds no pattern": RANKS,
    "line 261": RANKS + b"YWJj",
    "listed twice": RANKS + b"YWI= 300\n",
    "model is damaged": sentencepiece(lambda file: None)[:300],
    "should start with": tekken_json().replace(b"280", b"281"),
    "not a tokenizer.json, a tekken.json": b"Hello, world",
}


@pytest.mark.parametrize("cause", [*UNSUPPORTED, *DAMAGED])
def test_a_refusal_names_file_and_cause(tmp_path, cause):
    path = written(tmp_path, (UNSUPPORTED | DAMAGED)[cause])
    with pytest.raises(UnsupportedError if cause in UNSUPPORTED else Error) as caught:
        bytemill.load(path)
    file, _, message = str(caught.value).partition(": ")
    assert file == str(path) and cause in message


def test_the_greatest_id(tmp_path):
    vocab = {"a": 0, "b": 2_097_148, "ab": 2_097_149}
    data = tokenizer_json({"vocab": vocab, "merges": ["a b"]}, pre_tokenizer=None)
    assert bytemill.load(written(tmp_path, data)).encode_list("abba") == [2_097_149, 2_097_148, 0]


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(Error, match="limit of 1 GiB"):
        bytemill.load(tmp_path / "weights")


def test_a_folder_adds_its_config_and_saves_it_again(tmp_path):
    listed = {"260": {"content": "<end>", "special": True}, "261": {"content": "<think>"}}
    config = {"eos_token": "<end>", "added_tokens_decoder": listed, "chat_template": "{{ 1 }}"}
    written(tmp_path, tokenizer_json())
    written(tmp_path, json.dumps(config).encode(), "tokenizer_config.json")
    bytemill.load(tmp_path).save(tmp_path / "again")
    for tokenizer in map(bytemill.load, (tmp_path, tmp_path / "again")):
        assert (tokenizer.eos_id, tokenizer.spec.roles.chat_template) == (260, "{{ 1 }}")
        assert tokenizer.encode_list("<think><end>") == [261, *b"<end>"]
        assert tokenizer.encode_list("<think><end>", allow_special=True) == [261, 260]
    written(tmp_path, b"{", "tokenizer_config.json")
    with pytest.raises(Error, match="tokenizer_config.json is damaged"):
        bytemill.load(tmp_path)


def test_saving_leaves_no_rank_file_of_an_earlier_tokenizer(tmp_path):
    bytemill.load(written(tmp_path, tokenizer_json())).save(tmp_path / "saved")
    assert (tmp_path / "saved/tokenizer.tiktoken").read_bytes() == RANKS
    with pytest.warns(bytemill.TokenizerWarning, match="had another tokenizer"):
        bytemill.load(written(tmp_path, tokenizer_json(normalizer={"type": "NFC"}))).save(tmp_path / "saved")
    assert not (tmp_path / "saved/tokenizer.tiktoken").exists()


def test_special_tokens_of_a_rank_file(tmp_path):
    path = written(tmp_path, RANKS)
    for given, id in ((["<s>"], len(TOKENS)), ({"<s>": 999}, 999)):
        assert bytemill.load(path, pattern="gpt2", special_tokens=given).special_tokens == {"<s>": id}
    with pytest.raises(Error, match="only for a rank file"):
        bytemill.load(written(tmp_path, tokenizer_json()), special_tokens=["<s>"])


def test_a_config_cannot_move_a_token_of_tekken(tmp_path):
    written(tmp_path, tekken_json(), "tekken.json")
    written(tmp_path, b'{"added_tokens_decoder": {"300": {"content": "<s>"}}}', "tokenizer_config.json")
    assert bytemill.load(tmp_path).bos_id == 1


def test_a_normalized_token_decodes_as_it_is_matched(tmp_path):
    token = added("<New>", normalized=True, special=True)
    path = written(tmp_path, tokenizer_json(added_tokens=[token], normalizer={"type": "Lowercase"}))
    theirs = tokenizers.Tokenizer.from_file(str(path))
    for skip in (False, True):
        assert bytemill.load(path).decode([260], skip_special=skip) == theirs.decode([260], skip) == "<new>"


def test_ranks_that_imply_too_many_merges():
    runs = {b"a" * size: size for size in range(1, 3000)}
    with pytest.raises(Error, match="more merges than the limit"):
        from_ranks(runs, resolve("gpt2"), {})
