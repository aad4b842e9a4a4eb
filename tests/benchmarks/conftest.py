import pytest

from scripts.data import make_vocabularies


@pytest.fixture(autouse=True)
def fetched_vocabularies(vocabularies, monkeypatch):
    """The tests' private cache has none, so the benchmark would download them all again."""
    monkeypatch.setattr(make_vocabularies, "fetch", lambda: vocabularies)
