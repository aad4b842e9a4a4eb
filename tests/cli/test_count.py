import json

import pytest
import tokenizers


@pytest.fixture
def count(command, vocabularies):
    return lambda *arguments, **options: command(
        "count", "-t", vocabularies / "gpt2.json", *arguments, **options
    )


def test_counts_equal_the_reference(count, vocabularies, sample_documents, tmp_path):
    texts = sample_documents[:40]
    lines = [json.dumps({"body": text}) for text in texts]
    (tmp_path / "a.jsonl").write_text("\n".join([*lines, "{broken"]))
    reference = tokenizers.Tokenizer.from_file(str(vocabularies / "gpt2.json"))
    result = count(tmp_path, "--field", "body", "--on-error", "skip", "--threads", 1, "--json")
    assert json.loads(result.stdout) == {
        "documents": 40,
        "bytes": len("".join(texts).encode()),
        "tokens": sum(map(len, reference.encode_batch(texts))),
        "skipped": 1,
    }


def test_standard_output_is_the_number_alone(count):
    assert count("-", "--separator", "|", input="Hello, world|Hello").stdout == "4\n"
    assert count("-", "--allow-special", input="a<|endoftext|>").stdout == "2\n"


@pytest.mark.parametrize(("name", "option"), [("a.jsonl", "--separator"), ("a.txt", "--field")])
def test_an_option_that_fits_no_file_is_refused(count, tmp_path, name, option):
    (tmp_path / name).write_text('{"text": "a"}')
    assert f"error: {option}" in count(tmp_path, option, "x", fails=True).stderr


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"x" * 9000 + b"\xff", "a.txt")])
def test_bad_corpus(count, tmp_path, content, cause):
    (tmp_path / "a.txt").write_bytes(content)
    result = count(tmp_path / "a.txt", fails=True)
    assert result.stdout == "" and cause in result.stderr.splitlines()[-1]


def test_bookkeeping_is_named_and_a_csv_is_read_by_rows(count, tmp_path):
    (tmp_path / "README.md").write_text("A card")
    (tmp_path / "a.csv").write_text("id,body\n1,Hello\n2,Hello\n")
    result = count(tmp_path, "--field", "body")
    assert result.stdout == "2\n" and "README.md" in result.stderr and "warning" not in result.stderr
    assert "(choose one with --field)" in count(tmp_path, fails=True).stderr
