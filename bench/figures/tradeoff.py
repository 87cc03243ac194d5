"""Figure 1: score against time to target, and where the time goes."""

import math
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.figures import bars, style
from bench.figures.frontier import draw_frontiers, trials_figure
from bench.figures.labels import label_points
from bench.figures.looks import Look, check_highlight, method_look, series_looks
from bench.figures.scatter import Point, draw_points
from bench.figures.style import freeze
from bench.results import wording
from bench.results.groups import Series, compare
from bench.results.ranking import Ranking, rank
from bench.results.read import Source, as_results
from bench.results.scores import warning_notes
from bench.results.target import find_target
from bench.results.trials import tuning_folders

_FRONT = (
    "Bold names are on the Pareto front: at some moment their mean validation score so far is the "
    "highest."
)
_FRONTIER = (
    "A point is one choice of settings. A line joins those of a method that no other of its own "
    "beats in both time and score; (b) has each method's best on validation"
)


def figure1(
    results: Source,
    *,
    target: float | None = None,
    frontier: bool = False,
    highlight: str | None = None,
    titles: bool = True,
    notes: bool = True,
) -> Figure:
    """(a) Test score against time to target, with the Pareto front; (b) the time by phase.

    Each dataset, split, task and machine has a row. A tuning folder gives its trials' frontiers.

    Args:
        results: A result folder, a list of them, or what `run` or `read_results` returned.
        target: A validation score, in place of the rows' own.
        frontier: Show each method as its frontier over its settings, sweeps included.
        highlight: The method to emphasise, or "none". By default the proposed one.
        titles: Whether to draw the heading and the panels' titles.
        notes: Whether to draw the footnote.
    """
    tunings, others = tuning_folders(results)
    if tunings and not others:
        return trials_figure(tunings, highlight, titles, notes)
    loaded = as_results(others if tunings else results)
    check_highlight(highlight, loaded.runs["method"])
    rankings = rank(loaded, target)
    if frontier:
        rankings = [Ranking(c, loaded, find_target(c, target)) for c in compare(loaded.runs)]
    shown = [ranking.comparison.series for ranking in rankings]
    if frontier:  # the footnote has their settings, which would make every bar's row tall
        shown = [[replace(s, variant="") for s in _best_settings(each)] for each in rankings]
    heights = [max(2.3, bars.bars_height(members)) + 0.9 for members in shown]
    with style.new_figure(sum(heights) + 0.25, titles=titles, notes=notes) as figure:
        rows = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        scatters = []
        for row, ranking, members in zip(rows, rankings, shown, strict=True):
            style.add_heading(row, ranking.comparison.title, needed=len(rankings) > 1)
            left, right = row.subplots(1, 2, width_ratios=(2, 1))
            style.set_title(left, "(a) Score against time")
            style.set_title(right, "(b) Time by phase")
            key = series_looks(members, highlight)
            if not ranking.comparison.finished:
                left.set(xticks=[], yticks=[])
                left.text(0.5, 0.5, "No run ended well", ha="center", color=style.ALERT)
            elif frontier:
                scatters.append((left, _draw_settings(left, ranking, highlight)))
            else:
                scatters.append((left, _draw_methods(left, ranking, key)))
            bars.draw_breakdown(right, key, markers=True)
        bars.add_phase_legend(figure)
        style.add_note(figure, _note(rankings, shown, frontier))
        freeze(figure)
        for axes, points in scatters:
            label_points(axes, points)
    return figure


def _draw_methods(axes: Axes, ranking: Ranking, key: dict[Series, Look]) -> list[Point]:
    _name_axes(axes, ranking, "Test")
    points = []
    for series in ranking.comparison.finished:
        name = series.label + ranking.mark(series)
        if _is_timed(ranking) and ranking.times[series].median < math.inf:
            reached, seeds = ranking.times[series].reached, len(series.runs)
            name += f" ({reached} of {seeds})" * (reached < seeds)
        point = _point(series, ranking, "test_score", key[series])
        points.append(replace(point, name=name, bold=series in ranking.front))
    return draw_points(axes, points)


def _draw_settings(axes: Axes, ranking: Ranking, highlight: str | None) -> list[Point]:
    """On validation scores, because a frontier chooses among settings."""
    _name_axes(axes, ranking, "Validation")
    methods: dict[str, list[Point]] = {}
    for series in ranking.comparison.finished:
        look = method_look(series.method, series.role, highlight)
        point = _point(series, ranking, "valid_score", look)
        point = replace(point, name=series.name + ranking.mark(series))
        methods.setdefault(series.method, []).append(
            replace(point, faint=bool(ranking.warnings[series]))
        )
    return draw_frontiers(axes, list(methods.values()))


def _point(series: Series, ranking: Ranking, score: str, look: Look) -> Point:
    times = ranking.times[series].total if _is_timed(ranking) else series.ok["time_to_best_s"]
    finite = times[times < math.inf]
    span = (finite.min(), finite.max()) if len(finite) > 1 else None
    spread = float(np.nan_to_num(series.std(score)))
    return Point(times.median(), series.mean(score), look, span=span, spread=spread)


def _is_timed(ranking: Ranking) -> bool:
    return not _why_not_timed(ranking)


def _why_not_timed(ranking: Ranking) -> str:
    if ranking.target is None:
        return "there is no target"
    if any(series not in ranking.times for series in ranking.comparison.finished):
        return "times to the target need epochs.csv"
    if all(times.median == math.inf for times in ranking.times.values()):
        return f"no method reached the target, {ranking.target.score:.3f}"
    return ""


def _name_axes(axes: Axes, ranking: Ranking, part: str) -> None:
    metric = ranking.comparison.metric
    axes.set_ylabel(style.plain(f"{part} {metric}"))
    if ranking.target and _is_timed(ranking):
        goal = f"validation {metric} {ranking.target.score:.3f}"
        axes.set_xlabel(style.plain(f"Training time to {goal} (s, log scale)"))
    else:
        reason = _why_not_timed(ranking)
        axes.set_xlabel(f"Training time to the best validation (s, log scale);\n{reason}")


def _best_settings(ranking: Ranking) -> list[Series]:
    def merit(series: Series) -> tuple[bool, bool, float]:
        score = series.mean("valid_score") if series.finished else 0
        return series.finished, not ranking.warnings[series], score

    best: dict[str, Series] = {}
    for series in ranking.comparison.series:
        best[series.method] = max(best.get(series.method, series), series, key=merit)
    return list(best.values())


def _note(rankings: list[Ranking], shown: list[list[Series]], frontier: bool) -> str:
    comparisons = [ranking.comparison for ranking in rankings]
    origins = dict.fromkeys(each.target.origin for each in rankings if each.target)
    parts = [wording.timing_note(comparisons), wording.seeds_note(comparisons)]
    if any(len(series.ok) > 1 for each in comparisons for series in each.series):
        parts.append("Times in (a) are medians, with the range of the seeds that got there.")
    if origins:
        parts.append(f"The target is {', or '.join(origins)}.")
    if frontier:
        chosen = "; ".join(s.label for each in rankings for s in _best_settings(each) if s.variant)
        parts.append(_FRONTIER + f": {chosen}" * bool(chosen) + ".")
    elif any(ranking.front for ranking in rankings):
        parts.append(_FRONT)
    if any(series.role == "control" for members in shown for series in members):
        parts.append("Hollow markers are controls.")
    return " ".join([*parts, *warning_notes(rankings)]) + bars.cut_note(shown)
