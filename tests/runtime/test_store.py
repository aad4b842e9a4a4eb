"""The compiled tables on disk never change what a load gives."""

import enum
import os
import pickle
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokenizers

import bytemill
from bytemill.compiler.tables import Pipeline
from bytemill.runtime import compiling, store
from tests.formats.small import RANKS, added, tokenizer_json, written


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.setenv("BYTEMILL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tables"


def ids(path, **options):
    return bytemill.load(path, **options).encode_list("abc ab")


def test_a_later_load_compiles_nothing_and_warns_alike(tmp_path, monkeypatch):
    path = written(tmp_path, tokenizer_json(added_tokens=[added("<s>", 300)], truncation={"max_length": 5}))
    for _ in range(2):
        with pytest.warns(bytemill.TokenizerWarning) as caught:
            assert ids(path) == [256, 99, 257]
        moved, truncation = (str(warning.message) for warning in caught)
        assert "'<s>' with the id 300, but it gets 260" in moved and "truncation" in truncation
        monkeypatch.setattr(compiling, "compile_spec", None)


def test_a_change_of_the_same_size_and_time_is_seen(tmp_path):
    path = written(tmp_path, tokenizer_json({"merges": ["a b"]}))
    before = path.stat()
    assert ids(path) == [256, 99, 32, 256]
    written(tmp_path, tokenizer_json({"merges": ["b c"]}))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ids(path) == [97, 258, 32, 97, 98]


def test_other_settings_have_other_tables(tmp_path):
    path = written(tmp_path, RANKS)
    assert [ids(path, pattern=pattern) for pattern in ("gpt2", r"\w")] == [[256, 99, 257], list(b"abcab")]


def test_a_list_of_words_is_known_only_by_its_name(tmp_path):
    for name in ("vocab.txt", "words.txt"):
        (tmp_path / name).write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nab\n##c\n")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bytemill.TokenizerWarning)
        assert ids(tmp_path / "vocab.txt") == [5, 6, 5]
        with pytest.raises(bytemill.Error, match="named vocab.txt"):
            bytemill.load(tmp_path / "words.txt")


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"?"])
def test_a_damaged_or_missing_file_is_made_again(tmp_path, tables, damage, settle):
    path = written(tmp_path, tokenizer_json())
    settle()
    expected = ids(path)
    for file in list(tables.iterdir()):
        file.write_bytes(damage(sound := file.read_bytes()))
        assert ids(path) == expected and file.read_bytes() == sound
        file.unlink()
        assert ids(path) == expected and file.read_bytes() == sound


def test_a_loaded_tokenizer_needs_neither_the_cache_nor_its_file(tmp_path, tables):
    path = written(tmp_path, tokenizer_json(added_tokens=[added("<s>", 260, special=True)]))
    first, later = bytemill.load(path), bytemill.load(path)
    for file in [path, *tables.iterdir()]:
        file.write_bytes(b"")
    assert later.special_tokens == {"<s>": 260} and later.spec == first.spec
    assert later.decode(later.encode("abc<s>", allow_special=True)) == "abc<s>"


@pytest.fixture
def settle(monkeypatch):
    """Waits until the files that were written so far may be known by their stamps."""
    monkeypatch.setattr(store, "SETTLING_NANOSECONDS", 30_000_000)
    return lambda: time.sleep(0.06)


def files_read(monkeypatch):
    read, contents = [], store.contents
    monkeypatch.setattr(store, "contents", lambda path: read.append(path) or contents(path))
    return read


def test_a_file_is_read_on_each_load_only_while_it_is_young(tmp_path, monkeypatch, request):
    path, read = written(tmp_path, tokenizer_json()), files_read(monkeypatch)
    monkeypatch.setattr(store, "SETTLING_NANOSECONDS", 10**12)
    os.utime(path, (1, 1))  # This cannot make it old.
    assert ids(path) == ids(path) and read.count(path) == 2
    request.getfixturevalue("settle")()
    assert ids(path) == ids(path) == [256, 99, 257]
    assert read.count(path) == (3 if store.are_settled([path]) else 4)
    assert store.are_settled([path]) or sys.platform == "win32"


