"""SentencePiece's BPE, Unigram and WordPiece, against the libraries that train them."""

import io
import math
import random

import numpy as np
import pytest
import sentencepiece
import tokenizers

import bytemill
from bytemill.runtime import training as kernels
from bytemill.training.tallies.blocks import Block
from bytemill.vocabulary import flatten
from tests.properties.search import seeds
from tests.training.helpers import assert_loads_alike, tokens_in

ODD = ["", " ", "  a  b   ", "\ta\r\n\n", "<0x41> 2024", "ᚠ🦜\0é́", "-" * 37 + " " * 41 + "=" * 23]


def their_model(documents, size, model_type):
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(documents),
        model_writer=file,
        vocab_size=size,
        model_type=model_type,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        max_sentence_length=1 << 20,
        num_threads=1,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())


def test_the_pieces_are_those_of_sentencepiece(texts):
    documents = [text.rstrip("\r\n") for text in texts[0]]  # as its Python interface reads them
    theirs, ours = their_model(documents, 5000, "bpe"), bytemill.train(documents, 5000, model="sentencepiece")
    assert [token.decode() for token in ours.spec.model.tokens()] == theirs.id_to_piece(list(range(5000)))


def test_unigram_compresses_as_well_as_sentencepiece(texts):
    theirs, ours = their_model(texts[0], 3000, "unigram"), bytemill.train(texts[0], 3000, model="unigram")
    assert ours.vocab_size == 3000
    assert tokens_in(ours, texts[1]) <= 1.005 * sum(map(len, theirs.encode(texts[1])))


@pytest.mark.parametrize("model", ["sentencepiece", "unigram"])
def test_three_libraries_give_the_same_ids_and_no_text_is_lost(model, texts, tmp_path):
    ours = bytemill.train(
        texts[0], 3000, model=model, special_tokens=["<bos>", "<pad>"], bos="<bos>", pad="<pad>"
    )
    documents = [*texts[1], *ODD, "".join(texts[1] * 3)]
    loaded = assert_loads_alike(ours, tmp_path, documents)
    assert [ours.decode(ours.encode(text)) for text in documents] == documents
    assert [loaded.decode(ours.encode_list(text)) for text in ODD] == ODD
    assert len(ours.encode("2024")) == 5
    theirs = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    assert (theirs.unk_id(), theirs.eos_id(), theirs.bos_id(), theirs.pad_id()) == (0, 2, 3, 4)
    assert loaded("")["input_ids"] == [3]


@pytest.mark.filterwarnings("ignore:.*read as an uncased BERT")
def test_wordpiece_is_berts_and_compresses_as_well_as_tokenizers(texts, vocabularies, tmp_path):
    theirs = tokenizers.BertWordPieceTokenizer()
    theirs.train_from_iterator(texts[0], 4000, min_frequency=0, limit_alphabet=10**6, show_progress=False)
    ours, bert = (
        bytemill.train(texts[0], 4000, model="wordpiece"),
        bytemill.load(vocabularies / "models/all-MiniLM-L6-v2/vocab.txt"),
    )
    assert (ours.vocab_size, ours.spec.normalizers, ours.spec.splitters) == (
        4000,
        bert.spec.normalizers,
        bert.spec.splitters,
    )
    assert tokens_in(ours, texts[1]) <= 1.005 * sum(
        map(len, theirs.encode_batch(texts[1], add_special_tokens=False))
    )
    pair = assert_loads_alike(ours, tmp_path, [*texts[1], *ODD])("A", "b")
    assert (pair.tokens(), pair["token_type_ids"]) == (["[CLS]", "a", "[SEP]", "b", "[SEP]"], [0, 0, 0, 1, 1])


def test_pruning_rare_words_loses_no_letter():
    ours = bytemill.train(["common " * 9 + "zany"], 40, model="wordpiece", min_count=2)
    assert ours.decode(ours.encode("zany")) == "zany"


def spellings(text, tokens):
    if not text:
        yield []
    for id, token in enumerate(tokens):
        if token and text.startswith(token):
            yield from ([id, *rest] for rest in spellings(text[len(token) :], tokens))


def test_the_lattice_sums_over_every_spelling():
    for seed, rng in seeds(20):
        tokens = [b"a", b"b", *{bytes(rng.choices(b"ab", k=rng.randint(2, 4))) for _ in range(8)}]
        chances = np.array([rng.random() * (len(token) == 1 or rng.random() < 0.8) for token in tokens])
        alive = [token if chance else b"" for token, chance in zip(tokens, chances, strict=True)]
        text = bytes(rng.choices(b"ab", k=9))
        lattice = kernels.Lattice(*flatten(tokens), True, 10, 2)
        symbols = np.frombuffer(text, np.uint8) - np.uint32(97)
        lattice.add(Block(symbols, np.array([0, 9]), np.array([3], np.uint64)), 0)
        ways = [(math.prod(chances[way]), way) for way in spellings(text, alive)]
        uses = sum(chance * np.bincount(way, minlength=len(tokens)) for chance, way in ways)
        assert np.allclose(
            np.frombuffer(lattice.expect(chances)), 3 * uses / sum(each for each, _ in ways)
        ), seed
        others = [
            max((math.prod(chances[way]) for way in spellings(t, alive) if len(way) > 1), default=0)
            for t in alive
        ]
        assert np.allclose(np.frombuffer(lattice.second_best(chances)), others), seed


def test_a_long_piece_does_not_underflow():
    text = "".join(random.Random(0).choices("abcdefghijklmnop", k=20_000))
    ours = bytemill.train([text], 400, model="unigram")
    assert np.isfinite(ours.spec.model.scores).all() and len(ours.encode(text)) < 0.75 * len(text)


def test_small_weights_give_unigram_the_same_tokens(texts):
    documents = texts[0][:20]
    light = bytemill.train([documents], 800, model="unigram", weights=[0.001])
    assert light.spec == bytemill.train(documents, 800, model="unigram").spec
