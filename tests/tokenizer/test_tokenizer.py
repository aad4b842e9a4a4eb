"""The native interface: Tokenizer and Tokens."""

import copy
import pickle
import sys

import numpy as np
import pyarrow
import pytest
import tiktoken
import tokenizers

import bytemill

END = "<|endoftext|>"
TEXT = "Hello, naïve 中文 🙂 world"


@pytest.fixture(scope="module")
def roberta(vocabularies):
    return bytemill.load(vocabularies / "roberta.json")


@pytest.fixture(scope="module")
def reference(vocabularies):
    return tokenizers.Tokenizer.from_file(str(vocabularies / "roberta.json"))


@pytest.fixture(scope="module")
def p50k():
    return bytemill.load("p50k_edit")


def test_the_public_surface(roberta):
    internal = {"dropping", "unguarded", "spec", "engine", "engine_on", "source", "spellings"}
    assert {name for name in dir(roberta) if not name.startswith("_")} - internal == {
        "bos_id", "chunk", "chunk_batch", "conversation", "count", "decode", "decode_bytes", "encode",
        "encode_batch", "encode_chat", "encode_list", "encode_with_offsets", "eos_id", "pad_id", "save",
        "special_tokens", "stream_decoder", "token_bytes", "token_id", "token_sizes", "vocab_size",
    }  # fmt: skip


@pytest.mark.parametrize("repeat", [0, 1, 500, 5000])
def test_every_way_to_encode_gives_the_same_ids(roberta, reference, repeat):
    text = TEXT * repeat
    expected = reference.encode(text).ids
    for given in (text, text.encode()):
        ids = roberta.encode(given)
        assert (ids.dtype, ids.tolist(), ids.flags.writeable) == (np.uint32, expected[1:-1], True)
        assert roberta.encode_list(given, threads=3) == expected[1:-1]
        assert roberta.encode_list(given, add_special_tokens=True) == expected
        assert roberta.encode_batch([given] * 2, add_special_tokens=True).to_lists() == [expected] * 2
        assert roberta.encode_with_offsets(given, add_special_tokens=True)[0].tolist() == expected
        assert roberta.count(given) == len(expected) - 2
    assert (roberta.decode(ids), roberta.decode_bytes(ids)) == (text, text.encode())
    assert roberta.decode(expected) == f"<s>{text}</s>"
    assert roberta.decode(expected, skip_special=True) == text


def test_every_kind_of_batch(roberta, reference, tmp_path):
    texts = [TEXT, "a", " b" * 50] * 6000
    expected = [each.ids for each in reference.encode_batch(texts[:3], add_special_tokens=False)] * 6000
    (tmp_path / "a.txt").write_text(END.join(texts), encoding="utf-8")
    chunked = pyarrow.chunked_array([texts[:5], texts[5:]], pyarrow.large_string())
    corpus = bytemill.Corpus(tmp_path / "a.txt", separator=END)
    for documents in (texts, tuple(texts), pyarrow.array(texts), chunked, corpus, np.array(texts, object)):
        assert roberta.encode_batch(documents).to_lists() == expected
        assert roberta.encode_batch(documents, limit=3).to_lists() == [ids[:3] for ids in expected]
    assert roberta.encode_batch(iter(texts)).to_lists() == expected
    for nothing in ([], iter([]), pyarrow.array([], pyarrow.string())):
        tokens = roberta.encode_batch(nothing)
        assert (len(tokens), tokens.to_lists(), tokens.to_padded(0).shape) == (0, [], (0, 0))


def test_tokens(roberta):
    texts = [TEXT, "", "a b"]
    lists, tokens = list(map(roberta.encode_list, texts)), roberta.encode_batch(texts)
    assert [ids.tolist() for ids in tokens] == lists and tokens[-1].tolist() == lists[-1]
    assert tokens.offsets.tolist() == np.cumsum([0, *map(len, lists)]).tolist()
    for part in (np.s_[1:], np.s_[:0], np.s_[::-1], np.s_[::2], np.s_[5:], np.s_[2:1], np.s_[2:1:2]):
        assert tokens[part].to_lists() == lists[part]
    assert tokens.to_arrow().to_pylist() == tokens.to_awkward().to_list() == lists
    assert np.shares_memory(tokens.to_arrow().values.to_numpy(), tokens.ids)
    assert pickle.loads(pickle.dumps(tokens)).to_lists() == lists
    assert tokens[1:].to_padded(1).tolist() == [[1, 1], lists[2]]
    assert tokens[1:].to_padded(1, 3, "left").tolist() == [[1, 1, 1], [1, *lists[2]]]
    with pytest.raises(IndexError, match="there are 3"):
        tokens[3]
    for arguments, message in [((1, 2), "limit=2"), ((-1,), "pad_id"), ((1, None, "up"), "side")]:
        with pytest.raises(bytemill.Error, match=message):
            tokens.to_padded(*arguments)


