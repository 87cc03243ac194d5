"""The tables of a comparison: Table 1, its scores and costs, and its times to the target."""

import math
from collections.abc import Callable, Iterator, Sequence

from bench.report.table import Cell, Table
from bench.results import wording
from bench.results.groups import Comparison, Series, in_order
from bench.results.ranking import Ranking
from bench.results.schema import PHASE_COLUMNS
from bench.results.statistics import Interval, score_interval
from bench.results.warnings import FEW_SEEDS, MARK, MIN_SEEDS

_MOST_NAMED = 16
_CLOSE = "† cannot be told from it (t-test paired by seed, Holm-corrected, at 95%)."
_SCORE_MARKS = f"The best on validation is bold; {_CLOSE}"
ALL_MARKS = f"The fastest and the best on validation are bold; {_CLOSE.replace(' it ', ' them ')}"


def plain_score_cell(series: Series, mark: str = "") -> Cell:
    text = wording.with_failures(wording.score(series) + mark, series)
    return Cell(text, series.mean("test_score") if series.finished else None)


def score_cell(series: Series, ranking: Ranking, suffix: str = "") -> Cell:
    cell = plain_score_cell(series, "†" * (series in ranking.by_score.close))
    return Cell(cell.text + suffix, cell.value, series is ranking.by_score.winner)


def time_cell(series: Series, ranking: Ranking, miss: str = "not reached") -> Cell:
    if not series.finished or series not in ranking.times:
        return Cell(wording.NOT_MEASURED)
    if math.isinf(median := ranking.times[series].median):
        return Cell(miss)
    text = wording.number(median) + "†" * (series in ranking.by_time.close)
    return Cell(text, median, series is ranking.by_time.winner)


def method_cell(series: Series, ranking: Ranking) -> Cell:
    return Cell(wording.with_role(series) + ranking.mark(series))


def target_note(ranking: Ranking) -> str:
    if ranking.target is None:
        return ""
    goal = f"a validation {ranking.comparison.metric} of {ranking.target.score:.3f}"
    return f"The target is {goal} ({ranking.target.origin})."


def warning_notes(rankings: Sequence[Ranking]) -> list[str]:
    """A sentence for each doubt, which names its comparison if there are several."""
    return [
        f"{each.comparison.title}: {line}" if len(rankings) > 1 else line
        for each in rankings
        for line in _doubts(each)
    ]


def mark_notes(rankings: Sequence[Ranking]) -> list[str]:
    """For a figure: the doubts of one comparison, or what the mark stands for in several."""
    if len(rankings) == 1:
        return warning_notes(rankings)
    pairs = ((each, series) for each in rankings for series in each.comparison.finished)
    found = {w: 1 for each, s in pairs for m in ("time", "score") for w in each.doubts(s, m)}
    return [f"{MARK} Left out of a ranking: {', or '.join(found)}."] if found else []


def _doubts(ranking: Ranking) -> Iterator[str]:
    finished = ranking.comparison.finished

    def names(members: list[Series]) -> str:
        return "all methods" if 1 < len(members) == len(finished) else some(members)

    groups: dict[tuple[str, str], list[Series]] = {}
    for series in finished:
        barred = {measure: ranking.doubts(series, measure) for measure in ("time", "score")}
        for warning in ranking.warnings[series]:
            out_of = " or ".join(measure for measure in barred if warning in barred[measure])
            groups.setdefault((warning, out_of), []).append(series)
    for (warning, out_of), members in groups.items():
        mark = f"{MARK} Not ranked by {out_of}. " if out_of else ""
        reason = f"{warning} (it takes {MIN_SEEDS})" if warning == FEW_SEEDS else warning
        yield f"{mark}{reason.capitalize()}: {names(members)}."
    rivals = [series for series in finished if series.role != "control"]
    if 0 < len(untuned := [series for series in rivals if not series.is_tuned]) < len(rivals):
        yield f"Tuning is unequal, as these had none: {some(untuned)}."
    short = [
        series for series in finished if len(ranking.results.histories(series.ok)) < len(series.ok)
    ]
    if short and len(ranking.results.epochs):
        yield f"epochs.csv lacks some of the validations of {names(short)}."


def some(members: Sequence[Series]) -> str:
    """Their labels, as far as a sentence can hold them."""
    more = f" and {len(members) - _MOST_NAMED} more" if len(members) > _MOST_NAMED else ""
    return ", ".join(series.label for series in members[:_MOST_NAMED]) + more


def table1(rankings: list[Ranking]) -> Table:
    by_label: dict[str, dict[Ranking, Series]] = {}
    pairs = [(series, ranking) for ranking in rankings for series in ranking.comparison.series]
    for series, ranking in sorted(pairs, key=lambda pair: in_order(pair[0])):
        by_label.setdefault(series.label, {})[ranking] = series
    rows = []
    for found in by_label.values():
        sources = sorted({series.source for series in found.values()})
        cells = {
            each: score_cell(s, each, each.mark(s) + f" ({s.source})" * (len(sources) > 1))
            for each, s in found.items()
        }
        scores = [cells.get(ranking, Cell(wording.NOT_MEASURED)) for ranking in rankings]
        name = wording.with_role(next(iter(found.values())))
        rows.append([Cell(name), Cell(", ".join(sources)), *scores])
    comparisons = [ranking.comparison for ranking in rankings]
    header = ["Method", "Settings", *(f"{each.title}, {each.metric}" for each in comparisons)]
    note = f"{wording.seeds_note(comparisons)} {_SCORE_MARKS} {wording.machine_note(comparisons)}"
    return Table("Test score at the best validation", header, rows, note, warning_notes(rankings))


