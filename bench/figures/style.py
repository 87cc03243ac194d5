"""The one look of all figures: sizes, palette, markers, and users' text kept as text."""

import io
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from bench.figures.fonts import add_fallback_fonts, without_font_warnings

WIDTH = 7.2  # inches: the text block of a two-column page
FONT_SIZE = 7
GREY = "#555555"
ALERT = "#A02020"

# Paul Tol's muted scheme, which is colour-blind safe. No palette is with more colours, so a
# marker and a dash pattern go with each, and the three cycles have different lengths.
_COLOURS = (
    *("#332288", "#88CCEE", "#117733", "#DDCC77", "#AA4499"),
    *("#44AA99", "#882255", "#999933", "#CC6677"),
)
_MARKERS = "os^vDP<>Xph"
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1, 1, 1)), (0, (2, 1)))
_DOTS = (0, (1, 1.2))
_PROPOSED = "#EE5500"
_CONTROLS = ("#000000", "#666666", "#999999")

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
    "text.parse_math": True,  # which is what turns the escapes of `plain` back into dollars
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
}


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    dashes: Any = "-"
    hollow: bool = False

    @property
    def point(self) -> dict[str, Any]:
        """Keywords for `plot` and `errorbar`."""
        return {
            "color": self.colour,
            "marker": self.marker,
            "markersize": 9 if self.marker == "*" else 5,
            "markerfacecolor": "white" if self.hollow else self.colour,
            "markeredgecolor": self.colour if self.hollow else "#222222",
            "markeredgewidth": 0.9 if self.hollow else 0.3,
        }


def looks(methods: Iterable[tuple[str, str]]) -> dict[str, Look]:
    """A look for each (label, role): a star if proposed, hollow and grey if a control."""
    found: dict[str, Look] = {}
    counts: Counter[str] = Counter()
    for label, role in dict(methods).items():
        kind = role if role in ("proposed", "control") else "other"
        index, dashes = counts[kind], _cycle(_DASHES, counts[kind])
        counts[kind] += 1
        if kind == "proposed":
            found[label] = Look(_cycle((_PROPOSED, *_COLOURS), index), "*", dashes)
        elif kind == "control":
            found[label] = Look(_cycle(_CONTROLS, index), _cycle(_MARKERS, index), _DOTS, True)
        else:
            found[label] = Look(_cycle(_COLOURS, index), _cycle(_MARKERS, index), dashes)
    return found


def _cycle(choices: Sequence[Any], index: int) -> Any:
    return choices[index % len(choices)]


def plain(text: str, width: int | None = None) -> str:
    """Text that matplotlib will not read as mathematics, wrapped to `width` characters."""
    lines = textwrap.wrap(text, width, break_on_hyphens=False) if width else [text]
    return "\n".join(lines).replace("$", r"\$")


class _Figure(Figure):
    def draw(self, renderer: RendererBase) -> None:
        """Ticks are chosen when drawn, and must be those that the layout made room for."""
        with matplotlib.rc_context(_RC), without_font_warnings():
            add_fallback_fonts(self.findobj(Text))
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """Notebooks show it without pyplot, whose global state and backend we leave alone."""
        return as_png(self, dpi=130)


@contextmanager
def new_figure(height: float, width: float = WIDTH) -> Iterator[Figure]:
    """A figure in this style. Draw inside the block."""
    with matplotlib.rc_context(_RC), without_font_warnings():
        figure = _Figure(figsize=(width, height), layout="constrained")
        FigureCanvasAgg(figure)
        yield figure


def add_heading(figure: FigureBase, text: str, width: int = 100) -> None:
    figure.suptitle(plain(text, width), x=0.008, ha="left", size=FONT_SIZE + 1, weight="bold")


def add_note(figure: Figure, text: str) -> None:
    wrapped = plain(text, int(20.5 * figure.get_figwidth()))
    figure.supxlabel(wrapped, x=0.008, ha="left", size=FONT_SIZE - 1, color=GREY)


def add_legend(figure: FigureBase, entries: dict[str, Look], **placement: Any) -> None:
    handles = [Line2D([], [], linestyle=look.dashes, **look.point) for look in entries.values()]
    # Names are set afterwards, because matplotlib drops one that starts with an underscore.
    legend = figure.legend(handles, ["-"] * len(handles), handlelength=3, **placement)
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set_text(plain(label, 28))


def legend_height(labels: Iterable[str]) -> float:
    """In inches, for one column."""
    return sum(0.05 + 0.115 * len(plain(label, 28).splitlines()) for label in labels)


def label_log_axis(axis: Axis) -> None:
    """Plain numbers on a logarithmic axis, however few decades it spans. Set its limits first."""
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
