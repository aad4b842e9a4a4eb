"""The README's chart: cold encoding speed with one vocabulary, a group of bars for each corpus."""

from html import escape

from benchmarks.report import figure, rows
from benchmarks.results import Results
from benchmarks.tables import CORPORA, OURS, TABLES

VOCABULARY = "gpt2"
WIDTH, LEFT, LONGEST, BAR, GAP = 720, 190, 460, 18, 14


def draw(results: Results) -> str | None:
    """An SVG image, or None if those cells were not measured."""
    by_label = {row.label: row for row in rows(TABLES["encode"], results.tables.get("encode", {}))}
    groups = {
        corpus: {name: speed for name in (OURS, *row.peers) if (speed := row.speed(name))}
        for corpus in CORPORA
        if (row := by_label.get(f"{corpus}, {VOCABULARY}")) and row.confirmed(OURS)
    }
    if not groups:
        return None
    scale = LONGEST / max(speed for speeds in groups.values() for speed in speeds.values())
    shapes = [
        '<text x="16" y="28" font-size="16" font-weight="bold">Cold encoding with GPT-2, in MB/s</text>',
        f'<text x="16" y="46" font-size="11" fill="#59636e">{escape(results.machine)}</text>',
    ]
    y = 62
    for corpus, speeds in groups.items():
        shapes.append(f'<text x="16" y="{y + 13}" font-weight="bold">{corpus}</text>')
        for name, speed in speeds.items():
            length = round(speed * scale, 1)
            colour = "#0b6bcb" if name == OURS else "#aeb7c2"
            shapes += [
                f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{name}</text>',
                f'<rect x="{LEFT}" y="{y + 2}" width="{length}" height="{BAR - 4}" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6:.1f}" y="{y + 13}">{figure(speed)}</text>',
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
