"""Figure 3: how training proceeds."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bench.figures import style
from bench.figures.layout import NothingToDraw, freeze, series_looks
from bench.results import wording
from bench.results.groups import Comparison, Series
from bench.results.read import Results, Source, as_results

Curve = tuple[np.ndarray, np.ndarray]  # x, and a row of y for each seed
_MOST_POINTS = 120


def figure3(results: Source) -> Figure:
    """(a) Training loss by epoch; (b) validation score by training time. Needs epochs.csv."""
    loaded = as_results(results)
    comparisons = [
        comparison
        for comparison in loaded.comparisons
        if any(loaded.histories(series.ok) for series in comparison.series)
    ]
    if not comparisons:
        raise NothingToDraw("Figure 3 needs a folder whose epochs.csv has a run that ended well")
    key = series_looks(loaded.comparisons)
    legends = [{_entry(s): key[s.label] for s in each.series} for each in comparisons]
    heights = [max(2.6, style.legend_height(legend) + 0.4) for legend in legends]
    with style.new_figure(sum(heights) + 0.35) as figure:
        rows = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        for row, comparison, legend in zip(rows, comparisons, legends, strict=True):
            style.add_heading(row, comparison.title)
            left, right = row.subplots(1, 2)
            _draw_row(left, right, comparison, loaded, key)
            style.add_legend(row, legend, loc="outside right center")
        style.add_note(
            figure,
            f"{wording.machine_note(comparisons)} {wording.seeds_note(comparisons)} Time includes "
            "preparation. A curve ends where the first of its seeds stopped.",
        )
        freeze(figure)
    return figure


def loss_curve(histories: list[pd.DataFrame]) -> Curve:
    losses = pd.concat([h.set_index("epoch")["loss"] for h in histories], axis=1).dropna()
    return losses.index.to_numpy(), losses.to_numpy().T


def score_curve(histories: list[pd.DataFrame]) -> Curve:
    """Seeds end their epochs at different times, so each is interpolated to common ones."""
    times = [history["total_s"].to_numpy() for history in histories]
    start, end = max(each[0] for each in times), min(each[-1] for each in times)
    if end <= start:  # one seed stopped before another began: hold its last score
        end = max(each[-1] for each in times)
    grid = np.unique(np.concatenate(times))
    grid = grid[(grid >= start) & (grid <= end)]
    grid = grid[np.unique(np.geomspace(1, len(grid), _MOST_POINTS).round().astype(int)) - 1]
    scores = [np.interp(grid, t, h["valid_score"]) for t, h in zip(times, histories, strict=True)]
    return grid, np.array(scores)


def _entry(series: Series) -> str:
    return f"{series.label} ({series.failures})" if series.failures else series.label


def _draw_row(
    left: Axes, right: Axes, comparison: Comparison, results: Results, key: dict[str, style.Look]
) -> None:
    peaks, starts = [], []
    for series in comparison.finished:
        if histories := results.histories(series.ok):
            _draw_curve(left, loss_curve(histories), key[series.label])
            times, scores = score_curve(histories)
            _draw_curve(right, (times, scores), key[series.label])
            peaks.append(scores.mean(axis=0).max())
            starts.append(scores.mean(axis=0).min())
    left.set(title="(a) Training loss", xlabel="Epoch", ylabel="Task loss")
    left.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    left.set_ylim(bottom=max(0, left.get_ylim()[0]))
    right.set(title="(b) Validation score", xlabel="Training time (s, log scale)", xscale="log")
    right.set_ylabel(style.plain(f"Validation {comparison.metric}"))
    # The first epochs are far below where the methods differ, so the axis leaves them out.
    bottom, top = max(min(starts), min(peaks) - 0.15), max(peaks)
    margin = max(0.005, 0.07 * (top - bottom))
    right.set_ylim(bottom - margin, top + margin)
    low, high = right.get_xlim()
    right.set_xlim(low, max(high, 2 * low))
    style.label_log_axis(right.xaxis)
    left.grid()
    right.grid()


def _draw_curve(axes: Axes, curve: Curve, look: style.Look) -> None:
    x, seeds = curve
    if not len(x):
        return
    mean, layer = seeds.mean(axis=0), 4 if look.marker == "*" else 3
    axes.plot(x, mean, linestyle=look.dashes, markevery=[-1], zorder=layer, **look.point)
    if len(seeds) > 1:
        spread = seeds.std(axis=0, ddof=1)
        axes.fill_between(x, mean - spread, mean + spread, color=look.colour, alpha=0.15, lw=0)
