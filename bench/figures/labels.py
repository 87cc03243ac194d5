"""Naming the points of a scatter plot so that no name covers another, or a point."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from bench.figures.fonts import add_fallback_fonts
from bench.figures.style import FONT_SIZE

_ANGLES = np.radians(np.arange(0, 360, 15))
_DISTANCES = (5.5, 8, 12, 17, 23, 30, 38, 48, 60, 75, 95)  # points
_MARKER_RADIUS = 4


def label_points(
    axes: Axes, points: Sequence[tuple[float, float]], names: Sequence[str], bold: Sequence[bool]
) -> None:
    """Give each name the nearest free place, with a line to its point if that is not beside it.

    The layout and the limits must be final. A name that fits nowhere is left to the figure's key.
    """
    per_point = axes.figure.dpi / 72
    centres = axes.transData.transform(points) / per_point
    frame = np.array(axes.bbox.extents) / per_point
    taken = np.hstack([centres - _MARKER_RADIUS, centres + _MARKER_RADIUS])
    lines = np.empty((0, 2))
    directions = np.tile(np.c_[np.cos(_ANGLES), np.sin(_ANGLES)], (len(_DISTANCES), 1))
    distances = np.repeat(_DISTANCES, len(_ANGLES))
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2)

    for index in np.argsort(-np.exp(-gaps / 20).sum(axis=1), kind="stable"):  # crowded ones first
        text = axes.annotate(names[index], points[index], (0, 0), textcoords="offset points")
        text.set(size=FONT_SIZE - 1, ha="center", va="center", in_layout=False)
        text.set_fontweight("bold" if bold[index] else "normal")
        text.set_bbox({"facecolor": "white", "linewidth": 0, "alpha": 0.8, "pad": 0.3})
        add_fallback_fonts([text])
        half = np.array(text.get_window_extent().size) / per_point / 2 + (1.5, 0.8)
        anchors = centres[index] + directions * distances[:, None]
        middles = anchors + np.clip(2 * directions, -1, 1) * half
        boxes = np.hstack([middles - half, middles + half])
        free = (boxes[:, :2] >= frame[:2]).all(axis=1) & (boxes[:, 2:] <= frame[2:]).all(axis=1)
        free &= ~_overlaps(boxes, taken).any(axis=1)
        if not free.any():
            text.remove()
            continue

        paths = np.linspace(centres[index] + 5 * directions, anchors, 24, axis=1)
        crossed = _overlaps(_as_boxes(paths), taken).reshape(*paths.shape[:2], -1).any(axis=1)
        covers_line = _overlaps(boxes, _as_boxes(lines)).any(axis=1)
        # A name as close to another point as to its own needs a line too.
        others = np.delete(taken[: len(centres)], index, axis=0)
        unclear = _overlaps(boxes + np.array([-3, -3, 3, 3]), others).sum(axis=1) > 0
        # Crossing a name is worse than crossing a marker, which a cluster makes unavoidable.
        crossings = crossed @ np.where(np.arange(len(taken)) < len(centres), 18, 60)
        cost = distances + crossings + 60 * covers_line + 8 * unclear
        best = np.argmin(np.where(free, cost + 2 * np.abs(directions[:, 1]), np.inf))
        text.set_position(tuple(middles[best] - centres[index]))
        taken = np.vstack([taken, boxes[best]])
        if distances[best] > _DISTANCES[0] or unclear[best]:
            ends = axes.transData.inverted().transform(
                np.array([centres[index], anchors[best]]) * per_point
            )
            axes.plot(*ends.T, color="#777777", linewidth=0.4, zorder=1.8)
            lines = np.vstack([lines, paths[best]])


def _as_boxes(points: np.ndarray) -> np.ndarray:
    return np.tile(points.reshape(-1, 2), 2)


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For boxes given as (left, bottom, right, top), a matrix of which pairs meet."""
    along_axes = (boxes[:, None, :2] < others[:, 2:]) & (boxes[:, None, 2:] > others[:, :2])
    return along_axes[..., 0] & along_axes[..., 1]
