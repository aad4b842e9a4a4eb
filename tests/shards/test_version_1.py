"""What version 1 wrote stays readable. Never write tests/shards/version-1 again."""

from pathlib import Path

import pytest

from bytemill.shards import check_shards, mix_shards
from tests.shards.helpers import EOT, FORMATS, documents

STORED = Path(__file__).with_name("version-1")
TEXTS = ["Hello, world", "", "One document that is longer than a shard of eight tokens.", "é語"]


@pytest.mark.parametrize("format", FORMATS)
def test_stored_shards_open_and_know_their_tokenizer(format, gpt2, reference):
    manifest = check_shards(STORED / format, gpt2)
    assert (manifest.version, manifest.format, manifest.skipped) == (1, format, 1)
    assert documents(STORED / format) == [[*ids, EOT] for ids in reference(TEXTS)]


def test_a_stored_mix_opens_and_its_seed_still_gives_it(tmp_path):
    mix_shards([STORED / "bin", STORED / "olmo"], tmp_path, weights=[2, 1], tokens=70, seed=1)
    assert check_shards(STORED / "mix").input_tokens == check_shards(tmp_path / "train").input_tokens
    assert documents(STORED / "mix") == documents(tmp_path / "train")