@pytest.mark.parametrize("in_place", [True, False])
def test_a_change_to_a_settled_file_is_seen(tmp_path, settle, in_place):
    path, other = written(tmp_path, tokenizer_json({"merges": ["a b"]})), tmp_path / "other"
    other.write_bytes(tokenizer_json({"merges": ["b c"]}))
    before = path.stat()
    settle()
    assert ids(path) == ids(path) == [256, 99, 32, 256]
    if in_place:
        path.write_bytes(other.read_bytes())
    else:
        other.replace(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle()
    assert ids(path) == ids(path) == [97, 258, 32, 97, 98]


def test_a_change_to_a_settled_folders_settings_is_seen(tmp_path, settle):
    (folder := tmp_path / "model").mkdir()
    tokens = [added("<a>", 260, special=True), added("<b>", 261, special=True)]
    (folder / "tokenizer.json").write_bytes(tokenizer_json(added_tokens=tokens))
    for name, id in (("<a>", 260), ("<b>", 261)):
        (folder / "tokenizer_config.json").write_text(f'{{"eos_token": "{name}"}}')
        settle()
        assert bytemill.load(folder).eos_id == bytemill.load(folder).eos_id == id


def test_a_file_on_another_file_system_is_never_settled(settle):
    assert not store.are_settled([os.devnull])


def test_all_of_a_file_that_two_threads_read_counts(tmp_path):
    data = os.urandom((5 << 20) + 1)
    assert store.contents(written(tmp_path, data)) == data


def test_a_new_subpackage_is_part_of_the_build(tmp_path):
    (tmp_path / "new" / "deeper").mkdir(parents=True)
    (tmp_path / "new" / "deeper" / "module.py").touch()
    assert [name for name, _ in store._stats_below(tmp_path)] == ["module.py"]


def test_a_later_load_imports_no_reader_and_no_compiler(tmp_path):
    path = written(tmp_path, tokenizer_json())
    ids(path)
    script = "import bytemill, sys; bytemill.load(sys.argv[1]).encode('ab'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert not {"msgspec", "bytemill.spec", "bytemill.formats.reading", "bytemill.patterns"} & {*modules}


def test_copies_find_the_tables_that_a_load_left(tmp_path, monkeypatch):
    path = written(tmp_path, tokenizer_json())
    pickled = pickle.dumps(bytemill.load(path))
    assert str(tmp_path).encode() not in pickled
    monkeypatch.setattr(compiling, "compile_spec", None)
    assert pickle.loads(pickled).encode_list("abc ab") == [256, 99, 257]
    live = tokenizers.Tokenizer.from_file(str(path))
    assert ids(live) == bytemill.accelerate(live).encode("abc ab").ids == [256, 99, 257]


def test_a_pickle_does_not_depend_on_what_the_cache_held(vocabularies):
    first, later = (pickle.dumps(bytemill.load(vocabularies / "mistral-v3.model")) for _ in range(2))
    assert first == later


def test_a_copy_does_not_take_the_tables_of_another_tokenizer(tmp_path):
    ids(written(tmp_path, tokenizer_json({"merges": ["a b"]})))
    other = tokenizers.Tokenizer.from_buffer(tokenizer_json({"merges": ["b c"]}))
    assert ids(other) == [97, 258, 32, 97, 98]


def test_nothing_of_a_trained_tokenizer_is_written(tables):
    trained = bytemill.train(["abc ab ab"], 258)
    copy = pickle.loads(pickle.dumps(trained))
    assert copy.encode_list("ab") == trained.encode_list("ab") == [256]
    # Training stores the tables of its pattern, which come of no text.
    assert all(store.read(file.name, Pipeline) for file in tables.glob("*"))


def test_a_cache_that_cannot_be_written(tmp_path, tables):
    tables.parent.write_text("a file, in which not even root can make a folder")
    assert ids(written(tmp_path, tokenizer_json())) == [256, 99, 257]


def test_many_writers_at_once(tmp_path, tables, monkeypatch):
    monkeypatch.setattr(store, "SETTLING_NANOSECONDS", 10**12)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ids, [written(tmp_path, tokenizer_json())] * 12)) == [[256, 99, 257]] * 12
    assert len(list(tables.iterdir())) == 2  # what was read, and its tables


def test_the_cache_is_bounded(tmp_path, tables, monkeypatch):
    ids(written(tmp_path, tokenizer_json()))
    most = 2.5 * sum(file.stat().st_size for file in tables.iterdir())
    monkeypatch.setattr(store, "MOST_BYTES", most)
    for count in range(1, 4):
        ids(written(tmp_path, tokenizer_json(added_tokens=[added(f"<{count}>")])))
    assert most / 2 < sum(file.stat().st_size for file in tables.iterdir()) <= most


@pytest.mark.parametrize("name", [np.str_("<a>"), enum.Enum("Names", {"a": "<a>"}, type=str).a])
def test_a_special_token_whose_name_is_a_subclass_of_str(tmp_path, tables, name):
    path = written(tmp_path, RANKS, "a.tiktoken")
    for _ in range(2):
        assert [*bytemill.load(path, pattern="gpt2", special_tokens=[name]).special_tokens] == ["<a>"]
