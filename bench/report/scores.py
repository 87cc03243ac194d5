"""The tables of a comparison: Table 1, its scores and costs, and its times to the target."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from bench.report.table import Cell, Table
from bench.results import wording
from bench.results.groups import Comparison, Series, display_order
from bench.results.ranking import Ranking
from bench.results.schema import PHASE_COLUMNS
from bench.results.statistics import Interval, score_interval
from bench.results.warnings import FEW_SEEDS, IMPROVING, MARK, MIN_SEEDS

_MOST_NAMED = 16
_CLOSE = "† cannot be told from it (t-test paired by seed, Holm-corrected, at 95%)."
_SCORE_MARKS = f"The best on validation is bold; {_CLOSE}"
_ALL_MARKS = f"The fastest and the best on validation are bold; {_CLOSE.replace(' it ', ' them ')}"


def plain_score_cell(series: Series, mark: str = "") -> Cell:
    text = wording.with_failures(wording.score(series) + mark, series)
    return Cell(text, series.mean("test_score") if series.finished else None)


def score_cell(series: Series, ranking: Ranking, suffix: str = "") -> Cell:
    cell = plain_score_cell(series, "†" if series in ranking.by_score.close else "")
    return Cell(cell.text + suffix, cell.value, series is ranking.by_score.winner)


def time_cell(series: Series, ranking: Ranking, miss: str = "not reached") -> Cell:
    if not series.finished or series not in ranking.times:
        return Cell(wording.NOT_MEASURED)
    if math.isinf(median := ranking.times[series].median):
        return Cell(miss)
    text = wording.number(median) + ("†" if series in ranking.by_time.close else "")
    return Cell(text, median, series is ranking.by_time.winner)


def method_cell(series: Series, ranking: Ranking) -> Cell:
    return Cell(wording.with_role(series) + ranking.mark(series))


def target_note(ranking: Ranking) -> str:
    if ranking.target is None:
        return ""
    goal = f"a validation {ranking.comparison.metric} of {ranking.target.score:.3f}"
    return f"The target is {goal} ({ranking.target.origin})."


def warning_notes(rankings: Sequence[Ranking]) -> list[str]:
    """A sentence for each warning or caveat, which names its comparison if there are several."""
    prefixes = {r: f"{r.comparison.title}: " if len(rankings) > 1 else "" for r in rankings}
    return [prefix + line for each, prefix in prefixes.items() for line in _caveats(each)]


def mark_notes(rankings: Sequence[Ranking]) -> list[str]:
    """The warnings for a figure's footnote. With several comparisons, only what `MARK` means."""
    if len(rankings) == 1:
        return [line for line in warning_notes(rankings) if not line.lower().startswith(IMPROVING)]
    pairs = ((each, series) for each in rankings for series in each.comparison.finished)
    reasons = dict.fromkeys(
        warning
        for ranking, series in pairs
        for measure in ("time", "score")
        for warning in ranking.exclusions(series, measure)
    )
    return [f"{MARK} Left out of a ranking: {', or '.join(reasons)}."] if reasons else []


def _caveats(ranking: Ranking) -> Iterator[str]:
    """A sentence for each warning, and for unequal tuning and incomplete curves."""
    finished = ranking.comparison.finished

    def names(members: list[Series]) -> str:
        rest = [series for series in finished if series not in members]
        if len(members) <= 1 + 2 * len(rest):
            return list_labels(members)
        return f"all methods but {list_labels(rest)}" if rest else "all methods"

    groups: dict[tuple[str, str], list[Series]] = {}
    for series in finished:
        barred = {measure: ranking.exclusions(series, measure) for measure in ("time", "score")}
        for warning in ranking.warnings[series]:
            out_of = " or ".join(measure for measure in barred if warning in barred[measure])
            groups.setdefault((warning, out_of), []).append(series)
    for (warning, out_of), members in groups.items():
        mark = f"{MARK} Not ranked by {out_of}. " if out_of else ""
        reason = f"{warning} (it takes {MIN_SEEDS})" if warning == FEW_SEEDS else warning
        yield f"{mark}{reason.capitalize()}: {names(members)}."
    rivals = [series for series in finished if series.role != "control"]
    if 0 < len(untuned := [series for series in rivals if not series.is_tuned]) < len(rivals):
        yield f"Tuning is unequal, as these had none: {list_labels(untuned)}."
    short = [s for s in finished if len(ranking.results.histories(s.ok)) < len(s.ok)]
    if short and len(ranking.results.epochs):
        yield f"epochs.csv lacks some of the validations of {names(short)}."


