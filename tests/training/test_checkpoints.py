import resource
import signal
import subprocess
import sys

import pytest

import bytemill
from tests.training.helpers import saved, write_corpus

# The command, killed just before its Nth step: a report of progress, or the renaming of a finished file.
KILLED = """
import contextlib, os, signal, sys, bytemill.cli, bytemill.cli.train
left = int(sys.argv.pop(1))
def step(*_):
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(lambda event, arguments: event == "os.rename" and ".partial" in str(arguments[0]) and step())
def progress(stage, done, *_):
    if stage == "tallying" or done in (0, 1, 8):
        step()
bytemill.cli.train.show_progress = lambda: contextlib.nullcontext(progress)
bytemill.cli.main()
"""


@pytest.fixture
def corpus(sample_documents, tmp_path):
    return write_corpus(tmp_path / "a.txt", [text[:3000] for text in sample_documents[:100]])


def arguments(corpus, name):
    folder = corpus.parent
    kept = ["--checkpoint", folder / f"{name}-checkpoint", "--unit-size", "100kB"]
    return ["train", corpus, "--separator", "<|doc|>", "--vocab-size", 600, "-o", folder / name, *kept]


def train(corpus, size=600, **options):
    documents = bytemill.Corpus(corpus, separator=options.pop("separator", "<|doc|>"))
    return bytemill.train(documents, size, checkpoint=corpus.parent / "kept", unit_size=100_000, **options)


def test_killed_at_every_step(command, corpus, tmp_path):
    bytemill.train(bytemill.Corpus(corpus, separator="<|doc|>"), 600).save(tmp_path / "expected")
    for step in range(100):
        line = [sys.executable, "-c", KILLED, *map(str, [step, *arguments(corpus, f"run{step}")])]
        code = subprocess.run(line, capture_output=True).returncode
        assert code in (0, -signal.SIGKILL)
        documents = bytemill.Corpus(corpus, separator="<|doc|>")
        folder = tmp_path / f"run{step}-checkpoint"
        bytemill.train(documents, 600, checkpoint=folder, unit_size=100_000).save(tmp_path / "resumed")
        assert saved(tmp_path / "resumed") == saved(tmp_path / "expected")
        if code == 0:
            break
    assert 12 < step < 99
    assert "resuming" in command(*arguments(corpus, "run8")).stderr
    assert saved(tmp_path / "run8") == saved(tmp_path / "expected")


def test_finished_units_are_not_counted_again(corpus):
    train(corpus)
    stamps = {path: path.stat().st_mtime_ns for path in (corpus.parent / "kept").iterdir()}
    assert train(corpus, 700).spec == bytemill.train(bytemill.Corpus(corpus, separator="<|doc|>"), 700).spec
    assert stamps == {path: path.stat().st_mtime_ns for path in (corpus.parent / "kept").iterdir()}


def test_changes_are_noticed(corpus):
    train(corpus)
    for options, cause in (
        ({"pattern": "gpt2"}, "the pattern has changed"),
        ({"special_tokens": ["<s>"]}, "the special tokens have changed"),
        ({"separator": "\n"}, "options for reading them, have changed"),
    ):
        with pytest.raises(bytemill.Error, match=cause):
            train(corpus, **options)
    before = saved(corpus.parent / "kept")
    corpus.write_bytes(corpus.read_bytes().replace(b"the", b"eht"))
    with pytest.raises(bytemill.Error, match="the corpus's files"):
        train(corpus)
    assert saved(corpus.parent / "kept") == before


def test_damage_is_named_and_costs_one_unit(corpus):
    expected = train(corpus).spec
    unit = corpus.parent / "kept/unit-0-00001.arrow"
    data = bytearray(unit.read_bytes())
    data[len(data) // 2] ^= 1
    unit.write_bytes(data)
    with pytest.raises(bytemill.Error, match=r"unit-0-00001.arrow is damaged.*Delete that file"):
        train(corpus)
    unit.unlink()
    assert train(corpus).spec == expected
    (corpus.parent / "kept/checkpoint.json").write_text('{"version": 1')
    with pytest.raises(bytemill.Error, match="checkpoint is damaged"):
        train(corpus)


def test_a_full_disk(command, corpus, tmp_path):
    command(*arguments(corpus, "run"))
    expected, units = saved(tmp_path / "run"), saved(tmp_path / "run-checkpoint")
    (tmp_path / "run-checkpoint/unit-0-00001.arrow").unlink()

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    failed = command(*arguments(corpus, "run"), fails=True, preexec_fn=little_room)
    assert "unit-0-00001.arrow: File too large. The finished parts are kept" in failed.stderr
    command(*arguments(corpus, "run"))
    assert (saved(tmp_path / "run"), saved(tmp_path / "run-checkpoint")) == (expected, units)
