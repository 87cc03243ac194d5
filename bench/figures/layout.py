"""What the figures share beyond their style."""

from matplotlib.figure import Figure

from bench.errors import BadInput
from bench.figures.style import Look, looks
from bench.results.groups import Comparison, in_order


class NothingToDraw(BadInput):
    """The results lack what this figure is made from."""


def series_looks(comparisons: list[Comparison]) -> dict[str, Look]:
    """By label, so that a method looks the same in every panel and figure."""
    everyone = sorted((s for each in comparisons for s in each.series), key=in_order)
    return looks((series.label, series.role) for series in everyone)


def freeze(figure: Figure) -> None:
    """Lay the figure out once, so that labels placed by position stay clear of each other."""
    engine = figure.get_layout_engine()
    assert engine is not None
    engine.execute(figure)
    figure.set_layout_engine("none")
