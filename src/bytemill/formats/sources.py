"""From what a user calls a tokenizer to the files that hold it."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bytemill.errors import Error
from bytemill.support.records import Record

MAX_FILE_SIZE = 2**30
WORD_LIST = "vocab.txt"  # The one format that is known by its name, since any text is a list of lines.
MERGE_LIST = "merges.txt"  # With vocab.json, it counts where none of the files below is found.
# A folder's or repository's tokenizer is the first of these that it has.
TOKENIZER_FILES = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "tokenizer.tiktoken",
    "tiktoken.model",
    "qwen.tiktoken",
    "spiece.model",
    WORD_LIST,
)
CONFIG_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
)
MODEL_CONFIG = "config.json"  # The model's own file. Its "model_type" can decide the tokenizer's class.
TEMPLATE_FOLDER = "additional_chat_templates"

VIA_TRANSFORMERS = "transformers:"
GGUF_MAGIC = b"GGUF"
_HUB_URL = r"hf://(?P<id>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?(?:/(?P<subfolder>.*))?"
SpecialTokens = Mapping[str, int] | Sequence[str]  # as a user gives them for a rank file


class Source(Record):
    """A tokenizer that has been found, but not yet read."""

    name: str  # for messages
    # All the files that decide the Spec: the tokenizer, then its settings and chat templates.
    files: tuple[Path, ...] = ()
    encoding: str | None = None  # one of tiktoken's names
    live: object = None
    # What to warn of, in words that follow the name.
    cautions: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """What decides the Spec, besides the contents of the files."""
        names = (path.name for index, path in enumerate(self.files) if index or path.name == WORD_LIST)
        return " ".join([self.encoding or "", *names])


def locate(source: object, *, revision: str | None = None, subfolder: str | None = None) -> Source:
    """Find a file, folder, tiktoken name, Hub id or live object, in that order, downloading if need be."""
    if not isinstance(source, str | os.PathLike):
        found = Source(f"the {type(source).__name__} object", live=source)
    elif os.path.isdir(name := os.fsdecode(source)):
        found, subfolder = _in_folder(os.path.join(name, subfolder) if subfolder else name), None
    elif os.path.exists(name):
        found = Source(name, (Path(name),))
    elif name.startswith(VIA_TRANSFORMERS):
        inner = locate(name.removeprefix(VIA_TRANSFORMERS), revision=revision, subfolder=subfolder)
        return Source(name, inner.files, inner.encoding, load_in_transformers(inner), inner.cautions)
    elif url := re.fullmatch(_HUB_URL, name):
        if (revision and url["revision"]) or (subfolder and url["subfolder"]):
            raise Error(f"{name} has its revision or subfolder already, so that cannot be given again")
        return _on_hub(url["id"], revision or url["revision"], subfolder or url["subfolder"])
    elif name == "gpt2" and (revision or subfolder or not _encoding_files(name)):
        # The Hub and tiktoken both have a "gpt2", with the same ids. Whichever is at hand will do.
        return _on_hub("openai-community/gpt2", revision, subfolder)
    elif isinstance(source, str) and (files := _encoding_files(name)) is not None:
        found = Source(name, files, encoding=name)
    elif isinstance(source, str) and _could_be_a_hub_id(name):
        return _on_hub(name, revision, subfolder)
    else:
        raise Error(f"{name or repr(name)}: no such file or folder")
    if revision is not None:
        raise Error(f"a revision applies only to a Hub id, which {found.name} is not")
    if subfolder:
        raise Error(f"a subfolder applies only to a folder or a Hub id, which {found.name} is not")
    return found


def local_files(source: object) -> list[Path]:
    """The files on this disk that `load` may read a tokenizer from. Nothing is downloaded."""
    if not isinstance(source, str | os.PathLike):
        return []
    name = os.fsdecode(source)
    name = name if os.path.exists(name) else name.removeprefix(VIA_TRANSFORMERS)
    return list(_in_folder(name).files) if os.path.isdir(name) else [Path(name)]


def is_gguf(path: Path) -> bool:
    """A pipe is not looked into, since that would take its first bytes away."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(GGUF_MAGIC)) == GGUF_MAGIC


