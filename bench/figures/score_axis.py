"""An axis of scores on which a few poor methods do not squeeze the others together."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

_LOWER_PART = 0.22  # of the axis, for the stragglers


def scale_scores(axes: Axes, scores: np.ndarray, spreads: np.ndarray) -> None:
    """Set the y axis. If stragglers would take most of it, their part is compressed and shaded."""
    bottom, top = _padded((scores - spreads).min(), (scores + spreads).max())
    ranked = np.sort(scores)
    # The fewest stragglers, at most a third of all, without which the rest span a third as much.
    for count in range(1, len(scores) // 3 + 1):
        leading = scores >= ranked[count]
        knee, close_top = _padded((scores - spreads)[leading].min(), (scores + spreads).max())
        if close_top - knee < (top - bottom) / 3 and ranked[count - 1] < knee:
            _compress_below(axes, bottom, knee, close_top)
            return
    axes.set_yticks(_ticks(bottom, top, 8))
    axes.set_ylim(bottom, top)


def scale_curves(axes: Axes, drawn: np.ndarray, finals: Sequence[float]) -> None:
    """Set the y axis to hold all that is `drawn`, compressed far below where most curves end."""
    margin = max(0.004, 0.03 * np.ptp(drawn))
    bottom, top = drawn.min() - margin, drawn.max() + margin
    typical = float(np.quantile(finals, 0.25, method="lower"))
    knee = typical - max(0.03, drawn.max() - typical)
    if top - knee < (top - bottom) / 2:
        _compress_below(axes, bottom, knee, drawn.max() + 0.06 * (drawn.max() - knee))
    else:
        axes.set_yticks(_ticks(bottom, top, 8))
        axes.set_ylim(bottom, top)


def _compress_below(axes: Axes, bottom: float, knee: float, top: float) -> None:
    slope = _LOWER_PART / (1 - _LOWER_PART) * (top - knee) / (knee - bottom)

    def bend(values: np.ndarray, factor: float) -> np.ndarray:
        return np.where(values < knee, knee + (values - knee) * factor, values)

    axes.set_yscale("function", functions=(lambda y: bend(y, slope), lambda y: bend(y, 1 / slope)))
    lower = _ticks(bottom, knee - 0.25 * (knee - bottom), 2)
    axes.set_yticks([*lower, *_ticks(knee, top, 7)])
    axes.set_ylim(bottom, top)
    axes.axhspan(bottom, knee, color="#F1F1F1", linewidth=0, zorder=0)
    axes.set_ylabel(f"{axes.get_ylabel()}\n(compressed where shaded)")


def _padded(low: float, high: float) -> tuple[float, float]:
    margin = max(0.004, 0.14 * (high - low))
    return low - margin, high + margin


def _ticks(low: float, high: float, count: int) -> list[float]:
    ticks = MaxNLocator(count, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(low, high)
    return [tick for tick in ticks if max(low, -1e-9) <= tick <= min(high, 1 + 1e-9)]
