"""Text that BPE has no token for is an error, unless the user asks for it to be dropped."""

import json
import pickle

import pytest
import tokenizers

import bytemill
from bytemill.formats import from_json
from bytemill.shards import write_shards
from tests.properties.random_texts import random_alphabet, random_text
from tests.properties.random_tokenizers import random_json
from tests.properties.search import seeds

LOSSY = "plain " * 3000 + "a\x04b"
REFUSAL = "no token for the byte 0x04.* drop_unknown=True"


@pytest.fixture(scope="module")
def smollm2(vocabularies):
    return bytemill.load(vocabularies / "smollm2.json")


@pytest.fixture(scope="module")
def reference(vocabularies):
    return tokenizers.Tokenizer.from_file(str(vocabularies / "smollm2.json"))


def test_every_way_to_ids_refuses_the_byte(smollm2):
    for text in ("a\x04b", LOSSY, "é\x04", "a" + "\x04" * 20_000):
        for encode in (
            smollm2.encode,
            smollm2.encode_list,
            smollm2.encode_with_offsets,
            smollm2.conversation().append,
            lambda text: smollm2.encode(text, allow_special=True),
            lambda text: smollm2.encode_batch([text], spans="char"),
            pickle.loads(pickle.dumps(smollm2)).encode,
        ):
            with pytest.raises(bytemill.InvalidTextError, match=REFUSAL):
                encode(text)
    assert smollm2.decode(smollm2.encode("a\x05b ü 中 😀")) == "a\x05b ü 中 😀"
    assert len(smollm2.encode(LOSSY, limit=5)) == 5


@pytest.mark.parametrize("threads", [1, 3])
def test_the_first_such_document_is_named(smollm2, threads):
    with pytest.raises(bytemill.InvalidTextError, match=REFUSAL) as caught:
        smollm2.encode_batch(["fine"] * 20_000 + [LOSSY] + ["\x06"] * 9000, threads=threads)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.document, error.offset) == (20_000, LOSSY.index("\x04"))


def test_a_corpus_names_the_file_and_line(smollm2, tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in ("one", "two", "a\x04b")))
    with pytest.raises(bytemill.Error, match=rf"a\.jsonl, line 3.*{REFUSAL}"):
        write_shards(bytemill.Corpus(path), smollm2, tmp_path / "shards", eot="none")


def test_a_chat_is_named_by_its_words(smollm2):
    chat = [{"role": "user", "content": "why\x04"}, {"role": "assistant", "content": "so"}]
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
    with pytest.raises(bytemill.Error, match=f"why.*{REFUSAL}"):
        smollm2.encode_chat(chat, template=template)


def test_dropping_gives_the_ids_of_the_reference(smollm2, reference, vocabularies):
    loaded = bytemill.load(vocabularies / "smollm2.json", drop_unknown=True)
    for dropping in (loaded, pickle.loads(pickle.dumps(loaded)), bytemill.load(smollm2, drop_unknown=True)):
        assert dropping.encode_list(LOSSY) == reference.encode(LOSSY).ids
    with pytest.raises(bytemill.InvalidTextError):  # They share no cache.
        smollm2.encode(LOSSY)


def test_what_only_measures_takes_such_text(smollm2, reference):
    for text in ("a\x04b", LOSSY):
        assert smollm2.count(text) == len(reference.encode(text))
        assert smollm2.chunk(text, 100)[-1, 1] == len(text)


def test_the_drop_in_does_as_its_library(reference):
    fast = bytemill.accelerate(tokenizers.Tokenizer.from_str(reference.to_str()))
    ours, theirs = fast.encode("a\x04b c"), reference.encode("a\x04b c")
    assert (ours.ids, ours.offsets) == (theirs.ids, theirs.offsets)
    assert bytemill.call_counts(fast)["encode_fast"] == 1


def test_a_model_of_characters_without_an_unknown_token():
    library = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")]))
    with pytest.raises(bytemill.InvalidTextError, match=r"byte 1: .* character U\+4E2D"):
        bytemill.load(library).encode("a中b")
    assert bytemill.load(library, drop_unknown=True).encode_list("a中b") == library.encode("a中b").ids


def test_random_tokenizers_refuse_a_text_or_give_the_same_ids():
    refused = same = 0
    for seed, rng in seeds(40):
        alphabet = random_alphabet(rng)
        try:
            ours = bytemill.Tokenizer(from_json(json.dumps(random_json(rng, alphabet)).encode()))
            dropping = ours.dropping()
        except bytemill.Error:
            continue
        for text in (random_text(rng, alphabet, 4) for _ in range(0 if dropping is ours else 30)):
            try:
                assert ours.encode_list(text) == dropping.encode_list(text), (seed, text)
                same += 1
            except bytemill.InvalidTextError:
                refused += 1
    assert refused and same


def test_the_drop_in_gives_the_words_before_such_a_letter(reference):
    plain = tokenizers.Tokenizer.from_str(reference.to_str())
    plain.enable_truncation(8)
    fast = bytemill.accelerate(tokenizers.Tokenizer.from_str(plain.to_str()))
    assert fast.encode(LOSSY).word_ids == plain.encode(LOSSY).word_ids
