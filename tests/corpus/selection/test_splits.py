"""A split is what `datasets` loads under its name, and several are never mixed unasked."""

import datasets
import fsspec
import pytest

from bytemill import Corpus, Error
from tests.corpus.helpers import json_lines, write

CARD = """---
configs:
- config_name: default
  data_files:
  - split: train
    path: [a/*.jsonl, ./test.jsonl]
  - split: held_out
    path: b/**
---
# A dataset
"""
LAYOUTS = {
    "files": ["train.jsonl", "my_training-2.jsonl", "dev.jsonl", "x/test0.jsonl", "latest.jsonl"],
    "folders": ["data/train/test.jsonl", "en-val/a.jsonl", "eval_1/b/c.jsonl", "tests/d.jsonl"],
    "pushed": [
        f"data/{split}-0000{n}-of-00002.jsonl" for split in ("train", "train_sft", "x") for n in (0, 1)
    ],
    "card": ["a/1.jsonl", "a/deeper/2.jsonl", "b/c/train.jsonl", "test.jsonl"],
    "text": ["Stories-train.txt", "Stories-valid.txt"],
}


def write_dataset(folder, names):
    """Each file's one document is its name."""
    write(folder, {name: json_lines([name]) if name.endswith("jsonl") else name.encode() for name in names})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_splits_are_those_of_datasets(layout, tmp_path):
    folder = tmp_path / "test/dataset"
    write_dataset(folder, LAYOUTS[layout])
    write(folder, {"README.md": CARD.encode()} if layout == "card" else {})
    theirs = datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))
    assert len(theirs) > 1
    fsspec.filesystem("memory").put(str(folder), url := f"memory://{tmp_path.name}/test", recursive=True)
    for path in (folder, f"{folder}/", f"{folder}/**", url):
        for split, rows in theirs.items():
            assert sorted(Corpus(path, split=split)) == sorted(rows["text"])
        assert sorted(Corpus(path, split="all")) == sorted(LAYOUTS[layout])
        with pytest.raises(Error, match="holds the splits .*'train'.* split='train'.* split='all'"):
            Corpus(path)
        with pytest.raises(Error, match="has no split 'trian'; its splits are .*'train'"):
            Corpus(path, split="trian")


def test_the_splits_of_save_to_disk(tmp_path):
    rows = {name: datasets.Dataset.from_dict({"text": [name]}) for name in ("one", "two")}
    datasets.DatasetDict(rows).save_to_disk(tmp_path)
    assert list(Corpus(tmp_path, split="two")) == list(Corpus(tmp_path / "two")) == ["two"]
    with pytest.raises(Error, match="holds the splits 'one' .*, 'two'"):
        Corpus(tmp_path)


def test_every_configuration_and_dataset_of_a_folder_gives_its_split(tmp_path):
    card = b"---\nconfigs:\n- config_name: en\n  data_dir: en\n- config_name: fr\n  data_files: fr/*\n---\n"
    train = ["a/en/train.jsonl", "a/fr/all.jsonl", "b/train/0.jsonl", "c/train.jsonl"]
    write_dataset(tmp_path, [*train, "a/en/test.jsonl", "c/test.jsonl"])
    write(tmp_path, {"a/README.md": card})
    assert list(Corpus(tmp_path, split="train")) == train


@pytest.mark.parametrize(
    "names",
    [
        ["train-0.jsonl", "train-1.jsonl", "more.jsonl"],
        ["test/0.jsonl", "test/1.jsonl"],
        ["train.jsonl", "test.py"],
        ["train.py", "eval.py", "test/test_a.py", "tests/test_b.py", "requirements-dev.txt"],
        ["a.py", "test/test_a.py", "test/train.jsonl", "test/test.jsonl"],
        ["docs/training.md", "docs/evaluation.md"],
        ["test results.txt", "training log.txt", *(f"diary of {year}.txt" for year in range(2000, 2005))],
    ],
)
def test_what_mixes_no_splits_is_read_whole(names, tmp_path):
    write_dataset(tmp_path, names)
    assert list(Corpus(tmp_path)) == sorted(names)


def test_a_test_split_beside_records_of_no_split_is_refused(tmp_path):
    write_dataset(tmp_path, ["web.jsonl", "test.jsonl"])
    with pytest.raises(Error, match="the split 'test' .* files in no split, such as .*web.jsonl"):
        Corpus(tmp_path)
    assert list(Corpus(tmp_path, exclude="test.jsonl")) == ["web.jsonl"]
    with pytest.raises(Error, match="the split 'test' .* files in no split"):
        Corpus([tmp_path / "web.jsonl", tmp_path / "test.jsonl"])


def test_records_name_their_split_in_any_letter_case(tmp_path):
    write_dataset(tmp_path, ["Train.jsonl", "TEST.jsonl"])
    with pytest.raises(Error, match="holds the splits"):
        Corpus(tmp_path)
    assert list(Corpus(tmp_path, split="train")) == ["Train.jsonl"]


def test_a_split_needs_a_dataset_that_has_some(tmp_path):
    write_dataset(tmp_path, ["a/train.jsonl", "a/test.jsonl", "b/web.jsonl"])
    paths = [tmp_path / "a", tmp_path / "b"]
    assert list(Corpus(paths, split="train")) == ["a/train.jsonl", "b/web.jsonl"]
    for given, split in ((paths, "test"), (paths[1], "train"), (tmp_path / "b/web.jsonl", "train")):
        with pytest.raises(Error, match="no split .* leave out split"):
            Corpus(given, split=split)


