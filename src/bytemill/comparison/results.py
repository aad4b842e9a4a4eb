"""The result of `compare`, with its three ways of being shown."""

import msgspec

from bytemill.comparison.findings import Findings, Point, Results, Run, Sample, Source, Token
from bytemill.comparison.page import page
from bytemill.comparison.table import table

# Stored pickles look for the parts of a comparison in this module.
__all__ = ["Comparison", "Findings", "Point", "Run", "Sample", "Source", "Token"]


class Comparison(Results, frozen=True):
    """What `compare` found: `sources`, `tokenizers` and `samples`."""

    def table(self) -> str:
        """The main findings as text for a terminal."""
        return table(self)

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def to_html(self) -> str:
        """One page that needs no other file, no script and no network."""
        return page(self)
