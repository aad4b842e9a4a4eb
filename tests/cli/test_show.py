import re

import pytest


@pytest.fixture
def show(command, vocabularies):
    return lambda *arguments, **options: command(
        "show", "-t", vocabularies / "gpt2.json", *arguments, **options
    )


def test_tokens_and_ids(show):
    result = show("Hello, world")
    assert result.stdout == "Hello|,| world|\n15496 11 995\n"
    assert result.stderr == "3 tokens, 12 bytes\n"


def test_each_token_has_its_own_colour_and_the_text_none(show):
    line = show("--color", input="a\x1b[31m b").stdout.splitlines()[0]
    tokens = re.findall(r"\x1b\[([\d;]+)m([^\x1b]*)\x1b\[0m", line)
    assert "".join(text for _, text in tokens) == "a\\x1b[31m b"
    assert line.count("\x1b") == 2 * len(tokens)
    assert all(left[0] != right[0] for left, right in zip(tokens, tokens[1:], strict=False))


def test_tokens_that_share_a_character_are_listed_together(show):
    assert show("--ids", "a🙂\n").stdout == "64\t'a'\n8582 25081\t'🙂'\n198\t'\\n'\n"


def test_special_tokens_are_text_unless_allowed(show):
    assert "50256" not in show("<|endoftext|>").stdout
    assert show("<|endoftext|>", "--allow-special").stdout == "<|endoftext|>|\n50256\n"


def test_invalid_utf8_is_refused(show):
    assert b"UTF-8 at byte 2" in show(input=b"ab\xff", encoding=None, fails=True).stderr
