"""The one look of all figures: sizes, headings, footnotes, and users' text kept as text."""

import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from bench.errors import BadInput
from bench.report.fonts import add_fallback_fonts, without_font_warnings
from bench.report.looks import Look

WIDTH = 7.2  # inches: the text block of a two-column page
TALLEST = 1.5  # the most that a figure's height may be, over its width
FONT_SIZE = 7
GREY = "#555555"
ALERT = "#A02020"

_RC: Any = {
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE + 0.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.5,
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "text.usetex": False,
    "text.parse_math": True,  # needed to turn the escapes of `plain` back into dollar signs
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
}


def plain(text: str, width: int | None = None) -> str:
    """Text that matplotlib will not read as mathematics, wrapped to `width` characters."""
    lines = textwrap.wrap(text, width, break_on_hyphens=False) if width else [text]
    return "\n".join(lines).replace("$", r"\$")


class _Figure(Figure):
    titles = notes = True

    def draw(self, renderer: RendererBase) -> None:
        """Draw in this style, so that the ticks are those that the layout made room for."""
        with matplotlib.rc_context(_RC), without_font_warnings():
            add_fallback_fonts(self.findobj(Text))
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """The image for notebooks, made without pyplot and its global state."""
        return as_png(self, dpi=130)


@contextmanager
def new_figure(
    height: float, width: float = WIDTH, titles: bool = True, notes: bool = True
) -> Iterator[Figure]:
    """A figure in this style. Draw inside the block. The height is without the footnote."""
    with matplotlib.rc_context(_RC), without_font_warnings():
        figure = _Figure(figsize=(width, height), layout="constrained")
        figure.titles, figure.notes = titles, notes
        FigureCanvasAgg(figure)
        yield figure


def lay_out(heights: Sequence[float], width: float = WIDTH) -> tuple[int, list[float]]:
    """How many panels of that width stand side by side, and the height of each row of them."""
    for columns in range(max(1, min(len(heights), int(WIDTH / width))), len(heights) + 1):
        rows = [max(heights[at : at + columns]) for at in range(0, len(heights), columns)]
        if sum(rows) + 1 <= TALLEST * max(WIDTH, columns * width):
            break
    return columns, rows


@contextmanager
def new_panels(
    heights: Sequence[float], titles: bool, notes: bool, width: float = WIDTH
) -> Iterator[tuple[Figure, list[Any]]]:
    """A figure with a panel of each height, in a grid if one column would be too tall."""
    columns, rows = lay_out(heights, width)
    with new_figure(sum(rows) + 0.25, max(WIDTH, columns * width), titles, notes) as figure:
        grid = figure.subfigures(len(rows), columns, squeeze=False, height_ratios=rows)
        yield figure, list(grid.flat)[: len(heights)]


def add_heading(figure: FigureBase, text: str, width: int = 100, needed: bool = False) -> None:
    """Add a heading if titles are on, or if it is `needed` to tell the panels apart."""
    if needed or _root_figure(figure).titles:
        figure.suptitle(plain(text, width), x=0.008, ha="left", size=FONT_SIZE + 1, weight="bold")


def set_title(axes: Axes, text: str) -> None:
    """Set a panel's title, or with titles off only its letter, which a caption refers to."""
    axes.set_title(text if _root_figure(axes.figure).titles else text.split()[0])


def add_note(figure: Figure, text: str) -> None:
    """Add the footnote if notes are on, and make the figure taller to hold it."""
    if _root_figure(figure).notes:
        wrapped = plain(text, int(20.5 * figure.get_figwidth()))
        figure.supxlabel(wrapped, x=0.008, ha="left", size=FONT_SIZE - 1, color=GREY)
        figure.set_figheight(figure.get_figheight() + 0.1 * (wrapped.count("\n") + 2))


def _root_figure(part: FigureBase) -> _Figure:
    figure: Any = part
    while not isinstance(figure, _Figure):
        figure = figure.figure
    return figure


def add_legend(figure: FigureBase, entries: dict[str, Look], **placement: Any) -> None:
    handles = [Line2D([], [], **look.line) for look in entries.values()]
    # Names are set afterwards, because matplotlib drops one that starts with an underscore.
    legend = figure.legend(handles, ["-"] * len(handles), handlelength=3, **placement)
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set_text(plain(label, 28))


def legend_height(labels: Iterable[str]) -> float:
    """The height in inches of a legend with one column."""
    return sum(0.05 + 0.115 * len(plain(label, 28).splitlines()) for label in labels)


def label_log_axis(axis: Axis) -> None:
    """Label a logarithmic axis with plain numbers, however few decades it spans.

    Set its limits first.
    """
    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 3) if high > 40 * low else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps if high > 6 * low else (1, 1.5, 2, 3, 5, 7)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def as_png(figure: Figure, dpi: int = 170) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=dpi)
    return image.getvalue()


def save(figure: Figure, stem: Path) -> list[Path]:
    """Write STEM.png and STEM.pdf. The same data gives the same bytes."""
    png, pdf = (stem.with_name(f"{stem.name}.{kind}") for kind in ("png", "pdf"))
    png.write_bytes(as_png(figure))
    with matplotlib.rc_context(_RC):
        figure.savefig(pdf, metadata={"CreationDate": None})
    return [png, pdf]


class NothingToDraw(BadInput):
    """The results lack what this figure is made from."""


def freeze(figure: Figure) -> None:
    """Lay the figure out once, so that labels placed by position stay clear of each other."""
    figure.set_figwidth(max(figure.get_figwidth(), 1.001 * figure.get_figheight() / TALLEST))
    engine = figure.get_layout_engine()
    assert engine is not None
    engine.execute(figure)
    figure.set_layout_engine("none")
