import json
import shutil
from importlib.metadata import PackageNotFoundError

import pytest
from msgspec import structs
from typer.testing import CliRunner

import bytemill
from bytemill.cli import application
from bytemill.verification import checking, references


def corpus_of(folder, texts):
    (folder / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return folder / "a.jsonl"


def verify(*arguments):
    """In this process, so that a test can give the reference a fault."""
    line = ["verify", *map(str, arguments)]
    return CliRunner().invoke(application(line), line, catch_exceptions=False)


@pytest.fixture(autouse=True)
def own_log(monkeypatch):
    monkeypatch.setattr("bytemill.cli.corpus_options.show_log", lambda: None)


@pytest.fixture
def tamper(monkeypatch):
    def with_changed(name, change):
        def open_changed(*arguments, original=references.open_reference, **options):
            reference = original(*arguments, **options)
            return structs.replace(reference, **{name: change(getattr(reference, name))})

        monkeypatch.setattr(references, "open_reference", open_changed)

    return with_changed


@pytest.mark.parametrize(
    ("name", "library", "options"),
    [
        ("roberta.json", "tokenizers", []),
        ("roberta.json", "tokenizers", ["--allow-special"]),
        ("p50k_base.tiktoken", "tiktoken", ["--allow-special"]),
        ("p50k_base.tiktoken", "tiktoken", ["--pattern", "gpt4"]),
        ("mistral-v3.model", "sentencepiece", []),
        ("tekken.mistral-json", "mistral-common", []),
    ],
)
def test_each_reference(vocabularies, sample_documents, tmp_path, name, library, options):
    corpus = corpus_of(tmp_path, [*sample_documents[:8], "", "a <s> <mask><|endoftext|> 12345"])
    result = verify(vocabularies / name, corpus, *options)
    assert result.exit_code == 0
    assert result.stdout.startswith(f"no difference from {library} ") and " 10 documents" in result.stdout


def test_a_name_standard_input_and_a_limit(command):
    result = command("verify", "p50k_base", "-", "--separator=|", "--limit=6", input="Hello|, world|more")
    assert result.stdout.endswith(" in 2 documents, 12 bytes, 3 tokens\n")


def test_tokens_that_only_the_config_lists(vocabularies, tmp_path):
    shutil.copy(vocabularies / "gpt2.json", tmp_path / "tokenizer.json")
    (tmp_path / "tokenizer_config.json").write_text(
        '{"added_tokens_decoder": {"50257": {"content": "<new>"}}}'
    )
    assert verify(tmp_path, corpus_of(tmp_path, ["a<new>"])).stdout.endswith(" 2 tokens\n")


def test_the_first_difference_is_shortened(vocabularies, tmp_path, tamper):
    tamper("encode", lambda encode: lambda texts: encode([text.replace("\x1b[", "!") for text in texts]))
    corpus = corpus_of(tmp_path, ["fine", "word " * 999 + "\x1b[2J" + " word" * 999, "\x1b["])
    result = verify(vocabularies / "gpt2.json", corpus)
    title, text, ours, theirs = (line.split(maxsplit=1)[1] for line in result.stdout.splitlines())
    assert (result.exit_code, title) == (1, "2 is encoded differently. Shortened:")
    assert (text, ours) == (r"'\x1b['", "[215, 58]") and theirs.endswith("  [0]")


def test_a_difference_in_decoding(vocabularies, tmp_path, tamper):
    tamper("decode", lambda decode: lambda ids: decode(ids).replace(",", ";"))
    result = verify(vocabularies / "gpt2.json", corpus_of(tmp_path, ["Hello, world"]))
    assert result.exit_code == 1 and "decoded differently" in result.stdout
    assert [line.split()[-1] for line in result.stdout.splitlines()[1:]] == ["[11]", "','", "';'"]


def test_a_document_on_which_the_reference_fails(command, vocabularies, tmp_path):
    corpus = corpus_of(tmp_path, ["a", " " * 1_000_000 + "x", "b"])
    result = command("verify", vocabularies / "p50k_base.tiktoken", corpus)
    assert "fails on document 2" in result.stderr
    assert result.stdout.endswith(" in 2 documents, 2 bytes, 2 tokens; it failed on 1 more\n")


def test_refusals(vocabularies, tmp_path, monkeypatch):
    def missing(library):
        raise PackageNotFoundError

    def refusal(content, *options):
        (tmp_path / "a.txt").write_bytes(content)
        with pytest.raises(bytemill.Error) as caught:
            verify(vocabularies / "mistral-v1.model", tmp_path / "a.txt", *options)
        return str(caught.value)

    assert "--allow-special cannot be verified" in refusal(b"a", "--allow-special")
    assert "nothing was compared" in refusal(b"")
    assert "a.txt" in refusal(b"x" * 9000 + b"\xff")
    monkeypatch.setattr(checking, "LONGEST_DOCUMENT", 5)
    assert "give a separator" in refusal(b"too long")
    monkeypatch.setattr(references, "version", missing)
    assert "pip install sentencepiece" in refusal(b"a")


def test_a_word_list_alone_is_verified_as_berts(command, vocabularies):
    result = command(
        "verify", vocabularies / "models/all-MiniLM-L6-v2/vocab.txt", "-", input="Crème ガス, don't"
    )
    assert "no difference from transformers" in result.stdout


def test_a_special_token_that_the_model_spells_is_explained(command, vocabularies, tmp_path):
    (tmp_path / "texts.jsonl").write_text('{"text": "was <s>12</s> 10"}\n{"text": "plain"}\n')
    output = command(
        "verify", vocabularies / "models/t5-small/tokenizer.json", tmp_path / "texts.jsonl"
    ).stdout
    assert "no difference" in output and "on purpose, in 1 of them" in output
