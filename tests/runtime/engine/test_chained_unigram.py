"""SentencePiece's Unigram goes through the caches, though the library sums a whole text in one float."""

import random

import numpy as np
import pytest
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import bytemill
from bytemill.corpus import Driver
from bytemill.corpus.batch import BATCH_SIZE
from bytemill.formats.sentencepiece.reader import read_sentencepiece
from bytemill.runtime import batches
from bytemill.runtime.options import PLAIN
from bytemill.shards import open_shards, write_shards
from tests.properties.search import seeds

pytestmark = pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
# Runs tie, so the sum so far decides how they are spelled.
WORDS = ["the", "of", "000", "1000000", ".....", "-----", "zzz", "aaa", "{", "中文", "ﬁ", "\n", " ", "\u200b"]


def first_difference(ours, theirs):
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((index for index, (one, other) in pairs if one != other), len(ours) - len(theirs) or None)


def check(ours, theirs, texts, label):
    expected = theirs.encode(texts)
    for threads in (1, 3):
        found = ours.encode_batch(texts, threads=threads, add_special_tokens=False).to_lists()
        assert list(map(first_difference, found, expected)) == [None] * len(texts), (label, threads)
    limit = len(expected[0]) * 9 // 10
    assert first_difference(ours.encode_list(texts[0], limit=limit), expected[0][:limit]) is None, label
    assert first_difference(ours.encode_with_offsets(texts[0])[0].tolist(), expected[0]) is None, label


@pytest.mark.parametrize("name", ["t5-small/spiece.model", "xlm-roberta-base/sentencepiece.bpe.model"])
def test_long_texts_with_published_models(vocabularies, name):
    file = (vocabularies / "models" / name).read_bytes()
    ours = bytemill.Tokenizer(read_sentencepiece(file))
    theirs = sentencepiece.SentencePieceProcessor(model_proto=file)
    rng = random.Random(0)
    words = [theirs.id_to_piece(id).replace("▁", " ") for id in rng.sample(range(3, 30_000), 3000)]
    words += [space + word for word in WORDS for space in ("", " ")] * 50
    texts = ["".join(rng.choices(words, k=count)) for count in (60_000, 3, 0, 9000, 20_000)]
    check(ours, theirs, [*texts, "0" * 40_000, "." * 2000 + " a"], name)
    # The test means something only if the text before a word changes its ids.
    parts = texts[0].split(" the")
    apart = theirs.encode(parts[0]) + [id for part in parts[1:] for id in theirs.encode("the" + part)]
    assert apart != theirs.encode(texts[0])
    # So nothing but the encoder may part a text.
    assert not ours.engine.has_cuts
    assert ours.engine.next_cut(np.frombuffer(texts[0].encode(), np.uint8), 0) is None


def near_ties(rng):
    """A model whose paths differ by about the rounding error, and whose sums soon grow large."""
    file, kinds = ModelProto(), ModelProto.SentencePiece
    file.trainer_spec.byte_fallback = rng.random() < 0.4
    file.normalizer_spec.name = "identity"
    file.normalizer_spec.add_dummy_prefix = rng.random() < 0.8
    file.normalizer_spec.remove_extra_whitespaces = rng.random() < 0.7
    file.pieces.add(piece="<unk>", type=kinds.UNKNOWN)
    file.pieces.add(piece="</s>", type=kinds.CONTROL)
    for byte in range(256 if file.trainer_spec.byte_fallback else 0):
        file.pieces.add(piece=f"<0x{byte:02X}>", type=kinds.BYTE)
    letters = rng.choice(["abé", "abé", "ab中▁"])
    pieces = [rng.choice(["", "▁"]) + "".join(rng.choices(letters, k=rng.randint(1, 4))) for _ in range(40)]
    each, spread = rng.choice([-7, -7, -100, 30]), rng.choice([0.003, 0.03, 0.3, 3])
    for piece in dict.fromkeys([*rng.sample("▁abé中.", 5), *pieces]):
        file.pieces.add(piece=piece, score=each * len(piece) + rng.uniform(-spread, spread))
    return file.SerializeToString()


def test_random_models_with_near_ties():
    for seed, rng in seeds(30):
        file = near_ties(rng)
        ours = bytemill.Tokenizer(read_sentencepiece(file))
        theirs = sentencepiece.SentencePieceProcessor(model_proto=file)
        words = ["".join(rng.choices("aaabbbé中.?  ▁", k=rng.randint(1, 9))) for _ in range(500)]
        texts = ["".join(rng.choices(words, k=count)) for count in (9000, 2, 3000, 1000)]
        check(ours, theirs, texts, f"seed {seed}")
        # The sum starts anew after a special token.
        expected = [id for ids in theirs.encode(texts) for id in (*ids, 1)]
        found = ours.encode("</s>".join([*texts, ""]), allow_special=True, threads=3).tolist()
        assert first_difference(found, expected) is None, seed


@pytest.mark.parametrize(("threads", "passed"), [(1, 0), (3, 0), (3, 1)])
def test_a_long_document_is_spread_over_batches(tmp_path, threads, passed):
    path = tmp_path / "a.txt"
    for seed, rng in seeds(8):
        file = near_ties(rng)
        engine = bytemill.Tokenizer(read_sentencepiece(file)).engine
        words = ["".join(rng.choices("aaabbbé中.?  ", k=rng.randint(1, 9))) for _ in range(500)]
        texts = ["".join(rng.choices(words, k=count)) for count in (9000, 2, 20_000, 3000)]
        path.write_bytes("|".join(texts).encode())

        def work(batch, share, engine=engine):
            return len(batch.data), *batches.encode(engine, batch, PLAIN, share, np.uint32)

        found, ends, corpus = [], [], bytemill.Corpus(path, separator="|")
        with Driver(threads) as driver:
            for done in driver.run(corpus, work, engine, size=rng.choice([3000, 20_000]), passed=passed):
                size, ids, own_ends = done.result
                assert size < 45_000, seed
                ends += (own_ends + len(found)).tolist()
                found += ids.tolist()
        expected = sentencepiece.SentencePieceProcessor(model_proto=file).encode(texts[passed:])
        assert first_difference(found, [id for ids in expected for id in ids]) is None, seed
        assert ends == np.cumsum([*map(len, expected)]).tolist(), seed


def test_every_job_takes_a_document_of_several_batches(vocabularies, tmp_path):
    model = vocabularies / "models/t5-small/spiece.model"
    ours, rng = bytemill.Tokenizer(read_sentencepiece(model.read_bytes())), random.Random(0)
    text = " ".join(rng.choices([*WORDS, *(f"internationalization{n}" for n in range(50))], k=320_000))
    assert len(text) > BATCH_SIZE
    (path := tmp_path / "a.txt").write_bytes(text.encode())
    expected, corpus = ours.encode(text), bytemill.Corpus(path)
    assert np.array_equal(ours.encode_batch(corpus).ids, expected)
    write_shards(corpus, ours, tmp_path / "shards", eot="none")
    assert np.array_equal(open_shards(tmp_path / "shards")[0], expected)
