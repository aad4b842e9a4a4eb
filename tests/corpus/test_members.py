"""A compressed file that several threads read gives the text, or the error, that one thread gives."""

import gzip
import random
import threading
from itertools import pairwise

import pytest

from bytemill import Corpus, Error
from bytemill.corpus import members
from tests.corpus.helpers import documents_of, json_lines, zstd
from tests.corpus.test_files import PACKERS

RNG = random.Random(0)
TEXTS = [RNG.randbytes(RNG.randrange(200)).hex() for _ in range(400)]
DATA = json_lines(TEXTS)


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """With small limits. It lists the size of each run's text, or None for a run that was given up."""
    for name, value in {"_BLOCK": 1000, "_MOST_BLOCKS": 8, "_MOST_TEXT": 20_000}.items():
        monkeypatch.setattr(members, name, value)
    sizes, decompress = [], members.SideBySide._decompress

    def noting(self, run):
        result = decompress(self, run)
        sizes.append(result and result[1])
        return result

    monkeypatch.setattr(members.SideBySide, "_decompress", noting)
    return sizes


def packed(compression, bounds):
    return b"".join(PACKERS[compression](DATA[start:end]) for start, end in pairwise([0, *bounds, len(DATA)]))


def read(tmp_path, data, threads=6):
    (path := tmp_path / "a.jsonl").write_bytes(data)
    batches = list(Corpus(path).batches(size=5000, threads=threads))
    assert sum(batch.progress for batch in batches) == len(data)
    return [text.decode() for text in documents_of(batches)]


@pytest.mark.parametrize("compression", PACKERS)
def test_small_members_are_shared_out(compression, runs, tmp_path):
    assert read(tmp_path, packed(compression, range(0, len(DATA), 1500))) == TEXTS
    assert None not in runs
    assert sum(runs) > len(DATA) - 5000


@pytest.mark.parametrize("compression", PACKERS)
@pytest.mark.parametrize("count", [0, 1, 4, 8, 30, 300])
def test_members_of_any_size(compression, count, tmp_path):
    bounds = sorted(random.Random(count).choices(range(len(DATA)), k=count))
    assert read(tmp_path, packed(compression, bounds)) == TEXTS


@pytest.mark.parametrize("false_marks", [1, 2, 5])
def test_a_mark_inside_a_member_is_no_cut(false_marks, runs, tmp_path):
    hidden = (bytes(1100) + zstd.compress(b'{"text": "hidden"}\n')) * false_marks + bytes(1100)
    skippable = b"\x50\x2a\x4d\x18" + len(hidden).to_bytes(4, "little") + hidden
    frames = packed("zst", range(0, len(DATA), 1500))
    assert read(tmp_path, frames + skippable + frames) == TEXTS * 2
    assert None in runs
    if false_marks == 1:
        assert sum(filter(None, runs)) > 2 * len(DATA) - 5000


def test_a_mark_in_the_header_of_a_gzip_member(tmp_path):
    time = int.from_bytes(gzip.compress(b"")[:4], "little")
    parts = [gzip.compress(DATA[start : start + 1500], mtime=time) for start in range(0, len(DATA), 1500)]
    assert read(tmp_path, b"".join(parts)) == TEXTS


@pytest.mark.parametrize("compression", PACKERS)
def test_damage_and_truncation_are_reported_as_by_one_thread(compression, tmp_path):
    data, rng = packed(compression, range(0, len(DATA), 3000)), random.Random(1)

    def outcome(damaged, threads):
        try:
            return read(tmp_path, damaged, threads)
        except Error as error:
            return str(error)

    for _ in range(15):
        at = rng.randrange(20, len(data))
        damaged = data[:at] + rng.choice([b"", bytes([data[at] ^ 0x55]) + data[at + 1 :], data[at + 9 :]])
        assert outcome(damaged, 6) == outcome(damaged, 1) != TEXTS


def test_no_thread_outlives_a_reading_that_is_given_up(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(packed("zst", range(0, len(DATA), 1500)))
    batches = Corpus(path).batches(size=5000, threads=6)
    next(batches)
    batches.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("bytemill-member")]
