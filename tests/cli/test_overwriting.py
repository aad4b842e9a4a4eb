"""No command replaces a file that is not its own, unless it is told to."""

from functools import partial
from itertools import count

import pytest

import bytemill
from bytemill import Corpus
from bytemill.shards import write_shards
from tests.encoding.test_resuming import before_change, in_child, kill

MINE = '{"text": "my only copy"}\n'
# Each command up to its output, the output, and the file that it would replace.
COMMANDS = [
    ("decode shards -o", "x.jsonl", "x.jsonl"),
    ("chunk docs -t model --max-tokens 9 -o", "x.jsonl", "x.jsonl"),
    ("compare model --corpus docs --json", "x.json", "x.json"),
    ("compare model --corpus docs --html", "x.html", "x.html"),
    ("tally docs -o", "x.arrow", "x.arrow"),
    ("train docs --vocab-size 260 -o", "x", "x/tokenizer.json"),
]


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("the mill turns")
    bytemill.train(["the mill"], 258, special_tokens=["<s>"], eos="<s>").save(tmp_path / "model")
    write_shards(["the mill"], bytemill.load(tmp_path / "model"), tmp_path / "shards")


@pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
@pytest.mark.parametrize(("line", "output", "name"), COMMANDS)
def test_a_users_file_is_refused(in_process, tmp_path, line, output, name):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text(MINE)
    assert f"{name} exists: give --overwrite" in in_process(*line.split(), output, fails=True).err
    assert path.read_text() == MINE
    in_process(*line.split(), output, "--overwrite")
    assert path.read_bytes() != MINE.encode()


@pytest.mark.parametrize(("line", "output", "name"), COMMANDS)
def test_a_rerun_gives_the_same_and_clears_up(in_process, tmp_path, line, output, name):
    """The output lies in the corpus, which must not read it."""
    arguments = [*line.split(), f"docs/{output}", *(["--overwrite"] if "chunk" in line else [])]
    in_process(*arguments)
    path = tmp_path / "docs" / name
    first, names = path.read_bytes(), {*tmp_path.rglob("*")}
    if "train" not in line:
        path.with_name(f".{path.name}.0123456789ab.partial").write_text("left by a killed run")
    in_process(*arguments)
    assert (path.read_bytes(), {*tmp_path.rglob("*")}) == (first, names)


@pytest.mark.parametrize("line", ["decode shards -o", "compare r50k_base --corpus docs --json"])
def test_nor_does_one_command_replace_what_another_made(in_process, tmp_path, line):
    in_process("chunk", "docs", "-t", "model", "--max-tokens", 9, "-o", "corpus.jsonl")
    bytemill.tally(["a"], tmp_path / "a.arrow")
    for name in ("corpus.jsonl", "a.arrow", "model/tokenizer.json"):
        assert f"{name} exists: give --overwrite" in in_process(*line.split(), name, fails=True).err


def test_a_dash_is_standard_output(in_process):
    assert in_process("decode", "shards", "-o", "-").out == "the mill<s>"


def test_an_output_that_was_edited_is_the_users(in_process, tmp_path):
    in_process("decode", "shards", "-o", "text")
    with (tmp_path / "text").open("a") as file:
        file.write("my notes")
    assert "--overwrite" in in_process("decode", "shards", "-o", "text", fails=True).err


def test_a_train_that_is_killed_while_it_saves_can_be_run_again(in_process, tmp_path):
    def train(size, folder):
        in_process("train", folder, "--vocab-size", size, "--threads", 1, "-o", f"{folder}/tokenizer")

    for point in count(0, 5):
        (folder := tmp_path / str(point)).mkdir()
        (folder / "a.txt").write_text("a few words of text")
        train(257, folder)
        old = (folder / "tokenizer/tokenizer.json").read_bytes()
        if not in_child(before_change(point, kill), partial(train, 258, folder)):
            break
        train(258, folder)
        assert (folder / "tokenizer/replaced-1/tokenizer.json").read_bytes() == old
        assert {path.name for path in folder.rglob(".*")} == {".bytemill-outputs"}
        assert [file.name for file in Corpus(folder).files] == [str(folder / "a.txt")]
    assert point > 10