def list_labels(members: Sequence[Series]) -> str:
    """The members' labels as a list in a sentence, cut short if there are many."""
    more = f" and {len(members) - _MOST_NAMED} more" if len(members) > _MOST_NAMED else ""
    return ", ".join(series.label for series in members[:_MOST_NAMED]) + more


def table1(rankings: list[Ranking]) -> Table:
    """Table 1: the test score of each method in each comparison."""
    by_label: dict[str, dict[Ranking, Series]] = {}
    pairs = [(series, ranking) for ranking in rankings for series in ranking.comparison.series]
    for series, ranking in sorted(pairs, key=lambda pair: display_order(pair[0])):
        by_label.setdefault(series.label, {})[ranking] = series
    rows = []
    for by_ranking in by_label.values():
        sources = sorted({series.source for series in by_ranking.values()})
        cells = {}
        for ranking, series in by_ranking.items():
            source = f" ({series.source})" if len(sources) > 1 else ""
            cells[ranking] = score_cell(series, ranking, ranking.mark(series) + source)
        scores = [cells.get(ranking, Cell(wording.NOT_MEASURED)) for ranking in rankings]
        name = wording.with_role(next(iter(by_ranking.values())))
        rows.append([Cell(name), Cell(", ".join(sources)), *scores])
    comparisons = [ranking.comparison for ranking in rankings]
    header = ["Method", "Settings", *(f"{each.title}, {each.metric}" for each in comparisons)]
    note = f"{wording.seeds_note(comparisons)} {_SCORE_MARKS} {wording.machine_note(comparisons)}"
    return Table("Test score at the best validation", header, rows, note, warning_notes(rankings))


def _table(
    ranking: Ranking, title: str, columns: Mapping[str, Callable[[Series], Cell]], note: str
) -> Table:
    """A table with a row for each series: its name, its settings' source, and then `columns`."""
    first = {"Method": lambda s: method_cell(s, ranking), "Settings": lambda s: Cell(s.source)}
    cells = {**first, **columns}
    rows = [[cell(series) for cell in cells.values()] for series in ranking.comparison.series]
    return Table(title, list(cells), rows, note, warning_notes([ranking]))


def summary_table(ranking: Ranking) -> Table:
    """The terminal's table of a comparison, narrow enough for 80 columns.

    Without a target it shows the time to the best validation instead.
    """
    comparison, memory = ranking.comparison, ranking.comparison.memory
    columns = {"To\nbest\n(s)": _mean("time_to_best_s")}
    if ranking.target:
        columns = {"To\ntarget\n(s)": lambda series: time_cell(series, ranking, "missed")}
    columns[f"Test {comparison.metric}"] = lambda series: score_cell(series, ranking)
    columns[f"{_clock_name(comparison)}\n(s)"] = _mean(comparison.series[0].clock)
    columns["Sampling\nshare"] = _share_cell
    part = "Train" if memory.evaluation else "Peak"
    columns[f"{part}\n{memory.name}\n(MB)"] = _mean(memory.column)
    columns = {"Method": lambda series: Cell(series.label + ranking.mark(series))} | columns
    return _table(ranking, comparison.title, columns, _cost_note(ranking))


