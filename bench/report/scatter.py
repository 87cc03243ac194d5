"""Scores against times on a logarithmic axis, with a column for what never reached the target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from bench.report import style
from bench.report.looks import Look

_SHORTEST_S = 1e-6  # a logarithmic axis has no zero


@dataclass(frozen=True)
class Point:
    time: float  # infinite for a miss
    score: float
    look: Look
    name: str = ""
    span: tuple[float, float] | None = None  # the ends of the horizontal error bar
    spread: float = 0.0  # half of the vertical one
    bold: bool = False
    faint: bool = False

    @property
    def ends(self) -> tuple[float, float]:
        low, high = self.span or (self.time, self.time)
        return max(low, _SHORTEST_S), max(high, _SHORTEST_S)


def draw_points(axes: Axes, points: Sequence[Point]) -> list[Point]:
    """Draw the points and set both axes. Returns the points, moved to where they were drawn."""
    placed = _place_in_time(axes, points)
    for point in placed:
        look = point.look
        whisker: Any = {"colors": look.colour, "linewidth": 0.6, "alpha": 0.7, "zorder": 1.9}
        if point.span:
            axes.hlines(point.score, *point.ends, **whisker)
        if point.spread:
            low, high = point.score - point.spread, point.score + point.spread
            axes.vlines(point.time, low, high, **whisker)
        marker = look.point
        if point.faint:
            marker.update(alpha=0.35, markersize=0.65 * look.size, zorder=2)
        axes.plot(point.time, point.score, **marker)
    scale_scores(axes, *np.array([(point.score, point.spread) for point in placed]).T)
    axes.grid()
    return placed


def _place_in_time(axes: Axes, points: Sequence[Point]) -> list[Point]:
    """Set the time axis, and move the points that missed the target into a column beside it."""
    ends = [end for point in points if point.time < math.inf for end in point.ends]
    room = min(max(1.6, (max(ends) / min(ends)) ** 0.25), 3)  # a margin for the names
    low, high = min(ends) / room, max(ends) * room
    axes.set(xscale="log", xlim=(low, high))
    style.label_log_axis(axes.xaxis)
    placed = [replace(point, time=max(point.time, _SHORTEST_S)) for point in points]
    if missed := [index for index, point in enumerate(points) if point.time == math.inf]:
        # Side by side in the order of their scores, so that error bars and names stay apart.
        missed.sort(key=lambda index: -points[index].score)
        right = high * (high / low) ** min(1.0, 0.3 + 0.06 * len(missed))
        places = np.geomspace(high, right, len(missed) + 3)[1:-2]
        for index, place in zip(missed, places, strict=True):
            placed[index] = replace(points[index], time=place, span=None)
        _add_miss_column(axes, low, high, right)
    return placed


def _add_miss_column(axes: Axes, low: float, high: float, right: float) -> None:
    """Extend the time axis from `high` to `right` with a shaded column that has no ticks."""
    formatter = axes.xaxis.get_major_formatter()
    major, minor = (
        [tick for tick in axes.get_xticks(minor=minor) if low <= tick <= high]
        for minor in (False, True)
    )
    axes.set_xticks(major)
    axes.set_xticks(minor, minor=True)
    axes.xaxis.set_major_formatter(FuncFormatter(formatter))
    axes.set_xlim(low, right)
    axes.axvline(high, color=style.GREY, linewidth=0.6, linestyle=":")
    axes.axvspan(high, right, color=style.ALERT, alpha=0.04, linewidth=0, zorder=0.1)
    axes.annotate(
        "not reached",
        (math.sqrt(high * right), 0),
        (0, -6),
        xycoords=axes.get_xaxis_transform(),
        textcoords="offset points",
        ha="center",
        va="top",
    )


_LOWER_PART = 0.22  # the share of the y axis that its compressed part takes


def scale_scores(axes: Axes, scores: np.ndarray, spreads: np.ndarray) -> None:
    """Set the y axis. If stragglers would take most of it, their part is compressed and shaded."""
    bottom, top = _padded((scores - spreads).min(), (scores + spreads).max())
    ranked = np.sort(scores)
    # Find the fewest low scores, at most a third, without which the rest span a third as much.
    for count in range(1, len(scores) // 3 + 1):
        leading = scores >= ranked[count]
        knee, close_top = _padded((scores - spreads)[leading].min(), (scores + spreads).max())
        if close_top - knee < (top - bottom) / 3 and ranked[count - 1] < knee:
            _compress_below(axes, bottom, knee, close_top)
            return
    axes.set_yticks(_ticks(bottom, top, 8))
    axes.set_ylim(bottom, top)


def scale_curves(axes: Axes, drawn: np.ndarray, finals: Sequence[float]) -> None:
    """Set the y axis to hold all that is `drawn`, compressed far below where most curves end."""
    margin = max(0.004, 0.03 * np.ptp(drawn))
    bottom, top = drawn.min() - margin, drawn.max() + margin
    typical = float(np.quantile(finals, 0.25, method="lower"))
    knee = typical - max(0.03, drawn.max() - typical)
    if top - knee < (top - bottom) / 2:
        _compress_below(axes, bottom, knee, drawn.max() + 0.06 * (drawn.max() - knee))
    else:
        axes.set_yticks(_ticks(bottom, top, 8))
        axes.set_ylim(bottom, top)


def _compress_below(axes: Axes, bottom: float, knee: float, top: float) -> None:
    """Set a y axis that is linear on either side of `knee`, and compressed and shaded below."""
    slope = _LOWER_PART / (1 - _LOWER_PART) * (top - knee) / (knee - bottom)

    def bend(values: np.ndarray, factor: float) -> np.ndarray:
        return np.where(values < knee, knee + (values - knee) * factor, values)

    axes.set_yscale("function", functions=(lambda y: bend(y, slope), lambda y: bend(y, 1 / slope)))
    lower = _ticks(bottom, knee - 0.25 * (knee - bottom), 2)
    axes.set_yticks([*lower, *_ticks(knee, top, 7)])
    axes.set_ylim(bottom, top)
    axes.axhspan(bottom, knee, color="#F1F1F1", linewidth=0, zorder=0)
    axes.set_ylabel(f"{axes.get_ylabel()}\n(compressed where shaded)")


def _padded(low: float, high: float) -> tuple[float, float]:
    margin = max(0.004, 0.14 * (high - low))
    return low - margin, high + margin


def _ticks(low: float, high: float, count: int) -> list[float]:
    ticks = MaxNLocator(count, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(low, high)
    return [tick for tick in ticks if max(low, -1e-9) <= tick <= min(high, 1 + 1e-9)]
