"""A compressed file of many members gives the same text and errors on any number of threads."""

import bz2
import gzip
import lzma
import random
import struct
import threading
from functools import partial

import pytest

from bytemill import Corpus, Error
from bytemill.corpus import Driver
from bytemill.corpus.opening import members
from tests.corpus.helpers import documents_of, json_lines, zstd


def pzstd(data):
    frame = zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})
    return struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame


PACKERS = {"gz": gzip.compress, "zst": pzstd, "xz": partial(lzma.compress, preset=0), "bz2": bz2.compress}
TEXTS = [random.Random(number).randbytes(number % 90).hex() for number in range(600)]
LINES = json_lines(TEXTS)


@pytest.fixture(autouse=True)
def decompressors(monkeypatch):
    """Makes runs short, and gives the threads that have decompressed one."""
    threads, decompressed = [], members.decompressed
    monkeypatch.setattr("bytemill.corpus.corpus._LARGEST_SMALL_FILE", 0)
    monkeypatch.setattr(members, "_BLOCK", 500)
    monkeypatch.setattr(members, "_MOST_TEXT", 20_000)
    monkeypatch.setattr(
        members, "decompressed", lambda *given: threads.append(threading.get_ident()) or decompressed(*given)
    )
    return threads


def read(path, threads, **options):
    with Driver(threads) as driver:
        return documents_of(
            done.result for done in driver.run(Corpus(path, **options), lambda batch, _: batch)
        )


def packed(suffix, size):
    return b"".join(PACKERS[suffix](LINES[start : start + size]) for start in range(0, len(LINES), size))


@pytest.mark.parametrize("size", [300, 3000, 30_000, 10**6])
@pytest.mark.parametrize("suffix", PACKERS)
def test_members_of_any_size(suffix, size, tmp_path, decompressors):
    (path := tmp_path / f"a.jsonl.{suffix}").write_bytes(packed(suffix, size))
    before = threading.active_count()
    assert read(path, 8) == [text.encode() for text in TEXTS]
    assert len(decompressors) > 10 or size > 3000
    assert threading.active_count() <= before


def test_a_mark_inside_a_member_costs_only_that_run(tmp_path, decompressors):
    store = partial(gzip.compress, compresslevel=0)
    texts = [b"a" * 600 + store(b"")[:4] * (number == 3) + b"b" * 600 for number in range(40)]
    (path := tmp_path / "a.txt.gz").write_bytes(b"".join(map(store, texts)))
    assert read(path, 4, encoding="utf-8") == [b"".join(texts)]
    assert len(decompressors) >= 40


@pytest.mark.parametrize("suffix", PACKERS)
def test_damage_gives_the_error_of_one_thread(suffix, tmp_path):
    data, path = packed(suffix, 3000), tmp_path / f"a.jsonl.{suffix}"
    middle = len(data) // 2
    for damaged in (data[:middle], data[:-3], data[:middle] + bytes(40) + data[middle + 40 :]):
        path.write_bytes(damaged)
        messages = set()
        for threads in (1, 8):
            with pytest.raises(Error, match="truncated or damaged") as caught:
                read(path, threads)
            messages.add(str(caught.value))
        assert len(messages) == 1
