"""Standard output and standard error, made to act alike on every system."""

import errno
import io
import os
import sys
from typing import Any, TextIO


class _Pipe(io.FileIO):
    """Windows reports a pipe whose reader has left as an invalid argument."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
            raise


def prepare_streams() -> None:
    """On Windows, write UTF-8 and bare line feeds to files and pipes, and let a console show colours."""
    if sys.platform == "win32":
        sys.stdout, sys.stderr = _prepared(sys.stdout, False), _prepared(sys.stderr, True)


def _prepared(stream: TextIO, by_line: bool) -> TextIO:
    if stream is None or stream not in (sys.__stdout__, sys.__stderr__) or _prepare_console(stream):
        return stream
    buffer = io.BufferedWriter(_Pipe(stream.fileno(), "wb", closefd=False))
    return io.TextIOWrapper(buffer, "utf-8", "backslashreplace", "\n", line_buffering=by_line)


def _prepare_console(stream: TextIO) -> bool:
    """Returns whether it is one. Python writes to a console in Unicode, whatever its code page."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        handle, mode = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno())), ctypes.c_uint32()
        if ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(mode)):
            escape_sequences = 4  # ENABLE_VIRTUAL_TERMINAL_PROCESSING
            ctypes.windll.kernel32.SetConsoleMode(handle, mode.value | escape_sequences)
            return True
    return False
