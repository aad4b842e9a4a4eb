"""Our own contracts for import-linter find what they should."""

import pytest

from scripts.contracts import forbidden_imports, forbidden_includes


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
