"""Figure 3: how training proceeds."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bench.report import style
from bench.report.bars import series_to_draw
from bench.report.looks import Look, check_highlight, series_looks
from bench.report.scatter import scale_curves
from bench.report.scores import mark_notes
from bench.report.style import NothingToDraw, freeze
from bench.results import wording
from bench.results.groups import Series
from bench.results.ranking import Ranking, best_so_far, rank, validation_moments
from bench.results.read import Source, as_results

Curve = tuple[np.ndarray, np.ndarray]  # x, and a row of y for each seed
_MOST_POINTS = 200
_LOG_ABOVE = 5  # an axis is logarithmic if one curve reaches this many times as far as others


def figure3(
    results: Source,
    *,
    target: float | None = None,
    highlight: str | None = None,
    titles: bool = True,
    notes: bool = True,
) -> Figure:
    """(a) Training loss by epoch; (b) the best validation score so far, by training time.

    It needs epochs.csv.

    Args:
        results, target, highlight, titles, notes: As for `figure1`.
    """
    loaded = as_results(results)
    check_highlight(highlight, loaded.runs["method"])
    rankings = [
        r for r in rank(loaded, target) if any(loaded.histories(s.ok) for s in series_to_draw(r))
    ]
    if not rankings:
        raise NothingToDraw("Figure 3 needs a folder whose epochs.csv has a run that ended well")
    all_looks = [series_looks(series_to_draw(ranking), highlight) for ranking in rankings]
    legends = [
        {_entry(series, ranking): look for series, look in looks.items()}
        for ranking, looks in zip(rankings, all_looks, strict=True)
    ]
    heights = [max(2.8, style.legend_height(legend) + 0.4) for legend in legends]
    with style.new_panels(heights, titles, notes) as (figure, rows):
        for row, ranking, looks, legend in zip(rows, rankings, all_looks, legends, strict=True):
            style.add_heading(row, ranking.comparison.title, needed=len(rankings) > 1)
            left, right = row.subplots(1, 2)
            histories = {s: seeds for s in looks if (seeds := loaded.histories(s.ok))}
            _draw_losses(left, [(loss_curve(seeds), looks[s]) for s, seeds in histories.items()])
            scores = [(score_curve(seeds), looks[s]) for s, seeds in histories.items()]
            _draw_scores(right, scores, ranking)
            style.add_legend(row, legend, loc="outside right center")
        comparisons = [ranking.comparison for ranking in rankings]
        parts = [wording.machine_note(comparisons), wording.seeds_note(comparisons, "and range")]
        parts.append(
            "Time includes preparation. A loss ends where the first of its seeds stopped, and a "
            "score where the last did."
        )
        style.add_note(figure, " ".join([*parts, *mark_notes(rankings)]))
        freeze(figure)
    return figure


def loss_curve(histories: list[pd.DataFrame]) -> Curve:
    """Each seed's training loss against the passes over the data.

    Seeds are validated after different passes, so each is interpolated to common ones.
    """
    passes = [history["passes"].fillna(history["epoch"]).to_numpy() for history in histories]
    seeds = [h["loss"].groupby(at).mean().dropna() for h, at in zip(histories, passes, strict=True)]
    if any(seed.empty for seed in seeds):  # it was never trained
        return np.empty(0), np.empty((len(seeds), 0))
    start, end = max(seed.index[0] for seed in seeds), min(seed.index[-1] for seed in seeds)
    grid = np.unique(np.concatenate([seed.index for seed in seeds]))
    # If one seed stopped before another's first validation, it keeps its last loss.
    grid = _thinned(grid[(grid >= start) & (grid <= max(start, end))])
    return grid, np.array([np.interp(grid, seed.index, seed) for seed in seeds])


def score_curve(histories: list[pd.DataFrame]) -> Curve:
    """Each seed's best validation score so far against training time."""
    moments = _thinned(validation_moments(histories))
    return moments, np.array([best_so_far(history, moments) for history in histories])


def _thinned(grid: np.ndarray) -> np.ndarray:
    """At most `_MOST_POINTS` of the grid's points, densest at its start."""
    if len(grid) <= _MOST_POINTS:
        return grid
    return grid[np.unique(np.geomspace(1, len(grid), _MOST_POINTS).round().astype(int)) - 1]


def _entry(series: Series, ranking: Ranking) -> str:
    name = series.label + ranking.mark(series)
    return f"{name} ({series.failures})" if series.failures else name


def _draw_losses(axes: Axes, curves: list[tuple[Curve, Look]]) -> None:
    drawn = [(curve, look) for curve, look in curves if len(curve[0])]
    bands = [_draw_curve(axes, curve, look) for curve, look in drawn]
    style.set_title(axes, "(a) Training loss")
    axes.set(xlabel="Epoch", ylabel="Task loss")
    peaks = [band.max() for band in bands]
    if drawn and min(map(np.min, bands)) > 0 and max(peaks) > _LOG_ABOVE * np.median(peaks):
        axes.set(ylabel="Task loss (log scale)", yscale="log")
        style.label_log_axis(axes.yaxis)
    lengths = [x[-1] for (x, _), _ in drawn]
    if drawn and min(x[0] for (x, _), _ in drawn) > 0 and max(lengths) > _LOG_ABOVE * min(lengths):
        axes.set(xlabel="Epoch (log scale)", xscale="log")
        style.label_log_axis(axes.xaxis)
    else:
        whole_epochs = max(lengths, default=0) >= 3
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole_epochs))
    axes.grid()


def _draw_scores(axes: Axes, curves: list[tuple[Curve, Look]], ranking: Ranking) -> None:
    bands = [_draw_curve(axes, curve, look, steps=True) for curve, look in curves]
    levels = [ranking.target.score] if ranking.target else []
    for level in levels:
        axes.axhline(level, color=style.GREY, linewidth=0.5, zorder=1.7)
        place: Any = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points"}
        size = style.FONT_SIZE - 1
        axes.annotate("target", (0, level), (2, 2), size=size, color=style.GREY, **place)
    style.set_title(axes, "(b) Best validation score so far")
    axes.set(xlabel="Training time (s, log scale)", xscale="log")
    axes.set_ylabel(style.plain(f"Validation {ranking.comparison.metric}"))
    everything = np.concatenate([levels, *(band.ravel() for band in bands)])
    scale_curves(axes, everything, [band[0, -1] for band in bands])
    low, high = axes.get_xlim()
    axes.set_xlim(low, max(high, 2 * low))
    style.label_log_axis(axes.xaxis)
    axes.grid()


def _draw_curve(axes: Axes, curve: Curve, look: Look, steps: bool = False) -> np.ndarray:
    """Draw the seeds' mean with a band over their range, and return the band's edges.

    A band of one standard deviation would reach scores that no seed had.
    """
    x, seeds = curve
    mean = seeds.mean(axis=0)
    axes.plot(x, mean, drawstyle="steps-post" if steps else "default", markevery=[-1], **look.line)
    band = np.array([seeds.min(axis=0), seeds.max(axis=0)])
    if len(seeds) > 1:
        step: Any = "post" if steps else None
        axes.fill_between(
            x, band[0], band[1], step=step, color=look.colour, alpha=0.12, linewidth=0
        )
    return band
