"""Naming the points of a scatter plot so that no name covers another, a point or an error bar."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from bench.report.fonts import add_fallback_fonts
from bench.report.looks import HIGHLIGHT_COLOUR
from bench.report.scatter import Point
from bench.report.style import FONT_SIZE, plain

_ANGLES = np.radians(np.arange(0, 360, 10))
_DISTANCES = (6.5, 9, 12, 17, 23, 30, 38, 48, 60, 75, 95, 120)  # points
_NAME_WIDTH = 26  # characters
_ATTEMPTS = 8
# Costs are in points of distance.
_SMALL_LOSS = 8  # the search ends once no name costs this much more than its best place
_NO_PLACE = 1e4  # the cost of covering another name


class _Places(NamedTuple):
    """The candidate places for one name, in points. None covers a marker or an error bar."""

    boxes: np.ndarray
    paths: np.ndarray  # of the line from the point to each box
    costs: np.ndarray
    needs_line: np.ndarray


def label_points(axes: Axes, points: Sequence[Point]) -> None:
    """Give each name a free place near its point, with a line to it if it is not beside it.

    The layout and the limits must be final. A name that fits nowhere is left to the figure's key.
    """
    per_point = axes.figure.dpi / 72
    centres = axes.transData.transform([(point.time, point.score) for point in points]) / per_point
    radii = np.array([[point.look.size / 2 + 1] for point in points])
    markers = np.hstack([centres - radii, centres + radii])
    strokes = _strokes(axes, points) / per_point + (-0.5, -0.5, 0.5, 0.5)
    frame = np.array(axes.bbox.extents) / per_point
    texts = {index: _add_name(axes, point) for index, point in enumerate(points) if point.name}
    sizes = {index: np.array(text.get_window_extent().size) for index, text in texts.items()}
    places = {
        index: _places(index, sizes[index] / per_point, markers, strokes, frame) for index in texts
    }
    chosen = _choose(places)
    for index, text in texts.items():
        if index not in chosen:
            text.remove()
            continue
        box, path, _, needs_line = (values[chosen[index]] for values in places[index])
        text.set_position(tuple((box[:2] + box[2:]) / 2 - centres[index]))
        if needs_line:
            ends = np.array([centres[index], path[-1]]) * per_point
            x, y = axes.transData.inverted().transform(ends).T
            axes.plot(x, y, color="#333333", linewidth=0.35, zorder=1.95)


def _add_name(axes: Axes, point: Point) -> Text:
    name, place = plain(point.name, _NAME_WIDTH), (point.time, point.score)
    text = axes.annotate(name, place, (0, 0), textcoords="offset points")
    text.set(size=FONT_SIZE - 1, ha="center", va="center", in_layout=False)
    text.set_fontweight("bold" if point.bold else "normal")
    behind = HIGHLIGHT_COLOUR if point.look.highlighted else "white"
    text.set_bbox({"facecolor": behind, "linewidth": 0, "alpha": 0.8, "pad": 0.3})
    add_fallback_fonts([text])
    return text


def _places(
    index: int, size: np.ndarray, markers: np.ndarray, strokes: np.ndarray, frame: np.ndarray
) -> _Places:
    """The free places for the name of point `index`. A far or ambiguous one costs more."""
    centre, half = (markers[index, :2] + markers[index, 2:]) / 2, size / 2 + (1.5, 0.8)
    directions = np.tile(np.c_[np.cos(_ANGLES), np.sin(_ANGLES)], (len(_DISTANCES), 1))
    distances = np.repeat(_DISTANCES, len(_ANGLES))
    anchors = centre + directions * distances[:, None]
    middles = anchors + np.clip(2 * directions, -1, 1) * half
    boxes = np.hstack([middles - half, middles + half])
    free = (boxes[:, :2] >= frame[:2]).all(axis=1) & (boxes[:, 2:] <= frame[2:]).all(axis=1)
    free &= ~_overlaps(boxes, np.vstack([markers, strokes])).any(axis=1)
    boxes, directions, distances = boxes[free], directions[free], distances[free]

    others = np.delete(markers, index, axis=0)
    gaps = np.linalg.norm(anchors[free, None] - (others[:, :2] + others[:, 2:]) / 2, axis=2)
    nearer_another = (gaps < distances[:, None]).any(axis=1)
    paths = np.linspace(centre + 5 * directions, anchors[free], 24, axis=1)
    # A name as close to another point as to its own needs a line too.
    unclear = _overlaps(boxes + np.array([-10, -6, 10, 6]), others).any(axis=1)
    # A line along the point's own error bar would pass for more of it.
    along_bar = np.abs(directions).max(axis=1) > 0.99
    needs_line = unclear | (distances > _DISTANCES[0])
    costs = distances + 18 * _crossings(paths, others) + 12 * (along_bar & needs_line)
    costs += 8 * unclear + 20 * nearer_another
    return _Places(boxes, paths, costs, needs_line)


def _choose(places: dict[int, _Places]) -> dict[int, int]:
    """Choose a place for each name that fits, as an index into its candidates.

    Names choose in turn, those with the fewest places first. Each further attempt lets the
    worst-placed name go first, and the best attempt wins.
    """
    order = sorted(places, key=lambda index: len(places[index].boxes))
    order = [index for index in order if len(places[index].boxes)]
    attempts = []
    for _ in range(_ATTEMPTS if order else 0):
        chosen, losses = _choose_in_order(places, order)
        attempts.append((sum(losses.values()), chosen))
        worst = max(order, key=losses.__getitem__)
        if losses[worst] < _SMALL_LOSS:
            break
        order.sort(key=lambda index: index != worst)
    return min(attempts, key=lambda attempt: attempt[0], default=(0, {}))[1]


def _choose_in_order(
    places: dict[int, _Places], order: list[int]
) -> tuple[dict[int, int], dict[int, float]]:
    """Give each name in turn its cheapest place that is still free.

    Returns the places, and how much more each costs than the name's best place alone.
    """
    names, lines = np.empty((0, 4)), np.empty((0, 4))
    chosen, losses = {}, {}
    for index in order:
        boxes, paths, alone, needs_line = places[index]
        costs = alone + 60 * (_crossings(paths, names) + _overlaps(boxes, lines).any(axis=1))
        costs[_overlaps(boxes, names).any(axis=1)] = _NO_PLACE
        best = int(np.argmin(costs))
        losses[index] = costs[best] - alone.min()
        if costs[best] < _NO_PLACE:
            chosen[index], names = best, np.vstack([names, boxes[best]])
            if needs_line[best]:
                lines = np.vstack([lines, _as_boxes(paths[best])])
    return chosen, losses


def _crossings(paths: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """How many of the boxes each path goes through."""
    met = _overlaps(_as_boxes(paths), boxes).reshape(*paths.shape[:2], len(boxes))
    return met.any(axis=1).sum(axis=1)


def _strokes(axes: Axes, points: Sequence[Point]) -> np.ndarray:
    """The error bars and the steps of the frontiers, as boxes in pixels."""
    corners = [((p.ends[0], p.score), (p.ends[1], p.score)) for p in points]
    corners += [((p.time, p.score - p.spread), (p.time, p.score + p.spread)) for p in points]
    for line in axes.lines:
        if line.get_drawstyle() == "steps-post":
            corners += pairwise(np.asarray(line.get_path().vertices))
    return axes.transData.transform(np.reshape(corners, (-1, 2))).reshape(-1, 4)


def _as_boxes(points: np.ndarray) -> np.ndarray:
    """Points as boxes of no size."""
    return np.tile(points.reshape(-1, 2), 2)


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For boxes given as (left, bottom, right, top), a matrix of which pairs meet."""
    along_axes = (boxes[:, None, :2] < others[:, 2:]) & (boxes[:, None, 2:] > others[:, :2])
    return along_axes[..., 0] & along_axes[..., 1]
