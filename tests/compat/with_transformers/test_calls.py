"""Each call gives what it gives on a plain tokenizer."""

import pickle
from importlib.util import find_spec

import numpy as np
import pytest
import transformers
from tokenizers import decoders

import bytemill
from bytemill.compat import lists
from bytemill.compat.backend.encoding import LazyEncoding
from tests.compat.calls import TRUNCATION_ERRORS, Failure, agree, fast_only, plain, some_options, some_text
from tests.compat.with_transformers.helpers import TEXTS, load_both
from tests.compat.witness import Witness
from tests.properties.search import seeds

pytestmark = pytest.mark.filterwarnings("ignore:.*is ignored when")


def call_options(rng):
    both_ways = [True, False]
    return some_options(
        rng,
        add_special_tokens=both_ways,
        padding=[True, False, "longest", "max_length"],
        truncation=[True, True, False, "only_first", "only_second"],
        max_length=[None, 1, 2, 3, 5, 8, 13, 40],
        stride=[0, 0, 0, 1, 4],
        pad_to_multiple_of=[None, None, 1, 4, 8],
        padding_side=["left", "right"],
        return_tensors=[None, "np"],
        return_token_type_ids=both_ways,
        return_attention_mask=both_ways,
        return_overflowing_tokens=[True, False, False],
        return_special_tokens_mask=both_ways,
        return_offsets_mapping=[True, False, False],
        return_length=both_ways,
        split_special_tokens=both_ways,
    )


def test_generated_calls(both, monkeypatch):
    answered, witness = 0, Witness()
    for seed, rng in seeds(150):
        texts = [some_text(rng, both[0].all_special_tokens) for _ in range(rng.choice([1, 2, 3, 8]))]
        inputs = rng.choice(
            [{"text": texts}] * 5
            + [{"text": texts[0]}] * 3
            + [{"text": tuple(texts)}, {"text_target": texts}, {"text": texts, "is_split_into_words": True}]
            + [{"text": texts, "text_pair": texts[::-1]}, {"text": texts[0], "text_pair": texts[-1]}] * 2
        )
        options, side = inputs | call_options(rng), rng.choice(["left", "right"])
        # In transformers 4, GPT-2's and RoBERTa's classes take words only with add_prefix_space.
        refuses_words = "is_split_into_words" in inputs and transformers.__version__.startswith("4.")
        with monkeypatch.context() as patch, witness.watching(both[1], "encode"):
            for tokenizer in both:
                patch.setattr(tokenizer, "truncation_side", side)
            result = agree(
                both,
                lambda t, options=options: t(**options),
                (seed, side, options),
                may_raise=(*TRUNCATION_ERRORS, "AssertionError") if refuses_words else TRUNCATION_ERRORS,
            )
        answered += result[0] is transformers.BatchEncoding
    assert answered > 75
    witness.require(encode=0.65)


def test_generated_batches_that_are_filled_a_field_at_a_time(both, monkeypatch):
    """Those of eight rows or more, in which transformers reads no row, but only a stand-in."""
    rows_read, whole = [], 0
    [fast] = (tokenizer for tokenizer in both if hasattr(tokenizer._tokenizer, "_bytemill"))
    read = LazyEncoding.ids.fget
    monkeypatch.setattr(LazyEncoding, "ids", property(lambda row: rows_read.append(row) or read(row)))
    for seed, rng in seeds(60):
        texts = [some_text(rng, both[0].all_special_tokens) for _ in range(8)]
        pairs = list(zip(texts, texts[::-1], strict=True))
        options = rng.choice(
            [{"text": texts}] * 3 + [{"text": texts, "text_pair": texts[::-1]}, {"text": pairs}]
        )
        options |= rng.choice([{"padding": True, "truncation": True, "max_length": 13}, {}]) | call_options(
            rng
        )
        if seed % 3 == 0:  # As for answering questions.
            options |= {"return_overflowing_tokens": True, "return_offsets_mapping": True, "stride": 2}
        options["return_tensors"] = rng.choice([None, None, "np", "pt" if find_spec("torch") else "np"])
        side = rng.choice(["left", "right"])

        def call(tokenizer, options=options, side=side):
            monkeypatch.setattr(tokenizer, "truncation_side", side)
            rows_read.clear()
            batch = tokenizer(**options)
            nonlocal whole
            whole += not rows_read and tokenizer is fast
            return batch

        agree(both, call, (seed, side, options), may_raise=TRUNCATION_ERRORS)
    assert whole > 20


