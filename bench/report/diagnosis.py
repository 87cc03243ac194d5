"""Bias and variance against the cost of a batch, from diagnosis.csv."""

import math
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report import style
from bench.report.looks import Look, method_look
from bench.results.files import restore
from bench.results.groups import short_line

# Relative squared errors under this are float32's rounding.
_ROUNDING = 1e-10
# A column, its title, and the column of its noise floor.
_PANELS = (
    ("output_bias2", "(a) Output: squared bias", "output_floor"),
    ("output_variance", "(b) Output: variance", None),
    ("empty_row_share", "(c) Share of empty rows", None),
    ("gradient_bias2", "(d) Gradient: squared bias", "gradient_floor"),
    ("sampler_variance", "(e) Gradient: sampler's variance", None),
    ("batch_variance", "(f) Gradient: mini-batch variance", None),
)


def publish_diagnosis(path: Path, out: Path) -> list[Path]:
    out.mkdir(parents=True, exist_ok=True)
    return style.save(diagnosis_figure(path), out / "diagnosis")


def diagnosis_figure(path: Path) -> Figure:
    """Draw a panel for each kind of error, with a point for each row and a line for a sweep."""
    text = dict.fromkeys(("dataset", "label", "hardware"), lambda cell: short_line(restore(cell)))
    table = pd.read_csv(path, converters=text | {"method": restore}).sort_values(
        "order", kind="stable"
    )
    rows = table[table["status"] == "ok"].assign(batch_ms=lambda ok: 1000 * ok["batch_s"])
    looks = {row.label: method_look(row.method, row.role) for row in rows.itertuples()}
    with style.new_figure(4.0 + 0.15 * (len(looks) // 5)) as figure:
        grid = figure.add_gridspec(2, height_ratios=[1 + len(looks) // 5 * 0.6, 22])
        legend_row, body = (figure.add_subfigure(grid[row]) for row in range(2))
        for axes, (column, title, floor) in zip(body.subplots(2, 3).flat, _PANELS, strict=True):
            axes.set(title=title, xscale="log", xlabel="Time of a batch (ms)")
            axes.set_xlim(rows["batch_ms"].min() / 1.4, rows["batch_ms"].max() * 1.4)
            _draw(axes, rows, looks, column, floor)
            style.label_log_axis(axes.xaxis)
        style.add_legend(legend_row, looks, loc="center", ncols=5)
        first = rows.iloc[0]
        graph = first["dataset"] + (" (synthetic)" if first["synthetic"] else "")
        style.add_heading(figure, f"{graph}: errors against the full graph, at fixed weights")
        style.add_note(figure, _note(table, first))
    return figure


def _draw(
    axes: Axes, rows: pd.DataFrame, looks: dict[str, Look], column: str, floor: str | None
) -> None:
    rows = rows.assign(value=rows[column], floor=rows[floor] if floor else 0.0)
    for name in ("value", "floor"):
        rows[name] = rows[name].mask(rows[name] < _ROUNDING, 0.0)
    rows["shown"] = rows[["value", "floor"]].max(axis=1).where(rows["value"].notna())
    for (label, _), points in rows.sort_values("batch_ms").groupby(["label", "seed"], sort=False):
        look = looks[label]
        axes.plot("batch_ms", "shown", data=points, **look.stroke)
        axes.plot(points["batch_ms"], points["shown"], linestyle="", clip_on=False, **look.point)
        noisy = points[points["floor"] > 0]
        axes.plot(noisy["batch_ms"], noisy["floor"], "_", color=look.colour, markersize=9)
        for point in noisy[noisy["value"] <= noisy["floor"]].itertuples():
            arrow = {"arrowstyle": "<|-", "color": look.colour, "linewidth": 0.7, "shrinkB": 2}
            place = point.batch_ms, point.floor
            axes.annotate("", place, (0, -15), textcoords="offset points", arrowprops=arrow)

    drawn = pd.concat([rows["shown"], rows["floor"]])
    drawn = drawn[drawn > 0]
    if column == "empty_row_share" or drawn.empty:
        axes.set_ylim(0, 1.15 * drawn.max() if len(drawn) else 1)
    else:
        # Logarithmic, with room at the bottom for what is exactly zero.
        lowest = 10 ** math.floor(math.log10(drawn.min()))
        axes.set_yscale("symlog", linthresh=lowest, linscale=0.6)
        axes.set_ylim(0, 3 * drawn.max())
        axes.set_ylabel("Share of the exact value²")
    axes.grid(True)


def _note(table: pd.DataFrame, first: pd.Series) -> str:
    missing = table[table["status"] != "ok"].drop_duplicates("label")
    return " ".join(
        [
            f"Weights after {first['warm_epochs']} epochs of exact training, no dropout, "
            f"{first['repeats']} epochs of batches. A dash is the noise floor, which has been "
            "subtracted; an arrow marks a bias too small to tell from it, drawn at the floor. "
            f"{first['hardware']}, {first['threads']} thread(s); serial, no prefetch.",
            *(f"{row.label}: {row.status}." for row in missing.itertuples()),
        ]
    )
