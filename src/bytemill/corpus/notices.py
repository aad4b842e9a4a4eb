"""What the `bytemill` logger is told while a corpus is read."""

import logging

from bytemill.corpus.batch import BadRecord
from bytemill.errors import Error

_MOST_SKIPS_SHOWN = 10
_MOST_FILES_SHOWN = 3
_log = logging.getLogger("bytemill")


class Notices:
    """Keeps a doubt that applies to thousands of files from filling the log."""

    def __init__(self) -> None:
        self._files: dict[str, set[str]] = {}

    def warn(self, topic: str, file: str, message: str) -> None:
        """Warns once for a file, and only for the first few files of one `topic`."""
        files = self._files.setdefault(topic, set())
        if file in files or len(files) >= _MOST_FILES_SHOWN:
            return
        files.add(file)
        last = " (further files like it are not named)" * (len(files) == _MOST_FILES_SHOWN)
        # An Error is the argument, so that a command can spell the options in it as flags.
        _log.warning("%s", Error(f"{file} {message}{last}"))


def log_skipped(records: tuple[BadRecord, ...], earlier: int) -> None:
    """The first few bad records of a pass are warnings, and the others are logged at level DEBUG."""
    shown = max(0, _MOST_SKIPS_SHOWN - earlier)
    for record in records[:shown]:
        _log.warning("skipped %s", record.error())
    if earlier <= _MOST_SKIPS_SHOWN < earlier + len(records):
        _log.warning("more bad records follow; they are skipped and counted, but not named")
    if _log.isEnabledFor(logging.DEBUG):
        for record in records[shown:]:
            _log.debug("skipped %s", record.error())
