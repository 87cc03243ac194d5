"""Figure 5: how far reconstructed outputs lie from the full-graph ones."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from bench.report import style
from bench.report.style import NothingToDraw, freeze
from bench.results import wording
from bench.results.groups import Comparison, Series
from bench.results.read import Results, Source, as_results
from bench.results.sweeps import Line, detail, sweep_lines

_COLOURS = "viridis"
_MOST_COLUMNS, _MOST_ROWS = 6, 16
_DECADES = 3  # the colour scale's span; smaller differences take its lowest colour
Tile = tuple[str, Series]


def figure5(results: Source, *, titles: bool = True, notes: bool = True) -> Figure:
    """Heatmaps, on one colour scale, of the `difference` that a method reports in `details`.

    Args:
        results, titles, notes: As for `figure1`.
    """
    rows = _rows(as_results(results))[:_MOST_ROWS]
    maps = [detail(series, "difference", 2) for _, _, tiles in rows for _, series in tiles]
    if not rows:
        raise NothingToDraw("Figure 5 needs a run of a method that reports its reconstruction")
    values = np.concatenate([seeds[0].ravel() for seeds in maps if len(seeds)])
    top = float(values[np.isfinite(values)].max(initial=0)) or 1.0
    top = min(max(top, 1e-30), 1e30)  # a colour bar fails near the limits of a float
    scale = LogNorm(top / 10**_DECADES, top, clip=True)

    several = len({comparison.title for comparison, _, _ in rows}) > 1
    columns = max(len(tiles) for _, _, tiles in rows)
    width = min(style.WIDTH, max(4.2, 1.5 * columns + 1))
    across, heights = style.lay_out([1.7] * len(rows), width - 0.75)
    body_width = across * (width - 0.75)
    with style.new_figure(sum(heights) + 0.2, body_width + 0.75, titles, notes) as figure:
        body, side = figure.subfigures(1, 2, squeeze=False, width_ratios=(body_width, 0.75))[0]
        panels = body.subfigures(len(heights), across, squeeze=False).flat
        for panel, (comparison, name, tiles) in zip(panels, rows, strict=False):
            heading = f"{comparison.title}: {name}" if titles or several else name
            style.add_heading(panel, heading, int(13 * (width - 0.75)), needed=len(rows) > 1)
            grid = panel.subplots(1, columns, squeeze=False)[0]
            for axes, (title, series) in zip(grid, tiles, strict=False):
                _draw_tile(axes, title, series, scale)
            for axes in grid[len(tiles) :]:
                axes.set_axis_off()
        share = min(0.7, 2.4 / figure.get_figheight())
        place = side.add_axes((0.08, 0.55 - share / 2, 0.13, share))
        bar = side.colorbar(ScalarMappable(scale, _COLOURS), place)
        bar.set_label("Absolute difference (log scale)")
        style.label_log_axis(bar.ax.yaxis)
        comparisons = [comparison for comparison, _, _ in rows]
        style.add_note(
            figure,
            "100 entries of the reconstructed output against the full-graph output, with the final "
            "weights of the first seed. The relative error of the output and the condition "
            f"number κ of ΦU are means over seeds. {wording.machine_note(comparisons)}",
        )
        freeze(figure)
    return figure


def _rows(results: Results) -> list[tuple[Comparison, str, list[Tile]]]:
    """The figure's rows, each as its comparison, name and tiles.

    They are the sweeps that report a `difference`, or without any, each series that does.
    """

    def reports(series: Series) -> bool:
        return len(detail(series, "difference", 2)) > 0

    def tiles(line: Line) -> list[Tile]:
        key = line.key.rpartition(".")[2]
        return [(f"{key}={v}", s) for v, s in zip(line.values, line.points, strict=True)]

    swept = [
        (line.comparison, line.name, tiles(line)[start : start + _MOST_COLUMNS])
        for line in sweep_lines(results)
        if any(map(reports, line.points))
        for start in range(0, len(line.points), _MOST_COLUMNS)
    ]
    return swept or [
        (comparison, series.label, [("", series)])
        for comparison in results.comparisons
        for series in filter(reports, comparison.series)
    ]


def _draw_tile(axes: Axes, title: str, series: Series, scale: LogNorm) -> None:
    axes.set(xticks=[], yticks=[], aspect="equal")
    axes.spines[:].set_visible(False)
    axes.set_title(style.plain(title, 20), loc="center", size=style.FONT_SIZE - 0.5, pad=3)
    maps, lines = detail(series, "difference", 2), []
    if len(maps):
        floored = np.maximum(maps[0], scale.vmin or 0)
        axes.pcolormesh(floored[::-1], norm=scale, cmap=_COLOURS)
        for name, column in (("error", "relative_error"), ("κ", "condition_number")):
            if len(values := detail(series, column)):
                mean = values.mean()
                lines.append(f"{name} {f'{mean:.1e}' if mean >= 1e6 else wording.number(mean)}")
    else:
        axes.set_facecolor("#F2F2F2")
    if series.failures:
        lines.append(style.plain(series.failures, 18))
    colour = style.ALERT if series.failures else "black"
    axes.set_xlabel("\n".join(lines), size=style.FONT_SIZE - 0.5, color=colour, labelpad=2)
