"""Excluded files are not read, and no other is read twice."""

import gzip
import os

import pytest

from bytemill import Corpus, Error
from tests.corpus.helpers import write

NAMES = ["a.txt", "b.log", "old/c.txt", "x/old/d.txt", "x/test_e.txt"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write(tmp_path / "w", {name: name.encode() for name in NAMES})
    monkeypatch.chdir(tmp_path)
    return tmp_path / "w"


@pytest.mark.parametrize(
    ("exclude", "gone"),
    [
        ("*.log", ["b.log"]),
        ("**.log", ["b.log"]),
        (["old"], ["old/c.txt", "x/old/d.txt"]),
        (["x/*.txt", "a.txt"], ["a.txt", "x/test_e.txt"]),
        (["*test*"], ["x/test_e.txt"]),
        (["./w/old/"], ["old/c.txt"]),
        (["{}/x/**"], ["x/old/d.txt", "x/test_e.txt"]),
    ],
)
@pytest.mark.parametrize("path", ["w", "./w/**", "{}"])
def test_exclude(path, exclude, gone, folder):
    exclude = exclude if isinstance(exclude, str) else [each.format(folder) for each in exclude]
    corpus = Corpus(path.format(folder), exclude=exclude)
    assert list(corpus) == [name for name in NAMES if name not in gone] and len(corpus.left_out) == len(gone)


def test_exclude_takes_named_files_too(folder):
    assert list(Corpus(["w/a.txt", "w/b.log"], exclude="*.log")) == ["a.txt"]
    assert list(Corpus([folder / "a.txt", folder / "b.log"], exclude="*log*")) == ["a.txt"]


def test_exclude_must_match_something_and_leave_something(folder):
    with pytest.raises(Error, match=r"exclude '\*\.lgo' matches no file"):
        Corpus(folder, exclude=["old", "*.lgo"])
    with pytest.raises(Error, match="leaves no file"):
        Corpus(folder, exclude="*")


@pytest.mark.parametrize("again", ["w", "w/*.txt", "w/x", "link", "hard", "file://{}"])
def test_a_file_is_read_once_however_many_paths_lead_to_it(again, folder):
    os.symlink("w", "link")
    os.link("w/a.txt", "hard")
    corpus = Corpus(["w", again.format(folder)])
    assert list(corpus) == NAMES and set(corpus.left_out).isdisjoint(corpus.files)
    assert [len(own.files) for _, own in corpus.by_source()] == [len(NAMES), 0]


def test_a_copy_under_another_name_is_another_input(tmp_path):
    write(tmp_path, dict.fromkeys(["a.jsonl", "copy/a.jsonl"], b'{"text": "a"}\n{"text": "b"}\n'))
    assert list(Corpus(tmp_path)) == ["a", "b", "a", "b"]


def test_a_compressed_copy_is_refused(tmp_path):
    write(tmp_path, {"a.txt": b"one text", "a.txt.gz": gzip.compress(b"one text")})
    with pytest.raises(Error, match=r"a\.txt\.gz starts with the same text as .*a\.txt, .*exclude"):
        Corpus(tmp_path)
    assert list(Corpus(tmp_path, exclude="*.gz")) == ["one text"]
    write(tmp_path, {"a.txt": b"another"})
    assert list(Corpus(tmp_path)) == ["another", "one text"]
