"""Writing results into the docs.

The page of full tables is the record: a run replaces the tables that it has results for. The summary, the
charts and the README's figures are all made from that page, so they cannot disagree with it.
"""

from pathlib import Path

from benchmarks import chart, pages, report, summary
from benchmarks.results import Results
from benchmarks.tables import PUBLISHED
from bytemill.storage.files import atomic_write

RECORD = "docs/benchmark-results.md"
SUMMARIES = ("docs/benchmarks.md", "README.md")


def render(results: Results, root: Path) -> dict[str, str]:
    """The text of each file that holds figures, by its path below `root`."""
    record = (root / RECORD).read_text(encoding="utf-8")
    names = [name for name in PUBLISHED if name in results.tables]
    usual = results.machine if len(names) == len(PUBLISHED) else pages.read_machines(record)[0]
    measured = {name: report.published(PUBLISHED[name], results, usual) for name in names}
    record = pages.fill(record, measured | {"machine": f"Measured on {usual}."})
    tables = pages.read_tables(record)
    parts = summary.parts(tables) | {
        "machine": f"Measured on {'; and on '.join(pages.read_machines(record))}."
    }
    return {
        RECORD: record,
        **{path: pages.fill((root / path).read_text(encoding="utf-8"), parts) for path in SUMMARIES},
        **{f"docs/{name}": image for name, image in chart.charts(tables).items()},
    }


def publish(results: Results, root: Path) -> None:
    for path, text in render(results, root).items():
        with atomic_write(root / path, durable=False) as file:
            file.write(text.encode())
