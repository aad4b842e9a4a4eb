"""WordPiece, WordLevel, Unigram and their normalizers against the libraries, on random tokenizers."""

import json
import struct
from collections import Counter
from contextlib import suppress

import pytest
import sentencepiece
import tokenizers

import bytemill
from bytemill.compiler.charsmaps import read_keys
from bytemill.formats import from_json, to_json
from bytemill.formats.huggingface.scores import read_score, write_score
from bytemill.formats.sentencepiece.reader import read_sentencepiece
from bytemill.formats.sentencepiece.writer import to_sentencepiece
from bytemill.runtime.compiling import normalize
from bytemill.spec import Precompiled, SentencePieceRules, Spec, WordLevel
from scripts.data.make_unicode_data import charsmap
from tests.properties.checks import agree, check_cuts, texts_for
from tests.properties.random_models import (
    AWKWARD,
    awkward_alphabet,
    random_charsmap,
    random_model_file,
    random_model_json,
)
from tests.properties.random_texts import random_text
from tests.properties.search import require_share, seeds
from tests.properties.test_encoder import NoAnswerError, answered, check_other_calls

pytestmark = pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")


def streamed(tokenizer, ids):
    stream = tokenizer.stream_decoder()
    return "".join(map(stream.step, ids)) + stream.finish()


def compare_with_tokenizers(ours, theirs, texts, label):
    def traced(text):
        ids, spans = ours.encode_with_offsets(text, allow_special=True)
        return ids.tolist(), list(map(tuple, spans.tolist()))

    encode = answered(theirs.encode)
    for allow in (False, True):
        theirs.encode_special_tokens = not allow
        agree(
            lambda text, allow=allow: ours.unguarded().encode_list(text, allow_special=allow),
            lambda text: encode(text).ids,
            texts,
            label,
        )
    agree(traced, lambda text: (encode(text).ids, encode(text).offsets), texts, f"{label}, offsets")
    encoded = [encode(text).ids for text in texts]
    agree(
        lambda ids: ours.decode(ids, skip_special=True), answered(theirs.decode), encoded, f"{label}, decode"
    )
    if any(step.kind == "WordPiece" for step in (ours.spec.decoders or ())[-1:]):
        agree(lambda ids: streamed(ours, ids), ours.decode, encoded, f"{label}, stream")


def try_json(rng, label):
    alphabet = awkward_alphabet(rng)
    file = json.dumps(random_model_json(rng, alphabet))
    try:
        ours = bytemill.Tokenizer(spec := from_json(file))
        ours.encode("")
    except bytemill.UnsupportedError:
        return "refused", 0
    assert tokenizer_parts(from_json(to_json(spec))) == tokenizer_parts(spec), label
    texts = texts_for(rng, alphabet, spec)
    texts.append("".join(texts))
    check_other_calls(ours, texts, rng, label)
    cuts = check_cuts(ours, texts[-1] + "".join(texts_for(rng, alphabet, spec)), label)
    normal = [normalize(spec.normalizers, token.content) for token in spec.added_tokens if token.normalized]
    with suppress(NoAnswerError):
        if len(set(normal)) == len(normal):  # Else which of them tokenizers finds changes with each load.
            compare_with_tokenizers(ours, answered(tokenizers.Tokenizer.from_str)(file), texts, label)
            return "compared", cuts
    return "unanswered", cuts


def tokenizer_parts(spec):
    return spec.model, spec.normalizers, spec.splitters, spec.added_tokens, spec.decoders


def test_random_tokenizer_json():
    results = [try_json(rng, f"seed {seed}") for seed, rng in seeds(150)]
    require_share(Counter(outcome for outcome, _ in results), "compared", 0.85)
    require_share(Counter("cut" if cuts else "whole" for _, cuts in results), "cut", 0.4)


def test_random_sentencepiece_models():
    outcomes = Counter()
    for seed, rng in seeds(60):
        alphabet, label = awkward_alphabet(rng), f"seed {seed}"
        file = random_model_file(rng, alphabet)
        try:
            ours = bytemill.Tokenizer(spec := read_sentencepiece(file))
        except bytemill.UnsupportedError:
            outcomes["refused"] += 1
            continue
        texts = texts_for(rng, alphabet, spec)
        texts.append("".join(texts) * 20)
        check_other_calls(ours, texts, rng, label)
        check_cuts(ours, texts[-1][:1000], label)
        for model in (file, to_sentencepiece(spec)[0]):
            theirs = sentencepiece.SentencePieceProcessor(model_proto=model)
            agree(ours.encode_list, theirs.encode, texts, label)
        encoded = theirs.encode(texts)
        agree(lambda ids, ours=ours: ours.decode(ids, skip_special=True), theirs.decode, encoded, label)
        outcomes["compared"] += 1
    require_share(outcomes, "compared", 0.8)


