import json
import sys

import pytest

import bytemill
from bytemill.shards import write_shards

TEXTS = ["the mill turns", "the \x9b2J miller \u202e sleeps\n", "rye"]


def trained(texts, size=270):
    return bytemill.train(texts, size, special_tokens=["<s>"], eos="<s>")


@pytest.fixture(autouse=True)
def shards(tmp_path):
    trained(TEXTS).save(tmp_path / "own")
    write_shards(TEXTS, bytemill.load(tmp_path / "own"), tmp_path / "shards")


def test_chosen_documents(in_process):
    printed = in_process("decode", "shards", "--document", "2,0:1", "--skip-special")
    assert printed.out == "rye\nthe mill turns\n" and printed.err.startswith("document 2, ")
    assert in_process("decode", "shards", "--sample", 9).out == "".join(f"{text}<s>\n" for text in TEXTS)
    assert "from 0 to 2" in in_process("decode", "shards", "--document", 3, fails=True).err
    assert "need one folder" in in_process("decode", 1, "-t", "own", "--sample", 1, fails=True).err


def test_errors_name_the_file_once(in_process, tmp_path):
    for text in ("1 9999", "1 x"):
        (tmp_path / "ids.txt").write_text(text)
        assert in_process("decode", "ids.txt", "-t", "own", fails=True).err.count("ids.txt") == 1
    assert in_process("decode", "absent.txt", "-t", "own", fails=True).err.count("absent.txt") == 1


@pytest.mark.parametrize("command", [["decode", "--document", 0], ["show", "--document", 0]])
def test_another_tokenizer_is_refused(in_process, tmp_path, command):
    trained(["a quite different kind of text"]).save(tmp_path / "other")
    refused = in_process(*command, "shards", "-t", "other", fails=True)
    assert not refused.out and "written with another tokenizer" in refused.err
    assert in_process(*command, "shards", "-t", "other", "--any-tokenizer").out


def test_one_that_spells_the_same_is_not(in_process, tmp_path, capsys):
    bytemill.train(["oats and oats"], 272, extend=tmp_path / "own").save(tmp_path / "extended")
    capsys.readouterr()  # the report of the new tokens
    assert in_process("decode", "shards", "-t", "extended", "--skip-special") == ("".join(TEXTS), "")


def test_shards_that_keep_no_tokenizer_need_their_own(in_process, tmp_path):
    manifest = tmp_path / "shards/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"tokenizer": None}))
    trained(TEXTS, 271).save(tmp_path / "other")
    assert "name that one" in in_process("decode", "shards", "-t", "other", fails=True).err
    assert in_process("decode", "shards", "-t", "own", "--skip-special").out == "".join(TEXTS)


def test_a_terminal_gets_controls_spelled_out(in_process, monkeypatch):
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True)
    assert "the \\x9b2J miller \\u202e sleeps\n" in in_process("decode", "shards").out
