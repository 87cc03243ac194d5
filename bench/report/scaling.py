"""Time against `world_size`: what more processes give, and what their exchange costs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report import bars, style
from bench.report.style import NothingToDraw, freeze
from bench.results import wording
from bench.results.groups import Comparison, Series, compare, format_settings
from bench.results.read import Source, as_results

_OF_THE_TEAM = ("world_size", "threads")
_COLUMNS = 4


def scaling(results: Source, *, titles: bool = True, notes: bool = True) -> Figure:
    """For each method that ran with several `world_size`, its time for an epoch at each."""
    runs = as_results(results).runs
    timed = runs[runs["passes"] > 0]
    every = compare(timed, runs, _OF_THE_TEAM) if (timed["world_size"] > 1).any() else []
    rows = [
        (each, lines[start : start + _COLUMNS])
        for each in every
        for lines in [_lines(each)]
        for start in range(0, len(lines), _COLUMNS)
    ]
    if not rows:
        raise NothingToDraw("no method ran with more than one world_size")
    with style.new_panels([2.4] * len(rows), titles, notes) as (figure, panels):
        for panel, (comparison, lines) in zip(panels, rows, strict=True):
            style.add_heading(panel, comparison.title, 100, len(rows) > 1)
            grid = panel.subplots(1, max(2, len(lines)), squeeze=False)[0]
            for axes, line in zip(grid, lines, strict=False):
                _draw(axes, line)
            grid[0].set_ylabel("Time for an epoch (s)")
            grid[-1].set_visible(len(lines) > 1)
        comparisons = list(dict.fromkeys(comparison for comparison, _ in rows))
        bars.add_phase_legend(figure, comparisons)
        hardware = "; ".join(dict.fromkeys(each.first["hardware"] for each in comparisons))
        note = (
            f"{hardware}. The phases are rank 0's, and preparation is spread over the epochs. "
            f"A speed-up is over the first bar. {wording.seeds_note(comparisons, 'time')}"
        )
        style.add_note(figure, note)
        freeze(figure)
    return figure


def _lines(comparison: Comparison) -> list[list[Series]]:
    """Each has the series of one method that differ in nothing but their processes."""
    lines: dict[tuple[str, str], list[Series]] = {}
    for series in sorted(comparison.finished, key=_team):
        rest = format_settings(series, sorted(series.settings.keys() - set(_OF_THE_TEAM)))
        lines.setdefault((series.method, rest), []).append(series)
    return [line for line in lines.values() if _team(line[0])[0] < _team(line[-1])[0]]


def _team(series: Series) -> tuple[int, int]:
    return int(series.settings["world_size"]), int(series.first["threads"])


def _draw(axes: Axes, line: list[Series]) -> None:
    each = []
    for series in line:
        whole, epochs = bars.whole_run(series), series.mean("passes")
        span = whole.span and (whole.span[0] / epochs, whole.span[1] / epochs)
        each.append(bars.Bar(series, whole.phases / epochs, whole.clock / epochs, span))
    ends = bars.draw_stacks(axes, each, np.inf, upright=True)
    for place, (bar, end) in enumerate(zip(each, ends, strict=True)):
        text = f"{wording.number(bar.clock)} s" + f"\n{each[0].clock / bar.clock:.2f}×" * (
            place > 0
        )
        axes.annotate(text, (place, end), (0, 2), textcoords="offset points", ha="center")
    axes.set_xticks(range(len(line)), ["{} × {}".format(*_team(series)) for series in line])
    axes.set(xlabel="world_size × threads of each", ylim=(0, 1.25 * max(ends)))
    axes.set_title(style.plain(line[0].name))
    axes.grid(axis="y")
