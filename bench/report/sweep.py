"""Figure 4: score and time along a swept setting."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report import bars, style
from bench.report.looks import check_highlight, method_look
from bench.report.style import NothingToDraw, freeze
from bench.results import wording
from bench.results.groups import Comparison, Series
from bench.results.read import Source, as_results
from bench.results.sweeps import Line, sweep_lines
from bench.results.warnings import MARK, all_warnings

_MOST_COLUMNS, _MOST_LINES, _MOST_POINTS = 3, 18, 25
_ROW_HEIGHT = 3.0


def figure4(
    results: Source, *, highlight: str | None = None, titles: bool = True, notes: bool = True
) -> Figure:
    """Test score above the time by phase, for each value of a setting that `--sweep` varied.

    Args:
        results, highlight, titles, notes: As for `figure1`.
    """
    loaded = as_results(results)
    check_highlight(highlight, loaded.runs["method"])
    every = sweep_lines(loaded)
    # Evenly spaced points of the first lines, if there are more than a page can hold.
    strides = {line: 1 + len(line.points) // _MOST_POINTS for line in every[:_MOST_LINES]}
    lines = [replace(line, points=line.points[::stride]) for line, stride in strides.items()]
    if not lines:
        raise NothingToDraw("Figure 4 needs runs made with --sweep")
    groups: dict[Comparison, list[Line]] = {}
    for line in lines:
        groups.setdefault(line.comparison, []).append(line)
    rows = [
        group[start : start + _MOST_COLUMNS]
        for group in groups.values()
        for start in range(0, len(group), _MOST_COLUMNS)
    ]
    with style.new_panels([_ROW_HEIGHT] * len(rows), titles, notes) as (figure, panels):
        for panel, row in zip(panels, rows, strict=True):
            group = groups[row[0].comparison]
            columns = min(len(group), _MOST_COLUMNS)
            style.add_heading(panel, row[0].comparison.title, needed=len(groups) > 1)
            # Lines of one method share their scales, so that its modes can be compared by eye.
            one_method = len({line.points[0].method for line in row}) == 1
            grid = panel.subplots(
                2, columns, sharex="col", sharey="row" if one_method else False, squeeze=False
            )
            for line, (above, below) in zip(row, grid.T, strict=False):
                _draw_scores(above, line, highlight)
                if titles or len(lines) > 1:
                    above.set_title(style.plain(line.name, 100 // columns))
                peers = row if one_method else [line]
                _draw_times(below, line, [s for peer in peers for s in peer.points], columns)
            for unused in grid[:, len(row) :].flat:
                unused.set_visible(False)
            grid[0, 0].set_ylabel(style.plain(f"Test {row[0].comparison.metric}"))
            grid[1, 0].set_ylabel("Total training time (s)")
        bars.add_phase_legend(figure, groups)
        note = f"{wording.timing_note(list(groups))} {wording.seeds_note(list(groups))}"
        note += " The number on a bar is its total, also if it is broken."
        drawn, swept = (sum(len(line.points) for line in each) for each in (lines, every))
        if drawn < swept:
            note += f" Of the {swept:,} points, {drawn} are drawn."
        if any(series.is_overlapped for line in lines for series in line.points):
            note += " On an overlapped one it is the wall time, which the diamond marks."
        warned = (all_warnings(s, line.comparison) for line in lines for s in line.points)
        if warnings := dict.fromkeys(warning for found in warned for warning in found):
            note += f" {MARK} Has a warning: {', or '.join(warnings)}."
        style.add_note(figure, note)
        freeze(figure)
    return figure


def _draw_scores(axes: Axes, line: Line, highlight: str | None) -> None:
    means = [series.mean("test_score") for series in line.points]
    spreads = np.nan_to_num([series.std("test_score") for series in line.points])
    look = method_look(line.points[0].method, line.points[0].role, highlight)
    axes.errorbar(range(len(means)), means, spreads, elinewidth=0.7, **look.line)
    axes.margins(y=0.15)
    axes.grid(axis="y")


def _draw_times(axes: Axes, line: Line, peers: list[Series], columns: int) -> None:
    """Draw the bar of each point of the line, on a scale that suits all of `peers`."""
    limit = bars.longest_unbroken(list(map(bars.whole_run, peers)), 20)
    ends = bars.draw_stacks(axes, list(map(bars.whole_run, line.points)), limit, upright=True)
    room = 100 // columns // len(line.points)  # characters for each bar
    for place, (series, end) in enumerate(zip(line.points, ends, strict=True)):
        total = wording.number(series.mean(series.clock)) if series.finished else ""
        text = "\n".join(filter(None, [style.plain(series.failures, max(room, 8)), total]))
        axes.annotate(
            text,
            (place, end),
            (0, 2),
            textcoords="offset points",
            ha="center",
            va="bottom",
            size=style.FONT_SIZE - 1,
            rotation=90 if room < max(map(len, text.splitlines())) - 1 else 0,
            color=style.ALERT if series.failures else "black",
        )
    tilt: Any = {"rotation": 40, "ha": "right"} if max(map(len, line.values)) > room else {}
    marks = (MARK if all_warnings(series, line.comparison) else "" for series in line.points)
    ticks = [style.plain(value + mark) for value, mark in zip(line.values, marks, strict=True)]
    axes.set_xticks(range(len(ends)), ticks, **tilt)
    axes.set(xlabel=style.plain(line.key), xlim=(-0.6, len(ends) - 0.4))
    axes.margins(y=0.3 if any(series.failures for series in peers) else 0.16)
    axes.grid(axis="y")
