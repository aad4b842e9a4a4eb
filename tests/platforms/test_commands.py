"""What differs between systems acts alike on each. scripts/test-windows runs this under Wine."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import bytemill
from bytemill import _kernels
from bytemill.support import memory
from bytemill.support.files import atomic_write
from tests.platforms.job import FILES, write_corpus

WINDOWS = sys.platform == "win32"
TEXT = "中文 абв 😀\nline\r\n"

# Runs a command, and is stopped just before its third shard appears. On Windows, Ctrl-C goes to a whole
# console, so the process is given one of its own.
STOPPED = """
import itertools, os, signal, sys, time
from bytemill.cli import main
how, shards = sys.argv.pop(1), itertools.count(1)
def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(".bin"):
        number = next(shards)  # in one step, since two threads write shards
        if number == 3 and how == "kill":
            os._exit(9)
        if number == 3:
            os.kill(*((0, signal.CTRL_C_EVENT) if sys.platform == "win32" else (os.getpid(), signal.SIGINT)))
        if number >= 3:
            time.sleep(0.3)
sys.addaudithook(watch)
main()
"""
# Only the interrupt can end this call before the test's timeout.
ENDLESS = """
import signal, sys, threading, bytemill
tokenizer, text = bytemill.load(sys.argv[1]), b"ab " * 10_000_000
tokenizer.encode("ready")
threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
tokenizer.engine.encode_texts([text] * 10_000, tokenizer._options(False), 2, width=0)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("platforms") / "папка 文"
    write_corpus(folder / "corpus")
    corpus = bytemill.Corpus(folder / "corpus")
    bytemill.train(corpus, 500, special_tokens=["<|endoftext|>"]).save(folder / "tokenizer")
    command(*encoding(folder, folder / "shards"))
    return folder


def encoding(folder, output):
    sizes = ["--shard-size", "20000", "--unit-size", "200kB", "--threads", "2"]
    return ["encode", folder / "corpus", "-t", folder / "tokenizer", "-o", output, *sizes]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_files_come_in_one_order(folder):
    files = bytemill.Corpus(folder / "corpus").files
    assert [Path(file.location).relative_to(folder / "corpus").as_posix() for file in files] == sorted(FILES)


@pytest.mark.parametrize(("how", "status"), [("kill", 9), ("interrupt", 130)])
def test_a_stopped_run_resumes(folder, command, tmp_path, how, status):
    line = [sys.executable, "-c", STOPPED, how, *encoding(folder, tmp_path)]
    flags = subprocess.CREATE_NO_WINDOW if WINDOWS else 0
    stopped = subprocess.run(line, capture_output=True, timeout=100, creationflags=flags)
    assert stopped.returncode == status and b"Traceback" not in stopped.stderr, stopped.stderr
    assert not (tmp_path / "manifest.json").exists()
    command(*encoding(folder, tmp_path))
    assert contents(tmp_path) == contents(folder / "shards")


def test_an_interrupt_ends_a_call_of_the_kernels(folder):
    line = [sys.executable, "-c", ENDLESS, folder / "tokenizer"]
    assert b"KeyboardInterrupt" in subprocess.run(line, capture_output=True, timeout=100).stderr


def test_pipes_carry_utf8_and_keep_line_ends(folder, command):
    tokenizer = folder / "tokenizer"
    ids = " ".join(map(str, bytemill.load(tokenizer).encode_list(TEXT)))
    assert command("decode", "-t", tokenizer, input=ids.encode(), encoding=None).stdout == TEXT.encode()
    printed = command("check", folder / "shards", encoding=None).stdout
    assert "папка 文".encode() in printed and printed.endswith(b": ok\n")


def test_a_reader_that_leaves_is_no_error_to_report(folder):
    line = [sys.executable, "-m", "bytemill", "decode", "-t", folder / "tokenizer", folder / "shards"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(10)
        process.stdout.close()
        assert process.stderr.read() == b""


def test_wildcards_are_for_paths_alone(folder, command):
    shown = command("show", "-t", "tokenizer", "*", cwd=folder).stdout
    assert shown == command("show", "-t", "tokenizer", input="*", cwd=folder).stdout
    # Elsewhere the shell expands them, and one that reaches the command was quoted.
    checked = command("check", "sha*", cwd=folder, fails=not WINDOWS)
    assert checked.stdout.endswith(": ok\n") == WINDOWS


def test_a_file_that_is_open_for_a_moment_is_replaced(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    closing = threading.Timer(0.1, path.open("rb").close)
    closing.start()
    with atomic_write(path) as file:
        file.write(b"new")
    closing.join()
    assert contents(tmp_path) == {"file": b"new"}


def test_shards_that_stay_open_are_replaced_or_named(folder, command, tmp_path):
    output = shutil.copytree(folder / "shards", tmp_path / "shards", copy_function=shutil.copyfile)
    shard = min(output.glob("*.bin"))
    with shard.open("rb"):
        result = command(*encoding(folder, output), "--eot", "none", "--overwrite", fails=WINDOWS)
    assert (f"{shard.name}: it is read-only, or some program has it open" in result.stderr) == WINDOWS


def test_standard_input_is_not_overwritten(folder, command, tmp_path):
    (path := tmp_path / "ids").write_bytes(b"1 2 3")
    with path.open("rb") as file:
        result = command("decode", "-t", folder / "tokenizer", "-o", path, stdin=file, fails=True)
    assert "would overwrite the input" in result.stderr and path.read_bytes() == b"1 2 3"
    command("decode", "-t", folder / "tokenizer", "-o", os.devnull, path)


def test_memory_is_measured():
    held = np.ones(50_000_000, np.uint8)
    assert held.nbytes < memory.resident() < 1 << 40
    assert 1 << 20 < memory.available() < 1 << 50


def test_threads_read_a_file_and_leave_its_position(tmp_path):
    data = np.random.default_rng(0).bytes(2_000_000)
    (tmp_path / "file").write_bytes(data)
    out = np.empty(len(data) - 7, np.uint8)
    with (tmp_path / "file").open("rb", buffering=0) as file:
        assert _kernels.read_at(file.fileno(), 7, out, 3) and out.tobytes() == data[7:]
        assert not _kernels.read_at(file.fileno(), 8, out, 3)
        assert file.tell() == 0
