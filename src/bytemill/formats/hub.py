"""A tokenizer's files on the Hub, where "absent" and "could not be fetched" are different answers.

huggingface_hub downloads the files and keeps them. Which files a commit has is noted in bytemill's own cache.
So a later load asks the Hub only whether the commit is the same, and does without the answer if none comes.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from bytemill.errors import Error
from bytemill.formats import layout
from bytemill.storage.files import atomic_write
from bytemill.support.cache import cache_folder


class _NotFetchedError(Exception):
    """Whether the file exists is unknown."""

    def __init__(self, name: str, cause: BaseException | None) -> None:
        super().__init__(_reason(cause))
        self.name = name
        self.is_outage = _is_outage(cause)


class Repository:
    def __init__(self, id: str, revision: str | None, subfolder: str | None) -> None:
        self.name = f"hf://{id}/{subfolder}" if subfolder else id
        self._id, self._revision = id, revision
        self._prefix = f"{subfolder.strip('/')}/" if subfolder else ""
        key = json.dumps([constants.HF_HUB_CACHE, id, revision or "main", self._prefix])
        self._note = cache_folder() / "hub" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
        # With nothing in the cache, a failed request is left to the client's retries, which can take minutes.
        self._is_cached = False

    def files(self) -> tuple[list[Path], list[Path]]:
        """Return the files of the vocabulary, if there are any that bytemill reads, and those of its
        settings.
        """
        at = "" if self._revision is None else f" at revision {self._revision}"
        try:
            if noted := self._noted_files():
                return noted
            names = (*layout.TOKENIZER_FILES, layout.MERGE_LIST, "tokenizer_config.json")
            self._is_cached = any(isinstance(self._in_cache(name), str) for name in names)
            vocabulary, unknown = self._vocabulary()
        except _NotFetchedError as error:
            raise Error(
                f"{self.name}: no such file or folder. Nor is it one of tiktoken's encodings, "
                f"and as a Hub id{at}, {error}"
            ) from error

        settings = []
        for name in (*layout.CONFIG_FILES, layout.MODEL_CONFIG, layout.TEMPLATE_FOLDER):
            try:
                if name == layout.TEMPLATE_FOLDER:
                    self._fetch_named_templates()
                elif path := self._fetch(name):
                    settings.append(path)
            except _NotFetchedError as error:
                if not (error.is_outage and self._is_cached and _can_do_without(name, settings)):
                    remedy = (
                        f". Try again later, or load {vocabulary[0].parent} as it is" if vocabulary else ""
                    )
                    raise Error(
                        f"{self.name}{at}: {error.name} could not be fetched: {error}{remedy}"
                    ) from error
                unknown = True
        if vocabulary:
            settings += layout.named_templates(vocabulary[0].parent)
        if vocabulary and not unknown:
            with suppress(OSError):  # The cache may be read-only.
                self._note.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(self._note) as file:
                    file.write(json.dumps([vocabulary, settings], default=str).encode())
        return vocabulary, settings

    def further_file(self, name: str) -> Path | None:
        """Return a file that bears on no id, if it is there. During an outage only the cache is asked."""
        self._is_cached = True
        try:
            return (
                None
                if self._in_cache(name) and not isinstance(self._in_cache(name), str)
                else self._fetch(name)
            )
        except _NotFetchedError:
            return None

    def _noted_files(self) -> tuple[list[Path], list[Path]] | None:
        """Return the files of an earlier load, unless the revision is now another commit."""
        with suppress(OSError, ValueError, TypeError, _NotFetchedError):
            vocabulary, settings = (list(map(Path, paths)) for paths in json.loads(self._note.read_bytes()))
            if (
                all(map(Path.is_file, vocabulary + settings))
                and self._download(vocabulary[0].name) == vocabulary[0]
            ):
                return vocabulary, settings
        return None

    def _vocabulary(self) -> tuple[list[Path], bool]:
        """Return the vocabulary's files, and whether some that would come before them are unknown.

        A cache that transformers filled says only whether there is a tokenizer.json.
        """
        failures = []

        def find(name: str) -> Path | None:
            try:
                return self._fetch(name)
            except _NotFetchedError as error:
                if name == "tokenizer.json" or not (error.is_outage and self._is_cached):
                    raise
                failures.append(error)
                return None

        if not (found := layout.vocabulary_files(find)) and failures:
            raise failures[0]
        return found, bool(failures)

    def _fetch(self, name: str) -> Path | None:
        """Return the file's place in the cache, or None if the repository is known not to have it."""
        if not isinstance(self._in_cache(name), str):
            try:
                url = huggingface_hub.hf_hub_url(self._id, self._prefix + name, revision=self._revision)
                huggingface_hub.get_hf_file_metadata(url)
            except Exception as error:  # The client passes on the errors of the HTTP library that it uses.
                if _is_absent(error) or (_is_outage(error) and self._known_to_lack(name)):
                    return None
                if self._is_cached or not _is_outage(error):
                    raise _NotFetchedError(name, error) from error
        return self._download(name)

    def _download(self, name: str) -> Path | None:
        """Fetch a file into the client's cache. The client answers from its cache where the Hub fails."""
        try:
            return Path(
                huggingface_hub.hf_hub_download(self._id, self._prefix + name, revision=self._revision)
            )
        except Exception as error:  # As in `_fetch`.
            cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
            if _is_absent(cause):
                return None
            raise _NotFetchedError(name, cause) from error

    def _fetch_named_templates(self) -> None:
        folder = self._prefix + layout.TEMPLATE_FOLDER
        try:
            if self._is_cached:  # The client's own listing would wait for the end of an outage.
                place = f"{quote(self._revision or 'main', safe='')}/{quote(folder, safe='')}"
                url = f"{constants.ENDPOINT}/api/models/{self._id}/tree/{place}"
                response = huggingface_hub.get_session().get(url, headers=build_hf_headers(), timeout=30)
                response.raise_for_status()
            paths = [
                entry.path
                for entry in huggingface_hub.list_repo_tree(self._id, folder, revision=self._revision)
            ]
        except Exception as error:  # As in `_fetch`.
            if _status(error) in (401, 403, 404):  # There is no such folder, or a mirror lists none.
                return
            raise _NotFetchedError(layout.TEMPLATE_FOLDER, error) from error
        for path in paths:
            if path.endswith(".jinja"):
                self._fetch(path.removeprefix(self._prefix))

    def _in_cache(self, name: str) -> object:
        """Return the file's path, or None, or another object if the Hub has denied having it."""
        return huggingface_hub.try_to_load_from_cache(self._id, self._prefix + name, revision=self._revision)

    def _known_to_lack(self, name: str) -> bool:
        """Whether the client's cache says that there is no such file.

        The client records each file that the Hub denied having, and the listing of a whole download.
        """
        if self._in_cache(name):
            return True
        if not hasattr(huggingface_hub, "get_cached_repo_tree"):  # An older client keeps no listings.
            return False
        with suppress(errors.CachedRepoTreeNotFoundError):
            listed = huggingface_hub.get_cached_repo_tree(self._id, revision=self._revision)
            return all(entry.path != self._prefix + name for entry in listed)
        return False


