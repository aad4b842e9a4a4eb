"""python -m benchmarks.trials.gpu ENTRANT VOCABULARY CORPUS [OUTPUT]: one cold run for benchmarks/gpu.py.

It encodes to ids in memory, or to shards in OUTPUT, and prints the seconds of start-up and of the job, and a
digest. The entrant is gigatoken, or a device of bytemill.
"""

import json
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.trials.common import SEPARATOR, checksum, ragged_digest
from benchmarks.trials.libraries import gigatoken_ids, load


def run_gigatoken(vocabulary: str, corpus: Path) -> tuple[float, float, str]:
    import awkward  # noqa: F401 (gigatoken would import it on the clock)
    from gigatoken import JsonlFileSource, TextFileSource

    tokenizer = load("gigatoken", vocabulary)
    start = perf_counter()
    if corpus.is_dir():
        source = JsonlFileSource(sorted(map(str, corpus.iterdir())))
    else:
        source = TextFileSource([str(corpus)], separator=SEPARATOR)
    ids, offsets = gigatoken_ids(tokenizer, source)
    return 0, perf_counter() - start, ragged_digest(ids, np.diff(offsets))


def run_bytemill(device: str, vocabulary: str, corpus: Path, output: Path | None) -> tuple[float, float, str]:
    import pyarrow.parquet  # noqa: F401 (as for the peer, imports are not on the clock)

    import bytemill.runtime.batches
    from bytemill.shards import write_shards

    tokenizer = bytemill.load(vocabulary)
    began = perf_counter()
    tokenizer.encode_batch([], device=device)
    start = perf_counter()
    source = bytemill.Corpus(corpus, separator=None if corpus.is_dir() else SEPARATOR)
    if output:
        write_shards(source, tokenizer, output, eot_token=SEPARATOR, device=device)
        seconds = perf_counter() - start
        return start - began, seconds, checksum(*map(Path.read_bytes, sorted(output.glob("*.bin"))))
    # The peer matches special tokens, so bytemill does.
    tokens = tokenizer.encode_batch(source, allow_special=True, device=device)
    return start - began, perf_counter() - start, ragged_digest(tokens.ids, np.diff(tokens.offsets))


if __name__ == "__main__":
    entrant, vocabulary, corpus, *rest = sys.argv[1:]
    if entrant == "gigatoken":
        print(json.dumps(run_gigatoken(vocabulary, Path(corpus))))
    else:
        print(json.dumps(run_bytemill(entrant, vocabulary, Path(corpus), Path(rest[0]) if rest else None)))
