"""A tokenizer's file in memory. This imports nothing slow, so that the parsing starts early."""

import codecs

from bytemill._kernels import TokenizerJson
from bytemill.support.background import Background
from bytemill.support.cores import usable_cores


def parse_vocabulary(data: bytes) -> TokenizerJson:
    return TokenizerJson(data, usable_cores())


class Contents:
    """A file's bytes, without a BOM. If they are JSON, a second thread starts at once on the vocabulary."""

    def __init__(self, data: bytes) -> None:
        self.data = data = data.removeprefix(codecs.BOM_UTF8)
        self._parsing = Background(lambda: parse_vocabulary(data)) if data.startswith(b"{") else None

    def vocabulary(self) -> TokenizerJson:
        return self._parsing.result() if self._parsing else parse_vocabulary(self.data)

    def __enter__(self) -> "Contents":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._parsing:
            self._parsing.__exit__()