def test_a_card_that_cannot_be_read_is_named(tmp_path):
    write_dataset(tmp_path, ["a.jsonl"])
    write(tmp_path, {"README.md": b"---\nconfigs: [\n---\n"})
    with pytest.raises(Error, match="README.md: the card's splits cannot be read"):
        Corpus(tmp_path)
    assert list(Corpus(tmp_path, split="all")) == ["a.jsonl"]


def test_the_commands_take_a_split(in_process, tmp_path):
    write_dataset(tmp_path, ["d/train.jsonl", "d/train-old.jsonl", "d/test.jsonl"])
    assert "--split train" in in_process("tally", "d", "-o", "tally", fails=True).err
    notes = in_process("tally", "d", "-o", "tally", "--split", "train", "--exclude", "*old*").err
    assert "as not in the split: d/test.jsonl" in notes and "as excluded: d/train-old.jsonl" in notes


@pytest.mark.parametrize(
    ("layout", "pattern"),
    [
        ("{}.jsonl", "*"),
        ("{}.txt", "*"),
        ("{}-00000-of-00001.jsonl", "*"),
        ("{}/0.jsonl", "*"),
        ("{}/0.jsonl", "*/*"),
        ("{}/en/0.jsonl", "*/en"),
        ("of_{0}ers/{0}.jsonl", "*"),
        ("of_{0}ers/{0}.jsonl", "*/*"),
    ],
)
def test_the_paths_of_a_shells_wildcard_are_judged_as_their_folder(layout, pattern, tmp_path):
    write_dataset(tmp_path, names := [layout.format("test"), layout.format("train")])
    paths = sorted(tmp_path.glob(pattern))
    for given in (paths, tmp_path):
        with pytest.raises(Error, match="holds the splits 'test'.*'train'.* split='all'"):
            Corpus(given)
        with pytest.raises(Error, match="has no split 'trian'"):
            Corpus(given, split="trian")
        assert list(Corpus(given, split="all")) == names
        assert [*Corpus(given, split="test"), *Corpus(given, split="train")] == names
    assert [*Corpus(paths[0]), *Corpus(paths[1])] == names


def test_choosing_a_split_loses_no_folder_for_a_stray_word(tmp_path):
    books = ["books/a.txt", "books/the test of time.txt"]
    write_dataset(tmp_path, ["ds/train.jsonl", "ds/test.jsonl", *books, "web/a.jsonl", "web/test.jsonl"])
    for given in (["ds", "books"], ["ds", *books]):
        assert list(Corpus([tmp_path / path for path in given], split="train")) == ["ds/train.jsonl", *books]
    with pytest.raises(Error, match="web has no split 'train'"):
        Corpus([tmp_path / "ds", tmp_path / "web"], split="train")


def test_a_named_file_of_no_split_goes_with_train(tmp_path):
    write_dataset(tmp_path, names := ["train.jsonl", "web.jsonl", "test.jsonl"])
    assert list(Corpus([tmp_path / name for name in names], split="train")) == names[:2]


def test_count_judges_each_path_alone(in_process, vocabularies, tmp_path):
    write_dataset(tmp_path, names := ["d/train.jsonl", "d/test.jsonl"])
    count = ["count", "-t", vocabularies / "gpt2.json"]
    assert "2 documents" in in_process(*count, *names).err
    assert "holds the splits" in in_process(*count, "d", fails=True).err


def test_a_card_declares_the_splits_of_the_files_that_are_named_with_it(tmp_path):
    write_dataset(tmp_path, ["a.jsonl", "b.jsonl"])
    card = "---\nconfigs:\n- data_files: [{split: train, path: a.jsonl}, {split: test, path: b.jsonl}]\n---\n"
    write(tmp_path, {"README.md": card.encode()})
    with pytest.raises(Error, match="holds the splits"):
        Corpus(tmp_path.glob("*"))
    assert list(Corpus(tmp_path.glob("*"), split="train")) == ["a.jsonl"]


@pytest.mark.parametrize(
    ("names", "paths"),
    [
        (["dev/web/a.jsonl", "data/b.jsonl"], ["dev/web", "data"]),
        (["dev/a.jsonl", "data/b.jsonl"], ["dev/a.jsonl", "data/b.jsonl"]),
        (["a/data/train_sft-00000-of-00001.jsonl", "b/train.jsonl", "c/web.jsonl"], ["a", "b", "c"]),
        (["dev/shm/a.jsonl", "data/train/b.jsonl"], ["dev/shm/a.jsonl", "data/train/b.jsonl"]),
        (["ds/train.jsonl", "books/a.txt", "books/the test of time.txt"], ["ds/train.jsonl", "books"]),
        (["test/a.py", "test/test.jsonl", "web/a.jsonl"], ["test", "web"]),
    ],
)
def test_several_paths_that_mix_no_splits_are_read_whole(names, paths, tmp_path):
    write_dataset(tmp_path, names)
    assert list(Corpus([tmp_path / path for path in paths])) == names
