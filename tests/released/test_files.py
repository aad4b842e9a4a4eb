"""What a release stored still opens, and what it left unfinished is resumed. make.py made the files."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

import bytemill
from bytemill import shards
from bytemill.compat import tiktoken
from tests.released import make
from tests.released.make import END, TEXT
from tests.training.helpers import pieces_of

RELEASES = [path.parent for path in Path(__file__).parent.glob("*/corpus.txt")]


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda folder: folder.name)
def in_a_copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))


@pytest.fixture
def tokenizer(in_a_copy):
    return bytemill.load("tokenizer")


@pytest.fixture
def ids(in_a_copy):
    """Those of TEXT, by the reference."""
    import tokenizers

    return tokenizers.Tokenizer.from_file("tokenizer/tokenizer.json").encode(TEXT).ids


def stamps(folder, pattern):
    """They change if a file is written again."""
    found = {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path(folder).glob(pattern)}
    assert found
    return found


def texts(opened, tokenizer):
    return [tokenizer.decode(document).removesuffix(END) for document in opened]


def unpickled(name):
    return pickle.loads(Path(f"pickles/{name}.pickle").read_bytes())


def test_tallies(tokenizer):
    tally = bytemill.Tally("tally.arrow")
    assert dict(tally.items()) == {piece: count / 2 for piece, count in pieces_of(make.documents()).items()}
    assert bytemill.train(tally, 300).spec.model == tokenizer.spec.model
    extended = bytemill.train(bytemill.Tally("tally-to-extend.arrow"), 305, extend=tokenizer)
    assert extended.spec == bytemill.train(make.documents(), 305, extend=tokenizer).spec


def test_a_checkpoint_is_resumed(tokenizer):
    before = stamps("checkpoint", "unit-*")
    resumed = bytemill.train(make.open_corpus(), 300, checkpoint="checkpoint", **make.CHECKPOINT)
    assert resumed.spec.model == tokenizer.spec.model
    assert before.items() < stamps("checkpoint", "unit-*").items()


@pytest.mark.parametrize("folder", ["finished", "unfinished"])
def test_shards_are_not_written_again(tokenizer, folder):
    before = stamps(folder, "shard-*")
    shards.write_shards(make.open_corpus(), tokenizer, folder, **make.SHARDS)
    assert before.items() <= stamps(folder, "shard-*").items()
    shards.check_shards(folder, tokenizer=tokenizer)
    assert texts(shards.open_shards(folder), tokenizer) == make.documents()


def test_a_mix_opens_and_its_command_gives_it_again(tokenizer):
    """Another job's folder would be refused, so this also shows that the sources have the same keys."""
    assert sorted(texts(shards.open_shards("mixed/train"), tokenizer)) == sorted(make.documents())
    before = Path("mixed/train/train-00000.bin").read_bytes()
    make.mix("mixed")
    assert Path("mixed/train/train-00000.bin").read_bytes() == before


def test_a_comparison_has_every_stored_field_with_the_same_value(tokenizer):
    def with_fields_of(old, new):
        return {name: with_fields_of(old[name], new[name]) for name in old} if isinstance(old, dict) else new

    stored, now = (
        json.loads(Path("comparison.json").read_bytes()),
        json.loads(make.compare(tokenizer).to_json()),
    )
    assert (stored.pop("version"), now["version"]) == (1, 2)
    assert with_fields_of(stored, now) == stored


def test_a_pickled_tokenizer(tokenizer, ids):
    old = unpickled("tokenizer")
    assert (old.encode_list(TEXT), old.decode(ids), old.eos_id) == (ids, TEXT, 299)
    shards.check_shards("finished", tokenizer=old)
    old.save("saved")
    assert bytemill.load("saved").encode_list(TEXT) == ids


def test_pickled_drop_ins(ids):
    assert unpickled("tokenizers").encode(TEXT).ids == ids
    assert unpickled("transformers")(TEXT)["input_ids"] == ids
    assert unpickled("rustbpe").encode(TEXT) == ids
    assert unpickled("tiktoken").encode(TEXT + END, allowed_special="all") == [*ids, 299]
    assert unpickled("tiktoken-by-name") is tiktoken.get_encoding("r50k_base")