def _can_do_without(name: str, fetched: list[Path]) -> bool:
    """Whether a file that the repository may have could not change any id.

    Without any chat template, a chat is refused. So only one that would overrule another matters.
    """
    config = {}
    with suppress(ValueError, StopIteration):
        config = json.loads(
            next(path for path in fetched if path.name == "tokenizer_config.json").read_bytes()
        )
    if name in ("special_tokens_map.json", "added_tokens.json"):
        return isinstance(config, dict) and "added_tokens_decoder" in config
    if name == "chat_template.jinja":
        return isinstance(config, dict) and "chat_template" not in config
    # Whoever put the tokenizer into the cache fetched its named templates too.
    return name in (layout.PROCESSOR_TEMPLATE, layout.TEMPLATE_FOLDER)


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_absent(error: BaseException | None) -> bool:
    """Whether the error says that there is no such file.

    A mirror may answer with a plain 404, without the headers from which the client knows the cause.
    """
    return _status(error) == 404 and not isinstance(
        error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError
    )


def _is_outage(error: BaseException | None) -> bool:
    """Whether no server answered, or one that is busy or broken."""
    return (status := _status(error)) is None or status in (408, 429) or status >= 500


def _reason(error: BaseException | None) -> str:
    if isinstance(error, errors.GatedRepoError):
        return "the repository is gated: accept its terms on the Hub, and set HF_TOKEN"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "the Hub has no such repository, or it is private and needs HF_TOKEN"
    if isinstance(error, errors.RevisionNotFoundError):
        return "the repository has no such revision"
    if status := _status(error):
        return f"the Hub answered with the status {status}"
    if constants.HF_HUB_OFFLINE:
        return "it is not in the Hub's cache, and HF_HUB_OFFLINE is set"
    return f"it is not in the Hub's cache, and asking the Hub failed ({type(error).__name__})"
