"""Figure 1: score against time to target, and where the time goes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report import bars, style
from bench.report.labels import label_points
from bench.report.looks import Look, check_highlight, method_look, series_looks
from bench.report.scatter import Point, draw_points
from bench.report.scores import mark_notes
from bench.report.style import NothingToDraw, freeze
from bench.results import wording
from bench.results.groups import Series, compare, short_line
from bench.results.ranking import Ranking, point_front, rank
from bench.results.read import Source, as_results, read_trials, tuning_folders
from bench.results.target import TimesToTarget, find_target

_FRONT = (
    "Bold names are on the Pareto front: at some moment their mean validation score so far is the "
    "highest."
)
_FRONTIER = (
    "A point is one choice of settings. A line joins those of a method that no other of its own "
    "beats in both time and score; (b) has each method's best on validation."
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
    """(a) Test score against time to target, with the Pareto front; (b) that time by phase.

    Each dataset, split, task and machine has a panel. A tuning folder gives its trials' frontiers.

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
    shown = {
        each: _best_settings(each) if frontier else bars.series_to_draw(each) for each in rankings
    }
    heights = [max(2.3, bars.bars_height(members)) + 0.9 for members in shown.values()]
    with style.new_panels(heights, titles, notes) as (figure, rows):
        scatters = []
        for row, (ranking, members) in zip(rows, shown.items(), strict=True):
            style.add_heading(row, ranking.comparison.title, needed=len(rankings) > 1)
            left, right = row.subplots(1, 2, width_ratios=(3, 2))
            style.set_title(left, "(a) Score against time")
            style.set_title(right, "(b) Time by phase")
            looks = series_looks(members, highlight)
            if not ranking.comparison.finished:
                left.set(xticks=[], yticks=[])
                left.text(0.5, 0.5, "No run ended well", ha="center", color=style.ALERT)
            elif frontier:
                scatters.append((left, _draw_settings(left, ranking, highlight)))
            else:
                scatters.append((left, _draw_methods(left, ranking, looks)))
            bars.draw_breakdown(right, ranking, looks, markers=True)
        bars.add_phase_legend(figure, (each.comparison for each in rankings))
        style.add_note(figure, _note(shown, frontier))
        freeze(figure)
        for axes, points in scatters:
            label_points(axes, points)
    return figure


def _draw_methods(axes: Axes, ranking: Ranking, looks: dict[Series, Look]) -> list[Point]:
    _name_axes(axes, ranking, "Test")
    points = []
    for series in (series for series in looks if series.finished):
        name = series.label + ranking.mark(series)
        if not ranking.why_not_timed and ranking.times[series].median < math.inf:
            reached, seeds = ranking.times[series].reached, len(series.runs)
            if reached < seeds:
                name += f" ({reached} of {seeds})"
        point = _point(series, ranking, "test_score", looks[series])
        points.append(replace(point, name=name, bold=series in ranking.front))
    return draw_points(axes, points)


def _draw_settings(axes: Axes, ranking: Ranking, highlight: str | None) -> list[Point]:
    """Draw a point for each series, and each method's frontier over its settings.

    The scores are validation scores, because a frontier chooses among settings.
    """
    _name_axes(axes, ranking, "Validation")
    methods: dict[str, list[Point]] = {}
    for series in ranking.comparison.finished:
        look = method_look(series.method, series.role, highlight)
        point = _point(series, ranking, "valid_score", look)
        point = replace(point, name=series.name + ranking.mark(series))
        methods.setdefault(series.method, []).append(
            replace(point, faint=bool(ranking.mark(series)))
        )
    return draw_frontiers(axes, list(methods.values()))


def _point(series: Series, ranking: Ranking, score: str, look: Look) -> Point:
    """A series' point, at its median time to the target or else to its best validation."""
    bests = series.ok["time_to_best_s"].to_frame("total")
    times = TimesToTarget(bests) if ranking.why_not_timed else ranking.times[series]
    spread = float(np.nan_to_num(series.std(score)))
    return Point(times.median, series.mean(score), look, span=times.span, spread=spread)


def _name_axes(axes: Axes, ranking: Ranking, part: str) -> None:
    metric = ranking.comparison.metric
    axes.set_ylabel(style.plain(f"{part} {metric}"))
    if ranking.target and not ranking.why_not_timed:
        goal = f"validation {metric} {ranking.target.score:.3f}"
        axes.set_xlabel(style.plain(f"Training time to {goal} (s, log scale)"))
    else:
        reason = ranking.why_not_timed
        axes.set_xlabel(f"Training time to the best validation (s, log scale);\n{reason}")


