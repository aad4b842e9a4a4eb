import io
import random

import pytest

from bytemill.storage.download import Download, will_read_to

DATA = random.Random(0).randbytes(4 << 20)


def download(data, size):
    fetched = []

    def fetch(start, stop):
        fetched.append(len(data[start:stop]))
        return data[start:stop]

    return Download(fetch, size, True, lambda: None), fetched


@pytest.mark.parametrize("size", [0, 1000, len(DATA)])
def test_it_reads_as_a_file_does(size):
    choose, (ours, _), plain = random.Random(size), download(DATA[:size], size), io.BytesIO(DATA[:size])
    for _ in range(300):
        if choose.random() < 0.3:
            position = choose.choice([choose.randrange(size + 10), max(0, plain.tell() - 50)])
            assert ours.seek(position) == plain.seek(position)
        count = choose.choice([0, 1, 100, 70_000, 70_000, 70_000, -1])
        if count > 0 and choose.random() < 0.5:
            buffer = bytearray(count)
            assert buffer[: ours.readinto(buffer)] == plain.read(count)
        else:
            assert ours.read(count) == plain.read(count)
        assert ours.tell() == plain.tell()


def test_a_stream_takes_few_requests_even_if_its_size_is_unknown():
    for size in (len(DATA), None):
        file, fetched = download(DATA, size)
        assert b"".join(iter(lambda: file.read(8192), b"")) == DATA  # noqa: B023
        assert len(fetched) < 10


@pytest.mark.parametrize(("told", "most_requests", "most_bytes"), [(True, 6, 1.01), (False, 35, 1.13)])
def test_a_part_that_is_read_in_overlapping_windows(told, most_requests, most_bytes):
    (file, fetched), start, stop = download(DATA, len(DATA)), 1 << 20, 3 << 20
    if told:
        will_read_to(file, stop)
    for offset in range(start, stop, 1 << 15):
        file.seek(offset - 20)
        assert file.read((1 << 15) + 20) == DATA[offset - 20 : offset + (1 << 15)]
    assert len(fetched) <= most_requests and sum(fetched) <= most_bytes * (stop - start)
