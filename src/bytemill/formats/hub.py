"""A repository on the HuggingFace Hub, where "absent" and "could not be fetched" are different answers."""

from contextlib import suppress
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors


class NotFetchedError(Exception):
    """Whether the file exists is unknown. `offline` means that no server answered at all."""

    def __init__(self, name: str, reason: str, *, offline: bool) -> None:
        super().__init__(reason)
        self.name = name
        self.offline = offline


class Repository:
    def __init__(self, id: str, revision: str | None, subfolder: str | None) -> None:
        self._id = id
        self._revision = revision
        self._prefix = f"{subfolder.strip('/')}/" if subfolder else ""
        # A mirror may answer with a plain 404, without the headers from which the client knows the cause.
        self._denied_by_mirror: list[str] = []

    def fetch(self, name: str) -> Path | None:
        """The file's place in the cache, or None if the repository is known not to have it."""
        path = self._prefix + name
        try:
            return Path(huggingface_hub.hf_hub_download(self._id, path, revision=self._revision))
        except errors.LocalEntryNotFoundError as error:
            if self._known_to_lack(path):
                return None
            if _status(error.__cause__) != 404:
                raise _not_fetched(name, error.__cause__) from error
            self._denied_by_mirror.append(path)
            return None
        except errors.EntryNotFoundError:
            return None
        except Exception as error:  # The Hub's client passes on the errors of the HTTP library that it uses.
            raise _not_fetched(name, error) from error

    def names_in(self, folder: str) -> list[str] | None:
        """The files of a folder, or None where the Hub is out of reach or does not list that folder."""
        if constants.HF_HUB_OFFLINE:
            return None
        try:
            listed = huggingface_hub.list_repo_tree(self._id, self._prefix + folder, revision=self._revision)
            return [entry.path.removeprefix(self._prefix) for entry in listed]
        except Exception as error:  # As in `fetch`.
            if _status(error) in (None, 401, 403, 404):
                return None
            raise _not_fetched(folder, error) from error

    def record_absent_files(self, fetched: Path) -> None:
        """Note in the cache what a mirror denied having, as the client does for the Hub's own answers.

        `fetched` is any file that `fetch` gave, and shows which commit that was.
        """
        snapshot = fetched.parents[self._prefix.count("/")]
        for path in self._denied_by_mirror:
            marker = snapshot.parents[1] / ".no_exist" / snapshot.name / path
            with suppress(OSError):  # The cache may be read-only.
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()

    def _known_to_lack(self, path: str) -> bool:
        """The cache records each file that the Hub denied having, and the listing of a whole download."""
        if huggingface_hub.try_to_load_from_cache(self._id, path, revision=self._revision):
            return True
        if not hasattr(huggingface_hub, "get_cached_repo_tree"):  # An older client keeps no listings.
            return False
        with suppress(errors.CachedRepoTreeNotFoundError):
            listed = huggingface_hub.get_cached_repo_tree(self._id, revision=self._revision)
            return all(entry.path != path for entry in listed)
        return False


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _not_fetched(name: str, error: BaseException | None) -> NotFetchedError:
    if isinstance(error, errors.GatedRepoError):
        reason = "the repository is gated: accept its terms on the Hub, and set HF_TOKEN"
    elif isinstance(error, errors.RepositoryNotFoundError):
        reason = "the Hub has no such repository, or it is private and needs HF_TOKEN"
    elif isinstance(error, errors.RevisionNotFoundError):
        reason = "the repository has no such revision"
    elif status := _status(error):
        reason = f"the Hub answered with the status {status}"
    elif constants.HF_HUB_OFFLINE:
        reason = "it is not in the Hub's cache, and HF_HUB_OFFLINE is set"
    else:
        reason = f"it is not in the Hub's cache, and asking the Hub failed ({type(error).__name__})"
    return NotFetchedError(name, reason, offline=_status(error) is None)
