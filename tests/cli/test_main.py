import os
import subprocess
import sys

import pytest

import bytemill
from bytemill.cli import COMMANDS


def test_help_lists_every_command(command):
    listed = [line.split()[0] for line in command("--help").stdout.split("Commands:\n")[1].splitlines()]
    assert listed == list(COMMANDS)


def test_unknown_command(command):
    assert "No such command" in command("tokenise", fails=True).stderr


@pytest.mark.parametrize("name", ["missing.json", "\x1b[2Jmissing.json"])
def test_a_mistake_is_one_plain_message(command, tmp_path, name):
    result = command("show", "-t", tmp_path / name, "text", fails=True)
    assert result.stdout == ""
    [message] = result.stderr.splitlines()
    assert message.startswith("error: ") and "missing.json" in message and message.isprintable()


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_the_work_is_saved_though_nobody_reads(tmp_path, unbuffered):
    """As in `bytemill train ... 2>&1 | head -1`."""
    (tmp_path / "a.txt").write_text("the mill turns slowly")
    reader, writer = os.pipe()
    os.close(reader)
    line = "-m bytemill train a.txt -o out --vocab-size 260 --vocab-size 0.27k".split()  # noqa: SIM905
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    result = subprocess.run(
        [sys.executable, *line], stdout=writer, stderr=writer, cwd=tmp_path, env=environment
    )
    os.close(writer)
    assert result.returncode == 0
    assert [bytemill.load(tmp_path / f"out/{size}").vocab_size for size in (260, 270)] == [260, 270]


def test_what_is_written_only_to_a_disk_refuses_a_url(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in (
        ["train", "-", "--vocab-size", 300, "-o", "memory://a/b"],
        ["convert", "./absent", "-o", "memory://a/b.json"],
        ["chunk", "-", "-t", "./absent", "--max-tokens", 9, "-o", "memory://a/b.jsonl"],
    ):
        assert "cannot be a URL (memory://)" in command(*arguments, input="a b", fails=True).stderr
    with pytest.raises(bytemill.Error, match="cannot be a URL"):
        bytemill.train(["ab"], 257).save("memory://a/b")
    assert not list(tmp_path.iterdir())
