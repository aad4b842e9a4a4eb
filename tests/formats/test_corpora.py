"""Every real vocabulary against its reference, on 20 MB of each corpus.

The references take about 40 core-minutes, so digests of their ids and decoded text are kept in
bytemill's cache, keyed by all that they depend on. Later runs only have to run bytemill.
"""

import hashlib
import json
from functools import cache, lru_cache
from importlib.metadata import version

import numpy as np
import pytest

import bytemill
from bytemill.storage.files import atomic_write
from bytemill.support.cache import cache_folder
from scripts.data import make_corpora
from tests.formats.references import FILES, KINDS, reference_for

DIGESTS = cache_folder() / "reference-digests"
CORPORA = {name: cache_folder() / "corpora" / f"{name}.txt" for name in make_corpora.CORPORA}
WINDOWS, WINDOW_SIZE = 20, 1_000_100


@cache
def windows(corpus):
    """The documents in each of 20 megabytes, evenly spread over the corpus."""
    path = CORPORA[corpus] if CORPORA[corpus].exists() else make_corpora.fetch(corpus)
    with path.open("rb") as file:
        texts = []
        for index in range(WINDOWS):
            file.seek(path.stat().st_size // WINDOWS * index)
            texts.append(file.read(WINDOW_SIZE).decode(errors="ignore"))
    return [text.split(make_corpora.SEPARATOR) for text in texts]


def digest(parts):
    total = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else np.asarray(part, np.uint32).tobytes()
        total.update(len(data).to_bytes(8, "little") + data)
    return total.hexdigest()


def expected_digests(path, corpus):
    """For each window, the digests of the reference's ids and of the text that it decodes them to."""
    key = digest([version(KINDS[path.suffix].library), *map(digest, windows(corpus))])
    saved = (
        DIGESTS / f"{path.name}-{corpus}-{hashlib.sha256(path.read_bytes() + key.encode()).hexdigest()[:16]}"
    )
    if not saved.exists():
        reference = reference_for(path)
        encoded = map(reference.encode, windows(corpus))
        rows = [[digest(ids), digest(map(reference.decode, ids))] for ids in encoded]
        DIGESTS.mkdir(parents=True, exist_ok=True)
        with atomic_write(saved) as file:
            file.write(json.dumps(rows).encode())
    return json.loads(saved.read_bytes())


@lru_cache(maxsize=1)
def load(path):
    return bytemill.load(path, drop_unknown=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bytemill.errors.TokenizerWarning")
@pytest.mark.parametrize("corpus", CORPORA)
@pytest.mark.parametrize("name", FILES)
def test_twenty_megabytes(vocabularies, name, corpus):
    path = vocabularies / name
    tokenizer, kind = load(path), KINDS[path.suffix]
    expected = expected_digests(path, corpus)
    for index, documents in enumerate(windows(corpus)):
        tokens = tokenizer.encode_batch(documents, allow_special=kind.allow_special)
        ids = [tokens[i] for i in range(len(tokens))]
        texts = (tokenizer.decode(each, skip_special=kind.skip_special) for each in ids)
        assert [digest(ids), digest(texts)] == expected[index], f"window {index}"
