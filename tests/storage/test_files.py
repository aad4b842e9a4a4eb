import os
import subprocess
import sys

import pytest

from bytemill.formats.sources import local_files
from bytemill.storage.files import atomic_write


def write(path, data=b"new"):
    with atomic_write(path) as file:
        file.write(data)


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_stays_and_its_target_is_written(tmp_path, exists):
    if exists:
        (tmp_path / "target").write_bytes(b"old")
    (tmp_path / "link").symlink_to("target")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").read_bytes() == b"new"
    assert sorted(os.listdir(tmp_path)) == ["link", "target"]


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "file").touch(0o600)
    write(tmp_path / "file")
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(tmp_path / "pipe")
        assert reader.read() == b"new" and (tmp_path / "pipe").is_fifo()


def test_standard_output_that_is_appended_to_a_file_keeps_its_lines(tmp_path):
    (tmp_path / "log").write_bytes(b"old ")
    program = (
        "from bytemill.storage.files import *\nwith atomic_write(Path('/dev/stdout')) as f: f.write(b'new')"
    )
    with (tmp_path / "log").open("ab") as log:
        subprocess.run([sys.executable, "-c", program], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"old new"


def test_a_failure_keeps_the_old_file_and_names_the_users_path(tmp_path):
    write(tmp_path / "file", b"old")
    with pytest.raises(TypeError):
        write(tmp_path / "file", "not bytes")
    assert os.listdir(tmp_path) == ["file"] and (tmp_path / "file").read_bytes() == b"old"
    with pytest.raises(FileNotFoundError) as caught:
        write(tmp_path / "missing/file")
    assert caught.value.filename == str(tmp_path / "missing/file")


def test_a_folders_files_are_inputs_when_transformers_reads_them_too(tmp_path):
    (tmp_path / "tokenizer.json").touch()
    assert local_files(f"transformers:{tmp_path}") == local_files(tmp_path) == [tmp_path / "tokenizer.json"]
