import pytest

from bytemill import Error
from bytemill.support.sizes import byte_count, vocabulary_size


@pytest.mark.parametrize(
    ("text", "size"), [("300", 300), ("32_768", 32768), ("32k", 32000), ("32Ki", 32768), ("1.5K", 1500)]
)
def test_vocabulary_sizes(text, size):
    assert vocabulary_size("--vocab-size", text) == size


@pytest.mark.parametrize("text", ["", "k", "32kB", "1.0001k", "3.5"])
def test_other_vocabulary_sizes_are_refused(text):
    with pytest.raises(Error, match="--vocab-size takes a whole number"):
        vocabulary_size("--vocab-size", text)


@pytest.mark.parametrize(
    ("text", "size"),
    [("4096", 4096), ("5B", 5), ("400MB", 4 * 10**8), ("1 g", 10**9), ("1.5GiB", 3 << 29), ("0.1KiB", 102)],
)
def test_sizes_in_bytes(text, size):
    assert byte_count("--memory", text) == size


@pytest.mark.parametrize("text", ["", "-1", "4bananas", "1,5GB", "1e99"])
def test_other_sizes_in_bytes_are_refused(text):
    with pytest.raises(Error, match="--memory takes a size"):
        byte_count("--memory", text)
