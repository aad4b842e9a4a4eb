"""A likely mistake is an error that names the way out, and a file that changes never gives mixed contents."""

import gzip
import logging
import os
from contextlib import nullcontext

import pandas
import pytest

import bytemill
from bytemill import Corpus, Error
from bytemill.shards import open_shards, write_shards
from tests.corpus.helpers import json_lines, parquet

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n"
PAGES = [
    b"\n<!DOCTYPE html>\n<html><title>404</title></html>",
    b'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>AccessDenied</Code></Error>',
    b"Entry not found",
    b'{"error":"Invalid credentials"}',
]


@pytest.mark.parametrize("name", ["a.gz", "a.txt.zst", "a.jsonl.xz", "a.parquet", "a.arrow", "a.zip"])
def test_a_failed_download_is_an_error_even_when_skipping(name, tmp_path):
    for data in (POINTER, *PAGES):
        (tmp_path / name).write_bytes(data)
        with pytest.raises(Error, match="Git LFS pointer" if data == POINTER else "error page"):
            list(Corpus(tmp_path, on_error="skip"))


@pytest.mark.parametrize("data", [POINTER, *PAGES[:3]])
def test_a_failed_download_named_as_text_is_an_error_too(data, tmp_path):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(Error, match="a.txt (is a Git LFS pointer|looks like an error page).*format='text'"):
        list(Corpus(tmp_path, on_error="skip"))
    assert list(Corpus(tmp_path, format="text")) == [data.decode()]


