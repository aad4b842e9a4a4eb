"""A validation set that depends on nothing but each document's ids and the seed."""

import numpy as np
import pytest
import xxhash

from bytemill import Error
from bytemill.mixing import holdout
from bytemill.shards import mix_shards, write_shards
from tests.shards.helpers import documents


@pytest.mark.parametrize("seed", [0, 7])
def test_a_document_is_on_the_same_side_in_every_mix(seed, gpt2, texts, tmp_path, monkeypatch):
    monkeypatch.setattr(holdout, "_WINDOW", 150)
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
