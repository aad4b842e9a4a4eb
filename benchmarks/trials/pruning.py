"""What `--min-count` saves, and what it costs."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

import bytemill
from benchmarks.trials.common import Clock, Measurement, checksum, command, documents

THRESHOLDS = (1, 2, 3, 10, 100)
HELD_OUT = 20  # one document in so many


def thresholds(clock: Clock, library: str, corpus: str, size: int) -> Iterator[Measurement]:
    """Time the whole command, from a tally to a saved tokenizer."""
    held_out = [text.encode() for text in islice(documents(corpus), 0, None, HELD_OUT)]
    tally = bytemill.tally(
        (text for index, text in enumerate(documents(corpus)) if index % HELD_OUT), "tally"
    )
    assert tally is not None
    sizes, counts = np.array([(len(piece), count) for piece, count in tally.items()]).T
    unpruned: set[bytes] = set()
    clock.await_turn()
    for least in THRESHOLDS:
        measurement = command(
            "train", "tally", f"--output={least}", f"--vocab-size={size}", f"--min-count={least}"
        )
        tokenizer, gone = bytemill.load(str(least)), counts < least
        tokens = set(map(tokenizer.token_bytes, range(tokenizer.vocab_size)))
        unpruned = unpruned or tokens
        measurement.row, measurement.digest = f"--min-count {least}", checksum(repr(sorted(tokens)).encode())
        measurement.figures = {
            "pieces left out": f"{gone.mean():.0%}",
            "text left out": f"{np.average(gone, weights=sizes * counts):.2%}",
            "tokens in common": f"{len(tokens & unpruned) / len(unpruned):.1%}",
            "bytes per token": f"{sum(map(len, held_out)) / len(tokenizer.encode_batch(held_out).ids):.3f}",
        }
        yield measurement
