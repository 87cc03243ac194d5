"""Time against `world_size`: what more processes give, and what their exchange costs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report import bars, style
from bench.report.style import NothingToDraw, freeze
from bench.results import wording
from bench.results.groups import Comparison, Series, compare, format_settings
from bench.results.read import Source, as_results

_PROCESS_SETTINGS = ("world_size", "threads")
_COLUMNS = 4


def scaling(results: Source, *, titles: bool = True, notes: bool = True) -> Figure:
    """Draw the time for an epoch at each `world_size`, for each method that ran with several."""
    runs = as_results(results).runs
    timed = runs[runs["passes"] > 0]
    every = compare(timed, runs, _PROCESS_SETTINGS) if (timed["world_size"] > 1).any() else []
    by_comparison = {each: _lines(each) for each in every}
    rows = [
        (each, lines[start : start + _COLUMNS])
        for each, lines in by_comparison.items()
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
    """Groups of one method's series that differ only in processes and threads, fewest first."""
    lines: dict[tuple[str, str], list[Series]] = {}
    for series in sorted(comparison.finished, key=_layout):
        rest = format_settings(series, sorted(series.settings.keys() - set(_PROCESS_SETTINGS)))
        lines.setdefault((series.method, rest), []).append(series)
    return [line for line in lines.values() if _layout(line[0])[0] < _layout(line[-1])[0]]


def _layout(series: Series) -> tuple[int, int]:
    """A series' number of processes, and the threads of each."""
    return int(series.settings["world_size"]), int(series.first["threads"])


def _draw(axes: Axes, line: list[Series]) -> None:
    per_epoch = []
    for series in line:
        whole, epochs = bars.whole_run(series), series.mean("passes")
        span = whole.span and (whole.span[0] / epochs, whole.span[1] / epochs)
        per_epoch.append(bars.Bar(series, whole.phases / epochs, whole.clock / epochs, span))
    ends = bars.draw_stacks(axes, per_epoch, np.inf, upright=True)
    for place, (bar, end) in enumerate(zip(per_epoch, ends, strict=True)):
        text = f"{wording.number(bar.clock)} s"
        if place > 0:
            text += f"\n{per_epoch[0].clock / bar.clock:.2f}×"
        axes.annotate(text, (place, end), (0, 2), textcoords="offset points", ha="center")
    axes.set_xticks(range(len(line)), ["{} × {}".format(*_layout(series)) for series in line])
    axes.set(xlabel="world_size × threads of each", ylim=(0, 1.25 * max(ends)))
    axes.set_title(style.plain(line[0].name))
    axes.grid(axis="y")
