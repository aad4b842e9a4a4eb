"""Writing a tokenizer to a folder, in the formats that other libraries read.

A tokenizer that is there already is not lost: all its files are first copied to replaced-1/, or the next
free number. Those that the new one does not have are then removed, since a chat template or a list of
added tokens that stayed behind would be read as part of the new one.
"""

import os
import shutil
import warnings
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from bytemill.errors import TokenizerWarning, UnsupportedError
from bytemill.formats.extras import Extras, under_own_class
from bytemill.formats.huggingface.config import write_config
from bytemill.formats.huggingface.writer import to_json
from bytemill.formats.layout import CONFIG_FILES, TEMPLATE_FOLDER, TOKENIZER_FILES
from bytemill.formats.sentencepiece.writer import beside_json, to_sentencepiece
from bytemill.formats.tiktoken.writer import to_ranks
from bytemill.spec import Spec
from bytemill.storage import marks, places
from bytemill.storage.files import atomic_write
from bytemill.storage.guard import output_file, output_folder
from bytemill.support import platform


def save(spec: Spec, folder: str | os.PathLike[str]) -> None:
    """Write the files of `files_of`, in place of those of any tokenizer that the folder holds."""
    folder, files = output_folder(os.fspath(folder)), files_of(spec)
    folder.mkdir(parents=True, exist_ok=True)
    # Nothing is replaced until all is written. A link is replaced itself, and not written through, for it
    # may lead into the Hub's cache or to a file that other models share.
    with places.temporary_folder(folder) as staging:
        old = {path: path.read_bytes() for path in tokenizer_files_in(folder)}
        new = {folder / name: data for name, data in files.items()}
        if old == new:
            return
        for name, data in files.items():
            with atomic_write(staging / name) as file:
                file.write(data)
        if not old.items() <= new.items():
            keep_aside(folder, old)
        for name in files:
            marks.mark(staging / name, folder / name)
            platform.replace(staging / name, folder / name)
    for path in old:
        if path.parent == folder and path.name not in files:
            platform.remove(path)
    _remove_templates(folder / TEMPLATE_FOLDER)


def files_of(spec: Spec, *, ranks: bool = True) -> dict[str, bytes]:
    """Return tokenizer.json, tokenizer_config.json and, where ranks give the same ids, tokenizer.tiktoken.

    A SentencePiece model that no tokenizer.json can express has tokenizer.model in its place. One that
    was trained for both libraries has both.
    """
    try:
        files = {"tokenizer.json": to_json(spec), "tokenizer_config.json": write_config(spec)}
    except UnsupportedError:
        with suppress(UnsupportedError):
            # A class would look for the file under a name of its own.
            model, config = to_sentencepiece(under_own_class(spec, False))
            return {"tokenizer.model": model, "tokenizer_config.json": config}
        raise
    if Extras.of(spec).also_sentencepiece:
        with suppress(UnsupportedError):  # It has been changed since it was trained.
            files["tokenizer.model"] = beside_json(spec)
    if ranks:
        with suppress(UnsupportedError):
            files["tokenizer.tiktoken"] = to_ranks(spec).file()
    return files


def tokenizer_files_in(folder: Path) -> list[Path]:
    """Return the files that bytemill or transformers would read as a part of this folder's tokenizer."""
    paths = [folder / name for name in (*TOKENIZER_FILES, *CONFIG_FILES)]
    if all(map(Path.is_file, pair := [folder / "vocab.json", folder / "merges.txt"])):
        paths += pair
    return [path for path in (*paths, *sorted(folder.glob(f"{TEMPLATE_FOLDER}/*.jinja"))) if path.is_file()]


def keep_aside(folder: Path, paths: Iterable[Path]) -> None:
    """Copy files of `folder` that are about to be replaced into a new folder within it, and say so."""
    if not (names := [path.relative_to(folder) for path in paths]):
        return
    aside = next(path for number in count(1) if not os.path.lexists(path := folder / f"replaced-{number}"))
    with places.temporary_folder(folder) as staging:
        for name in names:
            with (folder / name).open("rb") as original, output_file(staging / name).writing() as copy:
                shutil.copyfileobj(original, copy)
        staging.rename(aside)
    message = f"{folder} had another tokenizer, whose files are kept in {aside}: {', '.join(map(str, names))}"
    warnings.warn(message, TokenizerWarning, stacklevel=4)


def _remove_templates(templates: Path) -> None:
    if templates.is_symlink():
        templates.unlink()
    for path in templates.glob("*.jinja"):
        path.unlink()
    with suppress(OSError):  # It is absent, or holds other files too.
        templates.rmdir()
