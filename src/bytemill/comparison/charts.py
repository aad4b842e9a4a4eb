"""The page's charts, as inline SVG. A tokenizer has the same colour in all of them."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from bytemill.comparison.findings import Point
from bytemill.tokenizer.display import printable

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#6a3d9a")
WIDTH = 560


def _text(content: str) -> str:
    """Make a user's text safe to put in the page."""
    return escape(printable(content))


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _svg(title: str, height: int, shapes: list[str]) -> str:
    return f'<svg role="img" aria-label="{title}" viewBox="0 0 {WIDTH} {height}">{"".join(shapes)}</svg>'


def _label(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{_text(content)}</text>'


def bars(title: str, groups: Mapping[str, Mapping[str, float]], style: str) -> str:
    """Draw a group of bars under each heading, one for each tokenizer. `style` formats a value."""
    scale = (WIDTH - 60) / (max(value for group in groups.values() for value in group.values()) or 1)
    shapes, y = [], 0
    for heading, group in groups.items():
        shapes.append(_label(0, y + 14, heading))
        y += 20
        for index, (name, value) in enumerate(group.items()):
            shapes += [
                f'<rect y="{y}" width="{value * scale:.1f}" height="14" fill="{colour(index)}">'
                f"<title>{_text(name)}</title></rect>",
                _label(value * scale + 6, y + 12, format(value, style)),
            ]
            y += 17
        y += 6
    return _svg(title, y, shapes)


def curves(title: str, lines: Mapping[str, Sequence[Point]]) -> str:
    """Draw bytes per token against vocabulary size, on a logarithmic axis."""
    left, right, top, bottom = 44, WIDTH - 20, 12, 290
    points = [point for line in lines.values() for point in line]
    low = math.floor(math.log2(min(point.vocab_size for point in points)))
    high = max(low + 1, math.ceil(math.log2(max(point.vocab_size for point in points))))
    tallest = math.ceil(max(point.bytes_per_token for point in points))

    def x(vocab_size: int) -> float:
        return left + (right - left) * (math.log2(vocab_size) - low) / (high - low)

    def y(bytes_per_token: float) -> float:
        return bottom - (bottom - top) * bytes_per_token / tallest

    shapes = [
        _label((left + right) / 2, bottom + 38, "vocabulary size", "middle"),
        f'<g transform="rotate(-90)">{_label(-(top + bottom) / 2, 12, "bytes per token", "middle")}</g>',
    ]
    for value in range(0, tallest + 1, math.ceil(tallest / 10)):
        shapes.append(f'<path class="grid" d="M{left} {y(value):.1f}H{right}"/>')
        shapes.append(_label(left - 6, y(value) + 4, str(value), "end"))
    for size in (2**power for power in range(low, high + 1)):
        shapes.append(f'<path class="grid" d="M{x(size):.1f} {top}V{bottom}"/>')
        shapes.append(
            _label(x(size), bottom + 18, f"{size // 1024}Ki" if size >= 1024 else str(size), "middle")
        )
    for index, (name, line) in enumerate(lines.items()):
        path = " ".join(f"{x(point.vocab_size):.1f},{y(point.bytes_per_token):.1f}" for point in line)
        end = line[-1]
        centre = f'cx="{x(end.vocab_size):.1f}" cy="{y(end.bytes_per_token):.1f}"'
        shapes += [
            f'<polyline points="{path}" fill="none" stroke="{colour(index)}" stroke-width="2"/>',
            f'<circle {centre} r="5" fill="{colour(index)}">'
            f"<title>{_text(name)}: {end.bytes_per_token:.3f} at {end.vocab_size:,}</title></circle>",
        ]
    return _svg(title, bottom + 44, shapes)
