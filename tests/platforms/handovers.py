"""Showing the thread sanitizer how one thread hands an object to another.

Python stores an attribute or a dict's value with release order, and loads it with acquire order. So a thread
that finds a tokenizer's engine there also sees all that its maker wrote. But Python is not instrumented, and
without these notes the sanitizer takes the first use of that engine for a race with its making.

A note orders only what came before the store. Races between two uses of the object are still found.
"""

import ctypes
import subprocess
import sys
import sysconfig
from pathlib import Path

import bytemill
from bytemill.runtime.engine import Engine

# The order that Python gives to the last use of an object and its end is not seen either, so none ends.
KEPT = []
IS_SANITIZED = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "__tsan_acquire")


def note(order, value, offset=0):
    getattr(ctypes.CDLL(None), f"__tsan_{order}")(ctypes.c_void_p(id(value) + offset))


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

    def setdefault(self, key, value):
        return taken(super().setdefault(key, given(value)))


def noted(get, set):
    return property(lambda self: taken(get(self)), lambda self, value: set(self, given(value)))


def noted_for_kernels(name):
    """For a slot that the kernels load themselves, as the sanitizer sees. Slots lie sorted by name."""
    slot = getattr(bytemill.Tokenizer, name)
    names = sorted(set(bytemill.Tokenizer.__slots__) - {"__weakref__"})
    offset = object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p) * names.index(name)

    def set_slot(self, value):
        note("release", self, offset)
        slot.__set__(self, value)
        assert ctypes.c_void_p.from_address(id(self) + offset).value == id(value)

    return property(slot.__get__, set_slot)


def show_reused_memory(folder):
    """Build reused_memory.cpp in `folder`, and turn it on. Only a free-threaded Python needs that."""
    if IS_SANITIZED and sysconfig.get_config_var("Py_GIL_DISABLED"):
        source, library = Path(__file__).with_name("reused_memory.cpp"), folder / "reused_memory.so"
        compiler = ["env", "-u", "LD_PRELOAD", "g++", "-shared", "-fPIC", "-I", sysconfig.get_path("include")]
        subprocess.run([*compiler, source, "-o", library], check=True)
        ctypes.PyDLL(library).show_reused_memory()


def show_handovers(tokenizer, monkeypatch):
    """For the parts that a tokenizer makes on first use. Without the sanitizer, it does nothing."""
    if not IS_SANITIZED:
        return
    for name in ("_usual_options", "_first_made"):
        object.__setattr__(tokenizer, name, NotedDict())
    monkeypatch.setattr(bytemill.Tokenizer, "_encoder", noted_for_kernels("_encoder"))
    for name in ("_engine", "_decoder"):
        slot = getattr(bytemill.Tokenizer, name)
        monkeypatch.setattr(bytemill.Tokenizer, name, noted(slot.__get__, slot.__set__))
    name = "_locating_encoder"
    entry = noted(lambda self: vars(self)[name], lambda self, value: vars(self).update({name: value}))
    monkeypatch.setattr(Engine, name, entry, raising=False)
