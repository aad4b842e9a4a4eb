"""A likely mistake gets a word, and a file that changes never gives mixed contents."""

import gzip
import logging
import os

import pytest

from bytemill import Corpus, Error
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


@pytest.mark.parametrize(
    ("name", "data", "warning"),
    [
        ("a.txt", POINTER, "Git LFS pointer"),
        ("a.txt.gz", b"unpacked by a browser", "is not compressed"),
        ("a.html.gz", PAGES[0], "is not compressed"),
        ("a.txt", b"a<|endoftext|>b<|endoftext|>", "give it as separator"),
        ("a.html", PAGES[0], None),
        ("a.txt", b"GPT-2 ends a text with <|endoftext|>.", None),
    ],
)
def test_what_may_be_meant_is_read_with_a_warning(name, data, warning, tmp_path, caplog):
    (tmp_path / name).write_bytes(data)
    corpus = Corpus(tmp_path)
    assert list(corpus) == list(corpus) == [data.decode()]
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)


def test_a_warning_is_not_repeated_for_every_file(tmp_path, caplog):
    for number in range(50):
        (tmp_path / f"{number}.txt").write_text("a<|endoftext|>b<|endoftext|>")
    assert len(list(Corpus(tmp_path, separator="<|endoftext|>"))) == 100 and not caplog.messages
    assert len(list(Corpus(tmp_path))) == 50 and len(caplog.messages) == 3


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
    batches = Corpus(tmp_path, separator="\n", on_error="skip").batches(size=300_000, read_ahead=False)
    first = next(filter(len, batches))
    (tmp_path / name).write_bytes(FILES[name][: int(kept * len(FILES[name]))])
    assert first.data[first.starts[-1] : first.ends[-1]].tobytes().decode() == TEXTS[len(first) - 1]
    with pytest.raises(Error, match="has changed"):
        list(batches)


def test_a_file_that_is_replaced_after_it_was_read(tmp_path, caplog):
    for name in "abc":
        (tmp_path / name).write_text(name)
    documents = iter(Corpus(tmp_path))
    assert [next(documents) for _ in "abc"] == ["a", "b", "c"]
    (tmp_path / "a").write_text("other")
    (tmp_path / "b").unlink()
    assert list(documents) == []
    [message] = caplog.messages
    assert "a has changed during the run" in message


@pytest.mark.parametrize("again", ["{}/w", "{}/w/*.txt", "{}/link", "file://{}/w"])
def test_files_that_are_read_twice_get_one_warning(again, tmp_path, caplog):
    (tmp_path / "w").mkdir()
    (tmp_path / "link").symlink_to("w")
    for name in "ab":
        (tmp_path / f"w/{name}.txt").write_text(name)
        os.utime(tmp_path / f"w/{name}.txt", (1, 1))
    assert list(Corpus(tmp_path / "w")) == ["a", "b"] and not caplog.messages
    assert list(Corpus([tmp_path / "w", again.format(tmp_path)])) == ["a", "b", "a", "b"]
    (message,) = caplog.messages
    assert "a.txt is read more than once" in message and "2 repeats" in message
