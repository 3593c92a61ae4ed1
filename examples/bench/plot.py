#!/usr/bin/env python3
"""Draws SVG plots from the files that `halyard-bench --csv` writes."""

from __future__ import annotations

import argparse
import csv
import math
import statistics
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

INK, FAINT, GRID, LOSS = "#1f2933", "#616e7c", "#e4e7eb", "#c2410c"
HALYARD_COLOURS = ["#0b69a3", "#7cc4fa"]
PEER_COLOURS = ["#c2410c", "#ca8a04", "#15803d", "#7e22ce", "#be185d", "#78350f", "#0f766e", "#334155", "#84cc16"]
LABELS, PLOT, MARGIN, HEAD, LINE = 150, 290, 20, 72, 17
PANEL = LABELS + PLOT + 2 * MARGIN + 20
COLUMNS = ["benchmark", "space", "ranks", "threads", "case", "method", "role", "median_us", "verified", "speedup"]


class BadInput(Exception):
    """A fault in a file or an argument, worded for the user."""


@dataclass(frozen=True)
class Figure:
    """One method's time in one case."""

    case: str
    method: str
    role: str
    microseconds: float
    speedup: float | None


@dataclass(frozen=True)
class Run:
    """One file."""

    title: str
    figures: list[Figure]


def positive(text: str, place: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise BadInput(f"{place}: '{text}' is not a positive number")
    return value


def read(path: Path) -> Run:
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        reader = csv.DictReader(file, restval="")
        missing = [column for column in COLUMNS if column not in (reader.fieldnames or [])]
        if missing:
            raise BadInput(f"{path} has no column '{missing[0]}'; it must come from a benchmark that compares methods")
        rows = [(f"{path}: line {reader.line_num}", row) for row in reader]
    if not rows:
        raise BadInput(f"{path} holds no figures")
    figures = []
    for place, row in rows:
        if row["verified"] == "no":
            raise BadInput(f"{place}: {row['method']} gave wrong results in {row['case']}")
        speedup = positive(row["speedup"], place) if row["speedup"] else None
        figures.append(Figure(row["case"], row["method"], row["role"], positive(row["median_us"], place), speedup))
    first = rows[0][1]
    threads = "/".join(dict.fromkeys(row["threads"] for _, row in rows))
    return Run(f"{first['benchmark']}, {first['space']}, {first['ranks']} × {threads} (ranks × threads)", figures)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK, extra: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}"{extra}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}"/>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="{colour}"/>'


class Panel:
    """A row for each case, and a logarithmic axis along them."""

    def __init__(self, title: str, subtitle: str, cases: list[str], ticks: list[float], unit: str) -> None:
        self.low, self.high = math.log(ticks[0]), math.log(ticks[-1])
        self.rows = {case: HEAD + LINE * (k + 0.5) for k, case in enumerate(cases)}
        self.bottom = HEAD + LINE * len(cases)
        self.height = self.bottom + MARGIN
        self.parts = [
            text(MARGIN, 26, title, extra=' font-size="14" font-weight="bold"'),
            text(MARGIN, 44, subtitle, colour=FAINT),
        ]
        for tick in ticks:
            self.parts.append(line(self.x(tick), HEAD - 2, self.x(tick), self.bottom, GRID))
            self.parts.append(text(self.x(tick), HEAD - 7, f"{tick:g}{unit}", "middle", FAINT))
        self.parts += [text(MARGIN + LABELS - 10, y + 4, case, "end") for case, y in self.rows.items()]

    def x(self, value: float) -> float:
        return MARGIN + LABELS + PLOT * (math.log(value) - self.low) / (self.high - self.low)


def powers(base: int, values: list[float]) -> list[float]:
    """Ticks that enclose the values: at least two, at most about eight."""
    low = math.floor(math.log(min(values), base))
    high = max(low + 1, math.ceil(math.log(max(values), base)))
    step = math.ceil((high - low) / 7)
    return [float(base) ** power for power in range(low, high + step, step)]


