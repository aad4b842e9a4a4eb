"""Paths, the Hub, tiktoken's names and live objects. Every server here is a mock on loopback."""

import pytest
import tiktoken

import bytemill
from bytemill import Error
from bytemill.formats.tiktoken import encodings
from tests.formats.references import short_texts
from tests.formats.small import RANKS, tokenizer_json, written
from tests.properties.checks import lists


def test_an_empty_cache_variable_turns_the_cache_off(server, vocabularies, tmp_path, monkeypatch):
    monkeypatch.setattr(encodings, "HOST", server.url + "/")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    monkeypatch.setenv("DATA_GYM_CACHE_DIR", str(tmp_path))
    server.files["/encodings/p50k_base.tiktoken"] = (vocabularies / "p50k_base.tiktoken").read_bytes()
    assert bytemill.load("p50k_base").encode_list("Hello") == [15496]
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["gpt2", "r50k_base", "p50k_edit", "cl100k_base", "o200k_harmony"])
def test_the_names_of_tiktoken(cases, name):
    ours, theirs = bytemill.load(name), tiktoken.get_encoding(name)
    assert (ours.special_tokens, ours.vocab_size) == (theirs._special_tokens, theirs.n_vocab)
    texts = short_texts(cases)
    assert lists(ours.encode_batch(texts, allow_special=True)) == theirs.encode_batch(
        texts, allowed_special="all"
    )


def test_a_download_is_checked_and_kept(server, vocabularies, tmp_path, monkeypatch):
    monkeypatch.setattr(encodings, "HOST", server.url + "/")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    with pytest.raises(Error, match="could not download p50k_base"):
        bytemill.load("p50k_base")
    server.files["/encodings/p50k_base.tiktoken"] = RANKS
    with pytest.raises(Error, match="digest differs"):
        bytemill.load("p50k_base")
    server.files["/encodings/p50k_base.tiktoken"] = (vocabularies / "p50k_base.tiktoken").read_bytes()
    for _ in range(2):
        assert bytemill.load("p50k_base").encode_list("Hello") == [15496]
        server.files.clear()


def test_live_objects(vocabularies):
    import sentencepiece
    import tokenizers
    import transformers

    text, path = "Hello,  wörld<new>", str(vocabularies / "roberta.json")
    bare, wrapped = (
        tokenizers.Tokenizer.from_file(path),
        transformers.PreTrainedTokenizerFast(tokenizer_file=path),
    )
    wrapped.add_special_tokens({"eos_token": "<new>"})
    assert bytemill.load(bare).encode_list(text, add_special_tokens=True) == bare.encode(text).ids
    loaded = bytemill.load(wrapped)
    assert loaded.encode_list(text, allow_special=True, add_special_tokens=True) == wrapped.encode(text)
    assert loaded.eos_id == wrapped.eos_token_id and bytemill.load(loaded) is loaded
    pieces = sentencepiece.SentencePieceProcessor(str(vocabularies / "mistral-v1.model"))
    for live in (pieces, tiktoken.get_encoding("r50k_base")):
        assert bytemill.load(live).encode_list(text) == live.encode(text)


def test_what_is_no_source(tmp_path):
    for source, options, cause in [
        (tmp_path / "absent", {}, "no such file"),
        ("absent.json", {}, "no such file"),
        ("", {}, "no such file"),
        (tmp_path, {}, "holds no tokenizer"),
        (written(tmp_path, tokenizer_json(), "a.json"), {"revision": "main"}, "only to a Hub id"),
        ("p50k_base", {"revision": "main"}, "only to a Hub id"),
        ("p50k_base", {"pattern": "gpt5"}, "no pattern is named"),
    ]:
        with pytest.raises(Error, match=cause):
            bytemill.load(source, **options)
    with pytest.raises(TypeError, match="not int"):
        bytemill.load(5)
