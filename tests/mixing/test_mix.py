import json
import random
from collections import Counter
from itertools import chain

import numpy as np
import pytest

from bytemill import Corpus, Error
from bytemill.mixing import copying, lists, order, stream
from bytemill.shards import check_shards, mix_shards, open_shards, pack_shards, write_shards
from tests.chats.helpers import assistant, user
from tests.corpus.helpers import json_lines
from tests.mixing.helpers import store
from tests.shards.helpers import FORMATS, PLAIN_CHAT, contents, documents, write_records


@pytest.fixture(scope="module")
def sources(gpt2, tmp_path_factory):
    """Three outputs, each in its own format. A document's first two ids tell its source and its number."""
    folder, generator = tmp_path_factory.mktemp("sources"), random.Random(0)
    words = [gpt2.decode([id]) for id in range(1000, 9000)]
    words = [word for word in words if word[0] == " " and word[1:].isalpha()]
    settings = [
        {"shard_size": 5000},
        {"format": "llmc", "dtype": "uint32"},
        {"format": "olmo", "shard_size": 50},
    ]
    for name, count, options in zip("abc", (2000, 1000, 100), settings, strict=True):
        texts = [
            name + word + "".join(generator.choices(words, k=generator.randrange(60)))
            for word in words[:count]
        ]
        (folder / f"{name}.jsonl").write_bytes(json_lines(texts))
        write_shards(Corpus(folder / f"{name}.jsonl"), gpt2, folder / name, **options)
    return [folder / name for name in "abc"]


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr(stream, "_STRETCH", 5000)
    monkeypatch.setattr(copying, "_WINDOW", 3000)
    monkeypatch.setattr(lists, "_BLOCK", 100)
    monkeypatch.setattr(order, "_SMALLEST_UNIT", 700)


def originals(sources):
    return [ids for source in sources for ids in documents(source)]


@pytest.mark.parametrize("format", FORMATS)
def test_by_default_every_document_comes_once_in_a_new_order(format, sources, tmp_path):
    mix_shards(sources, tmp_path, format=format, shard_size=7000)
    mixed = documents(tmp_path / "train")
    assert sorted(mixed) == sorted(originals(sources))
    places = {tuple(ids[:2]): place for place, ids in enumerate(originals(sources))}
    assert abs(np.corrcoef([places[tuple(ids[:2])] for ids in mixed], range(len(mixed)))[0, 1]) < 0.06
    *full, last = [shard.tokens for shard in check_shards(tmp_path / "train").shards]
    assert 0 < last <= 7000
    if format in ("bin", "llmc"):
        assert set(full) == {7000}
    else:
        assert 7000 - 63 < min(full) <= max(full) <= 7000


@pytest.mark.parametrize("format", ["megatron", "datatrove", "olmo"])
@pytest.mark.parametrize("size", [{"shard_size": 40}, {"shard_size": 9000}, {"shards": 7}])
def test_a_reader_of_documents_finds_only_whole_ones(format, size, sources, tmp_path):
    tokens = 601 if size == {"shard_size": 40} else 30_001
    manifests = mix_shards(sources, tmp_path, format=format, tokens=tokens, validation_tokens=101, **size)
    whole, shards = set(map(tuple, originals(sources))), manifests["train"].shards
    for split, manifest in manifests.items():
        assert not any(shard.continues for shard in manifest.shards)
        assert whole >= set(map(tuple, documents(tmp_path / split)))
    assert tokens - 63 < manifests["train"].tokens <= tokens
    if "shards" in size:
        assert len(shards) == 7 and np.ptp([shard.tokens for shard in shards]) < 2 * 63
    else:
        assert all(shard.tokens <= size["shard_size"] or shard.documents == 1 for shard in shards)


def test_documents_too_long_for_the_weights_or_the_shards(tmp_path):
    books = [store([[number] * 200_000] * 2, tmp_path / str(number)) for number in range(2)]
    with pytest.raises(Error, match=r"0 would give 100.0% of 100,000 tokens, not 50.0%.* raise tokens"):
        mix_shards(books, tmp_path / "mix", weights=[1, 1], tokens=100_000)
    with pytest.raises(Error, match="too long to fill 5 shards"):
        mix_shards(books, tmp_path / "mix", format="megatron", shards=5)
    assert not (tmp_path / "mix").exists()


