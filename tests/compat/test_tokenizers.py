"""An accelerated `tokenizers.Tokenizer` against a plain one."""

import copy
import json
import pickle
import warnings

import pytest
from tokenizers import Encoding, Tokenizer, decoders, normalizers, pre_tokenizers, processors, trainers
from tokenizers.models import BPE

import bytemill
from tests.compat.calls import (
    TRUNCATION_ERRORS,
    described,
    fast_only,
    outcome,
    plain,
    same_outcome,
    some_options,
    some_text,
)
from tests.compat.witness import Witness
from tests.properties.random_texts import random_alphabet, random_text
from tests.properties.random_tokenizers import random_json
from tests.properties.search import seeds

TEXTS = ["Hello, World", "", " the naïve theory 🙂 <s>" * 9]
POST_PROCESSORS = [
    None,
    processors.ByteLevel(trim_offsets=True),
    processors.RobertaProcessing(("b", 2), ("a", 1)),
    processors.TemplateProcessing("a:1 $A:2 b b", "$A $B:1", [("a", 1), ("b", 2)]),
    processors.TemplateProcessing("$A b:1", "$A $B:1", [("b", 2)]),
    processors.TemplateProcessing("$A a $A", "$A $B", [("a", 1)]),
    processors.TemplateProcessing("a", "$A $B", [("a", 1)]),
    processors.TemplateProcessing("a $A", "$A $B", [{"id": "a", "ids": [1, 2], "tokens": ["a", "b"]}]),
    processors.Sequence([processors.ByteLevel(), processors.BertProcessing(("b", 2), ("a", 1))]),
    processors.Sequence([processors.BertProcessing(("b", 2), ("a", 1))] * 2),
    processors.ByteLevel(trim_offsets=True, add_prefix_space=False),
    processors.TemplateProcessing("a $A", "b:3 $B:2 a $A:1", [("a", 1), ("b", 2)]),
    processors.TemplateProcessing("a $A", "$A $B $A", [("a", 1)]),
    processors.Sequence(
        [processors.TemplateProcessing("$A a", "$A $B a", [("a", 1)]), processors.ByteLevel()]
    ),
]


def compare_calls(both, witness, rng, texts, note):
    sides = ["left", "right"]
    strategies = ["longest_first", "only_first", "only_second"]
    truncation = some_options(rng, stride=[0, 0, 2], strategy=strategies, direction=sides)
    truncation = rng.choice([None, truncation | {"max_length": rng.choice([0, 1, 3, 4, 6, 9, 20])}])
    padding = some_options(
        rng, direction=sides, pad_id=[3], pad_type_id=[2], length=[0, 9], pad_to_multiple_of=[0, 1, 4]
    )
    padding, as_text = rng.choice([None, padding]), rng.random() < 0.3
    method = rng.choice(["encode", "encode_batch", "encode_batch_fast"])
    pairs = list(zip(texts, [*texts[1:], texts[0][:20]], strict=True))
    inputs = rng.choice([texts] * 5 + [pairs] * 5 + [tuple(texts), [], [list(pairs[0])], [*texts, pairs[0]]])
    arguments = pairs[0][: rng.choice([1, 2])] if method == "encode" else [inputs]
    options = some_options(rng, add_special_tokens=[True, False])
    ids = rng.choices([*range(both[0].get_vocab_size() + 1)][-400:], k=rng.choice([0, 3, 60]))
    skip = some_options(rng, skip_special_tokens=[True, False])

    def encode(tokenizer):
        tokenizer.enable_truncation(**truncation) if truncation else tokenizer.no_truncation()
        tokenizer.no_padding() if padding is None else tokenizer.enable_padding(**padding)
        tokenizer.encode_special_tokens = as_text
        return getattr(tokenizer, method)(*arguments, **options)

    for kind, call in (
        ("encode", encode),
        ("decode", lambda t: t.decode(ids, **skip)),
        ("decode", lambda t: t.decode_batch([ids, ids[::2]], **skip)),
    ):
        errors = TRUNCATION_ERRORS if kind == "encode" else ()
        expected = outcome(call, both[0], may_raise=[*errors, "PanicException"])
        if expected[0] != "PanicException":
            with witness.watching(both[1], kind):
                found = outcome(call, both[1], may_raise=errors)
            assert same_outcome(found, expected), (note, method, arguments, truncation, padding, options)


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "roberta", "qwen", "mistral"])
def test_generated_calls_on_published_tokenizers(vocabularies, name, monkeypatch):
    original, fast = both = [Tokenizer.from_file(str(vocabularies / f"{name}.json")) for _ in range(2)]
    assert bytemill.accelerate(fast) is fast
    with fast_only(monkeypatch):
        assert fast.encode(TEXTS[2]).ids == original.encode(TEXTS[2]).ids
    specials = [token.content for token in original.get_added_tokens_decoder().values()][:4]
    witness = Witness()
    for seed, rng in seeds(50):
        compare_calls(both, witness, rng, [some_text(rng, specials) for _ in range(rng.choice([1, 3]))], seed)
    # The rest are left to the original on purpose: errors, mixed batches, and ids that are no tokens.
    witness.require(encode=0.5, decode=0.85, details=0.5)


@pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
def test_generated_calls_on_random_tokenizers():
    witness = Witness()
    for seed, rng in seeds(56):
        alphabet = random_alphabet(rng)
        file = random_json(rng, alphabet)
        both = [Tokenizer.from_str(json.dumps(file)) for _ in range(2)]
        both[0].post_processor = both[1].post_processor = POST_PROCESSORS[seed % len(POST_PROCESSORS)]
        bytemill.accelerate(both[1])
        alphabet += [token["content"] for token in file["added_tokens"]]
        for _ in range(12):
            texts = [random_text(rng, alphabet, 10) for _ in range(rng.choice([1, 3]))]
            compare_calls(both, witness, rng, texts, seed)
    witness.require(encode=0.4, decode=0.4, details=0.3)


def trained(tokenizer, size=40):
    tokenizer.train_from_iterator(TEXTS, trainers.BpeTrainer(vocab_size=size, show_progress=False))
    return tokenizer


@pytest.fixture
def both():
    original = Tokenizer(BPE())
    original.normalizer = normalizers.Sequence([normalizers.NFC()])
    original.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return trained(original), bytemill.accelerate(copy.deepcopy(original))


@pytest.mark.parametrize(
    "change",
    [
        lambda t: setattr(t.pre_tokenizer, "add_prefix_space", True),
        lambda t: t.normalizer.__setitem__(0, normalizers.Lowercase()),
        lambda t: t.add_special_tokens(["<s>"]),
        lambda t: trained(t, 30),
        lambda t: t.__setstate__(trained(Tokenizer(BPE())).__getstate__()),
    ],
)
def test_changes_in_place_are_followed(both, change, monkeypatch):
    before = both[1].encode_batch(TEXTS)
    expected_before = plain(both[0].encode_batch(TEXTS))
    for tokenizer in both:
        change(tokenizer)
    # A copy, since the original's cache outlives training.
    expected = plain(copy.deepcopy(both[0]).encode_batch(TEXTS))
    with fast_only(monkeypatch):
        found = both[1].encode_batch(TEXTS)
    assert plain(found) == expected != expected_before == plain(before)


def test_a_step_written_in_python_leaves_all_to_the_original(both):
    class Upper:
        def normalize(self, text):
            text.uppercase()

    for tokenizer in both:
        tokenizer.normalizer = normalizers.Normalizer.custom(Upper())
    with pytest.warns(bytemill.TokenizerWarning, match="written in Python") as caught:
        for text in TEXTS:
            assert plain(both[1].encode(text)) == plain(both[0].encode(text))
    assert len(caught) == 1


