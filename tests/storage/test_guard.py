"""Outputs replace nothing unasked, leave nothing behind, and are not read as a corpus afterwards."""

import os
import shutil
import subprocess
import sys
import tempfile

import fsspec
import pytest

from bytemill import Error
from bytemill.storage import marks, places
from bytemill.storage.guard import mark_written, output_file, output_folder
from bytemill.storage.listing import find_files
from bytemill.storage.names import MARKS
from bytemill.storage.record import find_own_output, written_in
from bytemill.support import platform


def write(path, data=b"ours", inputs=(), **options):
    with output_file(path, inputs, **options).writing() as file:
        file.write(data)


def ours(path):
    return sorted(file.path.rpartition("/")[2] for file in find_own_output(find_files(str(path))))


@pytest.fixture(params=["attributes", "no attributes"])
def docs(request, tmp_path, monkeypatch):
    if request.param == "no attributes":
        monkeypatch.setattr(platform, "set_attribute", lambda *_: False)
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("mine")
    return tmp_path / "docs"


def test_an_input_is_refused_under_every_name(tmp_path):
    (tmp_path / "input").write_text("mine")
    (tmp_path / "soft").symlink_to("input")
    (tmp_path / "hard").hardlink_to(tmp_path / "input")
    url = f"file://{tmp_path}/input"
    for input in (tmp_path / "input", url, f"zip://a::{url}", f"simplecache::{url}", *find_files(url)):
        for name in ("input", "soft", "hard"):
            with pytest.raises(Error, match="would overwrite the input"):
                output_file(tmp_path / name, ["s3://bucket/key", "gpt2", input], overwrite=True)
    with pytest.raises(Error, match="would overwrite the input"):
        output_folder(tmp_path, ["other", "hard"], [tmp_path / "input"])
    write(os.devnull, inputs=[os.devnull])


def test_a_file_is_replaced_only_if_that_was_asked_for_or_loses_nothing(docs):
    for options in ({}, {"replace_own": True}):
        with pytest.raises(Error, match="a.txt exists: give overwrite=True"):
            write(docs / "a.txt", **options)
    (docs / "b.txt").touch()
    write(docs / "b.txt")
    with pytest.raises(Error, match="exists"):
        write(docs / "b.txt")
    write(docs / "b.txt", replace_own=True)
    write(docs / "a.txt", overwrite=True)
    assert (docs / "a.txt").read_text() == "ours"


def test_a_file_that_appears_during_the_work_stays(tmp_path):
    with pytest.raises(Error, match="exists"), output_file(tmp_path / "a").writing():
        (tmp_path / "a").write_text("mine")
    assert os.listdir(tmp_path) == ["a"] and (tmp_path / "a").read_text() == "mine"


def test_what_cannot_be_written_is_refused_before_the_work(docs):
    for output, cause in {docs: "is a folder", docs / "a.txt/b": "not a folder", "s3://a/b": "URL"}.items():
        with pytest.raises(Error, match=cause):
            output_file(output)


def test_an_output_is_ours_until_it_is_changed(docs):
    write(docs / "deep/b.txt")
    for _ in range(3):
        write(docs / "c.txt", overwrite=True)
    assert ours(docs) == ours(f"{docs}/**/*.txt") == ["b.txt", "c.txt"]
    assert [file.size for file in written_in(docs / "c.txt", find_files(str(docs)))] == [4]
    assert not (docs / MARKS).exists() or len((docs / MARKS).read_text().splitlines()) == 1
    before = (docs / "c.txt").stat()
    (docs / "c.txt").write_text("mine")
    os.utime(docs / "c.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(docs / "deep/b.txt", (0, 0))
    assert ours(docs) == ["b.txt"]


def test_an_output_is_found_among_very_many_files(docs, monkeypatch):
    monkeypatch.setattr(marks, "_MOST_ASKED", 0)
    (docs / "b.txt").write_text("ours")
    mark_written([docs / "b.txt"])
    assert ours(docs) == ["b.txt"]


def test_an_output_inside_its_corpus_is_known_in_a_copy_and_after_an_upload(docs, tmp_path):
    write(docs / "out/c.jsonl", inputs=[str(docs)])
    shutil.copytree(docs, tmp_path / "copy", copy_function=shutil.copyfile)
    fsspec.filesystem("memory").put(str(docs), url := f"memory://{tmp_path.name}", recursive=True)
    assert ours(tmp_path / "copy") == ours(url) == ["c.jsonl"]


def test_an_ordinary_output_has_nothing_beside_it(tmp_path):
    write(tmp_path / "out/a")
    has_attributes = platform.set_attribute(tmp_path, "user.test", b"")
    assert sorted(os.listdir(tmp_path / "out")) == (["a"] if has_attributes else [MARKS, "a"])


def test_a_damaged_or_later_list_of_marks_is_passed_over(docs):
    write(docs / "b.txt", inputs=[docs])
    later = (docs / MARKS).read_bytes().replace(b'"version":1', b'"version":2').replace(b"b.txt", b"c.txt")
    with (docs / MARKS).open("ab") as file:
        file.write(b"\xff{\n" + later)
    (docs / "c.txt").write_text("ours")
    assert ours(docs) == ["b.txt"]


KILLED = """
import os, sys
from pathlib import Path
from bytemill.storage import guard, places
folder = Path(sys.argv[1])
with guard.output_file(folder / "a").writing(), places.temporary_folder(folder) as near:
    with guard.output_file("memory://a", urls=True).writing():
        (near / "file").touch()
        os._exit(0)
"""


def test_the_next_run_removes_what_a_killed_one_left_and_nothing_of_a_live_one(tmp_path, monkeypatch):
    out, temporary = tmp_path / "out", tmp_path / "tmp"
    temporary.mkdir()
    subprocess.run(
        [sys.executable, "-c", KILLED, out], env=os.environ | {"TMPDIR": str(temporary)}, check=True
    )
    assert len(os.listdir(out)) == 3 and len(os.listdir(temporary)) == 2
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    (out / ".a.mine.partial").touch()
    with places.writing(out / "a") as live, places.temporary_folder() as folder:
        with places.writing(out / "a"), places.temporary_folder(out), places.temporary_folder():
            live.write(b"live")
        assert folder.is_dir()
    assert sorted(os.listdir(out)) == [".a.mine.partial", "a"] and not os.listdir(temporary)
    assert (out / "a").read_text() == "live"