CODE = """EOT = "<|endoftext|>"
# Each document ends with <|endoftext|>
assert encode("a<|endoftext|>b<|endoftext|>c") == encode('hello <|endoftext|> World')
special = {
    "<|endoftext|>": 50256,
}
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt.gz", "unpacked by a browser"),
        ("a.html.gz", PAGES[0].decode()),
        ("a.html", PAGES[0].decode()),
        ("a.txt", "<html><title>404 recipes</title>A page that was saved on purpose.</html>"),
        ("a.txt", "GPT-2 ends a text with <|endoftext|>. The <|endoftext|> token has the last id."),
        ("a.txt", "One story.\n<|endoftext|>\n"),
        ("a.md", "Put `<|endoftext|>` between texts.\n\n`<|endoftext|>` is special."),
        ("a.py", 'SAMPLE = """one\n<|endoftext|>\ntwo\n<|endoftext|>\nthree"""'),
        ("a.py", CODE),
        ("code.txt", CODE),
    ],
)
def test_what_only_resembles_a_mistake_is_read(name, text, tmp_path, caplog):
    (tmp_path / name).write_bytes(text.encode())
    assert list(Corpus(tmp_path)) == [text] and not caplog.messages


STORIES = ['Tom said, "Hello."', "Once there was a cat.", '"Stop," she said.\nThe end']


@pytest.mark.parametrize("between", ["\n{}\n", "\r\n{}\r\n", "{}", " {} ", "{}\n", "\n{}"])
@pytest.mark.parametrize("stories", [STORIES, STORIES[:2], ["lower case"] * 20, ["a", "b", "c"] * 5])
@pytest.mark.parametrize("token", ["<|endoftext|>", "<｜end▁of▁sentence｜>"])
def test_stories_need_their_separator(token, stories, between, tmp_path):
    text = between.format(token).join(stories)
    (tmp_path / "a.txt").write_bytes(text.encode())
    with pytest.raises(Error, match=r"a\.txt holds documents with .* set separator"):
        list(Corpus(tmp_path, on_error="skip"))
    assert list(Corpus(tmp_path, separator=between.format(token))) == stories
    assert list(Corpus(tmp_path, format="text")) == [text]


def test_a_separator_is_found_after_a_long_first_document(tmp_path):
    book = "It was a long story.\n" * 60_000
    (tmp_path / "a.txt").write_text("<|endoftext|>".join([book] * 20))
    with pytest.raises(Error, match="set separator"):
        list(Corpus(tmp_path))


@pytest.mark.parametrize("field", ["score", "scroe"])
def test_a_kept_field_that_a_pipe_never_has_is_refused(field, vocabularies, tmp_path):
    reader, writer = os.pipe()
    os.write(writer, b'{"text": "a"}\n{"text": "b", "score": 1}\n')
    os.close(writer)
    with (
        open(reader),
        pytest.raises(Error, match="no record .* 'scroe'") if field == "scroe" else nullcontext(),
    ):
        write_shards(
            Corpus(f"/dev/fd/{reader}"), bytemill.load(vocabularies / "gpt2.json"), tmp_path, keep=[field]
        )
        assert open_shards(tmp_path).fields["score"].to_pylist() == [None, 1]


def test_stories_pass_where_the_job_acts_on_the_token(vocabularies, in_process, tmp_path):
    token, gpt2 = "<|endoftext|>", bytemill.load(vocabularies / "gpt2.json")
    (path := tmp_path / "a.txt").write_text(text := token.join(STORIES))
    ids = gpt2.encode(text, allow_special=True).tolist()
    for allowed in (True, [token]):
        assert gpt2.encode_batch(Corpus(path), allow_special=allowed)[0].tolist() == ids
    write_shards(Corpus(path), gpt2, tmp_path / "shards", allow_special=True, eot="none")
    assert open_shards(tmp_path / "shards")[0].tolist() == ids
    count = ["count", path, "-t", vocabularies / "gpt2.json"]
    assert in_process(*count, "--allow-special").out == f"{len(ids)}\n"
    assert "--separator" in in_process(*count, fails=True).err
    expected = list(bytemill.tally(STORIES, tmp_path / "expected").items())
    for options in ({}, {"checkpoint": tmp_path / "checkpoint"}):
        tally = bytemill.tally(Corpus(path), tmp_path / f"{len(options)}", special_tokens=[token], **options)
        assert list(tally.items()) == expected
    with pytest.raises(Error, match="set separator"):
        bytemill.train(Corpus(path), 260, special_tokens=["<other>"])


@pytest.mark.parametrize("table", [dict, pandas.DataFrame])
def test_a_table_is_not_taken_for_its_keys(table, tmp_path):
    documents, tokenizer = table({"text": ["to be"]}), bytemill.train(["a"], 256)
    for call in (
        lambda: bytemill.train(documents, 256),
        lambda: bytemill.tally(documents, tmp_path / "tally"),
        lambda: tokenizer.encode_batch(documents),
        lambda: tokenizer.encode_batch(documents, spans="byte"),
        lambda: write_shards(documents, tokenizer, tmp_path / "shards", eot="none"),
    ):
        with pytest.raises(Error, match=r"documents\['text'\]"):
            call()
    assert len(tokenizer.encode_batch(documents["text"])) == 1


def test_names_of_files_are_not_taken_for_texts(tmp_path):
    tokenizer = bytemill.train([b"a.txt", b"b.jsonl"], 256)
    for names in (["a.txt", "b.jsonl.gz"], [str(tmp_path)]):
        with pytest.raises(Error, match=r"bytemill\.Corpus\(paths\).* as bytes"):
            bytemill.train(iter(names), 256)
        with pytest.raises(Error, match=r"bytemill\.Corpus"):
            write_shards(names, tokenizer, tmp_path / "shards", eot="none")
    assert len(tokenizer.encode_batch(["a.txt"])) == 1  # A server's users may write anything.


def test_an_option_that_applies_to_no_file(vocabularies, in_process, tmp_path):
    (tmp_path / "a.txt").write_bytes(json_lines(["a"]))
    (tmp_path / "b.jsonl").write_bytes(json_lines(["a"]))
    with pytest.raises(Error, match="field does not apply to text files"):
        Corpus(tmp_path / "a.txt", field="body")
    result = in_process("count", "b.jsonl", "-t", vocabularies / "gpt2.json", "--separator", "|", fails=True)
    assert "--separator splits only text files" in result.err
    # One of a command's sources is enough.
    in_process("tally", "a.txt", "b.jsonl", "--weight=1", "--weight=2", "--separator=|", "-o", "tally")


def test_only_the_first_skipped_records_are_warnings(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "bytemill")
    (tmp_path / "a.jsonl").write_text("{}\n" * 200)
    corpus = Corpus(tmp_path, on_error="skip")
    list(corpus.batches(size=15))
    levels = [record.levelname for record in caplog.records]
    assert (corpus.skipped, levels.count("WARNING"), levels.count("DEBUG")) == (200, 11, 190)


TEXTS = [f"document {number} " * 20 for number in range(5000)]
FILES = {
    "a.txt": "\n".join(TEXTS).encode(),
    "a.csv": "\n".join(["text", *TEXTS]).encode(),
    "a.jsonl": json_lines(TEXTS),
    "a.jsonl.gz": gzip.compress(json_lines(TEXTS), 0),
    "a.parquet": parquet({"text": TEXTS}, row_group_size=500),
}


@pytest.mark.parametrize("kept", [0, 0.5, 1])
@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_truncated_or_rewritten_while_it_is_read(name, kept, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    os.utime(tmp_path / name, (1, 1))
    batches = Corpus(tmp_path, separator="\n", on_error="skip").batches(size=300_000)
    first = next(filter(len, batches))
    (tmp_path / name).write_bytes(FILES[name][: int(kept * len(FILES[name]))])
    assert first.data[first.starts[-1] : first.ends[-1]].tobytes().decode() == TEXTS[len(first) - 1]
    with pytest.raises(Error, match="has changed"):
        list(batches)


def test_a_file_that_is_replaced_after_it_was_read(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(name)
    documents = iter(Corpus(tmp_path))
    assert [next(documents) for _ in "abc"] == ["a", "b", "c"]
    (tmp_path / "a").write_text("other")
    with pytest.raises(Error, match="a has changed"):
        next(documents)


def test_a_file_may_be_deleted_once_it_is_read(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    documents = iter(Corpus(tmp_path))
    assert [next(documents) for _ in "ab"] == ["a", "b"]
    (tmp_path / "a").unlink()
    assert list(documents) == []
