"""A pytest plugin: where the variable CI is set, a skip is a failure unless it is listed here."""

import os

import pytest

# The start of a skip's message, and why CI may go without the test.
ALLOWED = {
    "no namespace can be made here": "Ray and the full disk need namespaces, which some hosts forbid.",
}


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