def summary_table(ranking: Ranking) -> Table:
    """Narrow enough for a terminal of 80 columns. Without a target it has the time to best."""
    comparison, memory = ranking.comparison, ranking.comparison.memory
    rows = [
        [
            Cell(series.label + ranking.mark(series)),
            Cell(series.source),
            time_cell(series, ranking, "missed")
            if ranking.target
            else _mean_cell(series, "time_to_best_s"),
            score_cell(series, ranking),
            _mean_cell(series, series.clock),
            _share_cell(series),
            _mean_cell(series, memory.column),
        ]
        for series in comparison.series
    ]
    header = ["Method", "Settings", f"To\n{'target' if ranking.target else 'best'}\n(s)"]
    header += [f"Test {comparison.metric}", f"{_clock_name(comparison)}\n(s)", "Sampling\nshare"]
    header.append(f"{'Train' if memory.evaluation else 'Peak'}\n{memory.name}\n(MB)")
    return Table(comparison.title, header, rows, _cost_note(ranking), warning_notes([ranking]))


def _clock_name(comparison: Comparison) -> str:
    return "Wall" if comparison.series[0].is_overlapped else "Total"


def cost_table(ranking: Ranking) -> Table:
    comparison, memory = ranking.comparison, ranking.comparison.memory
    times = {"time_to_best_s": "To best (s)"}
    times[comparison.series[0].clock] = f"{_clock_name(comparison)} (s)"
    peaks = {memory.column: f"{'Training' if memory.evaluation else 'Peak'} {memory.name} (MB)"}
    if memory.evaluation:
        peaks[memory.evaluation] = f"Evaluation {memory.name} (MB)"
    rows = [
        [
            method_cell(series, ranking),
            Cell(series.source),
            time_cell(series, ranking),
            score_cell(series, ranking),
            *(_mean_cell(series, column) for column in times | peaks),
        ]
        for series in comparison.series
    ]
    header = ["Method", "Settings", "To target (s)", f"Test {comparison.metric}", *times.values()]
    header += peaks.values()
    return Table(comparison.title, header, rows, _cost_note(ranking), warning_notes([ranking]))


def phase_table(comparison: Comparison) -> Table:
    rows = [
        [
            Cell(wording.with_role(series)),
            *(_mean_cell(series, column) for column in PHASE_COLUMNS),
            _share_cell(series),
        ]
        for series in comparison.series
    ]
    header = ["Method", "Preparation (s)", "Sampling (s)", "Mem2GPU (s)", "Computation (s)"]
    title = f"{comparison.title}: total time by phase"
    return Table(title, [*header, "Sampling share"], rows, wording.timing_note([comparison]))


def _cost_note(ranking: Ranking) -> str:
    parts = [wording.seeds_note([ranking.comparison])]
    if ranking.target:
        parts += [target_note(ranking), "The time to it is the median."]
    if ranking.by_score.winner:
        parts.append(ALL_MARKS if ranking.by_time.winner else _SCORE_MARKS)
    return " ".join([*parts, wording.machine_note([ranking.comparison])])


def _mean_cell(series: Series, column: str) -> Cell:
    value = series.mean(column)
    return Cell(wording.number(value), None if math.isnan(value) else value)


def _share_cell(series: Series) -> Cell:
    share = series.sampling_share
    return Cell(wording.percent(share), None if math.isnan(share) else share)


def timed(rankings: list[Ranking]) -> list[Ranking]:
    """Those that have a target, and a finished series whose times to it are known."""
    return [each for each in rankings if any(series.finished for series in each.times)]


def target_table(ranking: Ranking) -> Table:
    comparison, rows = ranking.comparison, []
    for series in comparison.series:
        times = ranking.times.get(series)
        reached = Cell(wording.NOT_MEASURED)
        if times:
            reached = Cell(f"{times.reached} of {len(times.total)}", times.reached)
        valid = series.mean("valid_score") if series.finished else None
        rows.append(
            [
                method_cell(series, ranking),
                Cell(series.source),
                time_cell(series, ranking) if series.finished else Cell(series.failures),
                _interval_cell(times.interval if times and times.reached else None, wording.number),
                reached,
                Cell(wording.NOT_MEASURED if valid is None else f"{valid:.3f}", valid),
                score_cell(series, ranking),
                _interval_cell(score_interval(series.ok["test_score"]), "{:.3f}".format),
            ]
        )
    header = ["Method", "Settings", "Median time (s)", "95% interval (s)", "Seeds that reach it"]
    header += [f"Validation {comparison.metric}", f"Test {comparison.metric}", "95% interval"]
    note = (
        f"{target_note(ranking)} Training time, preparation included. A seed that misses the "
        f"target or fails counts as infinite. A time is that of the first validation at the "
        f"target, and its interval reaches back to the one before. "
        f"{ALL_MARKS} {wording.machine_note([comparison])}"
    )
    assert ranking.target is not None
    goal = f"a validation {comparison.metric} of {ranking.target.score:.3f}"
    title = f"{comparison.title}: time to {goal}"
    return Table(title, header, rows, note, warning_notes([ranking]))


def _interval_cell(interval: Interval | None, formatter: Callable[[float], str]) -> Cell:
    if interval is None:
        return Cell(wording.NOT_MEASURED)
    return Cell(" to ".join(map(formatter, interval)), interval[0])
