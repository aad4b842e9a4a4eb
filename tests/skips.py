"""A pytest plugin: where the variable CI is set, a skip is a failure unless it is listed here."""

import os
from functools import cache
from importlib import metadata

import pytest

# The start of a skip's message, and why CI may go without the test.
ALLOWED = {
    "no namespace can be made here": "Ray and the full disk need namespaces, which some hosts forbid.",
}


@cache
def names_transformers(path):
    return b"transformers" in path.read_bytes()


def pytest_collection_modifyitems(items):
    """Python 3.10 gets only an earlier transformers 5 than the tests' reference, which acts otherwise."""
    for found in metadata.distributions(name="transformers"):
        if (5,) < tuple(map(int, found.version.split(".")[:2])) < (5, 27):
            skip = pytest.mark.skip(f"the reference is transformers 5.27, and this is {found.version}")
            for item in items:
                if names_transformers(item.path):
                    item.add_marker(skip)
        break


def judged(report):
    if not (report.skipped and os.environ.get("CI")):
        return report
    if hasattr(report, "wasxfail"):
        message = vars(report).pop("wasxfail")
    else:
        message = report.longrepr[2].removeprefix("Skipped: ")
    if not message.startswith(tuple(ALLOWED)):
        report.outcome = "failed"
        report.longrepr = f"In CI, a skip must be listed in tests/skips.py. This one is not: {message}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return judged((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    """A whole module can skip while it is imported."""
    return judged((yield))
