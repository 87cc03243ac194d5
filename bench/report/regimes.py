"""Which method reaches the target first, over the mean degree and the width of the features."""

import math
from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from bench.report import style
from bench.report.looks import method_look
from bench.report.style import NothingToDraw, freeze
from bench.results import wording
from bench.results.groups import Series
from bench.results.ranking import Ranking, rank
from bench.results.read import Source, as_results

Grid = dict[tuple[float, float], Ranking]  # by mean degree and width
_PLACES = {"host": "in memory", "device": "on the device", "cache": "cached", "disk": "on disk"}
_CELL_HEIGHT = 0.85  # inches
_LINE_LENGTH = 140  # characters across the figure


def regimes(
    results: Source, *, target: float | None = None, titles: bool = True, notes: bool = True
) -> Figure:
    """Draw who is first to the target on a grid of generated graphs, by degree and width.

    There is a grid for each place of the features, model and number of nodes.
    """
    grids = find_grids(rank(as_results(results), target))
    if not grids:
        raise NothingToDraw("no generated graphs of one size vary both in degree and in width")
    heights = [0.65 + _CELL_HEIGHT * len({width for _, width in grid}) for grid in grids]
    with style.new_panels(heights, titles, notes) as (figure, panels):
        for panel, grid in zip(panels, grids, strict=True):
            series = next(iter(grid.values())).comparison.series[0]
            heading = (
                f"Features {_PLACES[series.settings['features']]}: synthetic graphs of "
                f"{series.first['graph_nodes']:,.0f} nodes, model={series.settings['model']}"
            )
            style.add_heading(panel, heading, needed=True)
            _draw(panel.subplots(), grid)
        comparisons = [ranking.comparison for grid in grids for ranking in grid.values()]
        places = (each.machine.removesuffix(", features on disk") for each in comparisons)
        machines = "; ".join(dict.fromkeys(places))
        note = (
            "The graphs are generated, so this says nothing of real ones. A cell has the colour of "
            "the method with the least median time to its target, preparation included. A tie is "
            f"a method that was not behind on every seed. {machines}."
        )
        style.add_note(
            figure, f"{note} {wording.seeds_note(comparisons, 'time').replace('Mean', 'Median')}"
        )
        freeze(figure)
    return figure


def find_grids(rankings: list[Ranking]) -> list[Grid]:
    """Group the rankings of generated graphs that differ only in mean degree and width.

    A group counts only if both vary in it, and no cell occurs twice.
    """
    groups: dict[tuple[object, ...], list[Ranking]] = defaultdict(list)
    for ranking in rankings:
        row, settings = ranking.comparison.first, ranking.comparison.series[0].settings
        if row["synthetic"] and row["graph_nodes"] > 0 and ranking.target:
            place = settings["features"]
            alike = (row[key] for key in ("graph_nodes", "task", "pipeline", "hardware", "threads"))
            # The key's first part sorts the grids on disk last.
            groups[place == "disk", place, settings["model"], *alike].append(ranking)
    grids = []
    for _, members in sorted(groups.items()):
        rows = (each.comparison.first for each in members)
        cells = [(row["mean_degree"], row["feature_width"]) for row in rows]
        spans_both = all(len(set(axis)) > 1 for axis in zip(*cells, strict=True))
        if spans_both and len(set(cells)) == len(cells):
            grids.append(dict(zip(cells, members, strict=True)))
    return grids


def _draw(axes: Axes, grid: Grid) -> None:
    degrees, widths = (sorted(set(axis)) for axis in zip(*grid, strict=True))
    for (degree, width), ranking in grid.items():
        x, y, winner = degrees.index(degree), widths.index(width), ranking.by_time.winner
        colour = method_look(winner.method, winner.role).colour if winner else "white"
        fill = to_rgba(colour, 0.25)
        axes.add_patch(Rectangle((x - 0.49, y - 0.48), 0.98, 0.96, fc=fill, ec=style.GREY, lw=0.4))
        first, *rest = (
            style.plain(line, _LINE_LENGTH // len(degrees)) for line in describe(ranking)
        )
        axes.text(x, y + 0.4, first, ha="center", va="top", weight="bold")
        axes.text(x, y + 0.22, "\n".join(rest), ha="center", va="top", size=style.FONT_SIZE - 0.5)
    axes.set_xticks(range(len(degrees)), [f"{degree:g}" for degree in degrees])
    axes.set_yticks(range(len(widths)), [f"{width:g}" for width in widths])
    axes.set(xlim=(-0.5, len(degrees) - 0.5), ylim=(-0.5, len(widths) - 0.5))
    axes.set(xlabel="Mean degree", ylabel="Width of the features")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def describe(ranking: Ranking) -> list[str]:
    """A cell's lines: who was first, who tied, the first baseline, and each proposed method."""
    board, target = ranking.by_time, ranking.target
    assert target is not None

    def timed(series: Series) -> str:
        times, name = ranking.times.get(series), series.name + ranking.mark(series)
        if times and times.median < math.inf:
            return f"{name}, {wording.number(times.median)} s"
        if not series.finished:
            return f"{name}, {series.failures}"
        return f"{name} missed it, with {series.mean('valid_score'):.3f}"

    if board.winner:
        lines = [timed(board.winner)]
    elif board.measured:  # every series that got there has a warning
        lines = ["No winner", f"Not ranked: {timed(board.measured[0])}"]
    else:
        lines = ["None got there"]
    if board.ties:
        lines.append(f"Tied: {', '.join(series.name for series in board.ties)}")
    if baselines := [series for series in board.ranked if series.role == "baseline"]:
        if baselines[0] is not board.winner:
            lines.append(f"First baseline: {timed(baselines[0])}")
    elif any(series.role == "baseline" for series in board.measured):
        lines.append("No baseline is ranked")
    elif board.measured:
        lines.append("No baseline got there")
    elif nearest := ranking.by_score.winner:
        lines.append(f"Nearest: {nearest.name}, with {nearest.mean('valid_score'):.3f}")
    proposed = (series for series in ranking.comparison.series if series.role == "proposed")
    lines += [timed(series) for series in proposed if series is not board.winner]
    return [*lines, f"Target {target.score:.3f}"]
