"""Every job gives the same result, and the same error, on any number of threads and in any batches."""

import gc
import gzip
import json
import logging
import random
import weakref

import pytest

import bytemill
from bytemill import Corpus, Error
from bytemill.corpus import Driver, driver, small_files
from bytemill.corpus import corpus as corpus_module
from bytemill.shards import write_shards
from tests.corpus.helpers import json_lines, parquet, write, zstd

RNG = random.Random(0)
WORDS = ["the", "mill", "grinds", "é", "中文", "\n", '"', "\\", "\x01", "12345"]
TEXTS = [" ".join(RNG.choices(WORDS, k=RNG.choice([1, 9, 60, 900]))) + "." for _ in range(150)]
LINES = json_lines(TEXTS)
SHAPES = {
    "text": {"a.txt": "<s>".join(TEXTS).encode()},
    "jsonl": {"a.jsonl": LINES},
    "zstd": {"a.jsonl.zst": zstd.compress(LINES)},
    "parquet": {"a.parquet": parquet({"text": TEXTS}, row_group_size=7)},
    "folder": {
        "0.jsonl.gz": gzip.compress(json_lines(TEXTS[:40])),
        "1.jsonl.zst": zstd.compress(json_lines(TEXTS[40:80])),
        **{f"2-{n:03}.jsonl": json_lines(TEXTS[n : n + 2]) for n in range(80, 150, 2)},
    },
    "small": {f"{n:03}.txt": text.encode() for n, text in enumerate(TEXTS)},
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(driver, "LARGEST_BATCH", 3000)
    monkeypatch.setattr(corpus_module, "_LANE_SIZE", 20_000)


def corpus_of(shape, folder):
    write(folder / "in", SHAPES[shape])
    return Corpus(folder / "in", separator="<s>" if shape == "text" else None)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_job_gives_what_it_gives_for_a_list(shape, gpt2, tmp_path, in_process):
    corpus, expected = corpus_of(shape, tmp_path), gpt2.encode_batch(TEXTS).to_lists()
    spans = gpt2.encode_batch(TEXTS, spans="byte").spans.tolist()
    uses = bytemill.compare([gpt2], TEXTS).tokenizers
    trained = bytemill.train(TEXTS, 270).spec
    for threads in (1, 5):
        assert gpt2.encode_batch(corpus, threads=threads).to_lists() == expected
        assert gpt2.encode_batch(corpus, limit=4, threads=threads).to_lists() == [ids[:4] for ids in expected]
        assert gpt2.encode_batch(corpus, spans="byte", threads=threads).spans.tolist() == spans
        assert bytemill.train(corpus, 270, threads=threads).spec == trained
        write_shards(corpus, gpt2, tmp_path / str(threads), eot="none", unit_size=50_000, threads=threads)
        assert [ids.tolist() for ids in bytemill.shards.open_shards(tmp_path / str(threads))] == expected
    assert bytemill.compare([gpt2], corpus, threads=5).tokenizers == uses
    for path in (tmp_path / "1").glob("shard-*"):
        assert path.read_bytes() == (tmp_path / "5" / path.name).read_bytes()


@pytest.mark.parametrize("shape", ["jsonl", "parquet", "folder", "small"])
def test_chunks_name_their_file_and_record(shape, gpt2, vocabularies, tmp_path, in_process):
    corpus = corpus_of(shape, tmp_path)
    expected = [
        {"source": file.name, "record": record, "span": [start, end], "text": text[start:end]}
        for file in corpus.files
        for record, text in enumerate(Corpus(file.name))
        for start, end in gpt2.chunk(text, 50, overlap=5).tolist()
    ]
    options = ["-t", vocabularies / "gpt2.json", "--max-tokens", 50, "--overlap", 5, "--threads", 4]
    in_process("chunk", tmp_path / "in", *options, "-o", "out.jsonl")
    lines = [json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in expected]
    assert (tmp_path / "out.jsonl").read_bytes() == "".join(lines).encode()


@pytest.mark.parametrize("threads", [1, 6])
@pytest.mark.parametrize("pack", [bytes, zstd.compress])
def test_the_first_bad_record_is_named_and_skips_are_logged_in_order(threads, pack, gpt2, tmp_path, caplog):
    lines = LINES.splitlines(keepends=True)
    lines[120], lines[140] = b'{"text": "\xff"}\n', b"oops\n"
    write(tmp_path, {"a.jsonl": pack(b"".join(lines)), "b.jsonl": pack(b"{}\n" + LINES)})
    with pytest.raises(Error, match=r"a\.jsonl, line 121: not valid UTF-8"):
        gpt2.encode_batch(Corpus(tmp_path), threads=threads)
    corpus = Corpus(tmp_path, on_error="skip")
    with caplog.at_level(logging.WARNING):
        assert len(gpt2.encode_batch(corpus, threads=threads)) == 2 * len(TEXTS) - 2
    places = [message.split(str(tmp_path))[1][1:].partition(":")[0] for message in caplog.messages]
    assert places == ["a.jsonl, line 121", "a.jsonl, line 141", "b.jsonl, line 1"] and corpus.skipped == 3


@pytest.mark.parametrize("checksum", [0, 1])
@pytest.mark.parametrize("data", [LINES[:600], b"\xff" * 5000, RNG.randbytes(100).hex().encode()[:30]])
def test_zstd_that_is_cut_anywhere_inside_a_frame_is_refused(data, checksum, tmp_path):
    frame = zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: checksum})
    skippable = b"\x50\x2a\x4d\x18\x14\0\0\0" + bytes(20)
    path = tmp_path / "a.zst"
    for whole in (frame, skippable):
        for size in range(1, len(whole) + 1):
            path.write_bytes(frame + whole[:size])
            batches = Corpus(path, format="text").batches()
            if size < len(whole):
                with pytest.raises(Error, match="truncated or damaged zstd data"):
                    list(batches)
            else:
                assert sum(len(batch.data) for batch in batches) == len(data) * (1 + (whole is frame))


