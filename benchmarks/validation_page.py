"""Draws our times against measured ones, as a page with a scatter plot for each chip."""

import html
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass

SIDE, MARGIN = 300, 46
COLOURS = ("#2f6fd0", "#eb9a26", "#1fa088", "#c8507f", "#8460d0", "#8d96a3", "#c62f2f", "#17793f")
UNITS = {-9: "ns", -6: "µs", -3: "ms", 0: "s"}
STYLE = """
:root { color-scheme: light dark; font: 14px/1.45 system-ui, sans-serif; }
main { display: flex; flex-wrap: wrap; gap: 8px 28px; }
h2 { font-size: 16px; margin: 8px 0 0; }
svg text { fill: currentColor; font-size: 11px; }
svg line { stroke: currentColor; }
td, th { padding: 0 6px 0 0; text-align: right; font-size: 12px; }
td:first-child { text-align: left; }
"""


@dataclass
class Point:
    target: str
    table: str
    name: str
    ours: float  # These two are in seconds.
    measured: float
    is_fitted: bool


def _tick(power: int) -> str:
    unit = min(0, max(-9, power // 3 * 3))
    return f"{10.0 ** (power - unit):g} {UNITS[unit]}"


def _plot(points: list[Point], colours: dict[str, str]) -> str:
    times = [math.log10(time) for one in points for time in (one.ours, one.measured)]
    low, high = math.floor(min(times)), math.floor(max(times)) + 1

    def place(measured: float, ours: float) -> tuple[float, float]:
        x, y = ((math.log10(time) - low) / (high - low) * SIDE for time in (measured, ours))
        return MARGIN + x, 10 + SIDE - y

    def line(start: tuple[float, float], end: tuple[float, float], opacity: float) -> str:
        (x1, y1), (x2, y2) = start, end
        return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" opacity="{opacity}"/>'

    least, most = 10.0**low, 10.0**high
    shapes = [line(place(least, least), place(most, most), 0.6)]
    for power in range(low, high + 1):
        time = 10.0**power
        shapes += [
            line(place(time, least), place(time, most), 0.1),
            line(place(least, time), place(most, time), 0.1),
        ]
        x, y = place(time, time)
        shapes.append(f'<text x="{x}" y="{SIDE + 25}" text-anchor="middle">{_tick(power)}</text>')
        shapes.append(f'<text x="{MARGIN - 5}" y="{y + 4}" text-anchor="end">{_tick(power)}</text>')
    for one in points:
        x, y = place(one.measured, one.ours)
        colour = colours[one.table]
        title = html.escape(f"{one.name}: {one.ours / one.measured - 1:+.1%}")
        shapes.append(
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.6" stroke="{colour}" opacity="0.7" '
            f'fill="{"none" if one.is_fitted else colour}"><title>{title}</title></circle>'
        )
    return f'<svg width="{SIDE + MARGIN + 22}" height="{SIDE + 32}">{"".join(shapes)}</svg>'


def _errors(points: list[Point]) -> str:
    sizes = [abs(one.ours / one.measured - 1) for one in points]
    return f"{statistics.median(sizes):.0%} of {len(sizes)}" if sizes else ""


def _chip(target: str, points: list[Point]) -> str:
    colours = dict(zip(dict.fromkeys(one.table for one in points), COLOURS, strict=False))
    rows = ["<tr><th>Median error<th>● never fitted<th>○ fitted"]
    for table, colour in colours.items():
        own = [one for one in points if one.table == table]
        cells = (
            _errors([one for one in own if one.is_fitted == fitted]) for fitted in (False, True)
        )
        rows.append(f'<tr><td style="color: {colour}">{html.escape(table)}<td>{"<td>".join(cells)}')
    table_html = f"<table>{''.join(rows)}</table>"
    return f"<div><h2>{html.escape(target)}</h2>{_plot(points, colours)}{table_html}</div>"


def to_page(points: list[Point]) -> str:
    by_chip = defaultdict(list)
    for one in points:
        # A row that doesn't fit for us has no time to plot. The printed tables count it.
        if one.ours > 0:
            by_chip["n150 and n300" if one.target in ("n150", "n300") else one.target].append(one)
    return (
        '<!DOCTYPE html><meta charset="utf-8"><title>Validation - Tilewright</title>'
        f"<style>{STYLE}</style>"
        "<p>Our time, upwards, against the time on hardware. Points on the line are exact.</p>"
        f"<main>{''.join(_chip(*one) for one in sorted(by_chip.items()))}</main>"
    )
