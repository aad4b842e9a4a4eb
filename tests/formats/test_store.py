"""The compiled tables on disk never change what a load gives."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import bytemill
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


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"?"])
def test_damaged_tables_are_made_again(tmp_path, tables, damage):
    path = written(tmp_path, tokenizer_json())
    expected = ids(path)
    [file] = tables.iterdir()
    file.write_bytes(damage(sound := file.read_bytes()))
    assert ids(path) == expected and file.read_bytes() == sound


def test_a_cache_that_cannot_be_written(tmp_path, tables):
    tables.parent.write_text("a file, in which not even root can make a folder")
    assert ids(written(tmp_path, tokenizer_json())) == [256, 99, 257]


def test_many_writers_at_once(tmp_path, tables):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ids, [written(tmp_path, tokenizer_json())] * 12)) == [[256, 99, 257]] * 12
    assert len(list(tables.iterdir())) == 1


def test_the_cache_is_bounded(tmp_path, tables, monkeypatch):
    ids(written(tmp_path, tokenizer_json()))
    monkeypatch.setattr(store, "MOST_BYTES", 2.5 * next(tables.iterdir()).stat().st_size)
    for spaces in range(1, 4):
        ids(written(tmp_path, tokenizer_json() + b" " * spaces))
    assert len(list(tables.iterdir())) == 2
