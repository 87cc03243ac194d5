"""Figure 2, and the stacked bars of where the time goes that other figures share."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from bench.report import style
from bench.report.looks import HIGHLIGHT_COLOUR, Look, check_highlight, series_looks
from bench.report.scores import mark_notes
from bench.report.style import ALERT, FONT_SIZE, GREY, freeze, plain
from bench.results import wording
from bench.results.groups import Comparison, Series
from bench.results.ranking import Ranking, rank
from bench.results.read import Source, as_results
from bench.results.statistics import Interval

_SAMPLING = "#E69F00"
PHASES: dict[str, dict[str, Any]] = {
    "prepare_s": {"label": "Sampling: preparation", "facecolor": _SAMPLING, "hatch": "//////"},
    "sampling_s": {"label": "Sampling", "facecolor": _SAMPLING},
    "mem2gpu_s": {"label": "Mem2GPU", "facecolor": "#8FD0F5"},
    "compute_s": {"label": "Computation", "facecolor": "#1A6FA8"},
    "comm_s": {"label": "Gradient exchange", "facecolor": "#CC79A7"},
}
ROW_HEIGHT = 0.175  # inches
LABEL_WIDTH = 26  # characters
EDGE: dict[str, Any] = {"edgecolor": "white", "linewidth": 0}
_WALL: dict[str, Any] = {"marker": "d", "ms": 4, "mfc": "white", "mec": "black", "ls": "none"}
_WHISKER: dict[str, Any] = {"color": "black", "linewidth": 0.6, "ms": 3, "mew": 0.6}
MOST_SERIES = 40  # in one panel
_FEWEST_ROWS = 4  # a panel has room for this many, so that fewer bars do not grow thicker


class Bar(NamedTuple):
    """A series' seconds by phase. `clock` is their sum, or for an overlapped one its wall time."""

    series: Series
    phases: np.ndarray
    clock: float
    span: Interval | None = None  # of the whisker
    missed: bool = False  # the bar is then of the whole run

    @property
    def length(self) -> float:
        """The sum of the phases, or the clock if they are unknown."""
        return self.clock if np.isnan(self.phases).any() else float(self.phases.sum())


def _phases(seconds: list[float]) -> np.ndarray:
    """The phases as an array. The last, the gradient exchange, is 0 for a single process."""
    return np.array([*seconds[:-1], np.nan_to_num(seconds[-1])])


def whole_run(series: Series) -> Bar:
    """The bar of a series' mean time from start to end, with its standard deviation."""
    total, spread = series.mean("total_s"), series.std("total_s")
    span = None if np.isnan(spread) else (total - spread, total + spread)
    return Bar(series, _phases([*map(series.mean, PHASES)]), series.mean(series.clock), span)


def bars_of(ranking: Ranking, members: Sequence[Series]) -> list[Bar]:
    """Each member's bar of its time to the target, quickest first.

    A series that missed the target gets the bar of its whole run. So do all, in the given order, if
    the ranking has no times to show.
    """
    if ranking.why_not_timed:
        return list(map(whole_run, members))
    bars = []
    for series in members:
        times = ranking.times[series]
        if times.median < np.inf:
            phases = _phases(times.at_median[list(PHASES)].tolist())
            bars.append(Bar(series, phases, times.median, times.span))
        else:
            bars.append(whole_run(series)._replace(span=None, missed=True))
    # The second sort is stable, so equal times and misses keep this order, by score.
    bars.sort(key=lambda bar: -np.nan_to_num(bar.series.mean("valid_score")))
    return sorted(bars, key=lambda bar: ranking.times[bar.series].median)


