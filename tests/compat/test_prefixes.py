"""The prefix cache gives the ids of a fresh encode, and keeps to its bounds."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from tokenizers import Tokenizer

import bytemill
from bytemill._kernels import shared_prefix_length
from bytemill.compat.backend import batch
from bytemill.formats import from_json
from bytemill.runtime import prefixes
from bytemill.runtime.prefixes import PrefixCache
from tests.compat.calls import agree
from tests.properties.random_texts import random_alphabet, random_text
from tests.properties.random_tokenizers import random_json
from tests.properties.search import seeds


@pytest.fixture
def short_prefixes(monkeypatch):
    for module in (prefixes, batch):
        monkeypatch.setattr(module, "SHORTEST_PREFIX", 8192)


def test_the_shared_length_of_strings_of_every_width():
    for left in "aé中🙂":
        for right in "bè文🙃":
            for length in (0, 1, 255, 256, 257, 1000):
                assert shared_prefix_length("x" * length + left * 300, "x" * length + right * 300) == length
                assert shared_prefix_length(left * length, left * length + right) == length
    assert shared_prefix_length("a" * 600, "\u0161" * 600) == 0  # Their low bytes are equal.


@pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
def test_random_tokenizers_and_prompts_that_branch_anywhere(monkeypatch):
    monkeypatch.setattr(prefixes, "SHORTEST_PREFIX", 1)
    monkeypatch.setattr(prefixes, "_REPLACED_TAIL", 20)
    hits = 0
    for seed, rng in seeds(30):
        alphabet = random_alphabet(rng)
        file = random_json(rng, alphabet)
        try:
            tokenizer = bytemill.Tokenizer(from_json(json.dumps(file).encode()), drops=True)
            cache = PrefixCache(tokenizer.engine, 20_000)
        except bytemill.UnsupportedError:
            continue
        alphabet += [token["content"] for token in file["added_tokens"]]
        texts = [""]
        for _ in range(40):
            start = rng.choice(texts)
            start = start[: rng.choice([len(start), rng.randint(0, len(start))])]
            texts.append(
                text := start + "".join(random_text(rng, alphabet, 20) for _ in range(rng.randrange(20)))
            )
            ids, copied = cache.encode(text, None)
            assert ids.tolist() == tokenizer.encode_list(text, allow_special=True), seed
            assert cache.size <= 20_000
            hits += copied > 0
    assert hits > 150


@pytest.fixture(scope="module")
def gpt2(vocabularies):
    return bytemill.load(vocabularies / "gpt2.json")


def test_a_conversation_takes_one_place_and_the_least_recent_prompt_goes(gpt2, short_prefixes, sample_text):
    chat, *others = (sample_text[start:][:20_000].encode("ascii", "replace").decode() for start in (0, 1, 2))
    cache = PrefixCache(gpt2.engine, 1 << 20)
    cache.encode(chat, None)
    one = cache.size
    cache = PrefixCache(gpt2.engine, int(2.5 * one))
    for text in (chat, others[0], chat + " and", others[1]):
        cache.encode(text, None)
    ids, copied = cache.encode(chat + " and then", None)
    assert copied > len(ids) - 40 and cache.size < 2.1 * one
    assert cache.encode(others[0], None)[1] == 0
    too_large = chat * 9
    assert len(cache.encode(too_large, None)[0]) > cache.encode(too_large, None)[1] and cache.size < 2.5 * one


def test_many_threads(gpt2, short_prefixes, sample_text):
    cache = PrefixCache(gpt2.engine, 1 << 20)

    def converse(seed):
        rng, text, hits = random.Random(seed), sample_text[:10_000], 0
        for _ in range(20):
            text += sample_text[rng.randrange(10**6) :][: rng.randrange(3000)]
            ids, copied = cache.encode(text, None)
            assert ids.tolist() == gpt2.encode_list(text, allow_special=True)
            assert cache.size <= 1 << 20
            hits += copied > 0
        return hits

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(converse, range(16))) > 250


def test_through_the_drop_in(vocabularies, short_prefixes, sample_text, monkeypatch):
    monkeypatch.setenv("BYTEMILL_PREFIX_CACHE", "128MiB")
    original, fast = (Tokenizer.from_file(str(vocabularies / "mistral.json")) for _ in range(2))
    bytemill.accelerate(fast)
    for seed, rng in seeds(16):
        text = sample_text[: 9000 + 100 * seed] + rng.choice(["</s>", " 🙂", "\ud800" if seed == 5 else ""])
        limit, side, add = rng.choice([1500, 9000]), rng.choice(["left", "right"]), rng.random() < 0.5

        def call(tokenizer, text=text, limit=limit, side=side, add=add):
            tokenizer.enable_truncation(limit, direction=side)
            encoding = tokenizer.encode(text, add_special_tokens=add)
            encoding.ids.clear()
            return tokenizer.encode(text, add_special_tokens=add).ids, encoding.ids, encoding.attention_mask

        agree([original, fast], call, seed, raises="TypeError" if text.endswith("\ud800") else None)
    counts = bytemill.call_counts(fast)
    assert counts["prefix_misses"] == 1 and counts["prefix_hits"] >= 28


@pytest.mark.parametrize(
    ("value", "length", "used"),
    [(None, 200_000, False), ("0", 200_000, False), ("128MiB", 64_000, False), ("128MiB", 200_000, True)],
)
def test_it_serves_only_long_prompts_and_only_if_asked(
    vocabularies, sample_text, monkeypatch, value, length, used
):
    monkeypatch.delenv("BYTEMILL_PREFIX_CACHE", raising=False)
    if value:
        monkeypatch.setenv("BYTEMILL_PREFIX_CACHE", value)
    backend = bytemill.accelerate(Tokenizer.from_file(str(vocabularies / "gpt2.json")))
    assert backend.encode(sample_text[:length]).ids == backend.encode(sample_text[:length]).ids
    counts = bytemill.call_counts(backend)
    assert (counts["encode_fast"], counts["prefix_hits"], counts["prefix_misses"]) == (2, used, used)


@pytest.mark.parametrize("value", ["plenty", "1"])
def test_a_value_that_is_no_useful_size_is_refused(vocabularies, monkeypatch, value):
    monkeypatch.setenv("BYTEMILL_PREFIX_CACHE", value)
    with pytest.raises(bytemill.Error, match="BYTEMILL_PREFIX_CACHE takes a size"):
        bytemill.accelerate(Tokenizer.from_file(str(vocabularies / "gpt2.json")))
