"""The files that trials read: corpora, vocabularies, and corpora in other shapes."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec
import pyarrow
import pyarrow.parquet

from benchmarks import chat_inputs
from benchmarks.trials.common import SEPARATOR, documents, leading
from scripts.data import make_corpora, make_vocabularies


def corpus_file(name: str) -> Path:
    return make_corpora.fetch(name) if name in make_corpora.CORPORA else Path(name).resolve(strict=True)


def vocabulary_file(name: str) -> Path:
    path = Path(name) if Path(name).is_file() else make_vocabularies.fetch() / f"{name}.json"
    if name in make_vocabularies.MODELS:
        path = make_vocabularies.fetch() / "models" / name / "tokenizer.json"
    return path.resolve(strict=True)


class _Model(msgspec.Struct):
    type: str = "BPE"
    max_input_chars_per_word: int | None = None  # Older files give no type, and only WordPiece has this.
    unk_id: int | None = None  # Only Unigram has this.


class _TokenizerFile(msgspec.Struct):
    model: _Model


@cache
def model_kind(vocabulary: str) -> str:
    """The model's type as tokenizer.json names it: "BPE", "WordPiece" or "Unigram"."""
    model = msgspec.json.decode(vocabulary_file(vocabulary).read_bytes(), type=_TokenizerFile).model
    if model.unk_id is not None:
        return "Unigram"
    return "WordPiece" if model.max_input_chars_per_word else model.type


def write_text(path: Path, parts: Iterable[str]) -> None:
    """Compressed as its name says."""
    with pyarrow.output_stream(path, buffer_size=1 << 20) as file:
        for part in parts:
            file.write(part.encode())


def reshaped(corpus: Path, shape: str, scratch: Path) -> Path:
    """The corpus as a file of the kind `shape`, or with "tenth" its first tenth."""
    path = scratch / f"{corpus.name}.{shape}"
    if shape == "shard":
        return chat_inputs.one_shard(corpus, path)
    if shape.endswith("-files"):
        return small_files(corpus, path, int(shape.removesuffix("-files")))
    if path.exists():
        return path
    if shape == "chats":
        chat_inputs.write_chats(corpus, path)
    elif shape == "tenth":
        write_text(
            path, (text + SEPARATOR for text in leading(documents(corpus), corpus.stat().st_size // 10))
        )
    elif shape == "parquet":
        pyarrow.parquet.write_table(
            pyarrow.table({"text": list(documents(corpus))}), path, row_group_size=1000
        )
    else:
        write_text(
            path, (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in documents(corpus))
        )
    return path


def small_files(corpus: Path, folder: Path, count: int) -> Path:
    """Cuts the corpus's start into files of 500 characters, a thousand to a folder. Returns the first."""
    if not folder.exists():
        text = " ".join(leading(documents(corpus), count * 500))
        for number in range(count):
            (own := folder / str(number // 1000)).mkdir(parents=True, exist_ok=True)
            (own / f"{number}.txt").write_text(text[number * 500 : (number + 1) * 500], encoding="utf-8")
    return folder / "0/0.txt"


def cache_pages(path: Path) -> None:
    """Read a file, so that the disk is not part of the first entrant's time."""
    with path.open("rb", buffering=0) as file:
        buffer = bytearray(1 << 20)
        while file.readinto(buffer):
            pass
