"""Figure 2: where the time goes, on each dataset."""

from matplotlib.figure import Figure

from bench.figures import bars, style
from bench.figures.looks import check_highlight, series_looks
from bench.figures.style import freeze
from bench.results import wording
from bench.results.read import Source, as_results


def figure2(
    results: Source, *, highlight: str | None = None, titles: bool = True, notes: bool = True
) -> Figure:
    """Each method's training time by phase, with a panel for each dataset and machine.

    Args:
        results, highlight, titles, notes: As for `figure1`.
    """
    loaded = as_results(results)
    check_highlight(highlight, loaded.runs["method"])
    comparisons = loaded.comparisons
    columns = min(2, len(comparisons))
    rows = [comparisons[start : start + columns] for start in range(0, len(comparisons), columns)]
    heights = [max(bars.bars_height(each.series) for each in row) + 1 for row in rows]
    with style.new_figure(sum(heights) + 0.25, titles=titles, notes=notes) as figure:
        panels = figure.subfigures(len(rows), columns, squeeze=False, height_ratios=heights)
        for panel, comparison in zip(panels.flat, comparisons, strict=False):
            style.add_heading(panel, comparison.title, 100 // columns, len(comparisons) > 1)
            bars.draw_breakdown(panel.subplots(), series_looks(comparison.series, highlight))
        bars.add_phase_legend(figure)
        note = f"{wording.timing_note(comparisons)} {wording.seeds_note(comparisons)}"
        style.add_note(figure, note + bars.cut_note([each.series for each in comparisons]))
        freeze(figure)
    return figure
