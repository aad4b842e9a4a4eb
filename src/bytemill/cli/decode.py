"""bytemill decode"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import numpy as np
import typer
from numpy.typing import NDArray

import bytemill
from bytemill.cli import tokenizer_options
from bytemill.cli.progress import note
from bytemill.errors import Error
from bytemill.shards.formats import FORMATS, SUFFIXES, map_loose_shard
from bytemill.shards.manifest import MANIFEST, WORK, read_manifest, token_files, tokenizer_digest
from bytemill.shards.reader import Shards, document_ends, open_shards
from bytemill.support.files import atomic_write

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

# Some ids, and whether they end a document.
Run = tuple[NDArray[Any], bool]

_BLOCK = 1 << 20
_CONTEXT = 8
_BETWEEN_IDS = bytes.maketrans(b",[]", b"   ")


def decode(
    tokenizer: tokenizer_options.Source,
    items: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[IDS|PATH]...",
            help="Ids, or shards, folders of shards and text files of ids. Without any, standard input.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the text to this file.")
    ] = None,
    skip_special: Annotated[bool, typer.Option("--skip-special", help="Leave special tokens out.")] = False,
    dtype: Annotated[
        str | None,
        typer.Option(
            metavar="uint16|uint32",
            help="The type of an id in a bare shard without a manifest. [default: the narrowest that fits]",
        ),
    ] = None,
    pattern: tokenizer_options.Pattern = None,
) -> None:
    """Turn ids, or shards, back into text."""
    loaded = bytemill.load(tokenizer, pattern=pattern)
    dtype = FORMATS["bin"].choose_dtype(loaded.vocab_size, dtype)
    items = items or ["-"]
    sources: list[tuple[str, Iterator[Run]]]
    if all(
        item != "-" and re.fullmatch(r"[-\d\s,\[\]]*", item) and not os.path.isdir(item) for item in items
    ):
        sources = [("", iter([(_parse(os.fsencode(" ".join(items))), True)]))]
    else:
        sources = [(f"{item}: ".replace("-: ", ""), _runs(item, loaded, dtype)) for item in items]
    with atomic_write(output) if output else nullcontext(sys.stdout.buffer) as file:
        for label, runs in sources:
            try:
                _write(runs, loaded, skip_special, file)
            except Error as error:
                raise Error(str(error) if label[:-2] in str(error) else f"{label}{error}") from None
        if file.isatty():
            file.write(b"\n")
        file.flush()


def _write(runs: Iterator[Run], tokenizer: "Tokenizer", skip_special: bool, file: BinaryIO) -> None:
    """A decoder may spell a text's first token differently, so a block is decoded after the ids before it."""
    before = None
    for ids, ends in runs:
        for start in range(0, len(ids), _BLOCK):
            block, known = ids[start : start + _BLOCK], 0
            if before is not None:
                known = len(tokenizer.decode_bytes(before, skip_special=skip_special))
                block = np.concatenate([before, block])
            file.write(tokenizer.decode_bytes(block, skip_special=skip_special)[known:])
            before = block[-_CONTEXT:]
        if ends:
            before = None


def _runs(item: str, tokenizer: "Tokenizer", dtype: str) -> Iterator[Run]:
    path = Path(item)
    if item == "-":
        yield from _text_runs(sys.stdin.buffer)
    elif path.name == MANIFEST:
        yield from _shard_runs(open_shards(path.parent), None, tokenizer)
    elif path.is_dir():
        if (path / MANIFEST).exists() or (path / WORK).exists() or not token_files(path):
            yield from _shard_runs(open_shards(path), None, tokenizer)
        else:
            yield from ((map_loose_shard(path / name, dtype), False) for name in token_files(path))
    elif path.name.lower().endswith(SUFFIXES):
        listed = read_manifest(path.parent) if (path.parent / MANIFEST).exists() else None
        for number, shard in enumerate(listed.shards if listed else ()):
            if listed and path.name in shard.files:
                yield from _shard_runs(Shards(path.parent, listed), number, tokenizer)
                return
        yield map_loose_shard(path, dtype), True
    else:
        with path.open("rb") as file:
            yield from _text_runs(file)


def _shard_runs(shards: Shards, only: int | None, tokenizer: "Tokenizer") -> Iterator[Run]:
    if shards.manifest.tokenizer_digest != tokenizer_digest(tokenizer.spec):
        note(f"warning: {shards.folder} was written with another tokenizer, or another file of it")
    for number in range(len(shards.manifest.shards)) if only is None else [only]:
        ids, shard = np.asarray(shards.ids(number)), shards.manifest.shards[number]
        ends = chain.from_iterable(block.tolist() for block in document_ends(shards, number))
        for start, end in pairwise(chain([0], ends)):
            yield ids[start:end], end < shard.tokens or not shard.continues


def _text_runs(file: BinaryIO) -> Iterator[Run]:
    text = file.read(_BLOCK).removeprefix(b"\xef\xbb\xbf")
    while more := file.read(_BLOCK):
        whole = text.rstrip(b"-0123456789") or text
        yield _parse(whole), False
        text = text[len(whole) :] + more
    yield _parse(text), True


def _parse(text: bytes) -> NDArray[np.int64]:
    words = text.translate(_BETWEEN_IDS).split()
    for word in words:
        if not word.removeprefix(b"-").isdigit() or len(word) > 18:
            raise Error(
                f"{word[:20].decode(errors='replace')!r} is not a token id: expected whole numbers between "
                f"spaces or commas, or a shard whose name ends in {', '.join(sorted(SUFFIXES))}"
            )
    return np.array(list(map(int, words)), np.int64)
