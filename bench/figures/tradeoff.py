"""Figure 1: accuracy against time, and where the time goes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.figures import bars, style
from bench.figures.labels import label_points
from bench.figures.layout import freeze, series_looks
from bench.figures.score_axis import scale_scores
from bench.results import wording
from bench.results.groups import Comparison
from bench.results.read import Source, as_results
from bench.results.statistics import pareto_front

_SHORTEST_S = 1e-6  # a logarithmic axis has no zero


def figure1(results: Source) -> Figure:
    """(a) Test score against time to best, with the Pareto front; (b) the time by phase.

    `results` is a result folder, a list of them, or what `run` or `read_results` returned.
    Each dataset, split, task and machine has a row.
    """
    comparisons = as_results(results).comparisons
    key = series_looks(comparisons)
    heights = [max(2.0, bars.bars_height(each.series)) + 0.9 for each in comparisons]
    with style.new_figure(sum(heights) + 0.55) as figure:
        rows = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        scatters = []
        for row, comparison in zip(rows, comparisons, strict=True):
            style.add_heading(row, comparison.title)
            left, right = row.subplots(1, 2, width_ratios=(1.9, 1))
            left.set_title("(a) Score against time")
            right.set_title("(b) Time by phase")
            scatters.append((left, *_draw_scatter(left, comparison, key)))
            bars.draw_breakdown(right, comparison.series, key)
        bars.add_phase_legend(figure)
        style.add_note(
            figure,
            f"{wording.timing_note(comparisons)} {wording.seeds_note(comparisons)} "
            "The dashed line and bold names mark the Pareto front; hollow markers are controls."
            + bars.cut_note([comparison.series for comparison in comparisons]),
        )
        freeze(figure)
        for axes, points, names, on_front in scatters:
            if points:
                label_points(axes, points, names, on_front)
    return figure


def _draw_scatter(
    axes: Axes, comparison: Comparison, key: dict[str, style.Look]
) -> tuple[list[tuple[float, float]], list[str], list[bool]]:
    members = comparison.finished
    axes.set_xlabel("Training time to the best validation epoch (s, log scale)")
    axes.set_ylabel(style.plain(f"Test {comparison.metric}"))
    if not members:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "No run ended well", ha="center", color=style.ALERT)
        return [], [], []

    points = [(max(s.mean("time_to_best_s"), _SHORTEST_S), s.mean("test_score")) for s in members]
    times, scores = np.array(points).T
    spreads = [(series.std("time_to_best_s"), series.std("test_score")) for series in members]
    wide, tall = np.nan_to_num(spreads).T
    # A deviation larger than its mean would reach zero, so the whisker stops at the fastest seed.
    fastest = np.array([series.ok["time_to_best_s"].min() for series in members])
    lows = np.where(wide < times, times - wide, np.maximum(fastest, _SHORTEST_S))
    for index, series in enumerate(members):
        (time, score), look = points[index], key[series.label]
        whisker: Any = {"colors": look.colour, "linewidth": 0.6, "alpha": 0.6, "zorder": 1.9}
        axes.hlines(score, lows[index], time + wide[index], **whisker)
        axes.vlines(time, score - tall[index], score + tall[index], **whisker)
        axes.plot(time, score, zorder=4 if series.role == "proposed" else 3, **look.point)

    axes.set_xscale("log")
    low, high = lows.min(), (times + wide).max()
    room = max(1.5, (high / low) ** 0.12)
    axes.set_xlim(low / room, high * room)
    scale_scores(axes, scores, tall)
    style.label_log_axis(axes.xaxis)
    axes.grid()

    front = pareto_front(points)
    x, y = [*times[front], high * room], [*scores[front], scores[front[-1]]]
    axes.step(x, y, where="post", color=style.GREY, linestyle="--", linewidth=0.7, zorder=1.7)
    names = [style.plain(series.label, bars.LABEL_WIDTH) for series in members]
    return points, names, [index in front for index in range(len(members))]