@pytest.mark.parametrize(
    "options", [{}, {"truncation": True, "max_length": 9, "return_special_tokens_mask": True}]
)
def test_a_batch_whose_lists_are_filled_group_by_group(both, monkeypatch, options):
    monkeypatch.setattr(lists, "_GROUP", 2000)
    texts = [f"text {number} é " * (number % 20) for number in range(200)]
    agree(both, lambda t: t(texts, **options))
    agree(both, lambda t: t(texts, **options).encodings[-1].ids)
    agree(both, lambda t: t([*texts, "\ud800"], **options), raises="TypeError")


def test_generated_decoding(both):
    special, witness = both[0].all_special_ids, Witness()
    for seed, rng in seeds(60):
        pool = [*both[0].encode(some_text(rng)), *special, *rng.sample(range(len(both[0])), 10)]
        odd, errors = rng.choice(
            [([], ())] * 4
            + [([len(both[0]) + 5], ()), ([-1], ["OverflowError"]), ([2**32], ["OverflowError"])]
            + [([1.0], ["TypeError"]), ([np.int64(7)], ())]
        )
        pool += odd
        rows = [rng.choices(pool, k=rng.choice([0, 1, 5, 60, 200])) for _ in range(3)]
        flags = [True, False]
        options = some_options(rng, skip_special_tokens=flags, clean_up_tokenization_spaces=flags)
        with witness.watching(both[1], "decode"):
            agree(
                both,
                lambda t, r=rows, o=options: [t.decode(np.array(r[0]), **o), t.decode(r[1], **o)],
                seed,
                may_raise=errors,
            )
            agree(both, lambda t, r=rows, o=options: t.batch_decode(r, **o), seed, may_raise=errors)
    witness.require(decode=0.4)


def test_generated_chats(both):
    witness = Witness()
    for seed, rng in seeds(30):
        roles = ["user", "assistant", "user"][: rng.randint(1, 3)]
        chat = [{"role": role, "content": some_text(rng)} for role in roles]
        flags = [True, False]
        options = some_options(
            rng, add_generation_prompt=flags, padding=flags, truncation=flags, max_length=[9, 30],
            return_dict=[True], return_assistant_tokens_mask=flags, return_tensors=["np"],
        )  # fmt: skip
        if options.get("return_assistant_tokens_mask"):
            options["return_dict"] = True  # transformers 4 refuses the call without it.
        chats = rng.choice([chat, [chat, chat[:1]]])
        with witness.watching(both[1], "encode"):
            agree(both, lambda t, c=chats, o=options: t.apply_chat_template(c, **o), seed)
    witness.require(encode=0.95)


def test_real_text(both, sample_documents, cases):
    texts = sample_documents[:25] + [case["text"][:2000] for case in cases]
    texts = [text.encode(errors="ignore").decode() for text in texts]
    expected, found = (tokenizer(texts).data for tokenizer in both)
    assert found == expected
    assert both[1].batch_decode(found["input_ids"]) == both[0].batch_decode(found["input_ids"])


def test_common_calls_take_the_fast_path(both, monkeypatch):
    def calls(tokenizer):
        chat = [{"role": "user", "content": TEXTS[2]}]
        ids = tokenizer.encode(TEXTS[2])
        padded = tokenizer(TEXTS, padding=True, truncation=True, max_length=8, return_tensors="np")
        masks = tokenizer(TEXTS, return_special_tokens_mask=True, return_token_type_ids=True)
        prompt = tokenizer.apply_chat_template(chat, return_dict=False)
        texts = tokenizer.decode(ids), tokenizer.batch_decode([ids, ids], skip_special_tokens=True)
        windows = tokenizer(
            "Who?", TEXTS[2], truncation="only_second", max_length=16, stride=3, return_token_type_ids=True,
            return_overflowing_tokens=True, return_offsets_mapping=True,
        )  # fmt: skip
        details = windows.data, windows.word_ids(1), tokenizer.decode(ids[0])
        return plain([ids, tokenizer("Hi").data, list(padded.values()), masks.data, prompt, texts, details])

    expected = calls(both[0])
    with fast_only(monkeypatch):
        assert calls(both[1]) == expected
        with pytest.raises(AssertionError, match="the original was asked"):
            both[1].tokenize("a word")


