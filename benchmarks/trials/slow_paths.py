"""Work that the engine's usual way does not fit: hard patterns, SentencePiece's Unigram, overflow windows."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.trials.common import Clock, Measurement, checksum
from benchmarks.trials.libraries import encode_corpus, load
from benchmarks.trials.serving import stretches

PAIRS, BATCHES = 200, 5


def pattern(clock: Clock, library: str, corpus: str, vocabulary: str, first: str) -> Iterator[Measurement]:
    """Encodes a file with a vocabulary of one split, whose pattern gets the alternatives `first` in front."""
    file = json.loads(Path(vocabulary).read_bytes())
    split = file["pre_tokenizer"]["pretokenizers"][0]["pattern"]
    split["Regex"] = first + split["Regex"]
    Path("changed.json").write_text(json.dumps(file))
    del file
    encode_corpus(clock, library, load(library, "changed.json"), corpus)
    yield clock.read(size=os.path.getsize(corpus))


def one_document(
    clock: Clock, library: str, corpus: str, vocabulary: str, suffix: str
) -> Iterator[Measurement]:
    """Encodes a file as one document, with the model's tokenizer.json or with its SentencePiece file."""
    from bytemill import Corpus

    folder = Path(vocabulary).parent
    tokenizer = load(library, str(next(folder.glob("*.model")) if suffix == ".model" else vocabulary))
    text = Path("document.txt")
    text.write_bytes(Path(corpus).read_bytes().replace(b"<|endoftext|>", b"\n"))
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from what is held.
    with clock.running():
        tokenizer.encode_batch(Corpus(text))
    yield clock.read(size=text.stat().st_size)


def windows(clock: Clock, library: str, corpus: str, vocabulary: str, pairs: int) -> Iterator[Measurement]:
    """The call that prepares questions and their contexts for training, on batches never seen."""
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_file=vocabulary)
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)
    if library == "bytemill":
        import bytemill

        bytemill.accelerate(tokenizer)
    options = {"truncation": "only_second", "max_length": 384, "stride": 128, "padding": "max_length"}
    options |= {"return_overflowing_tokens": True, "return_offsets_mapping": True}
    tokenizer(["first"] * pairs, ["second"] * pairs, **options)
    texts = stretches(corpus, [size for pair in range(PAIRS) for size in (60, 500 + 20 * pair)] * BATCHES)
    seconds, digests = 0.0, ""
    for start in range(0, len(texts), 2 * pairs):
        group = texts[start : start + 2 * pairs]
        with clock.running():
            batch = tokenizer(group[::2], group[1::2], **options)
        seconds += clock.seconds
        digests += checksum(repr(batch.data).encode())
    yield Measurement(seconds * pairs / (PAIRS * BATCHES), checksum(digests.encode()))
