"""Excluded files are not read, and no other is read twice."""

import gzip
import os

import pytest

from bytemill import Corpus, Error
from bytemill.corpus.selection import copies
from tests.corpus.helpers import json_lines, parquet, write, zstd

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


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("copy/a.jsonl", bytes),
        ("b.jsonl", bytes),
        ("a.jsonl.gz", gzip.compress),
        ("b/c.jsonl.zst", zstd.compress),
    ],
)
@pytest.mark.parametrize("count", [2, 100_000])
def test_a_copy_is_left_out_and_a_file_that_differs_at_its_end_is_not(name, pack, count, tmp_path):
    texts = [f"text {number}" for number in range(count)]
    write(tmp_path, {"a.jsonl": json_lines(texts), name: pack(json_lines(texts))})
    corpus = Corpus(tmp_path)
    assert list(corpus) == texts and [file.name for file in corpus.left_out] == [str(tmp_path / name)]
    write(tmp_path, {name: pack(json_lines(other := [*texts[:-1], texts[-1].upper()]))})
    if name == "a.jsonl.gz" and count > 2:
        with pytest.raises(Error, match=r"a\.jsonl and .*a\.jsonl\.gz start with the same text, .*exclude"):
            Corpus(tmp_path)
    else:
        assert list(Corpus(tmp_path)) == texts + other


def test_copies_of_tables_and_of_long_or_parted_texts_are_left_out(tmp_path):
    book, table = b"a line of a book\n" * 10_000, parquet({"text": ["row"]})
    files = {"1.parquet": table, "2.parquet": table, "3.txt": book, "4.txt": book}
    write(tmp_path, files | {"5.txt": b"a|b", "5.txt.gz": gzip.compress(b"a|b"), "6.txt": b"a|b"})
    assert list(Corpus(tmp_path)) == ["row", book.decode(), "a|b", "a|b"]
    assert list(Corpus(tmp_path, separator="|")) == ["row", book.decode(), "a", "b"]


def test_among_many_files_only_those_of_one_name_and_size_are_opened(tmp_path, monkeypatch):
    files = {f"{number}.jsonl": json_lines([str(number)]) for number in range(100, 400)}
    write(
        tmp_path,
        files
        | {"copy/100.jsonl": files["100.jsonl"], "copy/101.jsonl.gz": gzip.compress(files["101.jsonl"])},
    )
    opened, open_content = set(), copies.open_content
    monkeypatch.setattr(copies, "open_content", lambda file, how: opened.add(file) or open_content(file, how))
    assert list(Corpus(tmp_path)) == list(map(str, range(100, 400))) and len(opened) == 4


def test_a_tree_of_source_code_keeps_its_equal_files(tmp_path):
    own = {
        "LICENSE": b"terms\n" * 6000,
        "__init__.py": b"",
        "a.c": b"int a;\n" * 20_000,
        "b.jsonl": json_lines("b"),
    }
    write(tmp_path, {f"{folder}/src/{name}": data for folder in "xyz" for name, data in own.items()})
    names = [file.name for file in Corpus(tmp_path, format="text").files]
    assert all(sum(name.endswith(each) for name in names) == 3 for each in ("__init__.py", "a.c", "b.jsonl"))
    write(tmp_path / "texts", {f"{number}/LICENSE": own["LICENSE"] for number in range(3)})
    assert len(list(Corpus(tmp_path / "texts"))) == 3
