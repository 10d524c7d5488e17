"""Draws step time against activation memory as an SVG."""

from dataclasses import dataclass
from xml.sax.saxutils import escape

LEFT, TOP, WIDTH, HEIGHT = 70, 20, 600, 260
COLOURS = ["#4477aa", "#ee7733"]

# A share of the plain step's memory, and a multiple of its time.
Point = tuple[float, float]


@dataclass
class Curve:
    name: str
    budgets: list[Point]
    checkpointed: Point


def text(x: float, y: float, content: str, anchor: str = "middle", colour: str = "#222") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(content)}</text>'


def draw(curves: list[Curve]) -> str:
    times = [time for curve in curves for _, time in [*curve.budgets, curve.checkpointed]]
    low, high = int(10 * min(times)), int(10 * max(times)) + 1  # in tenths

    def x_of(share: float) -> float:
        return round(LEFT + WIDTH * share, 1)

    def y_of(time: float) -> float:
        return round(TOP + HEIGHT * (high - 10 * time) / (high - low), 1)

    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 330" width="700"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="700" height="330" fill="white"/>',
        text(LEFT + WIDTH / 2, TOP + HEIGHT + 40, "peak activation memory, against a plain step"),
        f'<g transform="rotate(-90)">{text(-TOP - HEIGHT / 2, 20, "step time")}</g>',
    ]
    for tenths in range(low, high + 1):
        parts.append(f'<path d="M{LEFT} {y_of(tenths / 10)}h{WIDTH}" stroke="#ddd"/>')
        parts.append(text(LEFT - 8, y_of(tenths / 10) + 4, f"{tenths / 10:.1f}x", "end"))
    parts += [text(x_of(p / 100), TOP + HEIGHT + 18, f"{p}%") for p in range(0, 101, 20)]

    for row, (curve, colour) in enumerate(zip(curves, COLOURS, strict=True)):
        points = [(x_of(share), y_of(time)) for share, time in sorted(curve.budgets)]
        line = " ".join(f"{x},{y}" for x, y in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>' for x, y in points]
        x, y = x_of(curve.checkpointed[0]), y_of(curve.checkpointed[1])
        parts.append(f'<path d="M{x} {y}m-6 0l6 -6l6 6l-6 6z" fill="white" stroke="{colour}"/>')
        parts.append(text(LEFT + WIDTH, TOP + 20 + 18 * row, f"● {curve.name}", "end", colour))
    parts.append(text(LEFT + WIDTH, TOP + 20 + 18 * len(curves), "◇ a checkpoint per block", "end"))
    return "\n".join([*parts, "</svg>\n"])
