"""What version 2 wrote stays readable. Never write tests/shards/version-2 again."""

from pathlib import Path

from bytemill.shards import check_shards, open_rows, pack_shards
from tests.chats.helpers import assistant, user
from tests.shards.helpers import PLAIN_CHAT, documents, masked_documents

STORED = Path(__file__).with_name("version-2")
CHATS = [("Grain?", "rye"), ("Hi", "Hello, world"), ("é", "語")]


def test_stored_chats_open_with_their_masks(gpt2):
    assert check_shards(STORED / "chats", gpt2).version == 2
    pairs = [gpt2.encode_chat([user(a), assistant(b)], template=PLAIN_CHAT) for a, b in CHATS]
    assert masked_documents(STORED / "chats") == [(ids.tolist(), mask.tolist()) for ids, mask in pairs]


def test_stored_rows_open_and_their_seed_still_gives_them(tmp_path):
    assert (
        pack_shards(STORED / "chats", tmp_path, length=26, seed=1).packing
        == check_shards(STORED / "rows").packing
    )
    stored, new = (
        [row["labels"].tolist() for row in open_rows(folder)] for folder in (STORED / "rows", tmp_path)
    )
    assert len(stored) == 2 and stored == new


def test_shards_of_version_1_can_be_packed(tmp_path):
    source = STORED.with_name("version-1") / "megatron"
    pack_shards(source, tmp_path, length=32)
    assert sorted(documents(tmp_path)) == sorted(documents(source))