def test_zstd_with_a_long_window(tmp_path):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 30})
    (tmp_path / "a.jsonl.zst").write_bytes(packer.compress(LINES) + packer.flush())
    assert list(Corpus(tmp_path)) == TEXTS


ODD_FILES = [
    *(
        b"",
        b"\n",
        b"plain",
        b"two\nlines\n",
        b"\xef\xbb\xbfmarked",
        "wide".encode("utf-16"),
        b"\xff",
        b"a\0\0",
    ),
    *(b"%PDF-1.4", b"404: Not Found", b"<html><title>404</title>", b"<html>fine", b"one<|endoftext|>two"),
    *(
        b'{"text": "a"}',
        b'{"text": "a"}\n\n{"text": "b"}\n',
        b' {"text": 1}',
        b'{"text": "\xff"}',
        b"{",
        b"[1]",
    ),
    *(b'[{"text": "a"}]', b'{"text": "a"}\r\n{"text": "b"}', b"text\na\n", b"BZh91AY&SY", b"not found"),
    b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\n",
    gzip.compress(b"packed"),
    zstd.compress(b'{"text": "packed"}'),
    parquet({"text": ["cell"]}),
]


@pytest.mark.parametrize("options", [{}, {"on_error": "skip"}, {"format": "text"}, {"format": "jsonl"}])
@pytest.mark.parametrize("suffix", ["", ".txt", ".JSON", ".py", ".csv", ".gz", ".zip"])
def test_small_files_read_together_as_each_does_alone(suffix, options, tmp_path, monkeypatch):
    def read():
        try:
            with Driver(1) as own:
                return [
                    (done.files[file].name, record, done.result.data[start:end].tobytes())
                    for done in own.run(Corpus(tmp_path, **options), lambda batch, _: batch)
                    for file, record, start, end in zip(
                        *done.origins(done.result.records), done.result.starts, done.result.ends, strict=True
                    )
                ]
        except Error as error:
            return str(error)

    def alone(files, is_text, settings, read_alone):
        return (batch for file in files for batch in read_alone(file))

    usual = b'{"text": "usual"}' if ".JSON" in suffix or "jsonl" in options.values() else b"usual"
    for odd in ODD_FILES:
        write(
            tmp_path,
            {f"a{suffix}": usual, f"b{suffix}": odd, f"c{suffix}": usual + b"\n", f"d{suffix}": usual},
        )
        together = read()
        with monkeypatch.context() as patched:
            patched.setattr(small_files, "_read_together", alone)
            assert together == read(), odd


@pytest.mark.parametrize("text", ["shorter", "longer than it was"])
def test_a_small_file_that_changes_is_an_error(text, tmp_path):
    write(tmp_path, {"a.txt": b"as listed", "b.txt": b"as listed"})
    corpus = Corpus(tmp_path)
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(Error, match=r"a\.txt has changed"):
        next(iter(corpus))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_pass_leaves_no_cycle_that_keeps_the_tokenizer(threads, tmp_path):
    corpus, tokenizer = corpus_of("folder", tmp_path), bytemill.train(TEXTS, 260)
    engine = weakref.ref(tokenizer.engine)
    gc.disable()
    try:
        tokenizer.encode_batch(corpus, threads=threads)
        del tokenizer
        assert engine() is None
    finally:
        gc.enable()
