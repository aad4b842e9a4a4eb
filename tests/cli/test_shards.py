"""encode, check, mix and decode, as a user runs them."""

import gzip
import json
import os
import shutil
import sys

import numpy as np
import pytest
import tokenizers

import bytemill
from bytemill import Error
from bytemill.cli import decode
from bytemill.cli.compare import compare
from bytemill.cli.corpus_options import ReadingOptions
from bytemill.cli.shard_options import token_count
from bytemill.shards import open_shards, write_shards
from tests.corpus.helpers import json_lines
from tests.shards.helpers import contents


@pytest.fixture
def gpt2(command, vocabularies, tmp_path):
    """Runs a command with GPT-2, in the test's folder."""
    return lambda *arguments, **options: command(
        *arguments, "-t", vocabularies / "gpt2.json", cwd=tmp_path, **options
    )


def test_from_a_folder_to_a_mix_and_back(gpt2, command, vocabularies, sample_documents, tmp_path):
    texts = sample_documents[:30]
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.json.gz").write_bytes(gzip.compress(json_lines(texts[:20]) + b"{\n"))
    (tmp_path / "data/b.txt").write_bytes("\0\n".join(texts[20:]).encode())
    result = gpt2(
        "encode", "data", "-o", "out", "--separator", r"\0\n", "--on-error", "skip", "--unit-size", "9kB"
    )
    reference = tokenizers.Tokenizer.from_file(str(vocabularies / "gpt2.json"))
    expected = [id for encoding in reference.encode_batch(texts) for id in [*encoding.ids, 50256]]
    shards = sorted(tmp_path.glob("out/*.bin"))
    assert np.concatenate([np.fromfile(path, "<u2") for path in shards]).tolist() == expected
    assert (
        result.stdout == f"out: 30 documents, {len(expected):,} tokens, {len(shards)} shards (bin, uint16)\n"
    )
    assert "1 JSON Lines file (gzip), 1 text file" in result.stderr and "a.json.gz, line 21" in result.stderr

    whole = "".join(text + "<|endoftext|>" for text in texts).encode()
    assert gpt2("decode", "out", encoding=None).stdout == whole
    command("mix", "out", "-o", "mix", "--validation-tokens", "1k", "--format", "llmc", cwd=tmp_path)
    train, validation = gpt2("check", "mix").stdout.splitlines()
    assert train.endswith("(llmc, uint16): ok") and validation.startswith("mix/validation: ")

    shards[0].write_bytes(b"")
    assert "has 0 bytes" in gpt2("check", "out", fails=True).stderr
    (tmp_path / "out/manifest.json").unlink()
    assert whole.endswith(gpt2("decode", *shards[1:], encoding=None).stdout)


def test_encode_from_standard_input(gpt2, tmp_path):
    gpt2("encode", "-", "-o", "out", "--eot", "before", input="Hello, world")
    assert np.fromfile(tmp_path / "out/shard-00000-00000.bin", "<u2").tolist() == [50256, 15496, 11, 995]
    assert "--overwrite" in gpt2("encode", "-", "-o", "out", "--eot", "before", input="x", fails=True).stderr


def test_encode_says_if_it_cannot_tell_the_end_of_text(command, vocabularies, tmp_path):
    description = json.loads((vocabularies / "gpt2.json").read_bytes()) | {"added_tokens": []}
    del description["model"]["vocab"]["<|endoftext|>"]
    (tmp_path / "t.json").write_text(json.dumps(description))
    result = command("encode", "-", "-t", "t.json", "-o", "out", cwd=tmp_path, input="a", fails=True)
    assert "--eot-token" in result.stderr and not (tmp_path / "out").exists()


def test_decode_takes_ids_as_people_write_them(gpt2):
    assert gpt2("decode", 15496, "11,", 995).stdout == "Hello, world"
    assert (
        gpt2("decode", "--skip-special", input="\ufeff[15496, 11,\r\n995, 50256]\r\n").stdout
        == "Hello, world"
    )


@pytest.mark.parametrize(
    ("ids", "cause"), [("15496 50257", "50257"), ("1 -1", "-1"), ("1 x", "not a token id")]
)
def test_a_failed_decode_writes_nothing(gpt2, tmp_path, ids, cause):
    assert cause in gpt2("decode", "-o", "text", input=ids, fails=True).stderr
    assert not list(tmp_path.iterdir())


def test_decode_keeps_the_spaces_between_blocks_and_shards(command, vocabularies, tmp_path):
    """SentencePiece drops the space before a text's first word."""
    text, model = "word " * 1_100_000 + "end", vocabularies / "mistral-v1.model"
    (tmp_path / "a.txt").write_text(text)
    command("encode", "a.txt", "-t", model, "-o", "out", "--shard-size", "1080k", cwd=tmp_path)
    assert command("decode", "out", "-t", model, "--skip-special", cwd=tmp_path).stdout.split(
        " "
    ) == text.split(" ")


@pytest.mark.parametrize("name", ["gpt2.json", "mistral-v1.model"])
@pytest.mark.parametrize("skip_special", [False, True])
def test_decode_gives_the_text_of_each_document_by_itself(
    name, skip_special, vocabularies, tmp_path, monkeypatch
):
    texts = ["One word", "", " é語 " * 9, "a", "", "word " * 30, "The end"] * 3
    (tmp_path / "a.jsonl").write_bytes(json_lines(texts))
    tokenizer, out = bytemill.load(vocabularies / name), tmp_path / "out"
    monkeypatch.setattr("bytemill.shards.formats.BLOCK", 2)
    for eot, block in [("after", 1), ("none", 3), ("before", 7), ("none", 100)]:
        monkeypatch.setattr("bytemill.decoding.text._BLOCK", block)
        write_shards(
            bytemill.Corpus(tmp_path / "a.jsonl"), tokenizer, out, eot=eot, shard_size=20, overwrite=True
        )
        decode.decode(str(vocabularies / name), [str(out)], tmp_path / "text", skip_special)
        expected = [tokenizer.decode_bytes(ids, skip_special=skip_special) for ids in open_shards(out)]
        assert (tmp_path / "text").read_bytes() == b"".join(expected)


def test_decode_spells_out_escapes_on_a_terminal_only(vocabularies, tmp_path, monkeypatch):
    model, data = str(vocabularies / "gpt2.json"), "\x1b[2J\x9b\t語".encode()
    ids = [str(id) for id in bytemill.load(model).encode_list(data)]
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "w") as stdout:
        monkeypatch.setattr(sys, "stdout", stdout)
        decode.decode(model, ids)
        assert shown.readline().decode() == "\\x1b[2J\\x9b\t語\r\n"
    decode.decode(model, ids, tmp_path / "text")
    assert (tmp_path / "text").read_bytes() == data


