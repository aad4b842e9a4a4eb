"""From results to the docs' tables, summary and charts."""

import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import pages, summary
from benchmarks.publishing import RECORD, publish, render
from benchmarks.results import Record, Results
from benchmarks.runner import ROOT
from benchmarks.tables import PUBLISHED
from tests.benchmarks.test_report import run


def test_the_docs_agree_with_the_full_tables():
    """If this fails, run scripts/benchmark --rounds 0 --publish."""
    files = render(Results(), ROOT)
    assert files == {path: (ROOT / path).read_text(encoding="utf-8") for path in files}
    tables = pages.read_tables(files[RECORD])
    assert {name for name, cells in tables.items() if cells} == set(PUBLISHED)
    for name in summary.parts(tables):
        assert f"<!-- {name} -->" in files["README.md"] + files["docs/benchmarks.md"]


def test_a_run_replaces_only_what_it_measured(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    records = {
        "english, gpt2": Record([{"bytemill": run(1), "gigatoken": run(4)}]),
        "code, o200k": Record([{"bytemill": run(2), "gigatoken": run(1)}]),
        "cjk, gpt2": Record([{"bytemill": run(1, "wrong"), "gigatoken": run(9)}]),
    }
    Results(machine="A & B", tables={"encode": records}).write(tmp_path / "results.json")
    publish(Results.read(tmp_path / "results.json"), tmp_path)

    before, after = (pages.read_tables((root / RECORD).read_text("utf-8")) for root in (ROOT, tmp_path))
    ratios = [row["against the fastest"] for row in after["encode"].values()]
    assert ratios == ["4.00x", "0.500x", "–"] and after == before | {"encode": after["encode"]}

    page = (tmp_path / "docs/benchmarks.md").read_text("utf-8")
    assert pages.read_tables(page)["encoding"][summary.BYTE_LEVEL.job]["times as fast"] == "0.50 to 4.0"
    words = " ".join(page.split())
    assert "| code, o200k | 0.50 |" in words and "| cjk, gpt2 | **no peer agrees** |" in words
    assert "; and on A & B." in words

    _, ours, theirs = ElementTree.parse(tmp_path / "docs/encode.svg").findall("{*}rect")
    assert float(ours.get("width")) == 4 * float(theirs.get("width"))


@pytest.mark.parametrize(
    ("cell", "seconds"), [("905 ms, 128 MB", 0.905), ("over 33.1 s", 33.1), ("refuses", None)]
)
def test_times_are_read_back(cell, seconds):
    assert pages.seconds(cell) == pytest.approx(seconds)


def test_rounding_hides_no_loss():
    assert list(map(summary.rounded, [0.748, 0.997, 1.0, 9.96, 24.7])) == ["0.75", "0.997", "1.0", "10", "25"]
