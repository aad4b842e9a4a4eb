"""Bar charts of the published tables, with a group of bars for each corpus."""

from collections.abc import Callable
from html import escape

from benchmarks.pages import Cells, quantity, seconds
from benchmarks.parts import OURS
from benchmarks.tables import TABLES

WIDTH, LEFT, LONGEST, BAR, GAP = 720, 190, 400, 18, 14


def charts(tables: dict[str, Cells]) -> dict[str, str]:
    """SVG images by file name."""
    gpt2 = {label.split(",")[0]: row for label, row in tables["encode"].items() if label.endswith(", gpt2")}
    return {
        "encode.svg": draw(
            "Cold encoding with GPT-2 (longer is faster)", "encode", gpt2, lambda cell: quantity(cell, "MB/s")
        ),
        "train.svg": draw(
            "Training 32,768 tokens: time and peak memory (shorter is faster)",
            "train",
            tables["train"],
            seconds,
        ),
    }


def draw(title: str, table: str, rows: Cells, value_of: Callable[[str], float | None]) -> str:
    """A corpus is left out where bytemill has no confirmed figure."""
    libraries = [entrant.name for entrant in TABLES[table].entrants if entrant.name == entrant.library]
    groups = {
        corpus: {name: value for name in libraries if (value := value_of(row.get(name, "")))}
        for corpus, row in rows.items()
        if value_of(row[OURS])
    }
    scale = LONGEST / max((value for values in groups.values() for value in values.values()), default=1)
    shapes = [f'<text x="16" y="28" font-size="16" font-weight="bold">{title}</text>']
    y = 46
    for corpus, values in groups.items():
        shapes.append(f'<text x="16" y="{y + 13}" font-weight="bold">{escape(corpus)}</text>')
        for name, value in values.items():
            length = round(value * scale, 1)
            colour = "#0b6bcb" if name == OURS else "#aeb7c2"
            caption = rows[corpus][name].rstrip(" ¹≠")
            shapes += [
                f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{name}</text>',
                f'<rect x="{LEFT}" y="{y + 2}" width="{length}" height="{BAR - 4}" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6:.1f}" y="{y + 13}">{caption}</text>',
            ]
            y += BAR
        y += GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}"'
            ' font-family="sans-serif" font-size="12" fill="#1f2328">',
            f'<rect width="{WIDTH}" height="{y}" rx="6" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
