"""Arrow files read as pyarrow reads them, and no thread of Arrow's is given a Python object."""

import gzip
import io
import threading

import fsspec
import pyarrow as pa
import pytest

import bytemill
from bytemill.support.arrow_files import ArrowFile
from tests.corpus.helpers import arrow, parquet

TEXTS = [f"document {number % 9} " * 5 for number in range(30)]
COLUMNS = {
    "text": TEXTS,
    "kind": pa.array(TEXTS).dictionary_encode(),
    "nested": pa.StructArray.from_arrays([pa.array(TEXTS[::-1]).dictionary_encode()], ["inner"]),
}


def written(columns, **options):
    options = pa.ipc.IpcWriteOptions(**options)
    return arrow(columns, lambda file, schema: pa.ipc.new_file(file, schema, options=options))


def batches_of(data):
    return [batch for batch, _ in ArrowFile(io.BytesIO(data))]


@pytest.mark.parametrize("columns", [COLUMNS, {"text": TEXTS}, {"text": pa.array([], pa.string())}])
@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "lz4"}, {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4}],
)
def test_the_batches_are_pyarrows(columns, options):
    data = written(columns, **options)
    theirs = pa.ipc.open_file(pa.py_buffer(data))
    assert ArrowFile(io.BytesIO(data)).schema == theirs.schema
    assert batches_of(data) == [theirs.get_batch(index) for index in range(theirs.num_record_batches)]


def test_a_dictionary_that_grows():
    growing = [pa.array(TEXTS[:count]).dictionary_encode() for count in (2, 5, 9)]
    data = written({"text": pa.chunked_array(growing)}, emit_dictionary_deltas=True)
    assert pa.Table.from_batches(batches_of(data))["text"].to_pylist() == TEXTS[:2] + TEXTS[:5] + TEXTS[:9]


def test_a_cut_file_is_refused():
    data = written(COLUMNS)
    for size in (0, 5, 9, 10, len(data) // 2, len(data) - 1):
        with pytest.raises(pa.ArrowInvalid):
            batches_of(data[:size])


@pytest.fixture
def threads(monkeypatch):
    """The threads on which pyarrow uses a Python file."""
    seen = set()

    class Watched:
        def __init__(self, file):
            self._file = file

        def __getattr__(self, name):
            seen.add(threading.get_ident())
            return getattr(self._file, name)

    def watch(module, name):
        def watched(source, *arguments, **options):
            if not isinstance(source, pa.NativeFile | pa.Buffer):
                source = Watched(source)
            return original(source, *arguments, **options)

        original = getattr(module, name)
        monkeypatch.setattr(module, name, watched)

    watch(pa.ipc, "open_file")
    watch(pa.ipc, "open_stream")
    watch(pa.parquet, "ParquetFile")
    return seen


@pytest.fixture(params=["local", "remote"])
def folder(request, tmp_path):
    if request.param == "local":
        yield str(tmp_path)
    else:
        yield f"memory://{tmp_path.name}"
        fsspec.filesystem("memory").rm(f"/{tmp_path.name}", recursive=True)


def test_a_tally_is_read_on_the_calling_thread(folder, threads):
    tally = bytemill.tally(["to be"], f"{folder}/counts.arrow")
    assert list(tally.items()) == [(b" be", 1), (b"to", 1)]
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("write", [parquet, arrow, lambda columns: arrow(columns, pa.ipc.new_stream)])
def test_a_corpus_is_read_on_the_calling_thread(write, pack, folder, threads):
    with fsspec.open(f"{folder}/table", "wb") as file:
        file.write(pack(write(COLUMNS)))
    assert list(bytemill.Corpus(f"{folder}/table")) == TEXTS
    # Arrow opens a file on a disk by itself, and so a copy there of one that it has to seek in.
    is_copied = write is arrow or (write is parquet and pack is not bytes)
    is_native = is_copied or (pack is bytes and "://" not in folder)
    assert threads == (set() if is_native else {threading.get_ident()})
