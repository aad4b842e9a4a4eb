"""An accelerated tokenizer against a plain one. scripts/test runs this under transformers 4 and 5."""

import copy
import gc
import json
import pickle
import random
import re
import shutil
import subprocess
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import product

import numpy as np
import pytest
import tokenizers
import transformers
from tokenizers import decoders, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

import bytemill
from bytemill.compat.backend.encoding import LazyEncoding
from tests.compat.calls import fast_only, outcome, plain, same_outcome, some_options, some_text
from tests.compat.witness import Witness
from tests.properties.search import seeds

pytestmark = pytest.mark.filterwarnings("ignore:.*is ignored when")

TEMPLATE = (
    "{% for m in messages %}{{ eos_token + m.role + '\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}{% endgeneration %}{% else %}{{ m.content }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ eos_token }}assistant\n{% endif %}"
)
MODELS = {
    "gpt2": {"tokenizer_class": "GPT2Tokenizer", "pad_token": "<|endoftext|>"},
    "smollm2": {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<|im_end|>", "pad_token": "<|im_end|>"},
    "roberta": {"tokenizer_class": "RobertaTokenizer"},
    "qwen": {"tokenizer_class": "Qwen2Tokenizer"},
    "mistral": {"tokenizer_class": "LlamaTokenizer", "pad_token": "<unk>", "add_bos_token": True},
}
# Folders as they are published: WordPiece, and Unigram with Precompiled.
PUBLISHED = ["all-MiniLM-L6-v2", "t5-small"]
TEXTS = ["Hello, world", "", " naïve 中文 🙂 <s> 12345\n\n  <new> Newword newword</s>" * 4]


@pytest.fixture(scope="module")
def folders(vocabularies, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in MODELS}
    for name, folder in folders.items():
        (folder / "tokenizer.json").symlink_to(vocabularies / f"{name}.json")
        settings = {**MODELS[name], "chat_template": TEMPLATE, "model_max_length": 64}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    for name in PUBLISHED:
        folders[name] = shutil.copytree(
            vocabularies / "models" / name, tmp_path_factory.mktemp(name) / "model"
        )
        (folders[name] / "chat_template.jinja").write_text(TEMPLATE.replace("eos_token", "pad_token"))
    return folders


def load_both(folder):
    original, fast = (AutoTokenizer.from_pretrained(folder) for _ in range(2))
    with warnings.catch_warnings():
        warnings.simplefilter("error", bytemill.TokenizerWarning)
        assert bytemill.accelerate(fast) is fast
    return original, fast


@pytest.fixture(scope="module", params=[*MODELS, *PUBLISHED])
def both(request, folders):
    return load_both(folders[request.param])


@pytest.fixture(scope="module")
def small(folders, tmp_path_factory):
    """Mistral with its first tokens and its letters, so that loading and copying take no time."""
    folder = tmp_path_factory.mktemp("small")
    file = json.loads((folders["mistral"] / "tokenizer.json").read_bytes())
    model = file["model"]
    tokens = [token for token, id in model["vocab"].items() if id < 1500 or re.fullmatch("[!-~▁]", token)]
    model["vocab"] = vocab = {token: id for id, token in enumerate(tokens)}
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
    model["merges"] = [pair for pair in pairs if all(token in vocab for token in (*pair, "".join(pair)))]
    (folder / "tokenizer.json").write_text(json.dumps(file))
    shutil.copy(folders["mistral"] / "tokenizer_config.json", folder)
    return folder


@pytest.fixture
def own(small):
    """A pair that the test may change."""
    return load_both(small)


def agree(both, call, note=None):
    expected, found = (outcome(call, tokenizer) for tokenizer in both)
    assert same_outcome(found, expected), note
    return expected


def agree_on_the_fast_path(both, monkeypatch):
    def calls(tokenizer):
        batch = tokenizer(TEXTS, padding=True).data
        return batch, tokenizer.decode(batch["input_ids"][-1])

    original, fast = both
    expected = calls(original)
    with fast_only(monkeypatch):
        assert calls(fast) == expected
    return expected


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
        with monkeypatch.context() as patch, witness.watching(both[1], "encode"):
            for tokenizer in both:
                patch.setattr(tokenizer, "truncation_side", side)
            result = agree(both, lambda t, options=options: t(**options), (seed, side, options))
        answered += result[0] is transformers.BatchEncoding
    assert answered > 75
    witness.require(encode=0.65)


def test_generated_batches_that_are_filled_a_field_at_a_time(both, monkeypatch):
    """Those of eight rows or more, in which transformers reads only the one row of an empty text."""
    rows_read, whole = [], 0
    read = LazyEncoding.ids.fget
    monkeypatch.setattr(LazyEncoding, "ids", property(lambda row: rows_read.append(row) or read(row)))
    for seed, rng in seeds(50):
        texts = [some_text(rng, both[0].all_special_tokens) for _ in range(8)]
        pairs = list(zip(texts, texts[::-1], strict=True))
        options = rng.choice(
            [{"text": texts}] * 3 + [{"text": texts, "text_pair": texts[::-1]}, {"text": pairs}]
        )
        options |= rng.choice([{"padding": True, "truncation": True, "max_length": 13}, {}]) | call_options(
            rng
        )
        options |= {
            "return_overflowing_tokens": False,
            "return_offsets_mapping": False,
            "return_length": False,
        }
        options["return_tensors"] = rng.choice([None, None, "np", "pt" if find_spec("torch") else "np"])
        side = rng.choice(["left", "right"])

        def call(tokenizer, options=options, side=side):
            monkeypatch.setattr(tokenizer, "truncation_side", side)
            rows_read.clear()
            batch = tokenizer(**options)
            nonlocal whole
            whole += len(rows_read) == 1
            return batch

        agree(both, call, (seed, side, options))
    assert whole > 20


def test_generated_decoding(both):
    special, witness = both[0].all_special_ids, Witness()
    for seed, rng in seeds(60):
        pool = [*both[0].encode(some_text(rng)), *special, *rng.sample(range(len(both[0])), 10)]
        pool += rng.choice([[], [], [], [], [len(both[0]) + 5], [-1], [2**32], [1.0], [np.int64(7)]])
        rows = [rng.choices(pool, k=rng.choice([0, 1, 5, 60, 200])) for _ in range(3)]
        flags = [True, False]
        options = some_options(rng, skip_special_tokens=flags, clean_up_tokenization_spaces=flags)
        with witness.watching(both[1], "decode"):
            agree(
                both, lambda t, r=rows, o=options: [t.decode(np.array(r[0]), **o), t.decode(r[1], **o)], seed
            )
            agree(both, lambda t, r=rows, o=options: t.batch_decode(r, **o), seed)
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
    agree(own, lambda tokenizer: tokenizer(text))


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


def _set(name, value):
    return lambda tokenizer: setattr(tokenizer.backend_tokenizer, name, value)


def _other_model(tokenizer):
    model = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    merges = list(map(tuple, model["merges"][:300]))
    tokenizer.backend_tokenizer.model = tokenizers.models.BPE(model["vocab"], merges, byte_fallback=True)


CHANGES = {
    "tokens": lambda t: t.add_tokens(["Newword", tokenizers.AddedToken("<new>", lstrip=True)]),
    "special tokens": lambda t: t.add_special_tokens({"pad_token": "<new>"}),
    "normalizer": _set("normalizer", normalizers.Lowercase()),
    "pre-tokenizer": _set("pre_tokenizer", pre_tokenizers.Whitespace()),
    "decoder": _set("decoder", decoders.Metaspace()),
    "post-processor": _set("post_processor", processors.BertProcessing(("</s>", 2), ("<s>", 1))),
    "an option of the model": lambda t: setattr(t.backend_tokenizer.model, "byte_fallback", False),
    "model": _other_model,
    "closing token": lambda t: setattr(t, "add_eos_token", True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_later_changes_are_followed(own, change, monkeypatch):
    earlier = [tokenizer(TEXTS) for tokenizer in own]
    before = plain(own[0](TEXTS).data), own[0].decode(earlier[0]["input_ids"][-1])
    for tokenizer in own:
        CHANGES[change](tokenizer)
        tokenizer.backend_tokenizer.model._clear_cache()
    agree_on_the_fast_path(own, monkeypatch)
    assert (plain(own[0](TEXTS).data), own[0].decode(earlier[0]["input_ids"][-1])) != before
    assert plain(earlier[1]) == plain(earlier[0])


def test_a_normalizer_set_after_tokens_were_added(own):
    for tokenizer in own:
        tokenizer.add_tokens(["Newword"])
        tokenizer.backend_tokenizer.normalizer = normalizers.Lowercase()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bytemill.TokenizerWarning)
        agree(own, lambda tokenizer: tokenizer.decode(tokenizer.encode(TEXTS[2])))
        agree(own, lambda tokenizer: tokenizer(TEXTS))


def test_copies_stay_fast_and_apart(own, monkeypatch):
    for duplicate in (copy.deepcopy, lambda tokenizer: pickle.loads(pickle.dumps(tokenizer))):
        copies = list(map(duplicate, own))
        assert type(copies[1]) is type(own[0])
        expected = agree_on_the_fast_path(copies, monkeypatch)
        for tokenizer in copies:
            tokenizer.add_tokens(["<new>"])
        assert agree_on_the_fast_path(copies, monkeypatch) != expected
        assert agree_on_the_fast_path(own, monkeypatch) == expected


def test_nothing_outlives_the_tokenizer(small):
    tokenizer = bytemill.accelerate(AutoTokenizer.from_pretrained(small))
    tokenizer(TEXTS)
    link = weakref.ref(tokenizer.backend_tokenizer._bytemill)
    del tokenizer
    gc.collect()
    assert link() is None


def test_saving_writes_the_same_files(own, tmp_path):
    written = []
    for tokenizer, folder in zip(own, [tmp_path / "plain", tmp_path / "fast"], strict=True):
        tokenizer(TEXTS, truncation=True, max_length=9)
        tokenizer.save_pretrained(folder)
        written.append({path.name: path.read_bytes() for path in folder.iterdir()})
    assert written[1] == written[0] and "tokenizer.json" in written[0]


def test_datasets_map_in_several_processes(own, sample_documents):
    import datasets

    original, fast = own
    data = datasets.Dataset.from_dict({"text": sample_documents[:20]})
    fast("a")
    fingerprint = datasets.fingerprint.Hasher.hash(fast)
    fast(sample_documents[:20], verbose=False)  # transformers would note that it has warned of their length.
    assert datasets.fingerprint.Hasher.hash(fast) == fingerprint
    mapped = data.map(lambda rows: fast(rows["text"]), batched=True, num_proc=2)
    assert list(mapped["input_ids"]) == original(sample_documents[:20])["input_ids"]


def test_the_steps_that_vllm_takes(own, monkeypatch):
    """A shallow copy of a class made at run time, with attributes on its backend, copied for each thread."""

    def wrapped(tokenizer):
        cached = copy.copy(tokenizer)

        class Cached(type(tokenizer)):
            max_token_id = len(tokenizer) - 1

            def __reduce__(self):
                return wrapped, (tokenizer,)

        cached.__class__ = Cached
        cached._tokenizer.marker = True
        return cached

    cached = list(map(wrapped, own))
    assert isinstance(cached[1], transformers.PreTrainedTokenizerFast)
    assert type(cached[1].backend_tokenizer) is tokenizers.Tokenizer
    agree_on_the_fast_path(cached, monkeypatch)
    agree_on_the_fast_path([cached[0], copy.deepcopy(cached[1])], monkeypatch)


def test_the_steps_that_sglang_takes(own, small, monkeypatch):
    """The file's own steps are put back after loading, and a growing window of ids is decoded."""
    raw = tokenizers.Tokenizer.from_file(str(small / "tokenizer.json"))
    for tokenizer, name in product(own, ["pre_tokenizer", "decoder"]):
        setattr(tokenizer.backend_tokenizer, name, getattr(raw, name))
    ids = agree_on_the_fast_path(own, monkeypatch)[0]["input_ids"][-1]
    windows = [ids[:end] for end in range(len(ids))]
    agree(
        own, lambda t: t.batch_decode(windows, skip_special_tokens=True, spaces_between_special_tokens=True)
    )


def test_many_threads(own):
    original, fast = own
    texts = [some_text(random.Random(seed)) for seed in range(400)]
    expected = original(texts, return_offsets_mapping=True)
    fast("Sets the backend's options, which tokenizers 0.22 cannot do while another thread reads them.")
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(fast, texts))
        assert [batch["input_ids"] for batch in found] == expected["input_ids"]
        fast("other options", truncation=True)
        assert list(pool.map(lambda batch: batch[0].offsets, found)) == expected["offset_mapping"]


def test_another_model_is_left_with_one_warning():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1}, [], dropout=0.5))
    for tokenizer, reason in [
        (transformers.PreTrainedTokenizerFast(tokenizer_object=backend), "dropout"),
        (transformers.ByT5Tokenizer(), "no tokenizers backend"),
    ]:
        expected = tokenizer.encode("ab")
        with pytest.warns(bytemill.TokenizerWarning, match=reason) as caught:
            assert bytemill.accelerate(tokenizer).encode("ab") == expected
        assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(TypeError, match="bytemill.load"):
        bytemill.accelerate("gpt2")


