"""Each method as its frontier over its settings, from several series or from tuning trials."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.figures import style
from bench.figures.looks import check_highlight, method_look
from bench.figures.scatter import Point, draw_points
from bench.figures.style import NothingToDraw, freeze
from bench.results.front import point_front
from bench.results.groups import short_line
from bench.results.trials import read_trials

_TIMES = {"time_to_best_s": "Seconds to its best score", "seconds": "Seconds that the trial took"}


def draw_frontiers(axes: Axes, methods: Sequence[Sequence[Point]]) -> list[Point]:
    """Points that are faint already stay off the frontier. Each method's best keeps its name."""
    points = []
    for own in methods:
        usable = [point for point in own if not point.faint]
        front = [usable[i] for i in point_front([(point.time, point.score) for point in usable])]
        best = front[-1] if front else max(own, key=lambda point: point.score)
        for point in own:
            if point in front or point is best:
                points.append(replace(point, name=point.name * (point is best)))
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
    with style.new_figure(sum(heights), titles=titles, notes=notes) as figure:
        rows = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        for row, (folder, trials) in zip(rows, finished.items(), strict=True):
            heading = f"Tuning trials of {short_line('/'.join(folder.resolve().parts[-2:]))}"
            style.add_heading(row, heading, needed=len(finished) > 1)
            axes, legend, methods = row.subplots(), {}, []
            is_timed = "time_to_best_s" in trials and trials["time_to_best_s"].notna().all()
            column = "time_to_best_s" if is_timed else "seconds"
            for (method, label, role), own in trials.groupby(
                ["method", "label", "role"], sort=False
            ):
                legend[label] = look = method_look(method, role, highlight)
                pairs = zip(own[column], own["valid_score"], strict=True)
                methods.append([Point(time, score, look) for time, score in pairs])
            axes.set(xlabel=f"{_TIMES[column]} (log scale)", ylabel="Validation score")
            draw_frontiers(axes, methods)
            style.add_legend(row, legend, loc="outside right center")
        left_out = sum(map(len, tables.values())) - sum(map(len, finished.values()))
        style.add_note(
            figure,
            "A point is one trial, and a line joins those of a method that no other of its own "
            "beats in both. The best of many trials overstates its score."
            + f" Trials that were pruned or failed are left out: {left_out}."
            * (left_out > 0),
        )
        freeze(figure)
    return figure
