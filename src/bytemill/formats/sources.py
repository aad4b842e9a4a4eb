"""From what a user calls a tokenizer to the files that hold it."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from bytemill.errors import Error

MAX_FILE_SIZE = 2**30
# A folder's or repository's tokenizer is the first of these that it has.
TOKENIZER_FILES = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "tokenizer.tiktoken",
    "tiktoken.model",
    "qwen.tiktoken",
    "spiece.model",
)
CONFIG_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
)


class Source(Struct, frozen=True):
    """A tokenizer that has been found, but not yet read."""

    name: str  # for messages
    # All the files that decide the Spec: the tokenizer, then any of CONFIG_FILES.
    files: tuple[Path, ...] = ()
    encoding: str | None = None  # one of tiktoken's names
    live: object = None

    @property
    def key(self) -> str:
        """What decides the Spec, besides the contents of the files."""
        return " ".join([self.encoding or "", *(path.name for path in self.files[1:])])


def locate(source: object, *, revision: str | None = None) -> Source:
    """Find a file, folder, tiktoken name, Hub id or live object, in that order, downloading if need be."""
    if not isinstance(source, str | os.PathLike):
        found = Source(f"the {type(source).__name__} object", live=source)
    elif os.path.exists(name := os.fsdecode(source)):
        found = _in_folder(name) if os.path.isdir(name) else Source(name, (Path(name),))
    elif isinstance(source, str) and _could_be_a_name(name):
        return _by_name(name, revision)
    else:
        raise Error(f"{name or repr(name)}: no such file or folder")
    if revision is not None:
        raise Error(f"a revision applies only to a Hub id, which {found.name} is not")
    return found


def _could_be_a_name(name: str) -> bool:
    shaped = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII)
    return bool(shaped) and not name.endswith((".json", ".model", ".tiktoken"))


def _gather(name: str, fetch: Callable[[str], Path | None]) -> Source:
    main = next(filter(None, map(fetch, TOKENIZER_FILES)), None)
    if main is not None:
        return Source(name, (main, *filter(None, map(fetch, CONFIG_FILES))))
    if fetch("merges.txt"):
        raise Error(
            f"{name} has merges.txt but no tokenizer.json, and so does not say how text is split: "
            "load it with transformers.AutoTokenizer, and pass or save that"
        )
    raise Error(f"{name} holds no tokenizer: it has none of {', '.join(TOKENIZER_FILES)}")


def _in_folder(folder: str) -> Source:
    return _gather(folder, lambda name: path if (path := Path(folder, name)).is_file() else None)


def _by_name(name: str, revision: str | None) -> Source:
    from bytemill.formats import encodings

    # The Hub and tiktoken both have a "gpt2", with the same ids. Whichever is at hand will do.
    if name == "gpt2" and (revision is not None or not encodings.is_cached(name)):
        return _on_hub("openai-community/gpt2", revision)
    if name not in encodings.ENCODINGS:
        return _on_hub(name, revision)
    if revision is not None:
        raise Error(f"a revision applies only to a Hub id, and {name} is one of tiktoken's encodings")
    return Source(name, (encodings.fetch(name),), encoding=name)


def _on_hub(repository: str, revision: str | None) -> Source:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    def fetch(name: str) -> Path | None:
        try:
            return Path(hf_hub_download(repository, name, revision=revision))
        except errors.LocalEntryNotFoundError:
            # Without the Hub, only an earlier visit can have shown that a file does not exist.
            if name in CONFIG_FILES or try_to_load_from_cache(repository, name, revision=revision):
                return None
            raise
        except errors.EntryNotFoundError:
            return None

    try:
        return _gather(repository, fetch)
    except Error:
        raise
    except Exception as error:  # the Hub's client passes on the errors of whichever HTTP library it uses
        at = "" if revision is None else f" at revision {revision}"
        raise Error(
            f"{repository} is not a file, a folder or one of tiktoken's encodings, "
            f"and could not be fetched from the Hub{at}: {' '.join(str(error).split())}"
        ) from error
