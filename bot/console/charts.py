"""The geometry of a column chart. A template draws it as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 440, 190
LEFT, TOP, BOTTOM = 46, 10, 166
COLUMN_SHARE = 0.62


@dataclass(frozen=True)
class Series:
    name: str
    tone: str
    values: Sequence[float]


@dataclass(frozen=True)
class Bar:
    x: float
    y: float
    width: float
    height: float
    tone: str
    title: str


@dataclass(frozen=True)
class Chart:
    series: Sequence[Series]
    bars: Sequence[Bar]
    levels: Sequence[tuple[float, str]]
    captions: Sequence[tuple[float, str]]
    width: int = WIDTH
    height: int = HEIGHT
    left: int = LEFT


def columns(
    labels: Sequence[str], series: Sequence[Series], in_words: Callable[[float], str], least_top: float
) -> Chart:
    """The series are stacked."""
    stacks = [[each.values[index] for each in series] for index in range(len(labels))]
    top = _round_up(max(least_top, *map(sum, stacks)))
    scale, slot = (BOTTOM - TOP) / top, (WIDTH - LEFT) / len(labels)
    middles, bars = [LEFT + slot * (index + 0.5) for index in range(len(labels))], []
    for middle, label, stack in zip(middles, labels, stacks, strict=True):
        y, width = float(BOTTOM), slot * COLUMN_SHARE
        for each, value in zip(series, stack, strict=True):
            y -= value * scale
            if value:
                title = f"{each.name}, week of {label}: {in_words(value)}"
                bars.append(Bar(middle - width / 2, y, width, value * scale, each.tone, title))
    levels = [(BOTTOM - level * scale, in_words(level)) for level in (0, top / 2, top)]
    return Chart(series, bars, levels, captions=list(zip(middles, labels, strict=True))[::-2])


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= value)
