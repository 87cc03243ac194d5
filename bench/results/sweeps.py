"""The runs of `--sweep`, arranged as lines along one setting."""

import json
from dataclasses import dataclass

import numpy as np

from bench.results.groups import (
    Comparison,
    Series,
    compare,
    differing_keys,
    format_settings,
    natural_key,
)
from bench.results.read import Results

# These columns divide comparisons, but a sweep of one must make a single line. Each maps to the
# columns and settings that may then differ along the line.
_SWEPT_ACROSS = {
    "split": ("split",),
    "protocol": ("protocol",),
    "pipeline": ("pipeline", "workers"),
}


@dataclass(frozen=True, eq=False)
class Line:
    """Series of one method that differ in `key`, and in settings that follow it."""

    comparison: Comparison
    key: str
    points: list[Series]
    fixed: str  # the settings that tell it from the method's other lines

    @property
    def values(self) -> list[str]:
        return [series.settings.get(self.key, "none") for series in self.points]

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.points[0].name, self.fixed]))


def sweep_lines(results: Results, along: str | None = None) -> list[Line]:
    """Arrange each method's swept runs as lines along the swept setting with the most values.

    With `along`, the lines follow that setting, and sweeps that do not vary it are left out.
    """
    lines = []
    swept = results.runs[results.runs["sweep"] != ""]
    for keys, runs in swept.groupby("sweep"):
        across = _SWEPT_ACROSS.get(str(keys), ())
        for comparison in compare(runs, results.runs, across):
            for method in dict.fromkeys(series.method for series in comparison.series):
                members = [series for series in comparison.series if series.method == method]
                if along is None or along in members[0].swept:
                    lines += _lines(comparison, members, along)
    return lines


def detail(series: Series, name: str, axes: int = 0) -> np.ndarray:
    """The value that each seed reported under `name` in `details`, stacked; empty if none did.

    A value is a number, or an array with `axes` dimensions. Anything else counts as not reported,
    as a user's method may mean something else by the name.
    """
    details = (json.loads(text or "{}") for text in series.ok["details"])
    reported = [each[name] for each in details if each.get(name) is not None]
    try:
        values = np.array(reported, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return np.empty(0)
    return values if values.ndim == axes + 1 and values.size else np.empty(0)


def _lines(comparison: Comparison, members: list[Series], along: str | None) -> list[Line]:
    """Split one method's swept series into lines, each with all other settings fixed."""
    swept = members[0].swept
    key = along or max(swept, key=lambda name: len({s.settings.get(name) for s in members}))
    shared = differing_keys(
        [s.shared_settings | s.libraries | {"code": s.settings["code"]} for s in members]
    )
    shared = [name for name in shared if name not in _SWEPT_ACROSS.get(key, ())]
    fixed = [name for name in dict.fromkeys([*swept, *shared]) if name != key]
    # What still differs at one point of the sweep does not follow it, but was set by the user.
    for twins in _grouped(members, [key, *fixed]):
        fixed += [name for name in differing_keys([s.settings for s in twins]) if name not in fixed]
    return [
        Line(
            comparison,
            key,
            sorted(points, key=lambda series: natural_key(series.settings.get(key, ""))),
            format_settings(points[0], fixed),
        )
        for points in _grouped(members, fixed)
    ]


def _grouped(members: list[Series], keys: list[str]) -> list[list[Series]]:
    groups: dict[str, list[Series]] = {}
    for series in members:
        groups.setdefault(format_settings(series, keys), []).append(series)
    return list(groups.values())