def cost_table(ranking: Ranking) -> Table:
    comparison, memory = ranking.comparison, ranking.comparison.memory
    columns = {
        "To target (s)": lambda series: time_cell(series, ranking),
        f"Test {comparison.metric}": lambda series: score_cell(series, ranking),
        "To best (s)": _mean("time_to_best_s"),
        f"{_clock_name(comparison)} (s)": _mean(comparison.series[0].clock),
        f"{'Training' if memory.evaluation else 'Peak'} {memory.name} (MB)": _mean(memory.column),
    }
    if memory.evaluation:
        columns[f"Evaluation {memory.name} (MB)"] = _mean(memory.evaluation)
    return _table(ranking, comparison.title, columns, _cost_note(ranking))


def phase_table(ranking: Ranking) -> Table:
    names = ("Preparation (s)", "Sampling (s)", "Mem2GPU (s)", "Computation (s)")
    columns = dict(zip(names, map(_mean, PHASE_COLUMNS), strict=True))
    if ranking.comparison.has_ranks:
        columns["Gradient exchange (s)"] = _mean("comm_s")
    title = f"{ranking.comparison.title}: total time by phase"
    note = wording.timing_note([ranking.comparison])
    table = _table(ranking, title, columns | {"Sampling share": _share_cell}, note)
    return replace(table, warnings=())


def timed_rankings(rankings: list[Ranking]) -> list[Ranking]:
    """The rankings that have a target, and a finished series whose times to it are known."""
    return [each for each in rankings if any(series.finished for series in each.times)]


def target_table(ranking: Ranking) -> Table:
    comparison, times, unknown = ranking.comparison, ranking.times, Cell(wording.NOT_MEASURED)

    def interval(ends: Interval | None, spell: Callable[[float], str] = wording.number) -> Cell:
        return Cell(" to ".join(map(spell, ends)), ends[0]) if ends else unknown

    def reached(series: Series) -> Cell:
        count = times[series].reached if series in times else None
        return unknown if count is None else Cell(f"{count} of {len(series.runs)}", count)

    columns: dict[str, Callable[[Series], Cell]] = {
        "Median time (s)": lambda s: time_cell(s, ranking) if s.finished else Cell(s.failures),
        "95% interval (s)": lambda s: interval(times[s].interval if reached(s).value else None),
        "Seeds that reach it": reached,
        f"Validation {comparison.metric}": _mean("valid_score", "{:.3f}".format),
        f"Test {comparison.metric}": lambda s: score_cell(s, ranking),
        "95% interval": lambda s: interval(score_interval(s.ok["test_score"]), "{:.3f}".format),
    }
    note = (
        f"{target_note(ranking)} Training time, preparation included. A seed that misses the "
        "target or fails counts as infinite. A time is that of the first validation at the target, "
        f"and its interval reaches back to the one before. {_ALL_MARKS} "
    ) + wording.machine_note([comparison])
    assert ranking.target is not None
    goal = f"a validation {comparison.metric} of {ranking.target.score:.3f}"
    return _table(ranking, f"{comparison.title}: time to {goal}", columns, note)


def _clock_name(comparison: Comparison) -> str:
    return "Wall" if comparison.series[0].is_overlapped else "Total"


def _cost_note(ranking: Ranking) -> str:
    parts = [wording.seeds_note([ranking.comparison])]
    if ranking.target:
        parts += [target_note(ranking), "The time to it is the median."]
    if ranking.by_score.winner:
        parts.append(_ALL_MARKS if ranking.by_time.winner else _SCORE_MARKS)
    return " ".join([*parts, wording.machine_note([ranking.comparison])])


def _mean(column: str, spell: Callable[[float], str] = wording.number) -> Callable[[Series], Cell]:
    """A table's column of each series' mean of `column`."""
    return lambda series: _number_cell(series.mean(column), spell)


def _share_cell(series: Series) -> Cell:
    return _number_cell(series.sampling_share, wording.percent)


def _number_cell(value: float, spell: Callable[[float], str]) -> Cell:
    return Cell(wording.NOT_MEASURED) if math.isnan(value) else Cell(spell(value), value)
