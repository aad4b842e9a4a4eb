"""No document, nor any copy or part of one, is on both sides, and every token is accounted for."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import xxhash

from bytemill import Error
from bytemill.mixing import listing
from bytemill.shards import mix_shards, pack_shards, write_shards
from bytemill.shards.manifest import LeftOut
from tests.mixing.helpers import END, random_documents, store
from tests.shards.helpers import documents


@pytest.mark.parametrize("seed", [0, 7])
def test_a_document_is_on_the_same_side_in_every_mix(seed, gpt2, texts, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_HASHED_AT_ONCE", 150)
    a, b = tmp_path / "a", tmp_path / "b"
    write_shards(texts[:80], gpt2, a, shard_size=200)
    write_shards(texts[50:], gpt2, b, format="megatron", dtype="int32")

    def is_held(ids):
        return xxhash.xxh3_64_intdigest(np.array(ids, "<u4").tobytes(), seed) < 2**64 // 4

    for sources, options in [([a, b], {}), ([b, a], {"weights": [1, 9], "tokens": 40_000}), ([b], {})]:
        mix_shards(sources, tmp_path / "mix", holdout=0.25, seed=seed, overwrite=True, **options)
        everything = [ids for source in sources for ids in documents(source)]
        assert sorted(documents(tmp_path / "mix/validation")) == sorted(filter(is_held, everything))
        train = documents(tmp_path / "mix/train")
        assert not any(map(is_held, train[:-1]))  # the last may be cut short
        assert options or sorted(train) == sorted(ids for ids in everything if not is_held(ids))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": 0}, "between 0 and 1"),
        ({"holdout": 5}, "between 0 and 1"),
        ({"holdout": float("nan")}, "between 0 and 1"),
        ({"holdout": 1e-12}, "holds out no document"),
        ({"holdout": 0.1, "validation_tokens": 5}, "not both"),
    ],
)
def test_refusals(options, message, gpt2, tmp_path):
    write_shards(["a", "b"], gpt2, tmp_path / "ids")
    with pytest.raises(Error, match=message):
        mix_shards([tmp_path / "ids"], tmp_path / "mix", **options)
    assert not list(tmp_path.glob("mix/*"))


@pytest.mark.parametrize("options", [{}, {"weights": [1, 3], "tokens": 40_000}, {"format": "megatron"}])
def test_no_copy_of_a_validation_document_is_trained_on(options, tmp_path, caplog):
    texts = random_documents(300, 30)
    a, b = store(texts[:200] * 2, tmp_path / "a"), store(texts[100:], tmp_path / "b", dtype="uint32")
    manifests = mix_shards([a, b], tmp_path / "mix", validation_tokens=1000, **options)
    train, held = (
        Counter(map(tuple, documents(tmp_path / "mix" / name))) for name in ("train", "validation")
    )
    everything = Counter(map(tuple, documents(a) + documents(b)))
    assert not train & held and not held - everything
    copies = [ids for ids in (everything - held).elements() if ids in held]
    left_out = manifests["train"].left_out
    assert [each.input for each in left_out] == [0, 1] and caplog.text.count("copy of a validation") == 2
    assert sum(each.documents for each in left_out) == len(copies)
    assert sum(each.tokens for each in left_out) == sum(map(len, copies))
    if "tokens" not in options:
        assert train + held + Counter(copies) == everything


def test_a_long_validation_document_loses_no_token(tmp_path):
    source = store([[number] * 500 for number in range(4)], tmp_path / "a")
    manifests = mix_shards([source], tmp_path / "mix", validation_tokens=600)
    assert (manifests["validation"].tokens, manifests["train"].tokens) == (1002, 1002)
    assert manifests["train"].left_out is None


@pytest.mark.parametrize("options", [{"holdout": 0.3}, {"validation_tokens": 500}, {"format": "olmo"}])
def test_parts_of_documents_are_refused_however_they_came(options, tmp_path):
    source = store(random_documents(100, 60), tmp_path / "a")
    pack_shards(source, tmp_path / "rows", length=32)
    mix_shards([tmp_path / "rows"], tmp_path / "of-rows")
    mix_shards([source], tmp_path / "cut", tokens=1001)
    mix_shards([tmp_path / "cut/train"], tmp_path / "of-cut")
    pack_shards(tmp_path / "cut/train", tmp_path / "rows-of-cut", length=64)
    for name in ("rows", "of-rows/train", "of-cut/train", "rows-of-cut"):
        with pytest.raises(Error, match="may have cut documents of .* into parts"):
            mix_shards([tmp_path / name], tmp_path / "mix", **options)
    assert not (tmp_path / "mix").exists()


def test_a_pack_of_whole_documents_is_split_as_its_source_is(tmp_path):
    source = store(random_documents(100, 60), tmp_path / "a")
    pack_shards(source, tmp_path / "rows", length=64)
    mix_shards([tmp_path / "rows"], tmp_path / "again")
    for name in ("a", "again/train"):
        mix_shards([tmp_path / name], tmp_path / f"of-{name[:5]}", holdout=0.3)
    assert sorted(documents(tmp_path / "of-a/validation")) == sorted(
        documents(tmp_path / "of-again/validation")
    )


@pytest.mark.parametrize("options", [{"holdout": 0.3}, {"validation_tokens": 500}])
def test_an_earlier_mix_with_repeats_and_a_cut_document(options, tmp_path):
    source = store(random_documents(50, 60), tmp_path / "a")
    mix_shards([source], tmp_path / "first", tokens=5000)
    cut = documents(tmp_path / "first/train")[-1]
    manifests = mix_shards([tmp_path / "first/train"], tmp_path / "mix", **options)
    train, held = (set(map(tuple, documents(tmp_path / "mix" / name))) for name in ("train", "validation"))
    assert cut[-1] != END and not train & held and train | held == set(map(tuple, documents(source)))
    left_out = manifests["train"].left_out
    assert left_out[0] == LeftOut(0, "cut by an earlier mix", 1, len(cut))
    assert sum(each.tokens for each in (*manifests.values(), *left_out)) == 5000


def test_a_stored_holdout_is_given_again(tmp_path, monkeypatch):
    stored = Path(__file__).parents[1] / "released/e980d4c"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "release"))
    mix_shards(["appended", "chats"], "again", holdout=0.25, seed=1)
    for split in ("train", "validation"):
        assert documents(f"again/{split}") == documents(f"held-out/{split}")