def test_chats_are_written_as_bin_and_keep_to_one_template(gpt2, tmp_path):
    def kept_template(mix):
        config = tmp_path / mix / "train/kept-tokenizer/tokenizer_config.json"
        return json.loads(config.read_bytes())["chat_template"]

    text = tmp_path / "text"
    write_shards(["Rye.", "Oats."], gpt2, text, format="megatron")
    records = [{"messages": [user(f"{number}?"), assistant("Yes.")]} for number in range(5)]
    templates = {"a": PLAIN_CHAT, "b": "> " + PLAIN_CHAT, "like-a": PLAIN_CHAT}
    for count, (name, template) in enumerate(templates.items(), 3):
        corpus = Corpus(write_records(tmp_path / f"{name}.jsonl", records[:count]))
        write_shards(corpus, gpt2, tmp_path / name, chat=True, chat_template=template)
    assert mix_shards([text, tmp_path / "a"], tmp_path / "mix")["train"].format == "bin"
    with pytest.raises(Error, match="ignores masks"):
        mix_shards([text, tmp_path / "a"], tmp_path / "no", format="megatron")
    pack_shards(tmp_path / "mix/train", tmp_path / "rows", length=64)
    for name in ("a", "mix/train", "rows"):
        with pytest.raises(Error, match="not known to share a template.*mix_templates=True"):
            mix_shards([tmp_path / name, tmp_path / "b"], tmp_path / "no")
    mix_shards([tmp_path / "rows", tmp_path / "like-a"], tmp_path / "same")
    assert kept_template("same") == PLAIN_CHAT

    mix_shards([text, tmp_path / "b", tmp_path / "a"], tmp_path / "both", mix_templates=True)
    assert kept_template("both") == templates["b"]
    mix_shards([tmp_path / "both/train"], tmp_path / "both-again")
    with pytest.raises(Error, match="share a template"):
        mix_shards([tmp_path / "both-again/train", tmp_path / "like-a"], tmp_path / "no")


def test_weights_count_tokens_and_hold_all_the_way_through(sources, tmp_path):
    manifest = mix_shards(sources, tmp_path, weights=[1, 3, 0], tokens=40_000, shards=7)["train"]
    mixed = documents(tmp_path / "train")
    owners = np.array([ids[0] - 64 for ids in mixed for _ in ids])
    assert len(owners) == 40_000 and tuple(np.bincount(owners, minlength=3)) == manifest.input_tokens
    assert np.allclose(manifest.input_tokens, [10_000, 30_000, 0], atol=63)
    assert np.allclose(owners.reshape(4, -1).mean(axis=1), 0.75, atol=0.02)
    assert sorted(shard.tokens for shard in manifest.shards) == [5714] * 5 + [5715] * 2


def test_weights_alone_repeat_nothing(sources, tmp_path):
    manifest = mix_shards(sources, tmp_path, weights=[1, 1, 1])["train"]
    assert manifest.tokens == 3 * open_shards(sources[2]).manifest.tokens
    assert max(Counter(tuple(ids[:2]) for ids in documents(tmp_path / "train")).values()) == 1


def test_a_small_source_is_repeated_evenly_and_that_is_said(sources, tmp_path, caplog):
    mix_shards(sources, tmp_path, weights=[1, 0, 1], tokens=22_000)
    counts = Counter(tuple(ids[:2]) for ids in documents(tmp_path / "train") if ids[0] == 66)
    assert len(counts) == 100 and set(counts.values()) == {3, 4}
    assert "c is repeated" in caplog.text


