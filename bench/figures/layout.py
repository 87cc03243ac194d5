"""What the figures share beyond their style."""

from matplotlib.figure import Figure

from bench.errors import BadInput


class NothingToDraw(BadInput):
    """The results lack what this figure is made from."""


def freeze(figure: Figure) -> None:
    """Lay the figure out once, so that labels placed by position stay clear of each other."""
    engine = figure.get_layout_engine()
    assert engine is not None
    engine.execute(figure)
    figure.set_layout_engine("none")
