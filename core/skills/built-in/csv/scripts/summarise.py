"""Prints what each column of a CSV file holds."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Callable

from table import BLANKS, Table, day_of, figure, parser, read

# A column is of a type when this share of its filled cells is.
MOSTLY = 0.8
MOST_COMMON = 5


def describe(table: Table, cells: list[str]) -> str:
    filled = [cell for cell in cells if cell.casefold() not in BLANKS]
    if not filled:
        return "empty"
    gaps = f"; {len(cells) - len(filled):,} blank" * (len(filled) < len(cells))
    numbers = [number for number in map(table.number, filled) if number is not None]
    if len(numbers) >= MOSTLY * len(filled):
        return (
            f"numbers; {_statistics(numbers)}{gaps}{_strays([c for c in filled if table.number(c) is None])}"
        )
    if len(days := [day for day in map(day_of, filled) if day]) >= MOSTLY * len(filled):
        return f"dates from {min(days)} to {max(days)}{gaps}{_strays([c for c in filled if not day_of(c)])}"
    counts = Counter(filled)
    common = ", ".join(f"{cell[:40]!r} ({count:,})" for cell, count in counts.most_common(MOST_COMMON))
    return f"text; {len(counts):,} distinct; most often {common}{gaps}"


def _statistics(numbers: list[float]) -> str:
    measures: dict[str, Callable[[list[float]], float]] = {
        "min": min,
        "median": statistics.median,
        "mean": statistics.fmean,
        "max": max,
        "sum": math.fsum,
    }
    return ", ".join(f"{name} {figure(measure(numbers))}" for name, measure in measures.items())


def _strays(cells: list[str]) -> str:
    return f"; {len(cells):,} left out, such as {cells[0][:40]!r}" if cells else ""


def main() -> None:
    table = read(parser(__doc__).parse_args())
    repeated = len(table.rows) - len(set(map(tuple, table.rows)))
    ragged = sum(len(row) != len(table.names) for row in table.rows)
    print(f"{len(table.rows):,} rows, {len(table.names)} columns")
    print(f"{repeated:,} repeated rows, {ragged:,} with too few or too many cells")
    for index, name in enumerate(table.names):
        print(f"{name}: {describe(table, table.cells(index))}")


if __name__ == "__main__":
    main()