def test_rules_meet_graphemes_as_in_tokenizers():
    for seed, rng in seeds(40):
        alphabet = ["a", "\u0301", *rng.choices(AWKWARD, k=8)]
        rules = random_charsmap(rng, alphabet)
        agree(
            lambda text, rules=rules: normalize((Precompiled(rules),), text),
            tokenizers.normalizers.Precompiled(rules).normalize_str,
            [random_text(rng, alphabet) for _ in range(50)],
            f"seed {seed}",
        )


def test_scores_are_read_and_written_as_in_tokenizers():
    numbers = [
        "0",
        "-0.0",
        "5e-324",
        "1e308",
        "-12345678901234567890123",
        "0.12345678901234567890123",
        "1E+2",
    ]
    for _, rng in seeds(2000):
        numbers.append(format(-rng.random() * 10 ** rng.randint(-8, 8), rng.choice(["", "", ".17e", ".22f"])))

    def as_read(numbers):
        vocab = ",".join(f'["{id}",{number}]' for id, number in enumerate(numbers))
        file = tokenizers.Tokenizer.from_str('{"model":{"type":"Unigram","vocab":[' + vocab + "]}}").to_str()
        return [score for _, score in json.loads(file)["model"]["vocab"]]

    scores = as_read(numbers)
    assert [read_score(number.encode()) for number in numbers] == scores != list(map(float, numbers))
    assert as_read([write_score(score).decode() for score in scores]) == scores


def damaged(rng, rules):
    data = bytearray(rules)
    units = [at for at in range(4, 4 + struct.unpack_from("<I", data)[0], 4) if any(data[at + 1 : at + 4])]
    for _ in range(rng.choice([1, 1, 3, 20])):
        at = rng.choice(
            [rng.choice(units), rng.choice(units), rng.randrange(len(data) - 4), len(data) - 4, 0]
        )
        if rng.random() < 0.8:
            data[at + rng.randrange(4)] ^= 1 << rng.randrange(8)
        else:
            data[at : at + 4] = rng.choice([rng.randbytes(4), data[(other := rng.choice(units)) : other + 4]])
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def test_a_damaged_charsmap_works_or_is_an_error():
    outcomes, model = Counter(), WordLevel(b"?", struct.pack("<II", 0, 1), False, (), 0)
    for _, rng in seeds(15):
        alphabet = awkward_alphabet(rng)
        whole = random_charsmap(rng, alphabet)
        for _ in range(20):
            rules = damaged(rng, whole)
            try:
                keys = read_keys(rules)
            except bytemill.Error as error:
                assert "charsmap" in str(error)
                outcomes["refused"] += 1
                continue
            step = rng.choice([Precompiled(rules), SentencePieceRules(rules, ("a ",))])
            tokenizer = bytemill.Tokenizer(Spec(model, normalizers=(step,)))
            text = random_text(rng, alphabet + list(map(chr, [*keys.first, *keys.later()])), 200)
            ids, spans = tokenizer.encode_with_offsets(text)
            assert ids.tolist() == tokenizer.encode_list(text) and spans.max(initial=0) <= len(text)
            outcomes["works"] += 1
    require_share(outcomes, "works", 0.2)
    require_share(outcomes, "refused", 0.2)


def test_a_charsmap_with_a_loop_or_a_long_key_is_refused():
    units = [0] * 512
    units[0] = 256 << 10
    units[256 ^ ord("a")] = ord("a") << 10 | ord("a")  # leads back to its own node
    for rules in (struct.pack("<513I", 2048, *units) + b"\0", charsmap({"a" * 33: "b"})):
        with pytest.raises(bytemill.Error, match="loop, or a key over the limit of 32"):
            read_keys(rules)
    assert normalize((SentencePieceRules(charsmap({"a" * 32: "b"})),), "a" * 33) == "ba"
