"""Showing the thread sanitizer how one thread hands an object to another.

Python stores an attribute or a dict's value with release order, and loads it with acquire order. So a thread
that finds a tokenizer's engine there also sees all that its maker wrote. But Python is not instrumented, and
without these notes the sanitizer takes the first use of that engine for a race with its making.

A note orders only what came before the store. Races between two uses of the object are still found.
"""

import ctypes
import sys

import bytemill
from bytemill.runtime.engine import Engine

# The order that Python gives to the last use of an object and its end is not seen either, so none ends.
KEPT = []


def note(order, value):
    getattr(ctypes.CDLL(None), f"__tsan_{order}")(ctypes.c_void_p(id(value)))


def given(value):
    if value is not None:
        KEPT.append(value)
        note("release", value)
    return value


def taken(value):
    if value is not None:
        note("acquire", value)
    return value


class NotedDict(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, given(value))

    def get(self, key):
        return taken(super().get(key))


def noted(get, set):
    return property(lambda self: taken(get(self)), lambda self, value: set(self, given(value)))


def show_handovers(tokenizer, monkeypatch):
    """For the parts that a tokenizer makes on first use. Without the sanitizer, it does nothing."""
    if sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "__tsan_acquire"):
        return
    object.__setattr__(tokenizer, "_usual_options", NotedDict())
    for name in ("_engine", "_decoder"):
        slot = getattr(bytemill.Tokenizer, name)
        monkeypatch.setattr(bytemill.Tokenizer, name, noted(slot.__get__, slot.__set__))
    name = "_locating_encoder"
    entry = noted(lambda self: vars(self)[name], lambda self, value: vars(self).update({name: value}))
    monkeypatch.setattr(Engine, name, entry, raising=False)
