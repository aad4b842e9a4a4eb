"""From a file of chats to packed rows, by the commands."""

import json

import pytest

from bytemill.shards import open_rows
from tests.shards.helpers import PLAIN_CHAT, write_records


@pytest.fixture
def options(vocabularies, tmp_path):
    (tmp_path / "template.jinja").write_bytes(b"\xef\xbb\xbf" + PLAIN_CHAT.replace("\n", "\r\n").encode())
    records = [
        {"prompt": "Grain?", "completion": "rye"},
        {"prompt": "Hi", "completion": "a b c d e f g h i j k l"},
    ]
    write_records(tmp_path / "chats.jsonl", records)
    return "-t", vocabularies / "gpt2.json", "--chat", "--chat-template", "template.jinja"


def test_encode_pack_and_show(command, options, tmp_path):
    def run(*arguments, **more):
        return command(*arguments, cwd=tmp_path, **more)

    assert (
        "2 documents, 34 tokens, 1 shard (bin, uint16, with masks)"
        in run("encode", "chats.jsonl", "-o", "tokens", *options).stdout
    )
    packed = run("pack", "tokens", "-o", "rows", "--length", 16, "--parquet")
    assert "1 row of 16, 25.00% padding" in packed.stdout and "no whole turn fits" in packed.stderr
    run("pack", "tokens", "-o", "rows", "--length", 21, "--overwrite")
    assert len(open_rows(tmp_path / "rows")) == 2

    shown = "user|:| Grain|?|<|endoftext|>|\\n|\nass|istant|:|⟦ rye|<|endoftext|>⟧\\n|\n"
    assert run("show", "chats.jsonl", *options).stdout.startswith(shown)
    assert run("show", "tokens", "--document", 0).stdout.startswith(shown)
    listed = [run("show", "rows", "--row", row, "--ids", *options[:2]).stdout for row in (0, 1)]
    assert "".join(listed).count("47553\t' rye'\ttrained\n") == 1
    assert "the last is --row 1" in run("show", "rows", "--row", 2, *options[:2], fails=True).stderr


def test_show_takes_the_field_of_the_messages(command, options, tmp_path):
    chosen = [{"role": "user", "content": "Grain?"}, {"role": "assistant", "content": "oats"}]
    write_records(tmp_path / "pairs.jsonl", [{"chosen": chosen}])
    assert "⟦ oats|" in command("show", "pairs.jsonl", "--field", "chosen", *options, cwd=tmp_path).stdout
    assert "name a tokenizer" in command("show", "pairs.jsonl", "--chat", cwd=tmp_path, fails=True).stderr


def test_count(command, options, tmp_path):
    counted = json.loads(command("count", "chats.jsonl", "--json", *options, cwd=tmp_path).stdout)
    assert counted == {"documents": 2, "tokens": 34, "trained_tokens": 15, "skipped": 0}
    assert command("count", "chats.jsonl", *options[:2], cwd=tmp_path).stdout == "20\n"


def test_chats_without_the_flag_are_refused(command, options, tmp_path):
    result = command("encode", "chats.jsonl", "-o", "tokens", *options[:2], cwd=tmp_path, fails=True)
    assert "line 1: " in result.stderr and "--chat" in result.stderr


@pytest.mark.parametrize("arguments", [["encode", "-o", "tokens"], ["count"], ["show"]])
def test_a_loss_is_refused_or_allowed_by_every_command(in_process, options, tmp_path, arguments):
    write_records(tmp_path / "in.jsonl", [{"q": "Grain?", "why": "Hardy.", "a": "rye"}])
    line = [*arguments, "in.jsonl", "--field", "prompt=q,reasoning=why,completion=a", *options]
    refusal = in_process(*line, fails=True).err
    assert (
        "line 1: the chat template leaves out the reasoning" in refusal
        and "--allow-loss reasoning" in refusal
    )
    printed = in_process(*line, "--allow-loss", "tools,reasoning", "--each-turn").err
    assert "lost 1 part of the kind 'reasoning', as --allow-loss allows" in printed
    assert "needs --chat" in in_process(*arguments, "in.jsonl", *options[:2], "--each-turn", fails=True).err
