"""The rule that CI skips nothing unnoticed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest
def test_listed(): pytest.skip("no namespace can be made here: forbidden")
def test_unlisted(): pytest.skip("not today")
@pytest.mark.skipif(True, reason="marked")
def test_marked(): pass
@pytest.mark.xfail
def test_expected_to_fail(): assert False
"""


@pytest.mark.parametrize(
    ("ci", "status", "summary"),
    [("true", 1, "2 failed, 1 skipped, 2 errors"), ("", 0, "4 skipped, 1 xfailed")],
)
def test_only_listed_skips_pass_in_ci(ci, status, summary, tmp_path, pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("tests.skips")
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('no_such_module')")
    root = str(Path(__file__).parents[1])
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "tests.skips", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | {"CI": ci, "PYTHONPATH": root, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, re.findall(r"(?m)^(\d.*) in ", result.stdout)) == (status, [summary])
