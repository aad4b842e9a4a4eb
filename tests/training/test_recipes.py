"""Every recipe takes what `train` takes, and refuses what cannot go together before it reads any text."""

import pytest

import bytemill
from bytemill import Error
from tests.training.helpers import saved, write_corpus

RECIPES = {
    "like": {"like": "gpt2.json"},
    "like-sentences": {"like": "mistral.json"},
    "superwords": {"superwords": 200},
    "sentencepiece": {"model": "sentencepiece"},
    "unigram": {"model": "unigram"},
    "wordpiece": {"model": "wordpiece"},
}


@pytest.fixture(params=RECIPES)
def recipe(request, vocabularies):
    options = RECIPES[request.param]
    return {"like": vocabularies / options["like"]} if "like" in options else options


def test_tallies_weights_sizes_ranks_and_threads_change_nothing(recipe, texts, tmp_path):
    first, second = ([text for text in part if text.isascii()][:25] for part in texts)
    expected = [bytemill.train(first + second * 2, size, threads=1, **recipe).spec for size in (1500, 1700)]
    corpus = bytemill.Corpus(write_corpus(tmp_path / "a.txt", first), separator="<|doc|>")
    for rank in range(2):
        tally = bytemill.tally(corpus, tmp_path / "t", rank=rank, world_size=2, unit_size=8000, **recipe)
    found = bytemill.train([tally, iter(second)], [1500, 1700], weights=[1, 2], threads=3, **recipe)
    assert [each.spec for each in found] == expected
    assert [each.vocab_size for each in found] == [1500, 1700]
    with pytest.raises(Error, match="give `tally` the options that choose the recipe"):
        bytemill.train(tally, 1500)


def test_the_command_has_each_recipe(recipe, texts, in_process, tmp_path):
    (tmp_path / "a.txt").write_text(text := "".join(filter(str.isascii, texts[1])), newline="")
    [(name, value)] = recipe.items()
    in_process(
        "train", "a.txt", "-o", "out", "--vocab-size", 1500, f"--{name}", value, "--checkpoint", "kept"
    )
    bytemill.train([text], 1500, **recipe).save(tmp_path / "expected")
    assert saved(tmp_path / "out") == saved(tmp_path / "expected")


def test_special_tokens_are_left_out_and_lengths_limited(recipe, texts):
    documents = ["<|x|>".join(text.split(" the ")) for text in texts[1] if text.isascii()]
    ours = bytemill.train(documents, 1700, special_tokens=["<|x|>"], max_token_length=6, **recipe)
    learned = [token.removeprefix(b"##") for token in ours.spec.model.tokens()[len(ours.special_tokens) :]]
    assert "<|x|>" in ours.special_tokens and not any(b"<|" in token or len(token) > 6 for token in learned)


def unread():
    raise AssertionError("the text was read")
    yield


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "bert"}, "model must be bpe, "),
        ({"like": "gpt2.json", "model": "unigram"}, "model='unigram' cannot be given with like"),
        ({"like": "gpt2.json", "extend": "gpt2.json"}, "like cannot be given with extend"),
        ({"like": "gpt2.json", "pattern": "gpt4"}, "pattern cannot be given with like"),
        ({"like": "gpt2.json", "ties": "bytes"}, "ties='bytes' cannot be given with like"),
        ({"like": "mistral.json", "min_count": 2}, "min_count would leave out nearly all"),
        ({"model": "wordpiece", "superwords": 5}, "superwords cannot be given with model="),
        ({"superwords": 5, "parity": [1, 1]}, "superwords cannot be given with parity"),
        ({"superwords": 1245}, "superwords must be from 0 to 1,244"),
        ({"superwords": -1}, "superwords must be from 0"),
        ({"model": "unigram", "parity": [1, 1]}, "a Unigram model has none"),
        ({"parity": [1]}, "for each source, in order, and there are 2"),
        ({"parity": [1, unread()]}, "not some of each"),
        ({"parity": [1, float("nan")]}, "must be a number above 0"),
        ({"parity": [unread(), unread()], "unit_size": 9}, "unit_size applies only"),
        ({"shared_merges": 3}, "shared_merges applies only with parity"),
        ({"parity_window": 3}, "parity_window applies only with parity"),
        ({"temperature": 0.3}, "an exponent of 0.3 is a temperature of 3.33"),
        ({"temperature": 2, "weights": [1, 2]}, "weights cannot be given with temperature"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_options_are_refused_before_any_text_is_read(options, message, vocabularies):
    options |= {name: vocabularies / options[name] for name in ("like", "extend") if name in options}
    with pytest.raises(Error, match=message):
        bytemill.train([unread(), unread()], 1500, **options)
