"""What e980d4c was the first release to store: origins, the kept tokenizer, appends, packed chats."""

import shutil
from pathlib import Path

import pytest

import bytemill
from bytemill import shards
from tests.released import make
from tests.released.make import END, TEXT
from tests.released.test_files import stamps, texts, unpickled


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "e980d4c", tmp_path / "release"))


@pytest.mark.parametrize(
    "folder", ["finished", "appended", "chats", "packed", "held-out/train", "held-out/validation"]
)
def test_a_folder_checks_and_keeps_its_tokenizer(folder):
    shards.check_shards(folder, tokenizer=bytemill.load("tokenizer"))
    assert shards.open_shards(folder).tokenizer.encode_list(TEXT) == bytemill.load("tokenizer").encode_list(
        TEXT
    )


def test_origins_lead_through_a_mix_to_their_records():
    records = {"corpus.txt": make.documents(), "more.txt": make.more_documents()}
    records["chats.jsonl"] = [END.join(f"{m['role']}: {m['content']}" for m in chat) for chat in make.chats()]
    seen = set()
    for split in ("train", "validation"):
        opened = shards.open_shards(f"held-out/{split}")
        for number, text in enumerate(texts(opened, opened.tokenizer)):
            file, record = opened.origin(number)
            assert records[file][record] == text
            seen.add((file, record))
    assert len(seen) == sum(map(len, records.values()))


def test_an_appended_folder_takes_one_more_file():
    tokenizer, before = bytemill.load("tokenizer"), stamps("appended", "shard-*")
    Path("last.txt").write_text("The last.")
    corpus = make.open_corpus("corpus.txt", "more.txt", "last.txt")
    shards.write_shards(corpus, tokenizer, "appended", append=True, **make.SHARDS)
    assert before.items() < stamps("appended", "shard-*").items()
    opened = shards.open_shards("appended")
    assert texts(opened, tokenizer) == [*make.documents(), *make.more_documents(), "The last."]
    assert opened.origin(-2) == ("more.txt", 4) and opened.origin(-1) == ("last.txt", 0)


@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 2}])
def test_unfinished_chats_are_refused_and_left_as_they_are(ranks):
    def files():
        return {path: path.read_bytes() for path in Path("unfinished-chats").rglob("*") if path.is_file()}

    before, tokenizer = files(), bytemill.load("tokenizer")
    with pytest.raises(bytemill.Error, match="unfinished job .* an earlier bytemill"):
        make.write_chats(tokenizer, "unfinished-chats", **ranks, **make.SHARDS)
    assert files() == before and any(path.suffix == ".bin" for path in before)
    make.write_chats(tokenizer, "unfinished-chats", overwrite=True, **make.SHARDS)
    assert len(shards.open_shards("unfinished-chats")) == len(make.chats())


def test_packed_chats_train_on_their_answers():
    rows = shards.open_rows("packed")
    trained = "".join(rows.shards.tokenizer.decode(row["labels"][row["labels"] >= 0]) for row in rows)
    answers = [chat[1]["content"].strip() for chat in make.chats()]
    assert sorted(answer.strip() for answer in trained.split(END)[:-1]) == sorted(answers)


@pytest.mark.parametrize("name", ["wordpiece", "wordlevel", "unigram"])
def test_a_pickled_tokenizer_of_each_model(name):
    assert unpickled(name).encode_list(TEXT) == make.other_models()[name].encode(TEXT).ids


def test_pickled_tokenizers_that_were_trained_or_used():
    ids = bytemill.load("tokenizer").encode_list(TEXT)
    assert unpickled("trained").encode_list(TEXT) == ids
    assert unpickled("transformers-used")(TEXT)["input_ids"] == ids
