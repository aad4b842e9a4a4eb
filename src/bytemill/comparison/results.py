"""The result of `compare`, with its three ways of being shown."""

import msgspec

from bytemill.comparison.findings import Results
from bytemill.comparison.table import as_text


class Comparison(Results, frozen=True):
    """What `compare` found: `sources`, `tokenizers`, `samples` and `changes`."""

    def table(self) -> str:
        """Returns the main findings as text for a terminal."""
        return as_text(self)

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def to_html(self) -> str:
        """Returns one page that needs no other file, no script and no network."""
        from bytemill.comparison.page import page  # Jinja takes long to import.

        return page(self)
