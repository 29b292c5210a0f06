"""Draws one chart of a CSV file as a PNG, and prints the numbers that it shows."""

from __future__ import annotations

import math
import os
import re
import statistics
import sys
from argparse import Namespace
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from canvas import can_write
from plots import Plot, labelled_axis, round_steps
from table import BLANKS, Table, day_of, figure, parser, read

MOST_BARS = 15
MOST_PRINTED = 60
BINS = 20
HOW: dict[str, Callable[[list[float]], float]] = {
    "sum": math.fsum,
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
    "max": max,
}
DATE_LENGTHS = {"day": 10, "month": 7, "year": 4}


class Key:
    """Numbers the labels that the font can't write."""

    def __init__(self) -> None:
        self.numbers: dict[str, str] = {}

    def __call__(self, label: str) -> str:
        return label if can_write(label) else self.numbers.setdefault(label, f"[{len(self.numbers) + 1}]")


def bar(table: Table, options: Namespace, key: Key) -> Plot:
    labels = [_period(cell, options.by) if options.by else cell for cell in table.column(options.x)]
    totals = _grouped(table, options, [label or "(blank)" for label in labels])
    bars = sorted(totals.items(), key=lambda each: -abs(each[1]))[:MOST_BARS]
    bars.sort(key=None if options.by else lambda each: -each[1])
    _print(bars)
    cut = f", the largest {MOST_BARS} of {len(totals):,}" * (len(totals) > MOST_BARS)
    measure, across = _measure(options, key), key(options.x)
    plot = Plot(key(options.title or f"{measure} by {across}"), measure, across + cut)
    plot.bars([(key(label), value) for label, value in bars])
    print(f"{measure} by {across}{cut}.")
    return plot


def line(table: Table, options: Namespace, key: Key) -> Plot:
    cells = table.column(options.x)
    periods = [_period(cell, options.by or "day") for cell in cells]
    # A column of months stays one, instead of becoming their first days.
    is_dated = any(periods) and (options.by or max(map(len, cells)) > DATE_LENGTHS["month"])
    totals = _grouped(table, options, periods if is_dated else cells)
    places = _places(table, list(totals))
    order = sorted(totals, key=places.__getitem__)
    _print([(label, totals[label]) for label in order])
    measure, across = _measure(options, key), key(options.x)
    plot = Plot(key(options.title or f"{measure} by {across}"), across, measure)
    axis = labelled_axis({places[label]: key(label) for label in order})
    plot.line([(places[label], totals[label]) for label in order], axis)
    return plot


def histogram(table: Table, options: Namespace, key: Key) -> Plot:
    values = [x for (x,) in _numbers(table, options.x)]
    is_whole = all(value % 1 == 0 for value in values)
    edges = round_steps(min(values), max(values) + is_whole, BINS, whole=is_whole)
    bins = Counter(min(max(bisect_right(edges, value), 1), len(edges) - 1) - 1 for value in values)
    counts = [bins[index] for index in range(len(edges) - 1)]
    _print([(f"from {figure(edges[index])}", count) for index, count in enumerate(counts)])
    plot = Plot(key(options.title or f"Spread of {key(options.x)}"), key(options.x), "Rows")
    plot.columns(edges, counts)
    return plot


def scatter(table: Table, options: Namespace, key: Key) -> Plot:
    if not options.y:
        sys.exit("A scatter chart needs --y.")
    points = [(x, y) for x, y in _numbers(table, options.x, options.y)]
    print(f"{len(points):,} points.")
    across, up = key(options.x), key(options.y)
    plot = Plot(key(options.title or f"{up} against {across}"), across, up)
    plot.scatter(points)
    return plot


def _period(cell: str, by: str) -> str:
    day = day_of(cell)
    return day.isoformat()[: DATE_LENGTHS[by]] if day else ""


def _places(table: Table, labels: list[str]) -> dict[str, float]:
    """Dates and numbers are spaced by their values. Other labels keep the file's order."""
    days = {label: float(day.toordinal()) for label in labels if (day := day_of(label))}
    numbers = {label: number for label in labels if (number := table.number(label)) is not None}
    in_order = {label: float(index) for index, label in enumerate(labels)}
    return next(each for each in (days, numbers, in_order) if len(each) == len(labels))


def _grouped(table: Table, options: Namespace, labels: list[str]) -> dict[str, float]:
    values = list(map(table.number, table.column(options.y))) if options.y else [1.0] * len(labels)
    groups: dict[str, list[float]] = defaultdict(list)
    for index, value in enumerate(values):
        if value is not None and (options.kind == "bar" or labels[index].casefold() not in BLANKS):
            groups[labels[index]].append(value)
    _account_for(table, sum(map(len, groups.values())))
    return {label: HOW[options.how if options.y else "sum"](group) for label, group in groups.items()}


def _numbers(table: Table, *names: str) -> list[list[float]]:
    columns = [table.column(name) for name in names]
    rows = ([table.number(column[index]) for column in columns] for index in range(len(table.rows)))
    usable = [[value for value in row if value is not None] for row in rows if None not in row]
    _account_for(table, len(usable))
    return usable


def _account_for(table: Table, used: int) -> None:
    if not used:
        sys.exit("No row has usable values in those columns. summarise.py shows what each holds.")
    if used < len(table.rows):
        print(f"Left out, as blank or unreadable: {len(table.rows) - used:,} of {len(table.rows):,} rows.")


def _measure(options: Namespace, key: Key) -> str:
    return f"{options.how.capitalize()} of {key(options.y)}" if options.y else "Rows"


def _print(values: Sequence[tuple[str, float]]) -> None:
    for label, value in values[:MOST_PRINTED]:
        print(f"{label}: {figure(value)}")
    if len(values) > MOST_PRINTED:
        print(f"And {len(values) - MOST_PRINTED:,} more. --by month makes fewer.")


def main() -> None:
    kinds = {draw.__name__: draw for draw in (bar, line, histogram, scatter)}
    arguments = parser(__doc__)
    arguments.add_argument("kind", choices=kinds)
    arguments.add_argument("--x", required=True)
    arguments.add_argument("--how", choices=HOW, default="sum")
    arguments.add_argument("--by", choices=DATE_LENGTHS)
    for name in ("--y", "--title", "--name"):
        arguments.add_argument(name)
    options, key = arguments.parse_args(), Key()
    plot = kinds[options.kind](read(options), options, key)
    words = filter(None, [options.kind, options.y and options.how, options.y, options.x, options.by])
    name = re.sub(r"\W+", "-", (options.name or "-".join(words)).removesuffix(".png"))[:60]
    plot.canvas.save(path := Path(os.environ.get("OUTPUT_DIR", "."), f"{name}.png"))
    for label, number in key.numbers.items():
        print(f"{number} stands for {label}")
    print(f"Drew {path}")


if __name__ == "__main__":
    main()