def series_to_draw(ranking: Ranking) -> list[Series]:
    """The series to draw: all, or the quickest and most accurate if a panel cannot hold them."""
    members = ranking.comparison.series
    quickest = ranking.by_time.measured[: MOST_SERIES // 2]
    kept = list(dict.fromkeys([*quickest, *ranking.by_score.measured, *members]))[:MOST_SERIES]
    return [series for series in members if series in kept]


def add_phase_legend(figure: Figure, comparisons: Iterable[Comparison]) -> None:
    has_ranks = any(comparison.has_ranks for comparison in comparisons)
    handles = [
        Patch(**look, **EDGE) for key, look in PHASES.items() if has_ranks or key != "comm_s"
    ]
    figure.legend(handles=handles, loc="outside upper right", ncols=len(handles), borderpad=0.1)


def bars_height(members: Sequence[Series]) -> float:
    """The height in inches that a row for each member needs."""
    lines = max(_label(series).count("\n") + 1 for series in members)
    return max(len(members), _FEWEST_ROWS) * max(ROW_HEIGHT, 0.125 * lines)


def bars_note(panels: Mapping[Ranking, Sequence[Series]]) -> str:
    """The footnote's sentences that explain the kinds of bar in these panels."""
    groups = [bars_of(ranking, members) for ranking, members in panels.items()]
    every = [bar for group in groups for bar in group]
    holds = {
        "A bar is the median seed's time to the target, and its whisker the range of the seeds "
        "that got there.": any(not ranking.why_not_timed for ranking in panels),
        "A pale bar is the whole run of a method that missed it.": any(b.missed for b in every),
        "A grey bar has no phases, for want of epochs.csv.": any(
            np.isnan(bar.phases).any() and bar.series.finished for bar in every
        ),
        "A broken bar is too long for its axis and keeps its proportions.": any(
            bar.length > longest_unbroken(group) for group in groups for bar in group
        ),
        "A diamond marks the wall time.": any(bar.series.is_overlapped for bar in every),
        f"Only the leading {MOST_SERIES} series are drawn.": any(
            len(ranking.comparison.series) > MOST_SERIES for ranking in panels
        ),
    }
    return " ".join(filter(holds.get, holds))


def longest_unbroken(bars: Sequence[Bar], cut_above: float = 8) -> float:
    """The length of the longest bar that is drawn to scale.

    One over `cut_above` times the median would flatten the others, and is drawn broken.
    """
    drawn = [bar for bar in bars if bar.series.finished and not bar.missed]
    samplers = [bar for bar in drawn if bar.series.role != "control"] or drawn
    if not drawn:
        return 1.0
    typical = statistics.median_low(bar.length for bar in samplers)
    return max(bar.length for bar in drawn if bar.length <= cut_above * typical) or 1.0


def draw_stacks(axes: Axes, bars: Sequence[Bar], limit: float, upright: bool) -> list[float]:
    """Draw stacked bars at 0, 1, 2, ..., broken if longer than `limit`. Returns their ends."""
    draw, ends = axes.bar if upright else axes.barh, []
    order = slice(None, None, 1 if upright else -1)  # swaps x and y for horizontal bars
    for place, bar in enumerate(bars):
        is_cut = bar.length > limit
        scale = 1.2 * limit / bar.length if is_cut else 1.0
        sizes, looks = scale * bar.phases, list(PHASES.values())
        if np.isnan(sizes).any():
            sizes, looks = np.array([scale * bar.length]), [{"facecolor": GREY}]
        if bar.series.finished:
            for size, start, look in zip(sizes, np.cumsum(sizes) - sizes, looks, strict=True):
                if size or look is not PHASES["comm_s"]:
                    draw(place, size, 0.68, start, alpha=0.3 if bar.missed else 1, **look, **EDGE)
        end = scale * bar.length
        if is_cut:
            x, y = ([place - 0.4, place + 0.4], [1.08 * limit, 1.11 * limit])[order]
            axes.plot(x, y, color="white", linewidth=2.2, solid_capstyle="butt")
        elif bar.span:
            x, y = ([place, place], list(bar.span))[order]
            axes.plot(x, y, marker="_" if upright else "|", **_WHISKER)
            end = max(end, min(bar.span[1], 1.5 * limit))
        if bar.series.is_overlapped:
            x, y = ([place], [scale * bar.clock])[order]
            axes.plot(x, y, **_WALL)
        ends.append(float(np.nan_to_num(max(end, scale * bar.clock))))
    return ends


def draw_breakdown(axes: Axes, ranking: Ranking, looks: dict[Series, Look], markers: bool) -> None:
    """Draw a horizontal bar for each series, with its seconds and sampling share beside it."""
    bars = bars_of(ranking, list(looks))
    limit = longest_unbroken(bars)
    ends = draw_stacks(axes, bars, limit, upright=False)
    axes.set(xlim=(0, 1.02 * max(*ends, limit)), ylim=(max(len(bars), _FEWEST_ROWS) - 0.4, -0.6))
    is_overlapped = any(series.is_overlapped for series in looks)
    target = None if ranking.why_not_timed else ranking.target
    goal = f"to {target.score:.3f}" if target else "in all"
    axes.set_xlabel(f"{'Busy' if is_overlapped else 'Training'} time {goal} (s)")
    axes.locator_params(axis="x", nbins=4 if markers else 7)
    axes.set_yticks(range(len(bars)), [_label(b.series, ranking.mark(b.series)) for b in bars])
    axes.tick_params(axis="y", length=0, pad=13 if markers else 3)
    axes.grid(axis="x")
    if not any(series.finished for series in looks):
        axes.set_xticks([])

    beside = axes.get_yaxis_transform()
    small: dict[str, Any] = {"textcoords": "offset points", "size": FONT_SIZE - 0.5}
    for offset, heading in (
        (28, "Wall\n(s)" if is_overlapped else "Time\n(s)"),
        (62, "Sampling\nshare"),
    ):
        where: Any = {"xycoords": "axes fraction", "ha": "right", "va": "bottom"}
        axes.annotate(heading, (1, 1), (offset, 0), color=GREY, **where, **small)
    for row, bar in enumerate(bars):
        where, look = {"xycoords": beside, "va": "center"}, looks[bar.series]
        if look.highlighted:
            behind = {"facecolor": HIGHLIGHT_COLOUR, "linewidth": 0, "pad": 1}
            axes.get_yticklabels()[row].set_bbox(behind)
        if not bar.series.finished:
            failures = wording.failures_with_score(bar.series)
            axes.annotate(failures, (0, row), (3, 0), color=ALERT, **where, **small)
            continue
        seconds, colour = ("missed", ALERT) if bar.missed else (wording.number(bar.clock), "black")
        share = wording.percent(bar.phases[:2].sum() / (bar.length or np.nan))
        axes.annotate(seconds, (1, row), (28, 0), ha="right", color=colour, **where, **small)
        axes.annotate(share, (1, row), (62, 0), ha="right", **where, **small)
        if markers:
            shifted = beside + ScaledTranslation(-0.1, 0, axes.figure.dpi_scale_trans)
            axes.plot(0, row, transform=shifted, clip_on=False, **look.point)


def _label(series: Series, mark: str = "") -> str:
    return plain(wording.with_failures(series.label + mark, series), LABEL_WIDTH)


def figure2(
    results: Source,
    *,
    target: float | None = None,
    highlight: str | None = None,
    titles: bool = True,
    notes: bool = True,
) -> Figure:
    """Each method's time to the target by phase, with a panel for each dataset and machine.

    Args:
        results, target, highlight, titles, notes: As for `figure1`.
    """
    loaded = as_results(results)
    check_highlight(highlight, loaded.runs["method"])
    members = {ranking: series_to_draw(ranking) for ranking in rank(loaded, target)}
    heights, is_one = [bars_height(each) + 1 for each in members.values()], len(members) == 1
    with style.new_panels(heights, titles, notes, style.WIDTH / 2) as (figure, panels):
        for panel, (ranking, each) in zip(panels, members.items(), strict=True):
            style.add_heading(panel, ranking.comparison.title, 100 if is_one else 50, not is_one)
            draw_breakdown(panel.subplots(), ranking, series_looks(each, highlight), markers=False)
        add_phase_legend(figure, (each.comparison for each in members))
        parts = [wording.timing_note([each.comparison for each in members]), bars_note(members)]
        style.add_note(figure, " ".join([*parts, *mark_notes(list(members))]))
        freeze(figure)
    return figure