def test_settings_that_change_on_every_call_are_not_compiled_each_time(both):
    fast_calls = 0
    for turn in range(40):
        for tokenizer in both:
            tokenizer.pre_tokenizer.add_prefix_space = turn % 2 == 0
        found = both[1].encode(TEXTS[0])
        fast_calls += type(found) is not Encoding
        assert found.ids == both[0].encode(TEXTS[0]).ids
    assert 0 < fast_calls < 25


def test_encodings_can_be_changed_merged_and_copied(both):
    def call(tokenizer):
        first, second, third = tokenizer.encode_batch(TEXTS)
        first.ids.append(-1)
        read_again = first.ids
        third.truncate(5, stride=1)
        second.pad(4, direction="left")
        merged = Encoding.merge([first, third], growing_offsets=True)
        processed = POST_PROCESSORS[2].process(first, pair=second), tokenizer.post_process(first, third)
        copies = copy.deepcopy(first), pickle.loads(pickle.dumps(third))
        return read_again, repr(first), second, third, merged, processed, copies, hasattr(first, "missing")

    assert type(both[1].encode(TEXTS[0])) is not Encoding
    assert plain(call(both[1])) == plain(call(both[0]))


def test_a_change_to_a_decoder_that_two_tokenizers_share_is_followed(both, monkeypatch):
    both[0].decoder = both[1].decoder = decoders.Metaspace("Ġ")
    ids = both[0].encode(TEXTS[0]).ids
    with fast_only(monkeypatch):
        before = both[1].decode(ids)
        both[0].decoder.replacement = "l"
        assert both[1].decode(ids) == both[0].decode(ids) != before


@pytest.mark.parametrize("text", ["the theory " * 9, ["the", "theory"] * 9])
def test_a_stride_too_long_for_the_window_is_an_ordinary_error(both, text):
    both[1].enable_truncation(4, stride=4)
    assert both[1].encode("").ids == []
    with pytest.raises(bytemill.Error, match="stride.* less than") as caught:
        both[1].encode(text, is_pretokenized=isinstance(text, list))
    assert isinstance(caught.value, ValueError)


def test_offsets_and_windows_need_no_original(vocabularies, monkeypatch):
    both = [Tokenizer.from_file(str(vocabularies / "roberta.json")) for _ in range(2)]
    bytemill.accelerate(both[1])
    for tokenizer in both:
        tokenizer.enable_truncation(16, stride=2, strategy="only_second")
        tokenizer.enable_padding(direction="left")
    pairs = [("Who is  <mask> ?", TEXTS[2]), ("", " a  <mask>")]
    with fast_only(monkeypatch):
        assert described(both[1].encode_batch(pairs)) == described(both[0].encode_batch(pairs))


def test_calls_are_counted_by_their_path(both):
    original, fast = both
    fast.normalizer = normalizers.Sequence([])
    encoding = copy.deepcopy(fast).encode("Hello")
    fast.encode(["Hello"], is_pretokenized=True)
    assert (encoding.offsets, encoding.tokens) == (
        original.encode("Hello").offsets,
        original.encode("Hello").tokens,
    )
    fast.decode([1])
    fast.decode_batch([[1], [2]])
    fast.decode([10**6])
    assert {name: count for name, count in bytemill.call_counts(fast).items() if count} == {
        "encode_fast": 1, "encode_original": 1, "details_fast": 1, "details_original": 1, "decode_fast": 2,
        "decode_original": 1,
    }  # fmt: skip
    with pytest.raises(bytemill.Error, match="not accelerated"):
        bytemill.call_counts(original)


def test_other_tokenizers_keep_their_own_methods(both):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert bytemill.accelerate(both[1]) is both[1]
    assert type(both[0].encode("Hello")) is Encoding
    assert b"bytemill" not in pickle.dumps(both[0])
    assert both[1].to_str() == both[0].to_str()
