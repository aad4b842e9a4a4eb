"""Every format under every compression, and how files are found."""

import bz2
import gzip
import lzma
import os
import random
from functools import partial

import pyarrow as pa
import pytest

from bytemill import Corpus, Error
from tests.corpus.helpers import arrow, documents_of, json_lines, parquet, zstd

TEXTS = [f"document {number}: é語🙂\n" * (number % 7 + 1) for number in range(300)]
FILES = {
    "txt": "|".join(TEXTS).encode(),
    "jsonl": json_lines(TEXTS),
    "json": json_lines(TEXTS, ensure_ascii=False),
    "parquet": parquet({"id": range(300), "text": TEXTS}, row_group_size=40),
    "arrow": arrow({"text": TEXTS}),
    "stream.arrow": arrow({"text": TEXTS}, pa.ipc.new_stream),
}
PACKERS = {
    "gz": gzip.compress,
    "zst": partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
    "xz": partial(lzma.compress, preset=0),
    "bz2": bz2.compress,
}


@pytest.mark.parametrize("compression", ["", *PACKERS])
@pytest.mark.parametrize("format", FILES)
def test_any_format_in_any_number_of_members_under_any_name(format, compression, tmp_path):
    data, pack = FILES[format], PACKERS.get(compression, bytes)
    packed = b"".join(map(pack, [data[:1001], b"", data[1001:5000], data[5000:]]))
    for name in (f"a.{format}.{compression}".rstrip("."), f"B.{format}.{compression}".upper(), "nameless"):
        (tmp_path / name).write_bytes(packed)
        corpus = Corpus(tmp_path / name, separator="|")
        assert list(corpus) == TEXTS
        batches = [batch for unit in corpus.units(1500) for batch in corpus.batches(size=700, unit=unit)]
        assert documents_of(batches) == [text.encode() for text in TEXTS]
        assert sum(batch.progress for batch in batches) == len(packed)


def test_zstd_with_skippable_frames_and_a_long_window(tmp_path):
    skippable = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    frame = packer.compress(FILES["jsonl"] * 20) + packer.flush()
    (tmp_path / "a.jsonl.zst").write_bytes(skippable + frame + skippable)
    assert list(Corpus(tmp_path)) == TEXTS * 20


def test_xz_with_padding(tmp_path):
    (tmp_path / "a.jsonl.xz").write_bytes((PACKERS["xz"](FILES["jsonl"]) + bytes(200_000)) * 2)
    assert list(Corpus(tmp_path)) == TEXTS * 2


def test_mixed_formats_are_each_read_by_their_own(tmp_path):
    for suffix, data in FILES.items():
        (tmp_path / f"a.{suffix}").write_bytes(data)
    (tmp_path / "c4.json.gz").write_bytes(gzip.compress(FILES["json"]))
    corpus = Corpus(sorted(tmp_path.iterdir()), separator="|")
    assert list(corpus) == TEXTS * 7
    assert corpus.describe() == (
        "2 Arrow files, 2 JSON Lines files, 1 Parquet file, 1 text file, 1 JSON Lines file (gzip)"
    )


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("suffix", [*(f"jsonl.{name}" for name in PACKERS), "txt.gz", "parquet", "arrow"])
def test_a_truncated_file_is_an_error_even_when_skipping(suffix, on_error, tmp_path):
    format, _, compression = suffix.partition(".")
    data = PACKERS.get(compression, bytes)(FILES[format])
    # The second member is cut, where there can be one.
    start = len(data) * bool(compression)
    cuts = [*range(1, 14), len(data) // 2, *range(len(data) - 9, len(data))]
    for size in {0, *cuts, *(start + cut for cut in cuts)}:
        (tmp_path / f"a.{suffix}").write_bytes((data * 2)[:size])
        with pytest.raises(Error, match=rf"a\.{suffix}: truncated"):
            list(Corpus(tmp_path, on_error=on_error))


@pytest.mark.parametrize("compression", PACKERS)
def test_a_damaged_member_is_an_error(compression, tmp_path):
    member = PACKERS[compression](FILES["txt"])
    for place in (0, 12, len(member) // 2):
        damaged = member[:place] + bytes([member[place] ^ 0x55]) + member[place + 1 :]
        (tmp_path / "a").write_bytes(member + damaged + member)
        with pytest.raises(Error, match="damaged"):
            list(Corpus(tmp_path))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (random.Random(0).randbytes(5000), "binary data"),
        (bytes(range(128)) * 9, "binary data"),
        ("text".encode("utf-16"), "UTF-16"),
        (b"%PDF-1.4\n", "PDF"),
        (gzip.compress(gzip.compress(b"twice")), "binary data"),
    ],
    ids=range(5),
)
def test_binary_data_is_never_text(data, cause, tmp_path):
    (tmp_path / "a.txt").write_bytes(data)
    (tmp_path / "b.txt").write_text("text")
    with pytest.raises(Error, match=rf"a\.txt: .*{cause}"):
        list(Corpus(tmp_path))
    corpus = Corpus(tmp_path, on_error="skip")
    assert (list(corpus), corpus.skipped) == (["text"], 1)


def test_folders_and_globs(tmp_path):
    for name in ("b/2.txt", "b/1.txt", "a.md", ".git/x.txt", "b/.hidden", "c[1].txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "b/up").symlink_to(tmp_path)
    assert list(Corpus(tmp_path)) == ["a.md", "b/1.txt", "b/2.txt", "c[1].txt"]
    assert list(Corpus([tmp_path / "c[1].txt", f"{tmp_path}/b/*.txt"])) == ["c[1].txt", "b/1.txt", "b/2.txt"]


@pytest.mark.parametrize("name", ["absent.txt", "*.absent", ""])
def test_nothing_to_read(name, tmp_path):
    with pytest.raises(Error, match="No such file|no files found"):
        Corpus(tmp_path / name)


def test_a_file_that_changes_is_noticed(tmp_path):
    (tmp_path / "a.txt").write_text("one")
    corpus = Corpus(tmp_path)
    assert (
        corpus.fingerprint()
        == Corpus(tmp_path).fingerprint()
        != Corpus(tmp_path, separator="e").fingerprint()
    )
    (tmp_path / "a.txt").write_text("other")
    assert corpus.fingerprint() != Corpus(tmp_path).fingerprint()
    with pytest.raises(Error, match="has changed"):
        list(corpus)


@pytest.mark.parametrize("format", FILES)
def test_a_pipe_is_read_once(format):
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as file:
            file.write(gzip.compress(FILES[format]))
        corpus = Corpus(f"/dev/fd/{reading}", separator="|")
        assert list(corpus) == TEXTS
        with pytest.raises(Error, match="only once"):
            list(corpus)
