"""Starting other processes."""

import subprocess
import sys


def start_worker(line: list[str], environment: dict[str, str]) -> "subprocess.Popen[bytes]":
    """A process with pipes for its input and output, which Ctrl-C at the terminal does not reach."""
    pipe = subprocess.PIPE
    if sys.platform == "win32":
        apart = subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(line, stdin=pipe, stdout=pipe, env=environment, creationflags=apart)
    return subprocess.Popen(line, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
