"""Decontamination stops at an item that the shards could not show, rather than miss it."""

import pytest

import bytemill
from bytemill.shards import mix_shards, write_shards

ITEM = "the mill turns slowly and the miller sleeps in the sun"


def test_an_item_with_unknown_letters_is_refused(vocabularies, tmp_path):
    t5 = bytemill.load(vocabularies / "models/t5-small")
    write_shards([f"{ITEM} {{}}", f"水车 {ITEM}", "rye"], t5, tmp_path / "tokens")
    with pytest.raises(bytemill.Error, match="could miss item 1 of the texts.*水车"):
        mix_shards([tmp_path / "tokens"], tmp_path / "mix", decontaminate=[ITEM, f"水车 {ITEM}"])
    # T5 has no token for a brace either, but punctuation takes no part in a match.
    mixed = mix_shards([tmp_path / "tokens"], tmp_path / "mix", decontaminate=[f"{ITEM} {{}}"])
    assert mixed["train"].documents == 1
