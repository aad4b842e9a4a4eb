"""Our own contracts for import-linter find what they should."""

import pytest

from scripts.support.contracts import forbidden_imports, forbidden_includes, platform_code


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("code", "imported"),
    [
        ("import p._native", "p._native"),
        ("from p import (\n  run,\n  _native,\n)", "p._native"),
        ("def f():\n  from p._native import g", "p._native"),
        ("from .. import _native", "p._native"),
        ("import p", "p"),
        ("from p import load", "p"),
        ("from p import run", None),
    ],
)
def test_importers(code, imported, tmp_path):
    write(tmp_path, {"p/_native.pyi": "", "p/run/a.py": code, "p/runner/a.py": code})
    for module in ("p", "p._native"):
        faults = list(forbidden_imports(tmp_path, module, ["p.run"]))
        assert ["runner" in fault for fault in faults] == [True] * (module == imported)


@pytest.mark.parametrize(
    ("header", "allowed"),
    [
        ('"low/a.hpp"', True),
        ('"left/a.hpp"', True),
        ("<vector>", True),
        ('"right/a.hpp"', False),
        ('"top/a.hpp"', False),
        ('"../top/a.hpp"', False),
        ("<top/a.hpp>", False),
    ],
)
def test_includes(header, allowed, tmp_path):
    write(tmp_path, {f"{folder}/a.hpp": "" for folder in ("top", "left", "right", "low")})
    write(tmp_path, {"left/b.cpp": f"#include {header}\n"})
    faults = list(forbidden_includes(tmp_path, ["top", "left | right", "low"]))
    assert len(faults) == (not allowed)


def test_a_new_folder_needs_a_layer(tmp_path):
    write(tmp_path, {"new/a.hpp": ""})
    assert list(forbidden_includes(tmp_path, ["top"])) == [f"{tmp_path / 'new/a.hpp'} is in no layer"]


@pytest.mark.parametrize(
    ("name", "line", "allowed"),
    [
        ("a.cpp", "#ifdef _WIN32", False),
        ("a.hpp", "  # if defined(__APPLE__)", False),
        ("a.cpp", "#include <sys/mman.h>", False),
        ("a.cpp", "#include <vector>", True),
        ("a.py", "if sys.platform == 'win32': pass", False),
        ("a.py", "from sys import argv, platform", False),
        ("a.py", "os.pread(file, 1, 0)", False),
        ("a.py", "import fcntl", False),
        ("a.py", "from p.support import platform", True),
    ],
)
def test_platform_code(name, line, allowed, tmp_path):
    write(tmp_path, {f"layer/{name}": line, f"other/{name}": line})
    faults = list(platform_code([tmp_path], [tmp_path / "layer"]))
    assert [f"other/{name}:1 " in fault for fault in faults] == [True] * (not allowed)
