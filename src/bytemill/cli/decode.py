"""bytemill decode"""

import codecs
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, cast

import numpy as np
import typer
from numpy.typing import NDArray

import bytemill
from bytemill.cli import tokenizer_options
from bytemill.cli.output import note
from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.formats.sources import local_files
from bytemill.shards.formats import FORMATS, SUFFIXES, map_loose_shard
from bytemill.shards.kept_tokenizer import wrote
from bytemill.shards.manifest import MANIFEST, WORK, read_manifest, token_files
from bytemill.shards.reader import Shards, document_ends, open_shards
from bytemill.shards.records import recorded_files
from bytemill.storage import places
from bytemill.storage.files import atomic_write, refuse_to_overwrite
from bytemill.storage.urls import without_passwords
from bytemill.support.permutation import permute
from bytemill.support.platform import expand_wildcards
from bytemill.tokenizer.display import printable

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

# Some ids, and the places in them where documents end. Any ids after the last belong to one that goes on.
Run = tuple[NDArray[Any], Offsets]
# A folder of shards, and the one shard that is meant, if it is not all.
_Stored = tuple[Shards, int | None]

_BLOCK = 1 << 20
_CONTEXT = 8
_NO_ENDS: Offsets = np.empty(0, np.int64)
# What a terminal would act on: controls other than tab and newline, and changes of the text's direction.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_BETWEEN_IDS = bytes.maketrans(b",[]", b"   ")


def decode(
    tokenizer: tokenizer_options.SourceOrKept = None,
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
    documents: Annotated[
        list[str] | None,
        typer.Option(
            "--document",
            "--documents",
            metavar="N,A:B",
            help="Only these documents of a folder, from 0. A:B stops before B.",
        ),
    ] = None,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only this many documents of a folder, at random.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Decides the sample. [default: 0]")
    ] = None,
) -> None:
    """Turn ids, or shards, back into text.

    A chosen or sampled document is followed by a line break, and standard error says where it came from.
    """
    items = expand_wildcards(items or ["-"])
    if documents and sample:
        raise Error("give --document or --sample, not both")
    if seed is not None and not sample:
        raise Error("--seed needs --sample")
    are_ids = all(
        item != "-" and re.fullmatch(r"[-\d\s,\[\]]*", item) and not os.path.isdir(item) for item in items
    )
    stored = [None] if are_ids else list(map(_stored, items))
    if (documents or sample) and (len(stored) > 1 or not stored[0] or stored[0][1] is not None):
        raise Error("--document and --sample need one folder of shards")
    if tokenizer is None and (None in stored or pattern is not None):
        raise Error("name a tokenizer with --tokenizer: only shards with a manifest keep their own")
    given = None if tokenizer is None else bytemill.load(tokenizer, pattern=pattern)
    if output:
        refuse_to_overwrite(output, (file for item in items if not are_ids for file in _files_behind(item)))
        refuse_to_overwrite(output, local_files(tokenizer) if tokenizer else ())
    # Each source's label, its tokenizer and its ids.
    sources: list[tuple[str, Tokenizer, Iterator[Run]]] = []
    for item, found in zip([""] if are_ids else items, stored, strict=True):
        loaded = given or cast(_Stored, found)[0].tokenizer
        kind = FORMATS["bin"].choose_dtype(loaded.vocab_size, dtype)
        if found is None:
            runs = _runs(item, kind) if item else iter([(_parse(os.fsencode(" ".join(items))), _NO_ENDS)])
        else:
            shards, only = found
            if given and not wrote(given, shards.manifest):
                note(f"warning: {shards.folder} was written with another tokenizer, or another file of it")
            if documents or sample:
                runs = _document_runs(shards, _chosen(shards, documents or [], sample, seed or 0))
            else:
                runs = _shard_runs(shards, only)
        sources.append((f"{without_passwords(item)}: " if item not in ("", "-") else "", loaded, runs))
    with atomic_write(output) if output else nullcontext(sys.stdout.buffer) as file:
        for label, loaded, runs in sources:
            try:
                for part in ([run] for run in runs) if documents or sample else [runs]:
                    texts = _decoded(iter(part), loaded, skip_special)
                    file.writelines(_for_terminal(texts) if file.isatty() else texts)
                    if documents or sample:
                        file.write(b"\n")
                        file.flush()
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


def _stored(item: str) -> _Stored | None:
    """The shards that an item names, unless it is text or has no manifest."""
    path = places.locate(item)
    if item == "-":
        return None
    if path.name == MANIFEST:
        return open_shards(path.parent), None
    if path.name.lower().endswith(SUFFIXES) and not path.is_dir():
        listed = read_manifest(path.parent) if (path.parent / MANIFEST).exists() else None
        for number, shard in enumerate(listed.shards if listed else ()):
            if listed and path.name in shard.files:
                return Shards(path.parent, listed), number
    if isinstance(path, places.RemotePath) or (
        path.is_dir() and ((path / MANIFEST).exists() or (path / WORK).exists() or not token_files(path))
    ):
        return open_shards(path), None
    return None


def _runs(item: str, dtype: str) -> Iterator[Run]:
    path = Path(item)
    if item == "-":
        yield from _text_runs(sys.stdin.buffer)
    elif path.is_dir():
        yield from ((map_loose_shard(path / name, dtype), _NO_ENDS) for name in token_files(path))
    elif path.name.lower().endswith(SUFFIXES):
        yield map_loose_shard(path, dtype), _NO_ENDS
    else:
        with path.open("rb") as file:
            yield from _text_runs(file)


def _shard_runs(shards: Shards, only: int | None) -> Iterator[Run]:
    for number in range(len(shards.manifest.shards)) if only is None else [only]:
        ids, shard = np.asarray(shards.ids(number)), shards.manifest.shards[number]
        start = 0
        for ends in document_ends(shards, number):
            stop = int(ends[-1])
            yield ids[start:stop], (ends[ends < shard.tokens] if shard.continues else ends) - start
            start = stop


def _chosen(shards: Shards, documents: list[str], sample: int | None, seed: int) -> Iterable[int]:
    count = len(shards)
    if sample:
        return map(int, np.sort(permute(np.arange(min(sample, count)), count, seed, "sample")))
    ranges = []
    for text in ",".join(documents).split(","):
        if not (match := re.fullmatch(r"(\d{1,18})(?::(\d{1,18}))?", text.strip())):
            raise Error(f"--document takes numbers and ranges, such as 3,10:20, not {text!r}")
        ranges.append(range(int(match[1]), int(match[2] or int(match[1]) + 1)))
        if not ranges[-1] or ranges[-1].stop > count:
            raise Error(f"--document {text}: {shards.folder} has the documents from 0 to {count - 1}")
    return chain(*ranges)


def _document_runs(shards: Shards, numbers: Iterable[int]) -> Iterator[Run]:
    for number in numbers:
        ids = shards[number]
        try:
            origin = "{}, record {}".format(*shards.origin(number))
        except Error:
            origin = "no origin was stored"
        note(f"document {number}, {len(ids):,} tokens: {printable(origin)}")
        yield ids, _NO_ENDS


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
