"""An accelerated tokenizer that is changed, copied, saved or shared."""

import copy
import gc
import json
import pickle
import random
import subprocess
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
import tokenizers
import transformers
from tokenizers import decoders, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

import bytemill
from tests.compat.calls import agree, plain, some_text
from tests.compat.with_transformers.helpers import TEXTS, agree_on_the_fast_path

pytestmark = pytest.mark.filterwarnings("ignore:.*is ignored when")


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


@pytest.mark.slow
def test_a_pickle_is_fast_in_a_new_process(own):
    code = (
        "import pickle, sys; t = pickle.load(sys.stdin.buffer); b = t('Hi'); print(type(b[0]), b.input_ids)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(own[1]))
    assert b"LazyEncoding" in printed and str(own[0].encode("Hi")).encode() in printed