def test_decode_and_compare_never_write_over_an_input(vocabularies, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("model")
    shutil.copy(vocabularies / "gpt2.json", "model/tokenizer.json")
    (tmp_path / "ids.txt").write_text("1 2 3")
    os.symlink("ids.txt", "link")
    write_shards(bytemill.Corpus("ids.txt"), bytemill.load("model"), "out")
    before = contents(tmp_path)
    for item, output in [
        ("ids.txt", "link"),
        ("1", "model/tokenizer.json"),
        ("out", "out/shard-00000-00000.bin"),
        ("out/shard-00000-00000.bin", "out/manifest.json"),
        ("out/manifest.json", "out/shard-00000-00000.ends"),
    ]:
        with pytest.raises(Error, match="would overwrite the input"):
            decode.decode("model", [item], tmp_path / output)
    for output in ("link", "model/tokenizer.json"):
        with pytest.raises(Error, match="would overwrite the input"):
            compare(["model"], ["ids.txt"], html=tmp_path / output, reading=ReadingOptions())
    with pytest.raises(Error, match="both name"):
        compare(["model"], ["ids.txt"], json=tmp_path / "a", html=tmp_path / "a", reading=ReadingOptions())
    assert contents(tmp_path) == before


def test_encode_names_the_tokenizer_as_nanotron_loads_it(command, vocabularies, tmp_path):
    (tmp_path / "model").mkdir()
    shutil.copy(vocabularies / "mistral-v1.model", tmp_path / "model/tokenizer.model")
    options = ["-t", "model/tokenizer.model", "-o", "out", "--format", "datatrove", "--eot", "both"]
    result = command("encode", "-", *options, cwd=tmp_path, input="a")
    assert "<s> (id 1) is before" in result.stderr and "</s> (id 2) is after" in result.stderr
    assert (tmp_path / "out/shard-00000-00000.ds.metadata").read_text().startswith(f"{tmp_path}/model|2\n")


def test_the_name_for_nanotron_can_be_loaded_and_an_append_keeps_it(command, vocabularies, tmp_path):
    def names(*more):
        options = ["-t", vocabularies / "gpt2.json", "-o", "out", "--format", "datatrove", *more]
        command("encode", "-", *options, cwd=tmp_path, input="a")
        return [path.read_text().partition("|")[0] for path in tmp_path.glob("out/*.metadata")]

    assert names() == [str(tmp_path / "out/kept-tokenizer")]
    assert names("--append", "--tokenizer-name", "me/model") == ["me/model"] * 2
    assert names("--append") == ["me/model"] * 3


def test_token_counts():
    assert [token_count("-n", text) for text in ("7", "250k", "1e8", "2.5B")] == [
        7,
        250_000,
        10**8,
        25 * 10**8,
    ]
    for text in ("", "-1", "1.5", "1MB", "1e99"):
        with pytest.raises(Error, match="-n takes a number of tokens"):
            token_count("-n", text)
