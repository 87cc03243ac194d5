"""Stacked bars of where the training time goes."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from bench.figures.looks import HIGHLIGHT_COLOUR, Look
from bench.figures.style import ALERT, FONT_SIZE, GREY, plain
from bench.results import wording
from bench.results.groups import Series

_SAMPLING = "#E69F00"
PHASES: dict[str, dict[str, Any]] = {
    "prepare_s": {"label": "Sampling: preparation", "facecolor": _SAMPLING, "hatch": "//////"},
    "sampling_s": {"label": "Sampling", "facecolor": _SAMPLING},
    "mem2gpu_s": {"label": "Mem2GPU", "facecolor": "#8FD0F5"},
    "compute_s": {"label": "Computation", "facecolor": "#1A6FA8"},
}
ROW_HEIGHT = 0.175  # inches
LABEL_WIDTH = 26  # characters
EDGE: dict[str, Any] = {"edgecolor": "white", "linewidth": 0}
_WALL: dict[str, Any] = {"marker": "d", "ms": 4, "mfc": "white", "mec": "black", "ls": "none"}
_FEWEST_ROWS = 4  # fewer bars do not grow thicker to fill the panel


def add_phase_legend(figure: Figure) -> None:
    handles = [Patch(**style, **EDGE) for style in PHASES.values()]
    figure.legend(handles=handles, loc="outside upper right", ncols=len(handles), borderpad=0.1)


def bars_height(members: Sequence[Series]) -> float:
    lines = max(_label(series).count("\n") + 1 for series in members)
    return max(len(members), _FEWEST_ROWS) * max(ROW_HEIGHT, 0.125 * lines)


def cut_note(groups: Sequence[Sequence[Series]]) -> str:
    any_cut = any(s.mean("total_s") > longest_whole(group) for group in groups for s in group)
    note = " A broken bar is too long for its axis and keeps its proportions." * any_cut
    overlapped = any(series.is_overlapped for group in groups for series in group)
    return note + " A diamond marks the wall time." * overlapped


def longest_whole(members: Sequence[Series], cut_above: float = 6) -> float:
    """The longest bar drawn to scale. One over `cut_above` medians would flatten the others."""
    finished = [series for series in members if series.finished]
    samplers = [series for series in finished if series.role != "control"] or finished
    if not finished:
        return 1.0
    typical = statistics.median_low(series.mean("total_s") for series in samplers)
    totals = (series.mean("total_s") for series in finished)
    return max(total for total in totals if total <= cut_above * typical) or 1.0


def draw_stacks(axes: Axes, members: Sequence[Series], whole: float, upright: bool) -> list[float]:
    """A bar for each series at 0, 1, 2, ..., cut if longer than `whole`. Returns their ends."""
    totals = np.array([series.mean("total_s") for series in members])
    spreads = np.array([series.std("total_s") for series in members])
    cut, places = totals > whole, np.arange(len(members))
    lengths = np.where(cut, 1.2 * whole, totals)
    scale = np.divide(lengths, totals, out=np.ones(len(members)), where=cut)
    drawn, start = ~np.isnan(totals), np.zeros(len(members))
    for column, style in PHASES.items():
        sizes = scale * [series.mean(column) for series in members]
        bar = axes.bar if upright else axes.barh
        bar(places[drawn], sizes[drawn], 0.68, start[drawn], **style, **EDGE)
        start = start + sizes

    shown = ~cut & ~np.isnan(spreads)
    order = slice(None, None, 1 if upright else -1)
    if shown.any():
        whiskers: Any = {"yerr" if upright else "xerr": spreads[shown], "capthick": 0.6}
        x, y = (places[shown], totals[shown])[order]
        axes.errorbar(x, y, fmt="none", ecolor="black", elinewidth=0.6, capsize=1.5, **whiskers)
    walls = scale * [s.mean("wall_s") if s.is_overlapped else np.nan for s in members]
    if not np.isnan(walls).all():
        axes.plot(*(places, walls)[order], **_WALL)
    for place in places[cut]:
        x, y = ([place - 0.4, place + 0.4], [1.08 * whole, 1.11 * whole])[order]
        axes.plot(x, y, color="white", linewidth=2.2, solid_capstyle="butt")
    return list(np.nan_to_num(np.fmax(lengths + np.where(shown, spreads, 0), walls)))


def draw_breakdown(axes: Axes, key: dict[Series, Look], markers: bool = False) -> None:
    """A row for each series, with its total and sampling share."""
    members = list(key)
    whole = longest_whole(members)
    ends = draw_stacks(axes, members, whole, upright=False)
    axes.set(xlim=(0, 1.02 * max(*ends, whole)), ylim=(max(len(members), _FEWEST_ROWS) - 0.4, -0.6))
    overlapped = any(series.is_overlapped for series in members)
    axes.set_xlabel("Busy time (s)" if overlapped else "Total training time (s)")
    axes.locator_params(axis="x", nbins=4)
    axes.set_yticks(range(len(members)), [_label(series) for series in members])
    axes.tick_params(axis="y", length=0, pad=13 if markers else 3)
    axes.grid(axis="x")
    if not any(series.finished for series in members):
        axes.set_xticks([])

    beside = axes.get_yaxis_transform()
    small: dict[str, Any] = {"textcoords": "offset points", "size": FONT_SIZE - 0.5}
    for offset, heading in (
        (28, f"{'Wall' if overlapped else 'Total'}\n(s)"),
        (62, "Sampling\nshare"),
    ):
        where: Any = {"xycoords": "axes fraction", "ha": "right", "va": "bottom"}
        axes.annotate(heading, (1, 1), (offset, 0), color=GREY, **where, **small)
    for row, series in enumerate(members):
        where = {"xycoords": beside, "va": "center"}
        if key[series].highlighted:
            behind = {"facecolor": HIGHLIGHT_COLOUR, "linewidth": 0, "pad": 1}
            axes.get_yticklabels()[row].set_bbox(behind)
        if not series.finished:
            axes.annotate(series.failures, (0, row), (3, 0), color=ALERT, **where, **small)
            continue
        total, share = wording.number(series.mean(series.clock)), series.sampling_share
        for offset, text in ((28, total), (62, wording.percent(share))):
            axes.annotate(text, (1, row), (offset, 0), ha="right", **where, **small)
        if markers:
            shifted = beside + ScaledTranslation(-0.1, 0, axes.figure.dpi_scale_trans)
            axes.plot(0, row, transform=shifted, clip_on=False, **key[series].point)


def _label(series: Series) -> str:
    return plain(wording.with_failures(series.label, series), LABEL_WIDTH)
