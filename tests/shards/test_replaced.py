"""Open shards never serve the files of a job that has replaced them."""

import pickle

import pytest

from bytemill import Error
from bytemill.shards import open_shards, write_shards

OLD, NEW = ["one", "two", "three"], ["four", "five", "six"]  # a token each, so all files keep their sizes


@pytest.fixture(params=["{}/out", "memory://{}/out"], ids=["disk", "url"])
def write(request, gpt2, tmp_path):
    def write(texts, **options):
        write_shards(texts, gpt2, request.param.format(tmp_path), shard_size=2, **options)
        return open_shards(request.param.format(tmp_path))

    return write


@pytest.mark.parametrize(
    "read",
    [lambda s: s[2], lambda s: s.ids(2), lambda s: s.origin(2), lambda s: s.tokenizer, lambda s: s[1:][1]],
)
def test_a_file_that_was_not_yet_open_is_refused(read, write):
    shards = write(OLD)
    shards[0]
    in_a_worker = pickle.dumps(shards)
    write(NEW, overwrite=True)
    for opened in (shards, pickle.loads(in_a_worker)):
        with pytest.raises(Error, match="replaced or removed since it was opened"):
            read(opened)


def test_a_file_that_is_open_gives_its_own_ids_or_an_error(write, gpt2):
    shards = write(OLD)
    shards[0]
    write(NEW, overwrite=True)
    if "://" in str(shards.folder):
        with pytest.raises(Error, match="replaced since it was opened"):
            shards[0]
    else:
        assert gpt2.decode(shards[0][:-1]) == "one"


def test_an_append_leaves_them_readable(write, gpt2):
    shards = write(OLD)
    write(NEW, append=True)
    assert [gpt2.decode(ids[:-1]) for ids in shards] == OLD
