import base64
import json

import pytest
import tiktoken
import tokenizers

from tests.formats.references import Tiktoken, Tokenizers, reference_for, short_texts


@pytest.fixture
def texts(cases, sample_documents):
    return short_texts(cases) + sample_documents[:20]


def test_ranks_to_json_translates_the_pattern(command, vocabularies, texts, tmp_path):
    """cl100k's possessive \\p{N}{1,3}+ would take all digits at once in tokenizers."""
    command("convert", vocabularies / "cl100k_base.tiktoken", "-o", tmp_path / "new" / "a.json")
    converted, original = Tokenizers(tmp_path / "new" / "a.json"), tiktoken.get_encoding("cl100k_base")
    expected = [original.encode(text, allowed_special="all") for text in texts]
    assert converted.encode(texts) == expected
    assert list(map(converted.decode, expected)) == texts


def test_json_to_ranks_and_back(command, vocabularies, texts, tmp_path):
    result = command("convert", vocabularies / "gpt2.json", "-o", tmp_path / "a.tiktoken")
    rest = json.loads(result.stdout)
    assert rest["special_tokens"] == {"<|endoftext|>": 50256}
    expected = reference_for(vocabularies / "gpt2.json").encode(texts)
    assert Tiktoken(tmp_path / "a.tiktoken", **rest).encode(texts) == expected

    options = ["--pattern", rest["pattern"], "--special", "<|endoftext|>=50256"]
    command("convert", tmp_path / "a.tiktoken", "-o", tmp_path / "folder", *options)
    assert Tokenizers(tmp_path / "folder" / "tokenizer.json").encode(texts) == expected


@pytest.mark.parametrize(
    ("name", "output", "options", "cause"),
    [
        ("pythia.json", "a.tiktoken", [], "it has a normalizer"),
        ("mistral-v1.model", "a.tiktoken", [], "it merges characters"),
        ("gpt2.json", "a.model", [], "not a .model file"),
        ("gpt2.json", "a.json", ["--pattern", "gpt4"], "only for a rank file"),
        ("p50k_base.tiktoken", "a.json", ["--special", "<s>"], "a token and its id"),
        ("p50k_base.tiktoken", "a.json", ["--special", "<s>=5"], "has the id of"),
    ],
)
def test_a_refusal_writes_nothing(command, vocabularies, tmp_path, name, output, options, cause):
    assert (
        cause in command("convert", vocabularies / name, "-o", tmp_path / output, *options, fails=True).stderr
    )
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten_unasked(command, tmp_path):
    ranks, output = tmp_path / "ranks", tmp_path / "tokenizer.json"
    ranks.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(bytes([id])), id) for id in range(256)))
    output.write_text("mine")
    for target in (output, tmp_path):
        assert "--overwrite" in command("convert", ranks, "--pattern=gpt2", "-o", target, fails=True).stderr
    assert output.read_text() == "mine"
    command("convert", ranks, "--pattern=gpt2", "--special=a=b=256", "-o", output, "--overwrite")
    assert tokenizers.Tokenizer.from_file(str(output)).encode("a=b!").ids == [256, 33]
