"""Corpora of a gigabyte for the GPU's table, made on a machine that has only samples and no network."""

import re
import sysconfig
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
import pyarrow
import pyarrow.parquet

from benchmarks.trials.common import SEPARATOR, documents, leading

FILES = 32  # in a folder of records
_MOST_CODE = 128_000_000
_WORD = re.compile(r"[^\W\d_]{3,}")


def sample(name: str, samples: Path, size: int) -> str:
    """The documents of a corpus, with separators. Code is that of this Python and its packages."""
    if name != "code":
        texts = leading(documents(samples / f"{name}.txt"), size)
    else:
        roots = dict.fromkeys(Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib"))
        files = (path for root in roots for path in root.rglob("*.py") if path.is_file())
        sources = (path.read_text("utf-8", "ignore") for path in files if path.stat().st_size < 200_000)
        texts = leading(sources, min(size, _MOST_CODE))
    return SEPARATOR.join(filter(str.strip, (text.replace(SEPARATOR, "") for text in texts)))


def copies(text: str) -> Iterator[bytes]:
    """Yields the text, and then copies in which each word that it has only once is spelled anew.

    So new words keep coming as often as at the end of the sample, and no cache is just replayed. A word gets
    the last two letters of others.
    """
    rare = {word for word, uses in Counter(_WORD.findall(text)).items() if uses == 1} - {"endoftext"}
    ends = np.fromiter((found.end() for found in _WORD.finditer(text) if found[0] in rare), np.int64)
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    for number in count():
        respelled = codes.copy()
        for back in (1, 2):
            respelled[ends - back] = np.roll(codes[ends - back], back * number)
        yield respelled.tobytes().decode("utf-32-le").encode()


def write(name: str, samples: Path, size: int, folder: Path, with_records: bool) -> None:
    """Writes NAME.txt of `size` bytes, and perhaps the folders NAME.jsonl, NAME.zstd and NAME.parquet."""
    texts: list[bytes] = []
    made, written = copies(sample(name, samples, size)), 0
    while written < size:
        for text in next(made).split(SEPARATOR.encode()):
            if written < size:
                texts.append(text)
                written += len(text) + len(SEPARATOR)
    (folder / f"{name}.txt").write_bytes(SEPARATOR.encode().join(texts))
    if not with_records:
        return
    for shape in ("jsonl", "zstd", "parquet"):
        (folder / f"{name}.{shape}").mkdir()
    for file in range(FILES):
        own = [text.decode() for text in texts[file * len(texts) // FILES : (file + 1) * len(texts) // FILES]]
        if not own:
            continue
        lines = msgspec.json.Encoder().encode_lines([{"text": text} for text in own])
        for path in (f"{name}.jsonl/{file:02}.jsonl", f"{name}.zstd/{file:02}.jsonl.zst"):
            with pyarrow.output_stream(folder / path) as stream:
                stream.write(lines)
        table = pyarrow.table({"text": own})
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet/{file:02}.parquet", row_group_size=1000)
