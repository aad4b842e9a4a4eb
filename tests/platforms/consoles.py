"""Running commands on a console that is not set to UTF-8, and reading what it shows."""

import ctypes
import json
import os
import re
import subprocess
import sys
from contextlib import suppress

# Each argument is a command line, in JSON.
COMMANDS = """
import contextlib, json, sys
from bytemill.cli import main
for line in sys.argv[1:]:
    sys.argv = ["bytemill", *json.loads(line)]
    with contextlib.suppress(SystemExit):
        main()
"""


def shown_on_a_console(*commands):
    """The lines that are not empty."""
    lines = [json.dumps(list(map(str, command))) for command in commands]
    if sys.platform == "win32":
        line, own_console = [sys.executable, __file__, *lines], subprocess.CREATE_NO_WINDOW
        done = subprocess.run(line, capture_output=True, timeout=100, creationflags=own_console)
        assert not done.stderr, done.stderr
        rows = json.loads(done.stdout)
    else:
        rows = on_a_terminal(lines)
    # Wine's console, too, keeps escape sequences as they came.
    rows = [re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", row).rstrip() for row in rows]
    return [row for row in rows if row]


def on_a_terminal(lines):
    screen, terminal = os.openpty()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}
    line, shown = [sys.executable, "-c", COMMANDS, *lines], b""
    with (
        subprocess.Popen(line, stdout=terminal, stderr=terminal, env=environment),
        open(screen, "rb", 0) as file,
    ):
        os.close(terminal)
        with suppress(OSError):  # That is how Linux says that the other end is closed.
            while data := file.read(4096):
                shown += data
    return shown.decode().splitlines()


def on_this_windows_console(lines):
    import msvcrt

    kernel = ctypes.windll.kernel32
    assert kernel.SetConsoleOutputCP(437)
    with open(os.open("CONOUT$", os.O_RDWR), "wb") as console:
        subprocess.run([sys.executable, "-c", COMMANDS, *lines], stdout=console, stderr=console, check=True)
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(console.fileno()))
        assert kernel.GetConsoleMode(handle, ctypes.byref(mode := ctypes.c_uint32()))
        assert mode.value & 4, "escape sequences were not turned on"
        # CONSOLE_SCREEN_BUFFER_INFO starts with the width and the height.
        assert kernel.GetConsoleScreenBufferInfo(handle, facts := (ctypes.c_int16 * 11)())
        width, cells = facts[0], facts[0] * facts[1]
        text, count = ctypes.create_unicode_buffer(cells), ctypes.c_uint32()
        assert kernel.ReadConsoleOutputCharacterW(handle, text, cells, 0, ctypes.byref(count))
    return [text[start : start + width] for start in range(0, cells, width)]


if __name__ == "__main__":
    print(json.dumps(on_this_windows_console(sys.argv[1:])))
