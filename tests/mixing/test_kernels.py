"""The loops of mix and pack, against plain Python and xxhash."""

import random
from collections import defaultdict

import numpy as np
import pytest
import xxhash

from bytemill import _kernels
from bytemill.support.permutation import permute


@pytest.mark.parametrize("seed", [0, 1, 2**63 + 12345, 2**64 - 1])
def test_hashes_are_those_of_xxhash_at_every_length(seed):
    lengths = np.array([*range(600), 1024, 1025, 5000])
    ids = np.random.default_rng(0).integers(0, 2**32, lengths.sum(), np.uint32)
    hashes = np.empty(len(lengths), np.uint64)
    _kernels.hash_documents(ids, lengths, seed, hashes)
    documents = np.split(ids, lengths.cumsum()[:-1])
    assert hashes.tolist() == [xxhash.xxh3_64_intdigest(each.tobytes(), seed) for each in documents]


def plain_best_fit(sizes, length):
    rows, with_room = [], defaultdict(list)
    for number in sorted(range(len(sizes)), key=lambda number: -sizes[number]):
        room = min(
            (room for room, some in with_room.items() if some and room >= sizes[number]), default=length
        )
        if room == length:
            rows.append(row := [])
        else:
            row = with_room[room].pop()
        row.append(number)
        with_room[room - sizes[number]].append(row)
    return rows


@pytest.mark.parametrize("length", [2, 10, 64, 4096, 300_000])
def test_best_fit_is_the_plain_one(length):
    generator = random.Random(length)
    sizes = [1 + int(length * generator.random() ** generator.choice([1, 4])) for _ in range(500)]
    order, row_sizes = np.empty((2, len(sizes)), np.int64)
    count = _kernels.best_fit(np.array(sizes), length, order, row_sizes)
    rows = np.split(order, row_sizes[:count].cumsum()[:-1])
    assert [row.tolist() for row in rows] == plain_best_fit(sizes, length)


@pytest.mark.parametrize(("count", "longest"), [(1, 700_000), (30, 5000), (30, 3), (20_000, 5), (2000, 2500)])
@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_runs_are_gathered_from_files_of_any_width(count, longest, dtype, tmp_path):
    generator = np.random.default_rng(count)
    ids, files = generator.integers(0, 2**16, 800_000), []
    for number, part in enumerate(np.split(ids, [5, 5, 1000, 400_000])):
        stored = part.astype([np.uint16, np.uint32][number % 2])
        (tmp_path / str(number)).write_bytes(bytes(number) + stored.tobytes())
        files.append((bytes(tmp_path / str(number)), number, stored.itemsize, len(stored)))
    lengths = generator.integers(0, longest, count)
    runs = np.column_stack([generator.integers(0, len(ids) - lengths + 1), lengths])
    out = np.empty(lengths.sum(), dtype)
    assert _kernels.FileArray(files).gather(runs, out.itemsize, out.view(np.uint8)) == -1
    assert (out == np.concatenate([ids[start : start + length] for start, length in runs])).all()


def test_a_file_that_is_missing_or_short_is_named(tmp_path):
    (tmp_path / "short").write_bytes(b"ab")
    files = [(b"", 0, 1, 2), (bytes(tmp_path / "short"), 0, 1, 3), (bytes(tmp_path / "missing"), 0, 1, 1)]
    array, out = _kernels.FileArray(files), np.zeros(4, np.uint8)
    assert array.gather(np.array([[0, 4]]), 1, out) == -1 and out.tobytes() == b"\1\1ab"
    assert [array.gather(np.array([[start, 1]]), 1, out) for start in (4, 5)] == [1, 2]
    for run in ([-1, 1], [6, 1], [0, 5], [1, -1]):
        with pytest.raises(ValueError, match="outside the files"):
            array.gather(np.array([run]), 1, out)


@pytest.mark.parametrize("count", [2, 7, 64, 67])
def test_origins_are_packed_lowest_bit_first(count):
    for width in range(63):
        rests = np.append(np.random.default_rng(width).integers(0, 2**width, count - 2), [0, 2**width - 1])
        numbers = np.append(np.arange(4096), rests + np.arange(count) - 5)
        data, table = _kernels.pack_origins(numbers)
        assert table == bytes(9) + (-5).to_bytes(8, "little", signed=True) + bytes([width])
        number = sum(rest << width * place for place, rest in enumerate(rests.tolist()))
        assert data == number.to_bytes(-(-count * width // 8), "little")
        _kernels.unpack_origins(data, table, 3, unpacked := np.empty_like(numbers))
        assert (unpacked == numbers + 3).all()
    with pytest.raises(ValueError, match="sizes do not agree"):
        _kernels.unpack_origins(data[:-1], table, 0, unpacked)


@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 1000, 65537])
def test_a_permutation_is_the_same_for_one_position_as_for_all(count):
    whole = permute(np.arange(count), count, 5)
    assert np.array_equal(np.sort(whole), np.arange(count))
    assert permute(np.array([count // 2]), count, 5) == whole[count // 2]