def test_pairs_and_windows_of_minilm(folders, monkeypatch):
    tokenizer = load_both(folders["all-MiniLM-L6-v2"])[1]
    with fast_only(monkeypatch):
        pair = tokenizer([("", "a b c d e f g")], truncation=True, max_length=8)
        assert pair["input_ids"] == [[101, 102, 1037, 1038, 1039, 1040, 1041, 102]]
        assert pair["token_type_ids"] == [[0, 0, 1, 1, 1, 1, 1, 1]]
        halves = tokenizer("a b c d e", "a b c d e", truncation=True, max_length=8)
        assert halves.sequence_ids() == [None, 0, 0, None, 1, 1, 1, None]
        options = {"truncation": True, "max_length": 6, "return_overflowing_tokens": True}
        windows = tokenizer("a b c d e f g h i j", stride=1, **options)["input_ids"]
        assert tokenizer.batch_decode(windows, skip_special_tokens=True) == ["a b c d", "d e f g", "g h i j"]
        with pytest.raises(bytemill.Error, match="stride=4 must be less than the 4 tokens"):
            tokenizer("a b c d e f g h i j", stride=4, **options)


def test_alignment_is_that_of_the_call_whatever_came_after(both):
    def call(tokenizer):
        batch = tokenizer(TEXTS, padding=True, truncation=True, max_length=12)
        batch["input_ids"][0].append(-1)
        tokenizer("another", split_special_tokens=True)
        found = batch.word_ids(2), batch.char_to_token(0, 8), batch.token_to_chars(2, 3), batch.tokens(0)
        return batch, found, tokenizer.tokenize(TEXTS[2]), pickle.loads(pickle.dumps(batch))

    assert agree(both, call)[0] is tuple


@pytest.mark.parametrize(
    "text", [None, 5, b"a", [], [None], ["a", 5], ["a", b"b"], "\ud800", ["a", "\udfff"]]
)
def test_bad_input_gets_the_same_error(own, text):
    errors = ["IndexError", "TypeError", "ValueError"]  # Which one depends on the release.
    assert isinstance(agree(own, lambda tokenizer: tokenizer(text), may_raise=errors), Failure)


def test_streaming(both, capsys):
    ids = both[0].encode(TEXTS[2])

    def stream(tokenizer):
        streamer = transformers.TextStreamer(tokenizer)
        stepper = decoders.DecodeStream(ids=ids[:2], skip_special_tokens=False)
        for id in ids:
            streamer.put(np.array([id]))
        streamer.end()
        return capsys.readouterr().out, [stepper.step(tokenizer._tokenizer, id) for id in ids[2:]]

    expected = stream(both[0])
    assert stream(both[1]) == expected and "12345" in expected[0]


@pytest.mark.slow
def test_generation_gives_the_same_text(capsys):
    pytest.importorskip("torch")
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).float()
    questions = ["What is the capital of France?", "Say “naïve café” 2 times 🙂"]
    chats = [[{"role": "user", "content": question}] for question in questions]

    def generate(tokenizer):
        tokenizer.padding_side = "left"
        options = {
            "add_generation_prompt": True,
            "padding": True,
            "return_tensors": "pt",
            "return_dict": True,
        }
        batch = model.generate(**tokenizer.apply_chat_template(chats, **options), max_new_tokens=20)
        streamer = transformers.TextStreamer(tokenizer, skip_prompt=True)
        model.generate(
            **tokenizer.apply_chat_template(chats[0], **options), max_new_tokens=20, streamer=streamer
        )
        return tokenizer.batch_decode(batch), capsys.readouterr().out

    expected, found = map(generate, load_both(name))
    assert found == expected and "Paris" in found[0][0] and "Paris" in found[1]
