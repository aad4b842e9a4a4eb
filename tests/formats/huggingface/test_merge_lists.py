"""Folders with vocab.json and merges.txt, against transformers."""

import json

import pytest
from transformers import AutoTokenizer

import bytemill
from bytemill.vocabulary import spell

TEXTS = ["", "ab  AB e\u0301 123's\n", "<s>a <mask> b</s><|endoftext|> [MASK] <new>x<|padding|>"]
WHISPER = {"additional_special_tokens": ["<|startoftranscript|>", "<|notimestamps|>"]}
CLASSES = "GPT2 CodeGen GPTNeoX Roberta Bart Deberta CLIP Blenderbot Qwen2".split()  # noqa: SIM905


def folder_of(path, settings, newline="\n"):
    letters = list(spell(bytes(range(256))))
    tokens = [*letters, *(letter + "</w>" for letter in letters), "ab", "Ġab", "12", "<|endoftext|>", "<s>"]
    (path / "vocab.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
    (path / "merges.txt").write_text("#version: 0.2\na b\nĠ ab\n1 2\n", "utf-8", newline=newline)
    (path / "added_tokens.json").write_text(json.dumps({"<new>": len(tokens)}))
    (path / "tokenizer_config.json").write_text(json.dumps(settings))
    return path


@pytest.mark.filterwarnings("error::bytemill.TokenizerWarning")
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in CLASSES]
    + [(name, {"add_prefix_space": True, "add_bos_token": True}) for name in ("GPT2", "Roberta", "Qwen2")]
    + [("Whisper", WHISPER)],
)
def test_each_class(tmp_path, name, settings):
    folder = folder_of(tmp_path, {"tokenizer_class": f"{name}Tokenizer"} | settings)
    ours, theirs = bytemill.load(folder), AutoTokenizer.from_pretrained(folder)
    ours.save(tmp_path / "saved")
    saved = AutoTokenizer.from_pretrained(tmp_path / "saved")
    for text in TEXTS:
        ids = theirs(text)["input_ids"]
        assert ours.encode_list(text, allow_special=True, add_special_tokens=True) == ids
        assert ours.decode(ids) == theirs.decode(ids)
        assert saved(text, "a", return_token_type_ids=True) == theirs(text, "a", return_token_type_ids=True)


def test_without_a_class_it_is_gpt2(tmp_path):
    folder = folder_of(tmp_path, {}, newline="\r\n")
    with pytest.warns(bytemill.TokenizerWarning, match="split as GPT-2 splits"):
        assert bytemill.load(folder).encode_list("ab ab") == [512, 513]


def test_refusals(tmp_path):
    with pytest.raises(bytemill.UnsupportedError, match="with XLMTokenizer is not supported"):
        bytemill.load(folder_of(tmp_path, {"tokenizer_class": "XLMTokenizer"}))
    (folder_of(tmp_path, {"tokenizer_class": "GPT2Tokenizer"}) / "merges.txt").write_text("a b\na b c\n")
    with pytest.raises(bytemill.Error, match="line 2 of merges.txt"):
        bytemill.load(tmp_path)
