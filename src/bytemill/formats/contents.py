"""A tokenizer's file in memory. This imports nothing slow, so that the parsing starts early."""

import codecs
from functools import partial

from bytemill._kernels import TokenizerJson
from bytemill.support.background import Background


class Contents:
    """A file's bytes, without a BOM. If they are JSON, a second thread starts at once on the vocabulary."""

    def __init__(self, data: bytes) -> None:
        self.data = data.removeprefix(codecs.BOM_UTF8)
        is_json = self.data.startswith(b"{")
        self._parsing = Background(partial(TokenizerJson, self.data)) if is_json else None

    def vocabulary(self) -> TokenizerJson:
        return self._parsing.result() if self._parsing else TokenizerJson(self.data)

    def __enter__(self) -> "Contents":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._parsing:
            self._parsing.__exit__()