@pytest.mark.parametrize("held", [1, 2, 777, 9001])
@pytest.mark.parametrize("options", [{}, {"weights": [5, 4, 1], "tokens": 150_000}])
def test_validation_has_whole_documents_and_shares_no_document_with_training(
    held, options, sources, tmp_path
):
    mix_shards(sources, tmp_path, validation_tokens=held, seed=held, **options)
    train, validation = documents(tmp_path / "train"), documents(tmp_path / "validation")
    assert sum(map(len, validation[:-1])) < held <= check_shards(tmp_path / "validation").tokens
    assert not {tuple(ids[:2]) for ids in train} & {tuple(ids[:2]) for ids in validation}
    whole = set(map(tuple, originals(sources)))
    assert whole >= set(map(tuple, chain(train[:-1], validation)))
    if not options:
        assert len(train) + len(validation) == len(whole)


def test_the_seed_decides_the_bytes(sources, tmp_path):
    for name, seed in [("one", 1), ("same", 1), ("other", 2)]:
        mix_shards(sources, tmp_path / name, seed=seed, validation_tokens=500)
    assert contents(tmp_path / "one") == contents(tmp_path / "same")
    assert documents(tmp_path / "one/train") != documents(tmp_path / "other/train")


@pytest.mark.parametrize("size", ["shard_size", "shards"])
def test_numbers_may_be_numpys(size, sources, tmp_path):
    options = {"seed": 3, "tokens": 9000, "validation_tokens": 500, size: 4000 if size == "shard_size" else 2}
    mix_shards(sources, tmp_path / "plain", **options)
    mix_shards(sources, tmp_path / "numpy", **{name: np.int64(value) for name, value in options.items()})
    assert contents(tmp_path / "plain") == contents(tmp_path / "numpy")


def test_documents_longer_than_a_stretch(gpt2, sample_text, tmp_path):
    texts = [sample_text[:90_000], "short", sample_text[90_000:150_000]]
    (tmp_path / "a.jsonl").write_bytes(json_lines(texts))
    write_shards(Corpus(tmp_path / "a.jsonl"), gpt2, tmp_path / "a", shard_size=3000)
    mix_shards([tmp_path / "a"], tmp_path / "mix", shards=4)
    assert sorted(documents(tmp_path / "mix/train")) == sorted(documents(tmp_path / "a"))


def test_another_mix_is_replaced_only_when_asked_and_then_wholly(sources, tmp_path):
    mix_shards(sources, tmp_path, validation_tokens=500, shards=3)
    before = contents(tmp_path)
    with pytest.raises(Error, match="another job"):
        mix_shards(sources, tmp_path)
    assert contents(tmp_path) == before
    mix_shards(sources, tmp_path, overwrite=True)
    assert list(contents(tmp_path)) == [
        "train/kept-tokenizer/tokenizer.json",
        "train/kept-tokenizer/tokenizer_config.json",
        "train/manifest.json",
        "train/train-00000.bin",
        "train/train-00000.ends",
        "train/train-00000.origins",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2]}, "one weight for each source"),
        ({"weights": [1, -1, 1]}, "not negative"),
        ({"weights": [1, float("nan"), 1]}, "not negative"),
        ({"weights": [0, 0, 0]}, "not all zero"),
        ({"validation_tokens": 10**6}, "which has only"),
        ({"tokens": 0}, "must be positive"),
        ({"tokens": 5, "shards": 6}, "cannot fill"),
        ({"tokens": 10**9, "shard_size": 5}, "at most 100,000 shards"),
        ({"shards": 2, "shard_size": 9}, "not both"),
    ],
)
def test_bad_settings(options, message, sources, tmp_path):
    with pytest.raises(Error, match=message):
        mix_shards(sources, tmp_path / "out", **options)
    assert not contents(tmp_path / "out")


def test_sources_that_do_not_go_together(sources, corpus, gpt2, cl100k, tmp_path):
    write_shards(corpus, cl100k, tmp_path / "wide")
    write_shards(corpus, gpt2, tmp_path / "bare", eot="none")
    write_shards(corpus, gpt2, tmp_path / "damaged")
    path = open_shards(tmp_path / "damaged").path(0)
    path.write_bytes(path.read_bytes()[::-1])
    others = {
        "wide": "different tokenizers",
        "bare": "different eot",
        "damaged": "checksum",
        sources[0]: "the same",
    }
    for other, message in others.items():
        with pytest.raises(Error, match=message):
            mix_shards([sources[0], tmp_path / other], tmp_path / "out")
