"""Each recipe of training, from documents in memory to a tokenizer, and its tokens on held-out text."""

import io
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.trials.common import Clock, Measurement, checksum, documents

HELD_OUT = 20  # one document in so many
# The sources of `parity`: documents in Cyrillic, in Devanagari or Khmer, and the rest, with their ratios.
SCRIPTS = {re.compile("[а-я]{4}"): 1.8, re.compile("[ऀ-ॿក-៿]{4}"): 2.5, re.compile(""): 1.0}

# A digest of what must be equal, and a function that counts the tokens of some documents.
Trained = tuple[str, Callable[[list[str]], int]]


def train(
    clock: Clock,
    library: str,
    corpus: str,
    size: int,
    recipe: str,
    vocabulary: str | None = None,
    megabytes: float = math.inf,
) -> Iterator[Measurement]:
    """`vocabulary` is the model of the recipe "like". The peer is the library that defines the recipe."""
    texts, like = _first(corpus, megabytes), vocabulary
    held_out = texts[::HELD_OUT]
    del texts[::HELD_OUT]
    if library == "bytemill":
        digest, count = _bytemill(clock, texts, size, recipe, like)
    elif recipe in ("sentencepiece", "unigram"):
        digest, count = _sentencepiece(clock, texts, size, recipe)
    else:
        digest, count = _tokenizers(clock, texts, size, recipe, like)
    measurement = clock.read(digest)
    tokens = count(held_out)
    if recipe in ("sentencepiece", "unigram", "wordpiece"):
        measurement.tokens = tokens
    measurement.figures = {"bytes per token": f"{sum(len(text.encode()) for text in held_out) / tokens:.3f}"}
    yield measurement


def encode(clock: Clock, library: str, corpus: str, size: int, superwords: int) -> Iterator[Measurement]:
    """Encode a corpus with a vocabulary that was trained on its first 10 MB."""
    import bytemill

    tokenizer = bytemill.train(_first(corpus, 10), size, superwords=superwords)
    texts = [text.encode() for text in documents(corpus)]
    tokenizer.encode("")  # which compiles it
    with clock.running():
        ids = tokenizer.encode_batch(texts).ids
    yield clock.read(checksum(ids), sum(map(len, texts)))


def _first(corpus: str, megabytes: float) -> list[str]:
    """Returns whole documents, without the line ends that sentencepiece would strip from their ends."""
    texts, size = [], 0
    for text in documents(corpus):
        texts.append(text.rstrip("\r\n"))
        if (size := size + len(text.encode())) > megabytes * 1e6:
            break
    return texts


def _by_script(texts: list[str]) -> list[list[str]]:
    sources: dict[re.Pattern[str], list[str]] = {script: [] for script in SCRIPTS}
    for text in texts:
        sources[next(script for script in SCRIPTS if script.search(text))].append(text)
    return list(sources.values())


def _digest(items: Iterable[object]) -> str:
    return checksum(json.dumps(list(items)).encode())


def _bytemill(clock: Clock, texts: list[str], size: int, recipe: str, like: str | None) -> Trained:
    import bytemill.training
    from bytemill import formats

    options: dict[str, Any] = {
        "like": {"like": like},
        "parity": {"parity": list(SCRIPTS.values()), "pattern": "gpt2", "ties": "huggingface"},
        "superwords": {"superwords": size // 10},
    }.get(recipe, {"model": recipe})  # type: ignore[assignment]
    sources: Any = _by_script(texts) if recipe == "parity" else texts
    if like and json.loads(Path(like).read_bytes())["model"].get("byte_fallback"):
        size += 256  # for the byte tokens, which transformers loses
    with clock.running():
        tokenizer = bytemill.training.train(sources, size, **options)
    model = json.loads(formats.to_json(tokenizer.spec))["model"]
    kept = model["merges"] if "merges" in model and recipe != "sentencepiece" else sorted(model["vocab"])
    return _digest(kept), lambda texts: len(tokenizer.encode_batch(texts).ids)


def _tokenizers(clock: Clock, texts: list[str], size: int, recipe: str, like: str | None) -> Trained:
    import tokenizers
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import PreTrainedTokenizerFast

    trained: Any
    if recipe == "like":
        with clock.running():
            original: Any = PreTrainedTokenizerFast(tokenizer_file=like)
            trained = original.train_new_from_iterator(texts, size, show_progress=False).backend_tokenizer
    elif recipe == "parity":
        trained, sources = tokenizers.Tokenizer(tokenizers.models.BPE()), _by_script(texts)
        trained.pre_tokenizer = ByteLevel(add_prefix_space=False)
        trainer = tokenizers.trainers.ParityBpeTrainer(
            num_merges=size - 256, initial_alphabet=ByteLevel.alphabet(), show_progress=False
        )
        with clock.running():
            trainer.train_from_iterator(trained, sources, ratio=list(SCRIPTS.values()))
    else:
        trained = tokenizers.BertWordPieceTokenizer()
        with clock.running():
            trained.train_from_iterator(
                texts, size, min_frequency=0, limit_alphabet=size, show_progress=False
            )
    model = json.loads(trained.to_str())["model"]
    return _digest(model.get("merges", ())), lambda texts: sum(
        map(len, trained.encode_batch(texts, add_special_tokens=False))
    )


def _sentencepiece(clock: Clock, texts: list[str], size: int, recipe: str) -> Trained:
    import sentencepiece

    file = io.BytesIO()
    with clock.running():
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=file,
            vocab_size=size,
            model_type="unigram" if recipe == "unigram" else "bpe",
            byte_fallback=True,
            split_digits=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            allow_whitespace_only_pieces=True,
            max_sentence_length=1 << 30,
            num_threads=len(os.sched_getaffinity(0)),
            minloglevel=2,
        )
    trained = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())
    return _digest(sorted(trained.id_to_piece(list(range(size))))), lambda texts: sum(
        map(len, trained.encode(texts))
    )