def _inside_a_processor(folder):
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"processor_class": "BarkProcessor"}))
    return transformers.AutoProcessor.from_pretrained(folder).tokenizer


WAYS_OF_LOADING = {
    "auto": lambda folder: AutoTokenizer.from_pretrained(folder),
    "fast": lambda folder: transformers.PreTrainedTokenizerFast.from_pretrained(folder),
    "backend": lambda folder: getattr(
        transformers, "TokenizersBackend", transformers.PreTrainedTokenizerFast
    ).from_pretrained(folder),
    "a model's class": lambda folder: transformers.LlamaTokenizerFast.from_pretrained(folder),
    "constructor": lambda folder: transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), pad_token="<unk>"
    ),
    "processor": _inside_a_processor,
}


@pytest.mark.parametrize("way", WAYS_OF_LOADING)
def test_patching_and_undoing_it(small, way, tmp_path, monkeypatch):
    folder, own_stream = shutil.copytree(small, tmp_path / "model"), decoders.DecodeStream
    try:
        bytemill.patch_transformers()
        bytemill.patch_transformers()
        assert decoders.DecodeStream is not own_stream
        fast = WAYS_OF_LOADING[way](folder)
    finally:
        bytemill.unpatch_transformers()
    original = WAYS_OF_LOADING[way](folder)
    assert decoders.DecodeStream is own_stream and not hasattr(original.backend_tokenizer, "_bytemill")
    agree_on_the_fast_path([original, fast], monkeypatch)


@pytest.mark.slow
def test_a_pickle_is_fast_in_a_new_process(own):
    code = (
        "import pickle, sys; t = pickle.load(sys.stdin.buffer); b = t('Hi'); print(type(b[0]), b.input_ids)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(own[1]))
    assert b"LazyEncoding" in printed and str(own[0].encode("Hi")).encode() in printed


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
