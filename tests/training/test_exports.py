"""What training saves, in the libraries that read it."""

import base64
import json

import pytest
import tiktoken
import tokenizers

import bytemill
from bytemill.patterns import NAMED
from tests.reference import trainer as reference
from tests.training.helpers import merges_of, pieces_of, saved, write_corpus


@pytest.mark.parametrize("pattern", NAMED)
def test_other_libraries_give_the_same_ids(sample_documents, tmp_path, pattern):
    ours = bytemill.train(sample_documents[:80], 1500, pattern=pattern, special_tokens=["<|endoftext|>"])
    ours.save(tmp_path)
    lines = map(bytes.split, (tmp_path / "tokenizer.tiktoken").read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    encoding = tiktoken.Encoding(
        "ours", pat_str=NAMED[pattern].source, mergeable_ranks=ranks, special_tokens=dict(ours.special_tokens)
    )
    text = "<|endoftext|>1234567 ".join(document[:2000] for document in sample_documents[70:110])
    ids = ours.encode_list(text, allow_special=True)
    assert ids == encoding.encode(text, allowed_special="all")
    assert ids == tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode(text).ids
    assert ids == bytemill.load(tmp_path).encode_list(text, allow_special=True)
    assert ours.decode(ids) == text


def test_transformers_finds_the_roles_and_the_template(command, sample_documents, tmp_path):
    from transformers import AutoTokenizer

    (tmp_path / "chat.jinja").write_bytes(b"\xef\xbb\xbf{{ bos_token }}\r\n{{ messages[0].content }}")
    roles = [f"--{option}=<{role}>" for role in ("bos", "eos", "pad") for option in ("special", role)]
    corpus = write_corpus(tmp_path / "a.txt", sample_documents[:20])
    sizes = ["--vocab-size", 500, "--vocab-size", 400]
    command("train", corpus, "-o", tmp_path, *sizes, *roles, "--chat-template", tmp_path / "chat.jinja")
    theirs, ours = AutoTokenizer.from_pretrained(tmp_path / "500"), bytemill.load(tmp_path / "500")
    assert (theirs.bos_token_id, theirs.eos_token_id, theirs.pad_token_id) == (497, 498, 499)
    assert theirs.apply_chat_template([{"role": "user", "content": "hi"}], tokenize=False) == "<bos>\nhi"
    assert theirs(sample_documents[0]).input_ids == ours.encode_list(sample_documents[0])
    assert bytemill.load(tmp_path / "400").eos_id == 398


def test_a_failed_run_leaves_no_output(command, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"good\nbad \xff")
    failed = command("train", tmp_path / "a.txt", "-o", tmp_path / "out", "--vocab-size", 300, fails=True)
    assert "a.txt, line 2, byte offset 9" in failed.stderr
    assert not (tmp_path / "out").exists()


def test_the_command_takes_tallies_beside_text(command, sample_documents, tmp_path):
    first, second = (write_corpus(tmp_path / f"{i}.txt", sample_documents[i : i + 9]) for i in (0, 9))
    command("tally", first, "-o", tmp_path / "counts")
    command(
        "train",
        tmp_path / "counts",
        second,
        "--weight=2",
        "--weight=1",
        "-o",
        tmp_path / "a",
        "--vocab-size=500",
    )
    bytemill.train([bytemill.Corpus(path) for path in (first, first, second)], 500).save(tmp_path / "b")
    assert saved(tmp_path / "a") == saved(tmp_path / "b")


@pytest.mark.parametrize(
    "name", ["gpt2.json", "roberta.json", "mistral.json", "mistral-v1.model", "p50k_base.tiktoken"]
)
def test_extending_keeps_every_id_and_merge(vocabularies, sample_documents, tmp_path, name):
    base = bytemill.load(vocabularies / name)
    documents = [text for text in sample_documents if "(004)" in text]
    larger = bytemill.train(documents, base.vocab_size + 1500, extend=base, special_tokens=["<|new|>"])
    assert larger.special_tokens == {**base.special_tokens, "<|new|>": base.vocab_size + 1499}
    assert larger.spec.model.tokens()[: base.spec.model.size] == base.spec.model.tokens()
    assert larger.spec.model.merge_data.startswith(base.spec.model.merge_data)

    text = "\n".join(documents)
    ids = larger.encode_list(text)
    assert len(ids) < 0.8 * base.count(text)
    assert larger.decode(ids) == text
    larger.save(tmp_path)
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert theirs.encode(text, add_special_tokens=False).ids == ids
    assert theirs.token_to_id("<|new|>") == base.vocab_size + 1499
    assert all(theirs.token_to_id(token) == id for token, id in base.special_tokens.items())
    assert json.loads((tmp_path / "tokenizer.json").read_bytes())["model"]["merges"]


def test_extending_goes_on_where_training_stopped(sample_documents, tmp_path):
    old, new = sample_documents[:10], [text[:1500] for text in sample_documents[10:16]]
    base = bytemill.train(old, 400)
    assert merges_of(bytemill.train(old, 900, extend=base)) == merges_of(bytemill.train(old, 900))

    words = [([bytes([byte]) for byte in piece], count) for piece, count in pieces_of(new).items()]
    for pair in merges_of(base):
        words = [(reference.merged(word, pair), count) for word, count in words]
    expected = reference.go_on(words, {base.token_bytes(id): id for id in range(400)}, 50)
    tally = bytemill.tally(new, tmp_path / "t", extend=base)
    for source in (new, tally):
        assert merges_of(bytemill.train(source, 450, extend=base))[144:] == expected
    with pytest.raises(bytemill.Error, match="split like tokenizer"):
        bytemill.train(tally, 450)
    with pytest.raises(bytemill.Error, match="pattern cannot be given with extend"):
        bytemill.train(new, 450, extend=base, pattern="gpt2")
