"""A method's colour and marker. They follow from its name alone, whoever else is in the figure."""

import colorsys
import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from matplotlib.colors import to_hex

from bench.errors import unknown
from bench.results.groups import Series

NO_HIGHLIGHT = "none"
HIGHLIGHT_COLOUR = "#FFF2B3"  # behind the highlighted method's name

# Stars of three to eight points, which no built-in method has.
_OTHER_MARKERS = ("d", (3, 1, 0), (4, 1, 0), (4, 1, 45), (6, 1, 0), (8, 1, 0))
_DASHES = ((), (4, 1.5), (5, 1, 1, 1), (2, 1))
_DOTS = (1, 1.2)
_FILLS = ("full", "left", "right", "bottom", "top")


@dataclass(frozen=True)
class Look:
    colour: str
    marker: Any
    dashes: tuple[float, ...] = ()
    hollow: bool = False
    fill: str = "full"
    highlighted: bool = False

    @property
    def size(self) -> float:
        """In points. A star needs more than a disc to look as large."""
        is_star = self.marker == "*" or isinstance(self.marker, tuple)
        return (7 if is_star else 5) * (1.4 if self.highlighted else 1)

    @property
    def point(self) -> dict[str, Any]:
        """Keywords for `plot` and `errorbar`."""
        return {
            "color": self.colour,
            "marker": self.marker,
            "markersize": self.size,
            "fillstyle": self.fill,
            "markerfacecolor": "white" if self.hollow else self.colour,
            "markerfacecoloralt": self.colour if self.hollow else "white",
            "markeredgecolor": self.colour if self.hollow else "#222222",
            "markeredgewidth": 0.9 if self.hollow else 0.3,
            "zorder": 4 if self.highlighted else 3,
        }

    @property
    def line(self) -> dict[str, Any]:
        """Keywords for a line with markers."""
        return self.point | self.stroke

    @property
    def stroke(self) -> dict[str, Any]:
        """Keywords for a line without."""
        return {
            "color": self.colour,
            "linestyle": (0, self.dashes) if self.dashes else "-",
            "linewidth": 1.8 if self.highlighted else 1.1,
        }


def method_look(method: str, role: str, highlight: str | None = None) -> Look:
    """A method's look. A control is hollow and dotted.

    The method named by `highlight` is highlighted, or by default any proposed method.
    """
    look = _built_in().get(method) or _from_name(method)
    if role == "control":
        look = replace(look, dashes=_DOTS, hollow=True)
    highlighted = role == "proposed" if highlight is None else method == highlight
    return replace(look, highlighted=highlighted)


def series_looks(members: Iterable[Series], highlight: str | None) -> dict[Series, Look]:
    """A look for each series. Those of one method differ only in their fill and dashes."""
    looks: dict[Series, Look] = {}
    counts: Counter[str] = Counter()
    for series in members:
        look, index = method_look(series.method, series.role, highlight), counts[series.method]
        counts[series.method] += 1
        dashes = list(dict.fromkeys((look.dashes, *_DASHES)))[index % len(_DASHES)]
        looks[series] = replace(look, dashes=dashes, fill=_FILLS[index % len(_FILLS)])
    return looks


def check_highlight(highlight: str | None, methods: Iterable[str]) -> None:
    choices = [*dict.fromkeys(methods), NO_HIGHLIGHT]
    if highlight is not None and highlight not in choices:
        raise unknown("method to highlight", highlight, choices)


@cache
def _built_in() -> dict[str, Look]:
    listed = yaml.safe_load((files("bench.methods") / "looks.yaml").read_bytes())
    return {
        name: Look(look["colour"], look["marker"], tuple(look.get("dashes", ())))
        for name, look in listed.items()
    }


def _from_name(method: str) -> Look:
    """A look from a hash of the name, for a method that looks.yaml does not list."""
    hue, shade, marker, dashes = hashlib.sha256(method.encode(errors="replace")).digest()[:4]
    colour = to_hex(colorsys.hls_to_rgb(hue / 256, 0.3 + 0.15 * shade / 256, 0.8))
    marker, dashes = marker % len(_OTHER_MARKERS), dashes % len(_DASHES)
    return Look(colour, _OTHER_MARKERS[marker], _DASHES[dashes])
