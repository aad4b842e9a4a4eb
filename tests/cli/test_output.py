"""Whatever a user named or wrote stays text, in every command."""

import json

import pytest

from bytemill.cli.output import note, result, result_json

NAME = "é\x1b[2J\x9b\u202e\nerror: x"
SPELLED = "é\\x1b[2J\\x9b\\u202e\\nerror: x"


def test_results_and_notes_spell_out_controls_and_line_breaks(capsys):
    result(NAME, "next")
    note(f"{NAME}\n  next")
    assert capsys.readouterr() == (f"{SPELLED}\nnext\n", f"{SPELLED}\n  next\n")


@pytest.mark.parametrize("indent", [None, 2])
def test_json_keeps_its_value(capsys, indent):
    result_json(value := {NAME: ["\x7f\U000e0001\udc80"]}, indent)
    printed = capsys.readouterr().out
    assert json.loads(printed) == value and printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "arguments",
    [
        [NAME],
        [f"--{NAME}"],
        ["show", f"--{NAME}"],
        ["show", "a", NAME],
        ["show", "--row", NAME],
        ["--", f"--{NAME}"],
    ],
)
def test_usage_errors(in_process, arguments):
    printed = in_process(*arguments, fails=True).err
    assert "Error: " in printed and "\nerror: x" not in printed and printed.replace("\n", "").isprintable()


def test_every_command_that_repeats_a_name(in_process, tmp_path):
    (tmp_path / f"{NAME}.txt").write_text(f"the mill {NAME} " * 9)
    corpus, tokenizer, shards = f"{NAME}.txt", f"{NAME}-tokenizer", f"{NAME}-shards"
    for arguments in (
        ["tally", corpus, "-o", f"{NAME}.arrow"],
        ["train", corpus, "-o", tokenizer, "--vocab-size", 262, "--special", "<s>", "--eos", "<s>"],
        ["encode", corpus, "-t", tokenizer, "-o", shards],
        ["check", shards],
        ["mix", shards, "-o", f"{NAME}-mix"],
        ["pack", shards, "-o", f"{NAME}-rows", "--length", 64],
        ["info", shards],
        ["show", "-t", tokenizer, "--ids", NAME],
        ["compare", tokenizer, "--corpus", corpus, "--json", f"{NAME}.json"],
        ["chunk", corpus, "-t", tokenizer, "--max-tokens", 20, "-o", f"{NAME}.jsonl"],
        ["decode", shards, "--document", 0, "-o", f"{NAME}.out"],
    ):
        printed = "".join(in_process(*arguments))
        assert "\nerror: x" not in printed and "".join(printed.split()).isprintable(), arguments


def test_an_option_takes_one_value(in_process, vocabularies):
    gpt2 = ["-t", vocabularies / "gpt2.json"]
    assert in_process("show", *gpt2, *gpt2, "Hello").out == "Hello|\n15496\n"
    refused = in_process("show", *gpt2, "--tokenizer", "other", "Hello", fails=True)
    assert "--tokenizer takes one value, but is given 2" in refused.err