def load_in_transformers(source: Source) -> object:
    """What AutoTokenizer makes of the folder that holds these files. No code in the folder is run."""
    if source.encoding or not source.files or os.path.isfile(source.name):
        raise Error(f"transformers loads a model's folder or a Hub id, which {source.name} is not")
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise Error(f"{source.name} is to be read by transformers: pip install transformers") from None
    try:
        return AutoTokenizer.from_pretrained(str(source.files[0].parent), trust_remote_code=False)
    except Exception as error:  # transformers raises errors of every kind.
        raise Error(f"transformers cannot load {source.name}: {' '.join(str(error).split())}") from error


def _encoding_files(name: str) -> tuple[Path, ...] | None:
    """The download of one of tiktoken's encodings, if it is at hand. None for any other name."""
    from bytemill.formats.tiktoken import encodings  # This would slow the load of a file by a fifth.

    if name not in encodings.ENCODINGS:
        return None
    return (cached,) if (cached := encodings.cached_file(name)) else ()


def _could_be_a_hub_id(name: str) -> bool:
    shaped = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII)
    return bool(shaped) and not name.endswith((".gguf", ".json", ".model", ".tiktoken", ".txt"))


def _tokenizer_files(name: str, fetch: Callable[[str], Path | None]) -> list[Path]:
    if path := next(filter(None, map(fetch, TOKENIZER_FILES)), None):
        return [path]
    if merges := fetch(MERGE_LIST):
        if vocab := fetch("vocab.json"):
            return [vocab, merges]
        raise Error(f"{name} has merges.txt, but neither vocab.json nor tokenizer.json")
    raise Error(f"{name} holds no tokenizer: it has none of {', '.join(TOKENIZER_FILES)}, {MERGE_LIST}")


def _templates(folder: Path) -> list[Path]:
    return sorted((folder / TEMPLATE_FOLDER).glob("*.jinja"), key=str)


def _in_folder(folder: str) -> Source:
    def find(name: str) -> Path | None:
        path = Path(folder, name)
        if path.is_symlink() and not path.exists():
            raise Error(f"{path} is a link to a file that does not exist")
        return path if path.is_file() else None

    if not os.path.isdir(folder):
        raise Error(f"{folder}: no such folder")
    settings = filter(None, map(find, (*CONFIG_FILES, MODEL_CONFIG)))
    return Source(folder, (*_tokenizer_files(folder, find), *settings, *_templates(Path(folder))))


def _on_hub(id: str, revision: str | None, subfolder: str | None) -> Source:
    from bytemill.formats.hub import NotFetchedError, Repository  # huggingface_hub is slow to import.

    repository = Repository(id, revision, subfolder)
    name = f"hf://{id}/{subfolder}" if subfolder else id
    at = "" if revision is None else f" at revision {revision}"
    try:
        files = _tokenizer_files(f"{name}: no such file or folder, and as a Hub id it", repository.fetch)
    except NotFetchedError as error:
        raise Error(
            f"{name}: no such file or folder. Nor is it one of tiktoken's encodings, "
            f"and as a Hub id{at}, {error}"
        ) from error

    unknown = []
    try:
        templates = repository.names_in(TEMPLATE_FOLDER) or []
        for file in (*CONFIG_FILES, MODEL_CONFIG, *(each for each in templates if each.endswith(".jinja"))):
            try:
                if (path := repository.fetch(file)) and file not in templates:
                    files.append(path)
            except NotFetchedError as error:
                if not _can_do_without(file, files, offline=error.offline):
                    raise
                unknown.append(file)
    except NotFetchedError as error:
        raise Error(f"{name}{at}: {error.name} could not be fetched: {error}") from error
    repository.record_absent_files(files[0])
    cautions = [f"is read without {', '.join(unknown)}, which it may have: the Hub's cache does not say"]
    return Source(name, (*files, *_templates(files[0].parent)), cautions=tuple(cautions if unknown else ()))


def _can_do_without(file: str, fetched: list[Path], *, offline: bool) -> bool:
    """Whether to go on, with a warning, when it is unknown if a repository has this file.

    A cache that another tool filled need not record which files are absent, and has to work offline. But
    the files that name the end-of-text token are never guessed at.
    """
    if not offline or file == "tokenizer_config.json":
        return False
    if file != "special_tokens_map.json":
        return True
    with suppress(ValueError, TypeError, StopIteration):
        config = next(path for path in fetched if path.name == "tokenizer_config.json")
        return not {"eos_token", "added_tokens_decoder"}.isdisjoint(json.loads(config.read_bytes()))
    return False
