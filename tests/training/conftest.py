import pytest


@pytest.fixture(scope="session")
def texts(sample_documents):
    """About 250 kB to train on, and other documents to hold out."""
    short = [text[:3000] for text in sample_documents]
    return short[::3], short[1::9]
