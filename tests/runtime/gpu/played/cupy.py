"""A stand-in for the part of CuPy that bytemill uses, with two cards that the processor plays.

It is as awkward as a card may be. New memory holds rubbish, a stream does nothing until it is waited for, and
a thread must have made the right card current. The kernels are compiled with player.hpp, by the C++ compiler.
"""

import ctypes
import hashlib
import os
import random
import re
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

from filelock import FileLock

from bytemill.support.cache import cache_folder

order = random.Random(0)  # of blocks and threads. Tests seed it.
launches = []  # the card of each

_libc = ctypes.CDLL(None)
_libc.malloc.restype, _libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
_thread, _playing = threading.local(), threading.Lock()
_blocks, _streams = (
    {},
    [],
)  # the size and the card of each address; the steps that each stream has yet to take
_TO_CARD, _TO_HOST = 1, 2


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"error {status}")
        self.status = status


def _card():
    return getattr(_thread, "card", 0)


class PinnedMemory:
    """From malloc, around whose blocks the address sanitizer watches."""

    def __init__(self, size):
        self.ptr, self.size = _libc.malloc(ctypes.c_size_t(size)), size
        ctypes.memset(self.ptr, 0xE5, size)

    def __del__(self, free=_libc.free):
        free(self.ptr)


class Memory(PinnedMemory):
    def __init__(self, size):
        super().__init__(size)
        _blocks[self.ptr] = size, _card()

    def __del__(self, blocks=_blocks, free=_libc.free):
        del blocks[self.ptr]
        free(self.ptr)


def allocated():
    return sum(size for size, _ in list(_blocks.values()))


def _pinned_pointer(memory, offset):
    array = (ctypes.c_uint8 * memory.size).from_address(memory.ptr + offset)
    array.memory = memory
    return array


class Stream:
    def __init__(self, *, non_blocking):
        with _playing:
            self.ptr = len(_streams)
            _streams.append((_card(), []))


def _enqueue(stream, step, on_card=None, size=0):
    card, steps = _streams[stream]
    assert card == _card(), "the stream is another card's"
    if on_card:
        blocks = [(start, *block) for start, block in _blocks.copy().items()]
        assert any(start <= on_card <= start + room - size and own == card for start, room, own in blocks)
    steps.append(step)


def _copy(to, source, size, kind, stream):
    on_card = {_TO_CARD: to, _TO_HOST: source}[kind]
    _enqueue(stream, lambda: ctypes.memmove(to, source, size), on_card, size)


def _fill(start, value, size, stream):
    _enqueue(stream, lambda: ctypes.memset(start, value, size), start, size)


def _wait(stream):
    steps = _streams[stream][1]
    while steps:
        steps.pop(0)()


class RawModule:
    def __init__(self, *, code, options):
        names = re.findall(r"__global__ void __launch_bounds__\(\w+\)\s+(\w+)", code)
        player = Path(__file__).with_name("player.hpp").read_text()
        source = "\n".join([player, code, *(f"PLAY({name})" for name in names)])
        flags = [*options, "-O1", "-g1", "-shared", "-fPIC", "-fno-strict-aliasing", "-fcf-protection=none"]
        if "asan" in os.environ.get("LD_PRELOAD", ""):
            flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        name = hashlib.sha256(repr((source, flags)).encode()).hexdigest()
        path = cache_folder() / "played" / f"{name}.so"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                line = ["g++", *flags, "-x", "c++", "-", "-o", path.with_suffix(".new")]
                subprocess.run(line, input=source.encode(), check=True, env={"PATH": os.environ["PATH"]})
                path.with_suffix(".new").rename(path)
        self._library = ctypes.CDLL(str(path))

    def get_function(self, name):
        play = getattr(self._library, f"play_{name}")
        play.restype = ctypes.c_char_p

        def launch(grid, block, arguments, *, stream):
            assert all(argument.size == 1 for argument in arguments) and grid[0] > 0
            values = [ctypes.create_string_buffer(value.tobytes()) for value in arguments]
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            sizes = (ctypes.c_size_t * (len(values) + 1))(*(len(value) - 1 for value in values))

            def run(values=values):
                with _playing:
                    fault = play(*grid, *block, pointers, sizes, order.getrandbits(31))
                assert not fault, f"{name}: {fault}"

            launches.append(_card())
            _enqueue(stream.ptr, run)

        return launch


cuda = SimpleNamespace(
    Memory=Memory,
    PinnedMemory=PinnedMemory,
    PinnedMemoryPointer=_pinned_pointer,
    Stream=Stream,
    nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
    driver=SimpleNamespace(CUDADriverError=CUDARuntimeError, ctxGetCurrent=lambda: hasattr(_thread, "card")),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        driverGetVersion=lambda: 13000,
        runtimeGetVersion=lambda: 13000,
        getDeviceCount=lambda: 2,
        getDevice=_card,
        setDevice=lambda number: setattr(_thread, "card", number),
        memcpyHostToDevice=_TO_CARD,
        memcpyDeviceToHost=_TO_HOST,
        memcpyAsync=_copy,
        memsetAsync=_fill,
        streamSynchronize=_wait,
    ),
)
