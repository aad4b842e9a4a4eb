"""What bytemill wrote into a corpus's folder is no part of the corpus, and nothing else is taken for it."""

import json
import shutil

import fsspec
import pyarrow as pa
import pytest
from pyarrow import feather

import bytemill
from bytemill import Corpus
from bytemill.corpus.selection.choosing import Reason
from bytemill.shards import mix_shards, pack_shards, write_shards
from bytemill.storage.listing import File
from tests.corpus.helpers import json_lines
from tests.shards.test_version_1 import STORED

TEXTS = [f"document {number}" for number in range(40)]


@pytest.fixture(scope="module")
def gpt2(vocabularies):
    return bytemill.load(vocabularies / "gpt2.json")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "w").mkdir()
    (tmp_path / "w/t.jsonl").write_bytes(json_lines(TEXTS))
    return tmp_path / "w"


def test_every_kind_of_output_is_left_out(folder, gpt2, tmp_path):
    for name in ("", "tokens"):
        assert write_shards(Corpus(folder), gpt2, folder / name).documents == 40
    write_shards(Corpus(folder), gpt2, folder / "begun", format="olmo", unit_size=200, rank=0, world_size=2)
    mix_shards([folder / "tokens"], folder / "mix", validation_tokens=10, format="datatrove")
    pack_shards(folder / "tokens", folder / "rows", length=8)
    shutil.copytree(STORED / "bin", folder / "released")
    for name in ("all.arrow", "counts", "counts.jsonl"):
        bytemill.tally(Corpus(folder), folder / name, checkpoint=folder / "checkpoint", unit_size=200)
    fsspec.filesystem("memory").put(str(folder), url := f"memory://{tmp_path.name}", recursive=True)
    fsspec.filesystem("memory").rm(f"{url}/counts.jsonl")
    for paths in (folder, f"{folder}/**", url, f"file://{folder}/[bmrt]*", [*folder.glob("t*")]):
        corpus = Corpus(paths)
        assert list(corpus) == TEXTS and set(map(corpus.why_left_out, corpus.left_out)) == {Reason.OWN_OUTPUT}
    assert len(Corpus([folder / "t.jsonl", f"{folder}/*/*.bin"]).files) == 1


def test_the_commands_say_so(folder, gpt2, command, vocabularies):
    write_shards(Corpus(folder), gpt2, folder / "tokens")
    for paths in ([folder], sorted(folder.iterdir())):
        result = command("count", *paths, "-t", vocabularies / "gpt2.json")
        assert result.stdout == "80\n" and "reading 1 JSON Lines file," in result.stderr
        assert "left out as bytemill's own output: " in result.stderr


def test_a_name_is_not_enough(folder, gpt2):
    write_shards(Corpus(folder), gpt2, folder)
    (folder / "x").mkdir()
    names = ["train-00000.jsonl", "kept-tokenizer/a.json", "checkpoint.json", "x/manifest.json"]
    for name in (*names, "x/shard-00000-00000.bin"):
        (folder / name).write_text(json.dumps({"text": "mine", "tokenizer_digest": "", "splitting": {}}))
    table = pa.table({"text": ["bytemill.tally"]})
    feather.write_feather(table, folder / "unit-0-00000.arrow", compression="uncompressed")
    assert sorted(Corpus(folder)) == sorted([*TEXTS, "bytemill.tally", *["mine"] * 5])


def test_a_named_file_is_read_and_so_is_a_folder_of_nothing_else(folder):
    bytemill.tally(["a"], folder / "tallies/a.arrow")
    assert len(Corpus([folder, folder / "tallies/a.arrow"]).files) == 2
    assert list(Corpus(folder / "tallies", field="piece")) == ["a"]


def test_a_folder_of_chunks_is_read_beside_its_card_and_other_paths(folder, in_process):
    in_process("chunk", folder, "-t", "r50k_base", "--max-tokens", 9, "-o", "chunks/c.jsonl")
    (folder.parent / "chunks/README.md").write_text("# Our chunks")
    assert list(Corpus("chunks")) == TEXTS
    assert list(Corpus(["chunks", folder])) == TEXTS * 2
    assert list(Corpus([folder, "*/*.jsonl"])) == list(Corpus(".", exclude="README.md")) == TEXTS


def test_many_files_are_listed_without_being_opened(folder, monkeypatch):
    bytemill.tally(["a"], folder / "counts")
    for number in range(200):
        (folder / f"{number}.jsonl").write_text("{}")
    opened, open_file = [], File.open
    monkeypatch.setattr(File, "open", lambda file: opened.append(file) or open_file(file))
    assert list(Corpus(folder).left_out) == opened and len(opened) == 1
