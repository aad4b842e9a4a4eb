"""A function run in other processes, for work that holds the GIL.

Not multiprocessing: forking a program with threads is unsafe, and spawning runs the caller's script again.
Each process here is a fresh interpreter that answers pickles on its standard input, and ends when that does.

loky is as safe, but slower to start: on two cores, 20 MB of chats took 0.80 s to packed rows with it, and
0.64 s with this (the medians of five runs in turn, with loky 3.7).
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from bytemill.errors import Error
from bytemill.support.processes import start_worker

Item = TypeVar("Item")
Result = TypeVar("Result")

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Processes(Generic[Item, Result]):
    """Calls the function in a process that is idle, or else in a new one. Any thread may call it."""

    def __init__(self, function: Callable[[Item], Result]) -> None:
        self._function = function
        self._started: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []

    def close(self) -> None:
        """Ends the processes, and gives up whatever is not finished."""
        for process in self._started:
            process.kill()
        for process in self._started:
            with suppress(OSError, ValueError), process:  # closes its pipes, and waits for it
                pass

    def __call__(self, item: Item) -> Result:
        requests: list[object] = [item]
        try:
            process = self._idle.pop()
        except IndexError:
            # Ctrl-C is for the caller, which then closes these.
            process = start_worker(
                [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
                os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy would start a thread for each core
            )
            self._started.append(process)
            requests.insert(0, self._function)
        assert process.stdin and process.stdout
        try:
            for request in requests:
                pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            result: Result
            result, error = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            process.kill()
            raise Error(f"a worker process ended unexpectedly, with status {process.wait()}") from None
        self._idle.append(process)
        if error is not None:
            raise error
        return result


def serve() -> None:
    """The first pickle is the function, and the others are items."""
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    with suppress(EOFError, OSError, pickle.UnpicklingError):  # the caller has ended
        function = pickle.load(requests)
        while True:
            item = pickle.load(requests)
            answer: tuple[object, Exception | None]
            try:
                answer = function(item), None
            except Exception as error:
                answer = None, error
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    os._exit(0)  # At a normal exit, Python would complain of what it could not write.
