"""bytemill decode"""

import codecs
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import numpy as np
import typer
from numpy.typing import NDArray

import bytemill
from bytemill.cli import tokenizer_options
from bytemill.cli.inputs import tokenizer_files
from bytemill.cli.progress import note
from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.shards.formats import FORMATS, SUFFIXES, map_loose_shard
from bytemill.shards.manifest import MANIFEST, WORK, read_manifest, token_files, tokenizer_digest
from bytemill.shards.reader import Shards, document_ends, open_shards
from bytemill.shards.records import recorded_files
from bytemill.support.files import atomic_write, refuse_to_overwrite
from bytemill.tokenizer.display import printable

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

# Some ids, and the places in them where documents end. Any ids after the last belong to one that goes on.
Run = tuple[NDArray[Any], Offsets]

_BLOCK = 1 << 20
_CONTEXT = 8
_NO_ENDS: Offsets = np.empty(0, np.int64)
# What a terminal would act on: controls other than tab and newline, and changes of the text's direction.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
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
        sources = [("", iter([(_parse(os.fsencode(" ".join(items))), _NO_ENDS)]))]
    else:
        sources = [(f"{item}: ".replace("-: ", ""), _runs(item, loaded, dtype)) for item in items]
        if output:
            refuse_to_overwrite(output, (file for item in items for file in _files_behind(item)))
    if output:
        refuse_to_overwrite(output, tokenizer_files(tokenizer))
    with atomic_write(output) if output else nullcontext(sys.stdout.buffer) as file:
        for label, runs in sources:
            try:
                texts = _decoded(runs, loaded, skip_special)
                file.writelines(_for_terminal(texts) if file.isatty() else texts)
            except Error as error:
                raise Error(str(error) if label[:-2] in str(error) else f"{label}{error}") from None
        if file.isatty():
            file.write(b"\n")
        file.flush()


def _files_behind(item: str) -> list[Path]:
    """What decoding an item reads. A shard is read with its index and its manifest."""
    path = Path("/dev/stdin" if item == "-" else item)
    if path.is_dir():
        return [path / name for name in (*recorded_files(path), *token_files(path))]
    if path.name == MANIFEST or path.name.lower().endswith(SUFFIXES):
        return [path, path.with_suffix(".idx"), *(path.parent / name for name in recorded_files(path.parent))]
    return [path]


def _decoded(runs: Iterator[Run], tokenizer: "Tokenizer", skip_special: bool) -> Iterator[bytes]:
    """The text of each block of ids.

    A decoder may spell a document's first token differently: SentencePiece drops its space. So each document
    is decoded by itself, and one that began in an earlier block is decoded after its last few ids there.
    A byte-level decoder spells a token alike everywhere, and takes a whole block in one call.
    """
    decode: Callable[[NDArray[Any]], bytes] = partial(tokenizer.decode_bytes, skip_special=skip_special)
    byte_level = [getattr(step, "kind", None) for step in tokenizer.spec.decoders or ()] == ["ByteLevel"]
    before: NDArray[Any] = _NO_ENDS
    for ids, ends in _blocks(runs):
        if byte_level:
            yield decode(ids)
            continue
        if len(before):
            ids, ends = np.concatenate([before, ids]), ends + len(before)
        bounds = [0, *ends.tolist(), len(ids)]
        text = b"".join([decode(ids[start:end]) for start, end in pairwise(bounds)])
        yield text[len(decode(before)) :]
        before = ids[bounds[-2] :][-_CONTEXT:]


def _blocks(runs: Iterator[Run]) -> Iterator[Run]:
    """The same runs, in parts of at most `_BLOCK` ids."""
    for ids, ends in runs:
        for start in range(0, max(len(ids), 1), _BLOCK):
            own, ends = np.split(ends, [np.searchsorted(ends, start + _BLOCK, "right")])
            yield np.asarray(ids[start : start + _BLOCK]), own - start


def _for_terminal(texts: Iterator[bytes]) -> Iterator[bytes]:
    """Spell out control characters, and bytes that are not UTF-8."""
    for text in codecs.iterdecode(texts, "utf-8", "backslashreplace"):
        yield _CONTROLS.sub(lambda match: printable(match[0]), text).encode()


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
            yield from ((map_loose_shard(path / name, dtype), _NO_ENDS) for name in token_files(path))
    elif path.name.lower().endswith(SUFFIXES):
        listed = read_manifest(path.parent) if (path.parent / MANIFEST).exists() else None
        for number, shard in enumerate(listed.shards if listed else ()):
            if listed and path.name in shard.files:
                yield from _shard_runs(Shards(path.parent, listed), number, tokenizer)
                return
        yield map_loose_shard(path, dtype), _NO_ENDS
    else:
        with path.open("rb") as file:
            yield from _text_runs(file)


def _shard_runs(shards: Shards, only: int | None, tokenizer: "Tokenizer") -> Iterator[Run]:
    if shards.manifest.tokenizer_digest != tokenizer_digest(tokenizer.spec):
        note(f"warning: {shards.folder} was written with another tokenizer, or another file of it")
    for number in range(len(shards.manifest.shards)) if only is None else [only]:
        ids, shard = np.asarray(shards.ids(number)), shards.manifest.shards[number]
        start = 0
        for ends in document_ends(shards, number):
            stop = int(ends[-1])
            yield ids[start:stop], (ends[ends < shard.tokens] if shard.continues else ends) - start
            start = stop


def _text_runs(file: BinaryIO) -> Iterator[Run]:
    text = file.read(_BLOCK).removeprefix(b"\xef\xbb\xbf")
    while more := file.read(_BLOCK):
        whole = text.rstrip(b"-0123456789") or text
        yield _parse(whole), _NO_ENDS
        text = text[len(whole) :] + more
    yield _parse(text), _NO_ENDS


def _parse(text: bytes) -> NDArray[np.int64]:
    words = text.translate(_BETWEEN_IDS).split()
    for word in words:
        if not word.removeprefix(b"-").isdigit() or len(word) > 18:
            raise Error(
                f"{word[:20].decode(errors='replace')!r} is not a token id: expected whole numbers between "
                f"spaces or commas, or a shard whose name ends in {', '.join(sorted(SUFFIXES))}"
            )
    return np.array(list(map(int, words)), np.int64)
