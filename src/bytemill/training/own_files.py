"""Keeping what a run writes apart from what it reads."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from bytemill.corpus import Corpus
from bytemill.errors import Error
from bytemill.storage import places
from bytemill.storage.listing import STANDARD_INPUT
from bytemill.storage.places import Place, RemotePath
from bytemill.storage.record import starts_as_tally
from bytemill.storage.urls import URL
from bytemill.training.tallies.checkpoint import is_part_of_checkpoint
from bytemill.training.tallies.file import Tally, is_tally
from bytemill.training.tallies.sources import Source


def input_paths(sources: Iterable[Source]) -> Iterator[str | Path]:
    for source in sources:
        if isinstance(source, Tally):
            yield str(source.path)
        elif isinstance(source, Corpus):
            for file in source.files:
                yield (
                    "/dev/stdin" if file.location == STANDARD_INPUT else file.location.removeprefix("file://")
                )
        elif isinstance(name := getattr(source, "name", None), str):  # the lines of an open file
            yield name


def keep_aside(output: Place) -> None:
    """Keep a file that a tally is about to replace, and say so, unless it is a tally or is empty."""
    if not output.is_file() or not output.stat().st_size:
        return
    with output.open("rb") as file:
        if starts_as_tally(file):
            return
    if isinstance(output, Path) and output.is_symlink():
        output = output.resolve()  # the link stays, and this is replaced
    kept = _new_folder(output.parent) / output.name
    if not _linked(output, kept):
        with output.open("rb") as file, places.writing(kept) as duplicate:
            shutil.copyfileobj(file, duplicate)
    logging.getLogger("bytemill").warning("%s was not a tally, and is kept as %s", output, kept)


def _new_folder(parent: Place) -> Place:
    """replaced-1, or the next free number, as when a tokenizer is saved over another."""
    for number in count(1):
        if not (folder := parent / f"replaced-{number}").exists():
            with suppress(FileExistsError):  # another rank was quicker
                folder.mkdir()
                break
    return folder


def _linked(original: Place, link: Place) -> bool:
    """A tally is renamed over the old file, so a hard link keeps that without a copy."""
    if isinstance(original, Path) and isinstance(link, Path):
        with suppress(OSError):
            os.link(original, link)
            return True
    return False


def without_own_files(source: Source, checkpoint: Place | None, output: Place | None = None) -> Source:
    """Leave out of a corpus the checkpoint and the tally that an earlier run wrote into its folder."""
    replaces_tally = output is not None and is_tally(str(output) if isinstance(output, Path) else output)
    if not isinstance(source, Corpus) or not (checkpoint or replaces_tally):
        return source

    def is_ours(location: str) -> bool:
        place = RemotePath(location) if URL.match(location) else Path(location)
        if (checkpoint and is_part_of_checkpoint(place, checkpoint)) or (replaces_tally and place == output):
            return True
        return (
            replaces_tally
            and isinstance(output, Path)
            and os.path.exists(location)
            and os.path.samefile(location, str(output))
        )

    kept = source.without({file for file in (*source.files, *source.left_out) if is_ours(file.location)})
    if not kept.files:
        raise Error("the corpus holds nothing but this run's own checkpoint or output")
    if len(kept.files) < len(source.files):
        logging.getLogger("bytemill").info(
            "left out of the corpus: %d of its files, which are this run's own checkpoint or output",
            len(source.files) - len(kept.files),
        )
    elif len(kept.left_out) == len(source.left_out):
        return source
    return kept
