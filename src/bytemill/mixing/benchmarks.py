"""The texts that a mix is to be kept clear of. Each document of them is an item."""

import logging
import unicodedata
from itertools import pairwise
from typing import Any

import numpy as np
import xxhash

from bytemill import _kernels
from bytemill.corpus import Batch, Corpus, Documents, Driver
from bytemill.corpus.batch import pack
from bytemill.errors import Error, InvalidTextError, option
from bytemill.runtime.letters import folding
from bytemill.storage.names import storable

# Ray gives a worker a new copy of the benchmarks with each unit. It indexes them only for the first.
_last_indexed: dict[str, _kernels.Passages] = {}


class Benchmarks:
    def __init__(self, documents: Documents) -> None:
        corpus = documents if isinstance(documents, Corpus) else None
        self._files = [storable(file.name) for file in corpus.files] if corpus else []
        numbers = {file: number for number, file in enumerate(corpus.files)} if corpus else {}
        texts, sizes, origins = [np.empty(0, np.uint8)], [np.empty(0, np.int64)], [np.empty((0, 2), np.int64)]
        with Driver(1) as driver:
            for done in driver.run(documents, _checked if corpus else lambda batch, _: batch):
                texts.append(pack(batch := done.result).data)
                sizes.append(batch.ends - batch.starts)
                if corpus:
                    files, records = done.origins(batch.records)
                    origins.append(
                        np.column_stack([np.take([numbers[f] for f in done.files], files), records])
                    )
        self._data, self._ends = np.concatenate(texts), np.concatenate(sizes).cumsum()
        self._origins = np.concatenate(origins)  # each item's file and record
        digest = xxhash.xxh3_128()
        for array in (self._ends, self._origins.ravel(), self._data):
            digest.update(array.data)
        self._digest = digest.hexdigest()
        self._passages: _kernels.Passages | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_passages": None}

    def index(self) -> None:
        self._passages = self._indexed()

    def settings(self) -> dict[str, Any]:
        """Returns what a manifest says of them. It raises an error if no item could ever match."""
        items, short = len(self._ends), self.passages().too_short()
        if short == items:
            raise Error(
                f"{option('decontaminate')} would remove nothing: none of its {items:,} items has 8 words; "
                f"if the benchmarks' text is in another field, choose it with {option('field')}"
            )
        if short:
            logging.getLogger("bytemill").info(
                "%s of %s benchmark items have under 8 words, and match nothing", f"{short:,}", f"{items:,}"
            )
        return {"files": self._files, "items": items, "too_short": short, "digest": self._digest}

    def passages(self) -> _kernels.Passages:
        if passages := self._passages or _last_indexed.get(self._digest):
            return passages
        _last_indexed.clear()
        return _last_indexed.setdefault(self._digest, self._indexed())

    def texts(self) -> list[bytes]:
        data = self._data.tobytes()
        return [data[start:end] for start, end in pairwise([0, *self._ends.tolist()])]

    def describe(self, item: int, words: str) -> dict[str, object]:
        """Returns what the report says of a match. Texts that are no corpus are numbered from 0."""
        file, record = self._origins[item].tolist() if self._files else (None, item)
        name = None if file is None else self._files[file]
        return {"benchmark": name, "item": record, "words": unicodedata.normalize("NFC", words)}

    def _indexed(self) -> _kernels.Passages:
        try:
            return _kernels.Passages(folding(), self._data, self._ends)
        except ValueError:
            raise Error(f"{option('decontaminate')} takes at most 2 GB of text") from None


def _checked(batch: Batch, _: int) -> Batch:
    for document, offset in _kernels.invalid_places(batch):
        raise InvalidTextError(document, offset)
    return batch
