"""The page's chart, as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from bytemill.comparison.findings import Point
from bytemill.tokenizer.display import printable

_LEFT, _RIGHT, _TOP, _WIDTH = 44, 700, 12, 1000
_LINE = 16  # the height of a name
_LONGEST_NAME = 36


def _text(content: str) -> str:
    """Make a user's text safe to put in the page."""
    return escape(printable(content))


def colour(index: int) -> str:
    """Returns a tokenizer's colour. Steps of the golden angle keep hues apart, and never repeat one."""
    return f"hsl({(210 + 137.508 * index) % 360:.1f} 65% {(42, 55, 48)[index % 3]}%)"


def _label(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{_text(content)}</text>'


def curves(title: str, lines: Mapping[str, Sequence[Point]], colours: Mapping[str, str]) -> str:
    """Draw bytes per token against vocabulary size, on a logarithmic axis. Each line leads to its name."""
    bottom = _TOP + max(300, _LINE * len(lines))
    points = [point for line in lines.values() for point in line]
    low = math.floor(math.log2(min(point.vocab_size for point in points)))
    high = max(low + 1, math.ceil(math.log2(max(point.vocab_size for point in points))))
    tallest = math.ceil(max(point.bytes_per_token for point in points))

    def x(vocab_size: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (math.log2(vocab_size) - low) / (high - low)

    def y(bytes_per_token: float) -> float:
        return bottom - (bottom - _TOP) * bytes_per_token / tallest

    shapes = [
        _label((_LEFT + _RIGHT) / 2, bottom + 38, "vocabulary size", "middle"),
        f'<g transform="rotate(-90)">{_label(-(_TOP + bottom) / 2, 12, "bytes per token", "middle")}</g>',
    ]
    for value in range(0, tallest + 1, math.ceil(tallest / 10)):
        shapes.append(f'<path class="grid" d="M{_LEFT} {y(value):.1f}H{_RIGHT}"/>')
        shapes.append(_label(_LEFT - 6, y(value) + 4, str(value), "end"))
    for size in (2**power for power in range(low, high + 1)):
        shapes.append(f'<path class="grid" d="M{x(size):.1f} {_TOP}V{bottom}"/>')
        shapes.append(
            _label(x(size), bottom + 18, f"{size // 1024}Ki" if size >= 1024 else str(size), "middle")
        )
    height = -math.inf  # of the latest name. Each lies level with its line's end, if there is room.
    for place, name in enumerate(sorted(lines, key=lambda name: -lines[name][-1].bytes_per_token)):
        end, paint = lines[name][-1], colours[name]
        height = min(max(y(end.bytes_per_token), height + _LINE), bottom - _LINE * (len(lines) - place - 1))
        path = " ".join(f"{x(point.vocab_size):.1f},{y(point.bytes_per_token):.1f}" for point in lines[name])
        across, down = f"{x(end.vocab_size):.1f}", f"{y(end.bytes_per_token):.1f}"
        shapes += [
            f'<polyline points="{path}" fill="none" stroke="{paint}" stroke-width="2"/>',
            f'<path class="leader" stroke="{paint}" '
            f'd="M{across} {down}H{_RIGHT}L{_RIGHT + 30} {height:.1f}"/>',
            f'<circle cx="{across}" cy="{down}" r="5" fill="{paint}">'
            f"<title>{_text(name)}: {end.bytes_per_token:.3f} at {end.vocab_size:,}</title></circle>",
            f'<circle cx="{_RIGHT + 30}" cy="{height:.1f}" r="3" fill="{paint}"/>',
            _label(
                _RIGHT + 38, height + 4, name if len(name) <= _LONGEST_NAME else "…" + name[-_LONGEST_NAME:]
            ),
        ]
    return (
        f'<svg role="img" aria-label="{title}" viewBox="0 0 {_WIDTH} {bottom + 44}">{"".join(shapes)}</svg>'
    )