def _best_settings(ranking: Ranking) -> list[Series]:
    """Each method's best series on validation, preferring one that is ranked."""

    def merit(series: Series) -> tuple[bool, bool, float]:
        score = series.mean("valid_score") if series.finished else 0
        return series.finished, not ranking.mark(series), score

    best: dict[str, Series] = {}
    for series in ranking.comparison.series:
        best[series.method] = max(best.get(series.method, series), series, key=merit)
    return list(best.values())


def _note(shown: dict[Ranking, list[Series]], frontier: bool) -> str:
    rankings = list(shown)
    comparisons = [ranking.comparison for ranking in rankings]
    origins = dict.fromkeys(each.target.origin for each in rankings if each.target)
    parts = [wording.timing_note(comparisons), wording.seeds_note(comparisons)]
    if len(rankings) == 1 and rankings[0].time_budget:
        parts.append(f"Scores are those{wording.within(rankings[0].time_budget)} of training.")
    if origins:
        parts.append(f"The target is {', or '.join(origins)}.")
    if frontier:
        parts.append(_FRONTIER)
    elif any(ranking.front for ranking in rankings):
        parts.append(_FRONT)
    if any(series.role == "control" for members in shown.values() for series in members):
        parts.append("Hollow markers are controls.")
    return " ".join([*parts, bars.bars_note(shown), *mark_notes(rankings)])


_TIMES = {"time_to_best_s": "Seconds to its best score", "seconds": "Seconds that the trial took"}


def draw_frontiers(axes: Axes, methods: Sequence[Sequence[Point]]) -> list[Point]:
    """Draw each method's points, and a line of steps through those on its Pareto front.

    The other points are drawn faint, and one that is faint already stays off the front. Only a
    method's best point keeps its name.
    """
    points = []
    for candidates in methods:
        usable = [point for point in candidates if not point.faint]
        front = [usable[i] for i in point_front([(point.time, point.score) for point in usable])]
        best = front[-1] if front else max(candidates, key=lambda point: point.score)
        for point in candidates:
            if point in front or point is best:
                points.append(replace(point, name=point.name if point is best else ""))
            else:
                points.append(replace(point, name="", span=None, spread=0, faint=True))
        if len(steps := [(p.time, p.score) for p in front if p.time < math.inf]) > 1:
            times, scores = zip(*steps, strict=True)
            axes.step(times, scores, where="post", zorder=2.5, **best.look.stroke)
    return draw_points(axes, points)


def trials_figure(
    folders: Sequence[Path], highlight: str | None, titles: bool, notes: bool
) -> Figure:
    """Validation score against each trial's time, with a row for each tuning folder."""
    tables = {folder: read_trials(folder) for folder in folders}
    check_highlight(highlight, (name for table in tables.values() for name in table["method"]))
    finished = {f: ok for f, table in tables.items() if len(ok := table[table["status"] == "ok"])}
    if not finished:
        raise NothingToDraw(f"no trial in {', '.join(map(str, folders))} ended well")
    heights = [max(3.0, style.legend_height(t["label"].unique()) + 0.4) for t in finished.values()]
    with style.new_panels(heights, titles, notes) as (figure, rows):
        for row, (folder, trials) in zip(rows, finished.items(), strict=True):
            heading = f"Tuning trials of {short_line('/'.join(folder.resolve().parts[-2:]))}"
            style.add_heading(row, heading, needed=len(finished) > 1)
            axes, legend, methods = row.subplots(), {}, []
            is_timed = "time_to_best_s" in trials and trials["time_to_best_s"].notna().all()
            column = "time_to_best_s" if is_timed else "seconds"
            by_method = trials.groupby(["method", "label", "role"], sort=False)
            for (method, label, role), group in by_method:
                legend[label] = look = method_look(method, role, highlight)
                pairs = zip(group[column], group["valid_score"], strict=True)
                methods.append([Point(time, score, look) for time, score in pairs])
            axes.set(xlabel=f"{_TIMES[column]} (log scale)", ylabel="Validation score")
            draw_frontiers(axes, methods)
            style.add_legend(row, legend, loc="outside right center")
        left_out = sum(map(len, tables.values())) - sum(map(len, finished.values()))
        note = (
            "A point is one trial, and a line joins those of a method that no other of its own "
            "beats in both. The best of many trials overstates its score."
        )
        if left_out:
            note += f" Trials that were pruned or failed are left out: {left_out}."
        style.add_note(figure, note)
        freeze(figure)
    return figure
