"""The check of the paper's claims as tables, for the terminal and the report."""

from bench.results import wording
from bench.results.claims import (
    FAILS,
    HOLDS,
    Claim,
    Contest,
    check_contest,
    check_sizes,
    contests,
    mean_cut,
    spell_cut,
)
from bench.results.groups import Comparison
from bench.results.paper import paper, published_scores
from bench.results.read import Results
from bench.results.scores import method_cell, plain_score_cell
from bench.results.sweeps import Line, sweep_lines
from bench.results.table import Cell, Table


def claims_tables(results: Results) -> list[Table]:
    sizes: dict[tuple[str, ...], list[Line]] = {}
    for line in sweep_lines(results, along=paper()["size_setting"]):
        sizes.setdefault(line.comparison.key, []).append(line)
    tables = []
    for comparison in results.comparisons:
        lines = sizes.pop(comparison.key, [])
        about_size = [claim for line in lines for claim in check_sizes(line)] or check_sizes(None)
        found = contests(comparison)
        if lines and not any(contest.rivals for contest in found):
            found = found[:1]  # a sweep alone: every size would repeat that nothing is measured
        for contest in found:
            variant = f": {contest.own.label}" if contest.own and len(found) > 1 else ""
            claims = check_contest(contest) + (about_size if contest is found[-1] else [])
            tables.append(_verdicts(comparison, claims, variant, _left_out(contest)))
            tables += _controls(contest)
        tables += _published(comparison)
    for lines in sizes.values():
        claims = [claim for line in lines for claim in check_sizes(line)]
        tables.append(_verdicts(lines[0].comparison, claims))
    return tables


def _verdicts(
    comparison: Comparison, claims: list[Claim], variant: str = "", note: str = ""
) -> Table:
    rows = [
        [Cell(c.text), Cell(c.measured), Cell(c.verdict, bold=c.verdict in (HOLDS, FAILS))]
        for c in claims
    ]
    header = ["The paper's claim", "Measured here", "Verdict"]
    note = f"{wording.machine_note([comparison])} {note}".strip()
    return Table(comparison.title + variant, header, rows, note)


def _left_out(contest: Contest) -> str:
    entrants = [series for series in (contest.own, *contest.rivals) if series]
    failed = "; ".join(
        f"{series.label}: {series.failures}" for series in entrants if series.failures
    )
    names = ", ".join(series.label for series in contest.having("baseline"))
    return f"Baselines: {names}. " * bool(names) + f"Runs left out: {failed}." * bool(failed)


def _controls(contest: Contest) -> list[Table]:
    controls = [series for series in contest.rivals if series.role == "control"]
    baselines, rows = contest.having("baseline"), []
    for series in filter(None, [contest.own, *controls]):
        cells = [Cell(wording.NOT_MEASURED)] * 2
        if baselines and series.finished:
            cuts = (mean_cut(series, baselines, c) for c in ("time_to_best_s", "all_sampling_s"))
            cells = [Cell(spell_cut(cut), cut) for cut in cuts]
        rows.append([method_cell(series), Cell(series.source), plain_score_cell(series), *cells])
    header = ["Method", "Settings", f"Test {contest.comparison.metric}"]
    header += ["Training time", "Sampling time"]
    note = "Times are against the same baselines. A control counts in no average."
    return [Table(f"{contest.comparison.title}: the controls", header, rows, note)] * bool(controls)


def _published(comparison: Comparison) -> list[Table]:
    column = published_scores(comparison)
    if column is None:
        return []
    rows = [
        [
            method_cell(series),
            Cell(series.source),
            plain_score_cell(series),
            Cell(f"{published:g}", published),
        ]
        for series in comparison.series
        if (published := column["methods"].get(series.method))
    ]
    header = ["Method", "Settings", "Measured here", "The paper's Table 1"]
    title = f"{comparison.title}: test {comparison.metric} beside the paper's"
    note = f"The runs here are {comparison.first['protocol']}; the paper names no protocol."
    return [Table(title, header, rows, f"{note} {column.get('note', '')}".strip())] * bool(rows)
