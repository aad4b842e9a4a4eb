"""What differs between systems acts alike on each. scripts/suites/windows runs this under Wine."""

import json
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
from bytemill.storage.files import atomic_write
from bytemill.support import memory
from tests.platforms.consoles import shown_on_a_console
from tests.platforms.job import FILES, TEMPLATE, run, write_corpus

WINDOWS = sys.platform == "win32"
TEXT = "中文 абв 😀\nline\r\n"

# Runs a command, and is stopped just before its third file with some suffix appears. On Windows, Ctrl-C goes
# to a whole console, so the process is given one of its own.
STOPPED = """
import itertools, os, signal, sys, time
from bytemill.cli import main
how, suffix, files = sys.argv.pop(1), sys.argv.pop(1), itertools.count(1)
def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(suffix):
        number = next(files)  # in one step, since two threads write shards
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
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("platforms") / "папка 文"
    write_corpus(folder / "corpus")
    corpus = bytemill.Corpus(folder / "corpus")
    bytemill.train(corpus, 500, special_tokens=["<|endoftext|>"]).save(folder / "tokenizer")
    run(*encoding(folder, folder / "shards"))
    return folder


def encoding(folder, output):
    sizes = ["--shard-size", "20000", "--unit-size", "200kB", "--threads", "2"]
    return ["encode", folder / "corpus", "-t", folder / "tokenizer", "-o", output, *sizes]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_files_come_in_one_order(folder):
    files = bytemill.Corpus(folder / "corpus").files
    assert [Path(file.location).relative_to(folder / "corpus").as_posix() for file in files] == sorted(FILES)


def spellings(path):
    """Other names of an absolute path, for a process in its parent folder."""
    names = [
        path.as_posix(),
        f"{path}{os.sep}",
        path.name,
        os.path.join(".", "..", path.parent.name, path.name),
    ]
    if WINDOWS:
        names += [
            path.drive + path.name,
            str(path)[2:],
            str(path).swapcase()[0] + str(path)[1:],
            rf"\\?\{path}",
        ]
    return names


def test_every_spelling_of_a_path_is_understood(folder, monkeypatch):
    monkeypatch.chdir(folder)
    expected = run("count", "corpus", "-t", "tokenizer"), run("decode", "shards")
    for names in zip(*(spellings(folder / name) for name in ("corpus", "tokenizer", "shards")), strict=True):
        corpus, tokenizer, shards = names
        assert (run("count", corpus, "-t", tokenizer), run("decode", shards)) == expected, names


def test_output_goes_to_every_spelling_of_a_path(folder, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in spellings(output := tmp_path / "выход"):
        run(*encoding(folder, name))
        assert contents(output) == contents(folder / "shards"), name
        shutil.rmtree(output)


def test_a_corpus_expands_patterns_with_the_systems_separator(folder):
    pattern = folder / "corpus" / "**" / "*.txt"
    names = [Path(file.location).name for file in bytemill.Corpus(str(pattern)).files]
    assert names == ["Z 文.txt", "один.txt", "part0.txt"]


def stop(how, suffix, arguments):
    line = [sys.executable, "-c", STOPPED, how, suffix, *arguments]
    flags = subprocess.CREATE_NO_WINDOW if WINDOWS else 0
    stopped = subprocess.run(line, capture_output=True, timeout=100, creationflags=flags)
    status = {"kill": 9, "interrupt": 130}[how]
    assert stopped.returncode == status and b"Traceback" not in stopped.stderr, stopped.stderr


@pytest.mark.parametrize("how", ["kill", "interrupt"])
def test_stopped_encoding_resumes(folder, tmp_path, how):
    stop(how, ".bin", encoding(folder, tmp_path))
    assert not (tmp_path / "manifest.json").exists()
    run(*encoding(folder, tmp_path))
    assert contents(tmp_path) == contents(folder / "shards")


@pytest.mark.parametrize("how", ["kill", "interrupt"])
def test_stopped_training_resumes(folder, tmp_path, how):
    output, kept = tmp_path / "tokenizer", tmp_path / "kept"
    training = ["train", folder / "corpus", "--vocab-size", "500", "--special", "<|endoftext|>", "-o", output]
    training += ["--checkpoint", kept, "--unit-size", "50kB"]
    stop(how, ".arrow", training)
    finished = {path: path.stat().st_mtime_ns for path in kept.glob("*.arrow")}
    assert finished and not output.exists()
    run(*training)
    resumed, whole = contents(output), contents(folder / "tokenizer")
    assert resumed.keys() == whole.keys()
    # Where marks have a file of their own, it holds the times of the others.
    assert all(resumed[name] == whole[name] for name in whole if name != ".bytemill-outputs")
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


def test_an_interrupt_ends_a_call_of_the_kernels(folder):
    line = [sys.executable, "-c", ENDLESS, folder / "tokenizer"]
    assert b"KeyboardInterrupt" in subprocess.run(line, capture_output=True, timeout=100).stderr


def test_pipes_carry_utf8_and_keep_line_ends(folder, command):
    tokenizer = folder / "tokenizer"
    ids = " ".join(map(str, bytemill.load(tokenizer).encode_list(TEXT)))
    assert command("decode", "-t", tokenizer, input=ids.encode(), encoding=None).stdout == TEXT.encode()
    printed = command("check", folder / "shards", encoding=None).stdout
    assert "папка 文".encode() in printed and printed.endswith(b": ok\n")


def test_a_corpus_on_standard_input_is_read_as_bytes(folder, command, tmp_path):
    data = f"{TEXT}\x1a{TEXT}".encode()  # In text mode, Windows ends a file at that byte.
    command("encode", "-", "-t", folder / "tokenizer", "-o", tmp_path, input=data, encoding=None)
    assert run("decode", tmp_path, "--skip-special") == data


def test_an_error_names_a_file_in_any_script(folder, command):
    assert "нет 文" in command("count", "нет 文", "-t", folder / "tokenizer", fails=True).stderr


def test_a_console_shows_any_script(folder, tmp_path):
    text = "абв é ü ω"
    ids = bytemill.load(folder / "tokenizer").encode_list(text)
    tokenizer = ["-t", folder / "tokenizer"]
    screen = shown_on_a_console(
        ["decode", *tokenizer, *ids],
        ["show", *tokenizer, "ж"],
        ["encode", folder / "corpus/a.jsonl", *tokenizer, "-o", tmp_path / "выход"],
        ["count", "нет", *tokenizer],
    )
    assert screen[0] == text and screen[1] == "ж", screen
    assert "выход" in "".join(screen) and screen[-1].startswith("error: ") and "нет" in screen[-1], screen


def test_other_processes_render_chats(folder, command, tmp_path):
    (template := tmp_path / "шаблон.jinja").write_bytes(TEMPLATE.encode())
    messages = [{"role": "user", "content": TEXT + "?"}, {"role": "assistant", "content": TEXT + "."}]
    (chats := tmp_path / "chats.jsonl").write_bytes(f"{json.dumps({'messages': messages})}\n".encode() * 20)
    options = ["-t", folder / "tokenizer", "--chat", "--chat-template", template, "--threads", 2]
    # Input of unknown size is taken to be worth other processes.
    piped = command(
        "count", "-", "--input-format", "jsonl", *options, input=chats.read_bytes(), encoding=None
    )
    assert piped.stdout == run("count", chats, *options)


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
    with (tmp_path / "file").open("rb", buffering=0) as file:
        assert _kernels.read_bytes(file.fileno(), len(data), 3) == data
        assert _kernels.read_bytes(file.fileno(), len(data) + 1, 3) is None
        assert file.tell() == 0
