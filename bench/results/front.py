"""Pareto fronts: of methods by their whole validation curves, and of one method's settings."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bench.results.groups import Series

_DECIMALS = 12  # means that are equal on paper tie


def best_so_far(history: pd.DataFrame, moments: np.ndarray) -> np.ndarray:
    """A run's best validation score by each moment on its training clock.

    Before its first validation it is taken to rise evenly from 0, once preparation is over.
    Otherwise whichever method happens to be validated first would lead, however poor its score.
    """
    times = history["clock_s"].to_numpy(float)
    scores = np.maximum.accumulate(np.nan_to_num(history["valid_score"].to_numpy(float)))
    prepared = min(np.nan_to_num(history["prepare_s"].iloc[0]), times[0])
    early = np.interp(moments, [prepared, times[0]], [0, scores[0]])
    latest = np.searchsorted(times, moments, side="right") - 1
    return np.where(latest < 0, early, scores[latest])


def validation_moments(histories: Sequence[pd.DataFrame]) -> np.ndarray:
    """When any seed was validated, from the moment at which all have a score."""
    moments = np.unique(np.concatenate([history["clock_s"] for history in histories]))
    return moments[moments >= max(history["clock_s"].iloc[0] for history in histories)]


def curve_front(histories: Mapping[Series, Sequence[pd.DataFrame]]) -> list[Series]:
    """The series whose mean best-so-far score is the highest at one of their own validations."""
    if not histories:
        return []
    own = [validation_moments(seeds) for seeds in histories.values()]
    moments = np.unique(np.concatenate(own))
    curves = np.array(
        [np.mean([best_so_far(h, moments) for h in seeds], axis=0) for seeds in histories.values()]
    ).round(_DECIMALS)
    # A tie goes to the curve that is higher overall, so drawing level with a leader is no lead.
    heights = np.where(curves == curves.max(axis=0), curves.sum(axis=1, keepdims=True), -1)
    leads = heights == heights.max(axis=0)
    return [
        series
        for series, leading, validated in zip(histories, leads, own, strict=True)
        if leading[np.isin(moments, validated)].any()
    ]


def point_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The indices of the (time, score) points that none beats in both, fastest first."""
    front = [
        index
        for index, (time, score) in enumerate(points)
        if not any(t <= time and s >= score and (t, s) != (time, score) for t, s in points)
    ]
    return sorted(front, key=lambda index: points[index])
