import pytest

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
