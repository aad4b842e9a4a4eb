"""From what a user calls a tokenizer to the files that hold it."""

import os
import re
from pathlib import Path

from bytemill.errors import Error
from bytemill.formats import layout
from bytemill.formats.layout import WORD_LIST
from bytemill.support.records import Record

MAX_FILE_SIZE = 2**30
VIA_TRANSFORMERS = "transformers:"
GGUF_MAGIC = b"GGUF"
_HUB_URL = r"hf://(?P<id>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?(?:/(?P<subfolder>.*))?"


class Located(Record):
    """A tokenizer that has been found, but not yet read."""

    name: str  # for messages
    # All the files that decide the Spec: the tokenizer, then its settings and chat templates.
    files: tuple[Path, ...] = ()
    encoding: str | None = None  # one of tiktoken's names
    live: object = None
    folder: Path | None = None  # the model's, if that was named and not one of its files
    hub: tuple[str, str | None, str | None] | None = None  # its id, revision and subfolder

    @property
    def key(self) -> str:
        """What decides the Spec, besides the contents of the files."""
        names = (path.name for index, path in enumerate(self.files) if index or path.name == WORD_LIST)
        return " ".join([self.encoding or "", *names])


def locate(source: object, *, revision: str | None = None, subfolder: str | None = None) -> Located:
    """Find a file, folder, tiktoken name, Hub id or live object, in that order, downloading if need be."""
    if not isinstance(source, str | os.PathLike):
        found = Located(f"the {type(source).__name__} object", live=source)
    elif os.path.isdir(name := os.fsdecode(source)):
        found, subfolder = _in_folder(os.path.join(name, subfolder) if subfolder else name), None
    elif os.path.exists(name):
        found = Located(name, (Path(name),))
    elif name.startswith(VIA_TRANSFORMERS):
        return _via_transformers(name, revision, subfolder)
    elif re.fullmatch(_HUB_URL, name):
        return _on_hub(*hub_address(name, revision, subfolder))
    elif name == "gpt2" and (revision or subfolder or not _encoding_files(name)):
        # The Hub and tiktoken both have a "gpt2", with the same ids. Whichever is at hand will do.
        return _on_hub("openai-community/gpt2", revision, subfolder)
    elif isinstance(source, str) and (files := _encoding_files(name)) is not None:
        found = Located(name, files, encoding=name)
    elif isinstance(source, str) and _could_be_a_hub_id(name):
        return _on_hub(name, revision, subfolder)
    else:
        _refuse_url(name)
        raise Error(f"{name or repr(name)}: no such file or folder")
    if revision is not None:
        raise Error(f"a revision applies only to a Hub id, which {found.name} is not")
    if subfolder:
        raise Error(f"a subfolder applies only to a folder or a Hub id, which {found.name} is not")
    return found


def local_files(source: object) -> list[Path]:
    """Return the files on this disk that `load` may read a tokenizer from. Nothing is downloaded."""
    if not isinstance(source, str | os.PathLike):
        return []
    name = os.fsdecode(source)
    name = name if os.path.exists(name) else name.removeprefix(VIA_TRANSFORMERS)
    return [path for part in _files_in(name) for path in part] if os.path.isdir(name) else [Path(name)]


def is_gguf(path: Path) -> bool:
    """Whether the file is a GGUF file.

    A pipe is not looked into, since that would take its first bytes away.
    """
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(GGUF_MAGIC)) == GGUF_MAGIC


def _refuse_url(name: str) -> None:
    from bytemill.storage.urls import URL, address

    if URL.match(name):
        raise Error(
            f"{address(name)}: no such file or folder, and the only URL of a tokenizer is hf://OWNER/NAME; "
            "download its files, and name their folder"
        )


def _encoding_files(name: str) -> tuple[Path, ...] | None:
    """Return the download of one of tiktoken's encodings, if it is at hand. None for any other name."""
    from bytemill.formats.tiktoken import encodings  # This would slow the load of a file by a fifth.

    if name not in encodings.ENCODINGS:
        return None
    return (cached,) if (cached := encodings.cached_file(name)) else ()


def _could_be_a_hub_id(name: str) -> bool:
    shaped = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII)
    return bool(shaped) and not name.endswith((".gguf", ".json", ".model", ".tiktoken", ".txt"))


def hub_address(name: str, revision: str | None, subfolder: str | None) -> tuple[str, str | None, str | None]:
    """Return the id, revision and subfolder of a Hub id or an hf:// URL."""
    if not (url := re.fullmatch(_HUB_URL, name)):
        return "openai-community/gpt2" if name == "gpt2" else name, revision, subfolder
    if (revision and url["revision"]) or (subfolder and url["subfolder"]):
        raise Error(f"{name} has its revision or subfolder already, so that cannot be given again")
    return url["id"], revision or url["revision"], subfolder or url["subfolder"]


def _files_in(folder: str) -> tuple[list[Path], list[Path]]:
    """Return the files of the vocabulary, if there are any that bytemill reads, and those of its settings."""

    def find(name: str) -> Path | None:
        path = Path(folder, name)
        if path.is_symlink() and not path.exists():
            raise Error(f"{path} is a link to a file that does not exist")
        return path if path.is_file() else None

    if not os.path.isdir(folder):
        raise Error(f"{folder}: no such folder")
    settings = filter(None, map(find, (*layout.CONFIG_FILES, layout.MODEL_CONFIG)))
    return layout.vocabulary_files(find), [*settings, *layout.named_templates(Path(folder))]


def _in_folder(folder: str) -> Located:
    vocabulary, settings = _files_in(folder)
    if not vocabulary:
        raise layout.no_tokenizer(folder)
    return Located(folder, (*vocabulary, *settings), folder=Path(folder).absolute())


def _on_hub(id: str, revision: str | None, subfolder: str | None) -> Located:
    from bytemill.formats.hub import Repository  # huggingface_hub is slow to import.

    repository = Repository(id, revision, subfolder)
    vocabulary, settings = repository.files()
    if not vocabulary:
        raise layout.no_tokenizer(f"{repository.name}: no such file or folder, and as a Hub id it")
    return Located(
        repository.name, (*vocabulary, *settings), folder=vocabulary[0].parent, hub=(id, revision, subfolder)
    )


def _via_transformers(name: str, revision: str | None, subfolder: str | None) -> Located:
    """Load a source that starts with `transformers:`.

    The class decides which files it reads, so a place need have none that bytemill knows.
    """
    from bytemill.formats.huggingface.auto_tokenizer import load_in_transformers

    place, hub = name.removeprefix(VIA_TRANSFORMERS), None
    if os.path.isdir(place):
        if revision is not None:
            raise Error(f"a revision applies only to a Hub id, which {place} is not")
        place, subfolder = os.path.join(place, subfolder) if subfolder else place, None
        vocabulary, settings = _files_in(place)
    elif os.path.exists(place) or not (re.fullmatch(_HUB_URL, place) or _could_be_a_hub_id(place)):
        _refuse_url(place)
        raise Error(f"transformers loads a model's folder or a Hub id, which {place} is not")
    else:
        from bytemill.formats.hub import Repository

        place, revision, subfolder = hub = hub_address(place, revision, subfolder)
        vocabulary, settings = Repository(place, revision, subfolder).files()
        if [path.name for path in vocabulary] == ["tokenizer.json"]:  # Then transformers needs no more.
            place, revision, subfolder = str(vocabulary[0].parent), None, None
    files = (*vocabulary, *settings)
    return Located(
        name,
        files,
        live=load_in_transformers(name, place, files, revision=revision, subfolder=subfolder),
        folder=files[0].parent if files else None,
        hub=hub,
    )
