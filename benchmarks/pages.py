"""The generated parts of a Markdown page: each stands between <!-- NAME --> and <!-- end -->."""

import re

# A table's cells, by the row's label and then by the column's title.
Cells = dict[str, dict[str, str]]

_PART = re.compile(r"(?s)<!-- ([\w-]+) -->\n(.*?)<!-- end -->")


def fill(page: str, parts: dict[str, str]) -> str:
    """Replace the parts that are given, and keep the others."""

    def filled(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n\n{parts.get(match[1], match[2]).strip()}\n\n<!-- end -->"

    return _PART.sub(filled, page)


def read_tables(page: str) -> dict[str, Cells]:
    tables = {}
    for name, part in _PART.findall(page):
        lines = [line for line in part.splitlines() if line.startswith("|")]
        rows = [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]
        tables[name] = {row[0]: dict(zip(rows[0][1:], row[1:], strict=True)) for row in rows[2:]}
    return tables


def read_machines(page: str) -> list[str]:
    """The first is that of every table which names none."""
    return list(dict.fromkeys(re.findall(r"(?m)^Measured on (.*)\.$", page)))


def quantity(cell: str, unit: str) -> float | None:
    """The first number in a cell that has this unit: 1432.0 for "12.8 s, 1,432 MB" and "MB"."""
    match = re.search(rf"(\d[\d,.]*) ?{unit}\b", cell)
    return float(match[1].replace(",", "")) if match else None


def seconds(cell: str) -> float | None:
    times = ((quantity(cell, unit), scale) for unit, scale in (("µs", 1e-6), ("ms", 1e-3), ("s", 1)))
    return next((time * scale for time, scale in times if time), None)