def test_what_a_tokenizer_knows_of_its_tokens(roberta, p50k):
    assert (roberta.vocab_size, p50k.vocab_size, p50k.eos_id, p50k.bos_id) == (50265, 50284, 50256, None)
    assert roberta.special_tokens["<mask>"] == roberta.token_id("<mask>") == 50264
    assert roberta.token_id(" the") == roberta.token_id(b" the") == 5 and roberta.token_bytes(5) == b" the"
    assert roberta.token_id("no such token") is p50k.token_id("") is None


def test_it_is_immutable_and_can_be_copied(roberta):
    assert copy.deepcopy(roberta) is roberta
    assert pickle.loads(pickle.dumps(roberta)).encode_list(TEXT) == roberta.encode_list(TEXT)
    with pytest.raises(AttributeError, match="immutable"):
        roberta.special_tokens = {}
    with pytest.raises(AttributeError, match="immutable"):
        del roberta.spec
    with pytest.raises(TypeError):
        roberta.special_tokens["new"] = 1


def test_no_copy_in_utf8_is_left_in_a_text(roberta):
    text = TEXT * 100
    size = sys.getsizeof(text)
    roberta.encode(text), roberta.encode_batch([text]), roberta.encode_with_offsets(text)
    assert sys.getsizeof(text) == size


def test_lone_surrogates_follow_the_reference(roberta, p50k):
    text = "a\ud800 \ud83d\ude42b"
    expected = tiktoken.get_encoding("p50k_edit").encode(text)
    assert p50k.encode_list(text) == p50k.encode_batch(["a", text])[1].tolist() == expected
    assert p50k.count(text) == len(expected)
    assert p50k.encode_with_offsets(text)[1][-1].tolist() == [5, 6]
    with pytest.raises(bytemill.InvalidTextError, match="at byte 1"):
        roberta.encode(text)


def test_invalid_text_is_named_by_document_and_byte(roberta):
    texts = [b"fine"] * 20_000 + [b"ab\xff"]
    for documents in (texts, iter(texts), pyarrow.array(texts)):
        with pytest.raises(bytemill.InvalidTextError, match="document 20000 .* at byte 2"):
            roberta.encode_batch(documents)
    for encode in (roberta.encode, roberta.encode_list, roberta.count, roberta.encode_with_offsets):
        with pytest.raises(bytemill.InvalidTextError, match="at byte 2"):
            encode(texts[-1])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda t: t.encode(None), TypeError, "str or bytes, not NoneType"),
        (lambda t: t.encode(["a"]), TypeError, "str or bytes, not list"),
        (lambda t: t.encode_list(5), TypeError, "str or bytes, not int"),
        (lambda t: t.count(5), TypeError, "str or bytes, not int"),
        (lambda t: t.encode_with_offsets(5), TypeError, "str or bytes, not int"),
        (lambda t: t.token_id(5), TypeError, "str or bytes, not int"),
        (lambda t: t.encode_batch("text"), TypeError, "Corpus"),
        (lambda t: t.encode_batch(["a", None]), TypeError, "document 1: .* not NoneType"),
        (lambda t: t.encode_batch(iter(["a", 5])), TypeError, "document 1: .* not int"),
        (lambda t: t.encode("a", allow_special="all"), TypeError, "not one string"),
        (lambda t: t.encode("a", allow_special={END}), bytemill.Error, "not one of"),
        (lambda t: t.encode("a", limit=-1), bytemill.Error, "at least 0"),
        (lambda t: t.encode("a", limit=1, add_special_tokens=True), bytemill.Error, "at least 2"),
        (lambda t: t.encode("a", limit=1.5), TypeError, "integer"),
        (lambda t: t.encode("a", threads=0), bytemill.Error, "threads"),
        (lambda t: t.encode_batch([], threads=-1), bytemill.Error, "threads"),
        (lambda t: t.encode_with_offsets("a", unit="word"), bytemill.Error, "unit"),
        (lambda t: t.decode([5, 50265]), bytemill.Error, "50265"),
        (lambda t: t.decode([-1]), bytemill.Error, "-1"),
        (lambda t: t.decode("text"), bytemill.Error, "not str"),
        (lambda t: t.token_bytes(2**40), bytemill.Error, "out of range"),
        (lambda t: type(t)("gpt2"), TypeError, "bytemill.load"),
    ],
)
def test_bad_arguments(roberta, call, kind, message):
    with pytest.raises(kind, match=message):
        call(roberta)
