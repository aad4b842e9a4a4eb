"""What the real CuPy and NVRTC can check without a card. `scripts/check cuda` installs them and runs this."""

import ctypes
import io
import re
from types import SimpleNamespace

import cupy
import numpy as np
import pytest
from cupy._core.core import assemble_cupy_compiler_options
from cupy.cuda import compiler, function, runtime

import bytemill
from bytemill import _kernels
from bytemill.runtime.gpu.cuda import Card, Stream, struct
from bytemill.runtime.gpu.workspaces import KERNELS, Sizes
from tests.runtime.gpu.support import TINY

without_driver = pytest.mark.skipif(runtime.driverGetVersion() > 0, reason="this machine has a driver")


@pytest.mark.parametrize(("architecture", "sizes"), [("80", Sizes()), ("90", Sizes()), ("90", TINY)])
def test_the_kernels_compile_with_no_warning_and_spill_nothing(architecture, sizes, monkeypatch):
    monkeypatch.setattr(
        compiler, "_get_arch_for_options_for_nvrtc", lambda name: (f"-arch=sm_{name}", "cubin")
    )
    options = assemble_cupy_compiler_options((*sizes.options, "--ptxas-options=-v", "--diag-suppress=1097"))
    source, log = _kernels.device_source(), io.StringIO()
    assert source.isascii()  # CuPy writes it to a file in the locale's encoding.
    binary, _ = compiler.compile_using_nvrtc(source, options, architecture, log_stream=log)
    print(report := log.getvalue())
    assert binary.startswith(b"\x7fELF") and "warning" not in report
    assert set(re.findall(r"entry function '(\w+)'", report)) == set(KERNELS)
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}
    assert max(map(int, re.findall(r"Used (\d+) registers", report))) <= 128


@without_driver
def test_the_driver_is_what_is_missing(gpt2):
    with pytest.raises(bytemill.Error, match="device='cuda' needs NVIDIA's driver"):
        gpt2.encode_batch(["a"], device="cuda")


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(Card, "_count_cards", lambda self: 1)
    return Card(0)


@without_driver
@pytest.mark.filterwarnings("ignore:.*Stream.__del__")  # of the stream that could not be made
def test_each_call_gets_as_far_as_the_driver(card):
    """A wrong name or type would be an AttributeError or a TypeError."""
    stream, address = Stream(SimpleNamespace(ptr=0), runtime), 0x7F12_3456_789A
    kernel = function.Function.__new__(function.Function)
    for call in (
        lambda: card.allocate(1 << 33),
        lambda: card.pinned(100),
        lambda: card.compile("", Sizes().options, KERNELS),
        card.stream,
        lambda: stream.upload(address, address, 10),
        lambda: stream.download(address, address, 10),
        lambda: stream.clear(address, 10),
        lambda: stream.launch(kernel, 1, 32, (struct(one=address, two=2), np.uint32(1))),
        stream.wait,
    ):
        with pytest.raises(runtime.CUDARuntimeError, match="cudaErrorInsufficientDriver"):
            call()
    with pytest.raises(bytemill.Error, match="failed: cudaErrorInsufficientDriver"), card.current():
        pass
    assert callable(cupy.cuda.driver.ctxGetCurrent) and callable(runtime.setDevice)


def test_pinned_memory_is_a_writable_array_over_the_allocation(card, monkeypatch):
    memory = ctypes.create_string_buffer(100)
    allocation = SimpleNamespace(ptr=ctypes.addressof(memory), size=100)
    monkeypatch.setattr(cupy.cuda, "PinnedMemory", lambda size: allocation)
    array = card.pinned(100)
    array[:2] = 7
    assert (
        memory.raw[:3] == b"\7\7\0" and array.ctypes.data == allocation.ptr and array.base.mem is allocation
    )


def test_the_codes_of_errors():
    names = {2: "MemoryAllocation", 3: "InitializationError", 35: "InsufficientDriver", 100: "NoDevice"}
    assert all(str(runtime.CUDARuntimeError(code)).startswith(f"cudaError{names[code]}") for code in names)
