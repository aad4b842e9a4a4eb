"""Stopped at any point, in any way, the same call goes on and gives the same bytes."""

import errno
import multiprocessing
import os
import resource
import shlex
import signal
import subprocess
import sys
from functools import partial
from itertools import count

import pytest

from bytemill import Corpus, Error
from bytemill.shards import mix_shards, write_shards
from tests.corpus.helpers import json_lines
from tests.shards.helpers import contents, unshared

STOPPED = 3
CHANGES = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}


def in_child(*steps):
    """The exit code of a fork that takes these steps."""

    def run():
        try:
            for step in steps:
                step()
        except Error:
            os._exit(STOPPED)

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    return child.exitcode


def before_change(number, fault):
    """A step that arranges for `fault` just before the process's nth dealing with a file."""
    seen = count()
    return lambda: sys.addaudithook(lambda event, _: event in CHANGES and next(seen) == number and fault())


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def no_space():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture
def encode(gpt2, texts, tmp_path):
    """Three units of several shards, with a skipped line, empty documents and one that spans shards."""
    data = json_lines([*texts[:4], "", " a" * 300, ""]) + b"{broken\n" + json_lines(texts[4:8])
    (tmp_path / "a.jsonl").write_bytes(data)
    corpus = Corpus(tmp_path / "a.jsonl", on_error="skip")
    settings = {"shard_size": 200, "unit_size": len(data) // 3 + 1, "threads": 1}
    return lambda name, **options: write_shards(corpus, gpt2, tmp_path / name, **settings | options)


@pytest.mark.parametrize(
    ("fault", "step", "options"),
    [
        (kill, 1, {"format": "megatron"}),
        (kill, 5, {"eot": "none", "threads": 3}),
        (no_space, 3, {"format": "llmc"}),
        pytest.param(kill, 1, {"format": "datatrove", "eot": "before", "threads": 3}, marks=pytest.mark.slow),
        pytest.param(no_space, 1, {"format": "olmo", "threads": 3}, marks=pytest.mark.slow),
    ],
)
def test_stopped_before_each_change_on_disk(fault, step, options, encode, tmp_path):
    encode("whole", **options)
    whole = contents(tmp_path / "whole")
    changes = multiprocessing.RawValue("i")

    def note(event, _):
        changes.value += event in CHANGES

    in_child(lambda: sys.addaudithook(note), partial(encode, "counted", **options))
    codes = []
    for point in range(0, changes.value, step):
        run = partial(encode, str(point), **options)
        codes.append(in_child(before_change(point, fault), run))
        visible = {file: data for file, data in contents(tmp_path / str(point)).items() if file[0] != "."}
        assert visible.items() <= whole.items()
        if point % 7 == 0:
            in_child(before_change(point // 2, fault), run)
        run()
        assert contents(tmp_path / str(point)) == whole
    assert set(codes) - {0} == {-signal.SIGKILL if fault is kill else STOPPED}
    assert codes.count(0) < len(codes) / 2


@pytest.mark.parametrize("reaction", [signal.SIG_DFL, signal.SIG_IGN], ids=["killed", "refused"])
def test_stopped_in_the_middle_of_a_write(reaction, encode, tmp_path):
    """A limit on a file's size stops the write of a shard, an index, a receipt or the manifest."""
    encode("whole")
    for size in (0, 7, 100, 250, 301, 399, 600, 1500):
        code = in_child(
            lambda: signal.signal(signal.SIGXFSZ, reaction),
            lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
            lambda size=size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
            lambda size=size: encode(str(size)),
        )
        assert code == (STOPPED if reaction == signal.SIG_IGN else -signal.SIGXFSZ)
        encode(str(size))
        assert contents(tmp_path / str(size)) == contents(tmp_path / "whole")


def test_a_disk_that_really_fills(corpus, gpt2, tmp_path):
    write_shards(corpus, gpt2, tmp_path / "whole", shard_size=2000)
    (tmp_path / "disk").mkdir()
    line = unshared(["--mount"], f"cd {shlex.quote(str(tmp_path))} && mount -t tmpfs -o size=64k none disk")
    script = """
        "$@" && exit 1
        mount -t tmpfs -o remount,size=4m none disk && "$@" && cp -r disk/out resumed
    """
    encode = [
        sys.executable,
        "-m",
        "bytemill",
        "encode",
        "corpus.jsonl",
        "-o",
        "disk/out",
        "--shard-size",
        "2k",
    ]
    line += ["sh", "-c", script, "-", *encode, "-t", gpt2.source.name]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "No space left on device; once that is put right" in result.stderr
    assert "resuming" in result.stderr and "Traceback" not in result.stderr
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")


def test_finished_shards_are_not_written_again_and_damaged_ones_are(encode, tmp_path):
    encode("whole")
    out = tmp_path / "out"
    for finish in (lambda: encode("out", rank=0, world_size=2), lambda: encode("out")):
        finish()
        first, *_, last = sorted(out.glob("*.bin"))
        inode = first.stat().st_ino
        last.write_bytes(bytes(last.stat().st_size))  # as a power cut may leave it
        encode("out")
        assert first.stat().st_ino == inode
        assert contents(out) == contents(tmp_path / "whole")


def test_a_bad_file_can_be_mended_without_losing_the_others_work(gpt2, texts, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_bytes(json_lines(texts))
    (tmp_path / "in/b.jsonl").write_bytes(b'{"text": "fine"}\n{"text": "cut')

    def run():
        return write_shards(Corpus(tmp_path / "in"), gpt2, tmp_path / "out", unit_size=20_000, threads=1)

    with pytest.raises(Error, match=r"b\.jsonl, line 2"):
        run()
    inodes = {path: path.stat().st_ino for path in (tmp_path / "out").glob("*.bin")}
    (tmp_path / "in/b.jsonl").write_bytes(json_lines(["fine", "mended"]))
    assert run().documents == len(texts) + 2
    assert inodes and all(path.stat().st_ino == inode for path, inode in inodes.items())


def test_a_killed_mix_is_finished_by_the_same_call(encode, tmp_path):
    encode("source")

    def mix(name):
        mix_shards([tmp_path / "source"], tmp_path / name, validation_tokens=50, shards=2)

    mix("whole")
    for point in count(0, 4):
        if not in_child(before_change(point, kill), lambda point=point: mix(str(point))):
            break
        mix(str(point))
        assert contents(tmp_path / str(point)) == contents(tmp_path / "whole")
    assert point > 30
