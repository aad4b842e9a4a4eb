"""Parity-aware merges, against tokenizers' ParityBpeTrainer, and sources that a temperature balances."""

import json
from functools import partial

import pytest
import tokenizers
from tokenizers import pre_tokenizers

import bytemill
from bytemill import Error
from bytemill.runtime import training as kernels
from bytemill.vocabulary import unspell
from tests.properties.random_texts import random_text
from tests.properties.search import seeds
from tests.training.helpers import merges_of, saved, tokens_in
from tests.training.test_merges import cramped, shared


def reference(sources, merges, parity, shared_merges=0, parity_window=None):
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.ParityBpeTrainer(
        num_merges=merges,
        global_merges=shared_merges,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
        **({"variant": "window", "window_size": parity_window} if parity_window else {}),
    )
    trainer.train_from_iterator(
        theirs, sources, **{"dev_iterators" if isinstance(parity[0], list) else "ratio": parity}
    )
    return [tuple(map(unspell, pair)) for pair in json.loads(theirs.to_str())["model"]["merges"]]


@pytest.fixture(scope="module")
def languages(sample_documents):
    """For English, Cyrillic, Devanagari and Han, a text to train on and another to measure."""
    kinds = [[text[:2000] for text in sample_documents if text.isascii()][:40]]
    kinds += [[text for text in sample_documents if letter in text] for letter in "яक国"]
    return [texts[1:] for texts in kinds], [texts[:1] for texts in kinds]


@pytest.mark.parametrize("by_ratios", [True, False])
@pytest.mark.parametrize("options", [{}, {"shared_merges": 200}, {"parity_window": 20, "shared_merges": 5}])
def test_merges_equal_those_of_tokenizers(languages, by_ratios, options):
    sources, parity = languages[0], [1, 1.8, 2.5, 0.9] if by_ratios else languages[1]
    ours = bytemill.train(sources, 1256, parity=parity, pattern="gpt2", ties="huggingface", **options)
    assert merges_of(ours) == reference(sources, 1000, parity, **options)


def test_merges_equal_the_reference_in_little_room_and_until_pairs_run_out(monkeypatch):
    merger = kernels.Merger
    for seed, rng in seeds(60):
        alphabets = [rng.sample("abcdeéя中 \n", 4) for _ in range(rng.choice([2, 3, 5]))]
        sources, parallel = (
            [["aaaa", *(random_text(rng, each) for _ in range(count))] for each in alphabets]
            for count in (8, 2)
        )
        parity = rng.choice([parallel, [rng.choice([1, 1.5]) for _ in sources]])
        options, count = {"shared_merges": rng.choice([0, 4])}, rng.choice([10, 3000])
        kept = rng.choice([1, 5, None])
        monkeypatch.setattr(
            kernels, "Merger", partial(cramped, merger, kept) if kept else partial(shared, merger)
        )
        ours = bytemill.train(
            sources, 256 + count, parity=parity, pattern="gpt2", ties="huggingface", **options
        )
        assert merges_of(ours) == reference(sources, count, parity, **options), seed


@pytest.mark.parametrize("model", ["bpe", "sentencepiece"])
def test_a_higher_ratio_gives_a_source_more_merges(languages, model):
    sources = languages[0][:2]
    first, second = (bytemill.train(sources, 1200, parity=ratios, model=model) for ratios in ([3, 1], [1, 3]))
    assert tokens_in(first, sources[0]) < tokens_in(second, sources[0])
    assert tokens_in(first, sources[1]) > tokens_in(second, sources[1])


def test_the_command_takes_ratios_parallel_texts_and_tallies(languages, in_process, tmp_path):
    sources, parallel = ([["\n".join(texts)] for texts in kind[:2]] for kind in languages)
    for name, [text] in zip(("a", "b", "a-dev", "b-dev"), sources + parallel, strict=True):
        (tmp_path / f"{name}.txt").write_text(text, "utf-8")
    in_process("tally", "b.txt", "-o", "b.arrow")
    for name, given, parity in (("r", (1, 2.5), [1, 2.5]), ("p", ("a-dev.txt", "b-dev.txt"), parallel)):
        options = [
            "--parity",
            given[0],
            "--parity",
            given[1],
            "--shared-merges",
            9,
            "--checkpoint",
            f"{name}-kept",
        ]
        in_process("train", "a.txt", "b.arrow", "-o", name, "--vocab-size", 700, *options)
        bytemill.train(sources, 700, parity=parity, shared_merges=9).save(tmp_path / "expected" / name)
        assert saved(tmp_path / name) == saved(tmp_path / "expected" / name)


def test_a_temperature_sets_the_weights(tmp_path):
    sources = [["abc"] * 1600, ["xyz"] * 100]
    for temperature, count in ((1, 100), (2, 400), (float("inf"), 1600)):
        tally = bytemill.tally(sources, tmp_path / "t", temperature=temperature)
        assert dict(tally.items()) == {b"abc": 1600, b"xyz": count}
    sources = [["abab cd"] * 900, ["xy"] * 350]
    assert merges_of(bytemill.train(sources, 258))[1] != (b"x", b"y")
    assert (b"x", b"y") in merges_of(bytemill.train(sources, 258, temperature=5))
    with pytest.raises(Error, match="source 2 of 2 is empty"):
        bytemill.train([["a"], []], 258, temperature=2)