def speedup_panel(run: Run, method: str) -> Panel:
    """Bars start at a tie, so a loss points left."""
    ratios = {f.case: f.speedup for f in run.figures if f.method == method and f.speedup is not None}
    if not ratios:
        raise BadInput(f"{run.title}: no case compares the method '{method}' with a peer")
    values = list(ratios.values())
    summary = f"Best peer's time over {method}'s: geometric mean {statistics.geometric_mean(values):.2f}"
    panel = Panel(run.title, f"{summary}, least {min(values):.2f}", list(ratios), powers(2, [1, 2, *values]), "×")
    for case, ratio in ratios.items():
        left, right = sorted([panel.x(1), panel.x(ratio)])
        y, colour = panel.rows[case], HALYARD_COLOURS[0] if ratio >= 1 else LOSS
        shape = f'x="{left:.1f}" y="{y - 6:.1f}" width="{right - left:.1f}" height="12"'
        panel.parts.append(f'<rect {shape} fill="{colour}"/>')
        panel.parts.append(text(right + 5, y + 4, f"{ratio:.2f}"))
    panel.parts.append(line(panel.x(1), HEAD - 2, panel.x(1), panel.bottom, INK))
    return panel


def times_panel(run: Run) -> Panel:
    cases = list(dict.fromkeys(f.case for f in run.figures))
    panel = Panel(run.title, "Median microseconds", cases, powers(10, [f.microseconds for f in run.figures]), "")
    colours: dict[str, str] = {}
    for role, palette in [("halyard", HALYARD_COLOURS), ("peer", PEER_COLOURS), ("reference", ["#9aa5b1", "#cbd2d9"])]:
        methods = dict.fromkeys(f.method for f in run.figures if f.role == role)
        colours.update({method: palette[k % len(palette)] for k, method in enumerate(methods)})
    for figure in reversed(run.figures):
        panel.parts.append(dot(panel.x(figure.microseconds), panel.rows[figure.case], colours.get(figure.method, INK)))
    for k, (method, colour) in enumerate(colours.items()):
        x, y = MARGIN + 5 + k % 4 * (LABELS + PLOT) // 4, panel.bottom + MARGIN + k // 4 * LINE
        panel.parts += [dot(x, y, colour), text(x + 9, y + 4, method)]
        panel.height = y + MARGIN
    return panel


def document(panels: list[Panel], columns: int) -> str:
    """Each panel goes under the shortest column so far."""
    heights = [0] * min(columns, len(panels))
    groups = []
    for panel in panels:
        column = heights.index(min(heights))
        groups += [f'<g transform="translate({column * PANEL} {heights[column]})">', *panel.parts, "</g>"]
        heights[column] += panel.height
    size = f'width="{PANEL * len(heights)}" height="{max(heights)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {PANEL * len(heights)} {max(heights)}"'
    font = ' font-family="Helvetica, Arial, sans-serif" font-size="12">'
    return "\n".join([head + font, f'<rect {size} fill="white"/>', *groups, "</svg>", ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.csv", help="each makes one panel")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="PLOT.svg")
    parser.add_argument("--times", action="store_true", help="plot every method's time, not the speed-up")
    parser.add_argument("--method", default="halyard", help="whose speed-up to plot (default: halyard)")
    parser.add_argument("--columns", type=int, default=2, choices=range(1, 5), help="of panels (default: 2)")
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    args = parser.parse_args()
    try:
        runs = [read(path) for path in args.files]
        svg = document([times_panel(r) if args.times else speedup_panel(r, args.method) for r in runs], args.columns)
        if args.output.exists() and any(args.output.samefile(path) for path in args.files):
            raise BadInput(f"{args.output} is one of the inputs")
        with args.output.open("w" if args.force else "x", encoding="utf-8") as file:
            file.write(svg)
    except FileExistsError:
        print(f"plot.py: {args.output} exists; --force replaces it", file=sys.stderr)
        return 1
    except (BadInput, OSError, csv.Error) as error:
        print(f"plot.py: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
