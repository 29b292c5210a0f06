"""Axes and marks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from canvas import BLUE, GRID, INK, Canvas
from table import figure

WIDTH, HEIGHT = 1200, 700
LEFT, TOP, RIGHT, BOTTOM = 150, 120, 1110, 600
CHARACTER = 12
LONGEST_LABEL = 28
LONGEST_TITLE = 63
MOST_MARKED_POINTS = 60
Point = tuple[float, float]


@dataclass
class Axis:
    ticks: dict[float, str]
    low: float
    high: float

    def place(self, value: float, start: float, end: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return start + share * (end - start)


def round_steps(low: float, high: float, about: int, *, whole: bool = False) -> list[float]:
    """Evenly spaced round numbers that take in both ends."""
    rough = (high - low or abs(high) or 1) / about
    power = 10.0 ** math.floor(math.log10(rough))
    step = max(next(each * power for each in (1, 2, 5, 10) if each * power >= rough), int(whole))
    first = math.floor(low / step)
    return [float(f"{each * step:.15g}") for each in range(first, max(math.ceil(high / step), first + 1) + 1)]


def number_axis(values: Sequence[float]) -> Axis:
    steps = round_steps(min(values), max(values), 7, whole=all(value % 1 == 0 for value in values))
    unit, suffix = next(
        each for each in ((1e9, "B"), (1e6, "M"), (0, "")) if steps[1] - steps[0] >= each[0] / 10
    )
    grouping = "," if max(map(abs, steps)) >= 10_000 else ""
    return Axis({each: f"{each / (unit or 1):{grouping}.10g}{suffix}" for each in steps}, steps[0], steps[-1])


def labelled_axis(labels: dict[float, str]) -> Axis:
    """With as many of the labels as fit side by side."""
    axis, free = Axis({}, min(labels), max(labels)), -math.inf
    for value, label in labels.items():
        shown = _clipped(label, LONGEST_LABEL // 2)
        x, half = axis.place(value, LEFT, RIGHT), (len(shown) + 2) * CHARACTER / 2
        if x - half >= free:
            axis.ticks[value], free = shown, x + half
    return axis


class Plot:
    def __init__(self, title: str, across: str, up: str) -> None:
        self.canvas = Canvas(WIDTH, HEIGHT)
        self.canvas.text(30, 40, _clipped(title, LONGEST_TITLE), size=3)
        self.canvas.text(30, TOP - 35, _clipped(up, LONGEST_TITLE))
        self.canvas.text((LEFT + RIGHT) / 2, HEIGHT - 35, _clipped(across, LONGEST_TITLE), align=0.5)

    def bars(self, bars: Sequence[tuple[str, float]]) -> None:
        values, labels = [value for _, value in bars], [_clipped(label, LONGEST_LABEL) for label, _ in bars]
        left, pitch = 45 + CHARACTER * max(map(len, labels)), min((BOTTOM + 30 - TOP) / len(bars), 90)
        right = WIDTH - 45 - CHARACTER * max(len(figure(value)) for value in values)
        axis = Axis({}, min(0, *values), max(0, *values) or int(min(values) == 0))
        zero = axis.place(0, left, right)
        for row, value in enumerate(values):
            middle, end = TOP + (row + 0.5) * pitch, axis.place(value, left, right)
            self.canvas.box(zero, middle - pitch * 0.35, end, middle + pitch * 0.35, BLUE)
            self.canvas.text(left - 15, middle, labels[row], align=1)
            self.canvas.text(max(zero, end) + 12, middle, figure(value))
        self.canvas.box(zero - 1, TOP, zero + 1, TOP + pitch * len(bars), INK)

    def line(self, points: Sequence[Point], across: Axis) -> None:
        place = self._frame(across, number_axis([0, *(y for _, y in points)]))
        previous = place(points[0])
        for spot in map(place, points):
            self.canvas.line(previous, spot, BLUE)
            previous = spot
            if len(points) <= MOST_MARKED_POINTS:
                self.canvas.dot(*spot, 5, BLUE)

    def scatter(self, points: Sequence[Point]) -> None:
        place = self._frame(number_axis([x for x, _ in points]), number_axis([y for _, y in points]))
        for x, y in {(round(x), round(y)) for x, y in map(place, points)}:
            self.canvas.dot(x, y, 4, BLUE)

    def columns(self, edges: Sequence[float], counts: Sequence[int]) -> None:
        place = self._frame(number_axis(edges), number_axis([0, *counts]))
        for index, count in enumerate(counts):
            (left, top), (right, bottom) = place((edges[index], count)), place((edges[index + 1], 0))
            self.canvas.box(left + 1, top, right - 1, bottom, BLUE)

    def _frame(self, across: Axis, up: Axis) -> Callable[[Point], Point]:
        for value, label in up.ticks.items():
            y = round(up.place(value, BOTTOM, TOP))
            self.canvas.box(LEFT, y, RIGHT, y + 2, GRID if value else INK)
            self.canvas.text(LEFT - 15, y, label, align=1)
        for value, label in across.ticks.items():
            x = round(across.place(value, LEFT, RIGHT))
            self.canvas.box(x - 1, BOTTOM, x + 1, BOTTOM + 9, INK)
            self.canvas.text(x, BOTTOM + 26, label, align=0.5)
        return lambda point: (across.place(point[0], LEFT, RIGHT), up.place(point[1], BOTTOM, TOP))


def _clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 2]}.."
