"""These tests run on a card if BYTEMILL_TEST_CARD is set, and else on the stand-in in played/."""

import os
import sys
from importlib import import_module

import pytest

from tests.runtime.gpu.support import ON_CARD, PLAYED


@pytest.fixture(autouse=True)
def cupy(monkeypatch):
    """The module that bytemill gets for CuPy, here and in the processes that a test starts."""
    if ON_CARD:
        return import_module("cupy")
    played = import_module("tests.runtime.gpu.played.cupy")
    monkeypatch.setitem(sys.modules, "cupy", played)
    monkeypatch.setenv("PYTHONPATH", str(PLAYED), prepend=os.pathsep)
    played.order.seed(0)
    played.launches.clear()
    return played
