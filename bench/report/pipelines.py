"""The serial pipeline beside the overlapped one: how long a user waits."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.report import bars, style
from bench.report.style import NothingToDraw, freeze
from bench.results import wording
from bench.results.groups import Comparison, Series, compare, format_settings
from bench.results.read import Source, as_results

_PARTS = {
    "prepare_s": bars.PHASES["prepare_s"] | {"label": "Preparation"},
    "wait_s": bars.PHASES["sampling_s"] | {"label": "Waiting for a batch"},
    "compute_s": bars.PHASES["compute_s"],
    "other_s": {"label": "Other", "facecolor": style.GREY},
}
_PIPELINE_SETTINGS = ("pipeline", "workers")


def pipelines(results: Source, *, titles: bool = True, notes: bool = True) -> Figure:
    """Draw the serial and overlapped wall times of each method that ran both ways alike."""
    runs = as_results(results).runs
    timed = runs[runs["wall_s"].notna()]
    both = (
        compare(timed, runs, _PIPELINE_SETTINGS) if (timed["pipeline"] == "overlap").any() else []
    )
    panels = [(each, groups) for each in both if (groups := _groups(each))]
    if not panels:
        raise NothingToDraw("no method ran with both pipeline=serial and pipeline=overlap")
    heights = [1 + 0.15 * sum(len(group) + 0.5 for group in groups) for _, groups in panels]
    with style.new_panels(heights, titles, notes) as (figure, parts):
        for part, (comparison, groups) in zip(parts, panels, strict=True):
            style.add_heading(part, comparison.title, 100, len(panels) > 1)
            _draw(part.subplots(), groups)
        handles = [Patch(**look, **bars.EDGE) for look in _PARTS.values()]
        figure.legend(handles=handles, loc="outside upper right", ncols=len(handles), borderpad=0.1)
        comparisons = [comparison for comparison, _ in panels]
        machines = "; ".join(dict.fromkeys(each.machine for each in comparisons))
        note = "A speed-up is the serial wall time for a step over the overlapped one."
        style.add_note(figure, f"{machines}. {note} {wording.seeds_note(comparisons, 'time')}")
        freeze(figure)
    return figure


def _groups(comparison: Comparison) -> list[list[Series]]:
    """Groups of a serial series followed by the overlapped ones that differ in nothing else."""
    groups: dict[tuple[str, str], list[Series]] = {}
    for series in comparison.finished:
        rest = format_settings(series, sorted(series.settings.keys() - set(_PIPELINE_SETTINGS)))
        groups.setdefault((series.method, rest), []).append(series)
    split = (
        ([s for s in group if not s.is_overlapped], [s for s in group if s.is_overlapped])
        for group in groups.values()
        if group[0].mean("steps")
    )
    return [serial[:1] + overlapped for serial, overlapped in split if serial and overlapped]


def _draw(axes: Axes, groups: list[list[Series]]) -> None:
    places, labels, place = [], [], 0.0
    for group in groups:
        for series in group:
            start = 0.0
            for column, look in _PARTS.items():
                seconds = series.mean(column)
                if column == "other_s" and series.mean("comm_s") > 0:
                    seconds += series.mean("comm_s")
                axes.barh(place, seconds, 0.85, start, **look, **bars.EDGE)
                start += seconds
            text, label = f"{wording.number(start)} s", f"{series.name}, serial"
            if series.is_overlapped:
                text += f", {_per_step(group[0]) / _per_step(series):.2f}×"
                workers = series.settings["workers"]
                label = "overlapped" if workers == "none" else f"overlapped, workers={workers}"
            axes.annotate(text, (start, place), (3, 0), textcoords="offset points", va="center")
            places.append(place)
            labels.append(style.plain(label, 2 * bars.LABEL_WIDTH))
            place += 1
        place += 0.5
    axes.set_yticks(places, labels)
    axes.tick_params(axis="y", length=0)
    axes.set(xlim=(0, 1.15 * axes.get_xlim()[1]), ylim=(place - 0.8, -0.7))
    axes.set_xlabel("Wall time of training (s)")
    axes.grid(axis="x")


def _per_step(series: Series) -> float:
    """The wall time of a step. Speed-ups use it, as a budget makes whole runs equally long."""
    return series.mean("wall_s") / series.mean("steps")
