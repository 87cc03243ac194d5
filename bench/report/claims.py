"""The check of the paper's claims as tables, for the terminal and the report."""

import math

from bench.report.scores import method_cell, plain_score_cell, target_note, warning_notes
from bench.report.table import Cell, Table
from bench.results import wording
from bench.results.claims import (
    FAILS,
    HOLDS,
    Claim,
    ClaimInputs,
    check_against_baselines,
    check_sizes,
    claim_inputs,
    paper,
    published_scores,
    time_cut,
)
from bench.results.groups import Comparison
from bench.results.ranking import Ranking, rank
from bench.results.read import Results
from bench.results.sweeps import Line, sweep_lines
from bench.results.target import NO_TARGET


def claims_tables(results: Results, target: float | None = None) -> list[Table]:
    """Nothing is said of a comparison in which the paper's method did not run."""
    sizes: dict[tuple[str, ...], list[Line]] = {}
    for line in sweep_lines(results, along=paper()["size_setting"]):
        sizes.setdefault(line.comparison.key, []).append(line)
    tables = []
    for ranking in rank(results, target):
        if not (found := claim_inputs(ranking)):
            continue
        lines = sizes.pop(ranking.comparison.key, [])
        about_size = [
            claim for line in lines for claim in check_sizes(line, results)
        ] or check_sizes(None, results)
        if lines and not any(inputs.rivals for inputs in found):
            found = found[:1]  # a sweep alone: every size would repeat that nothing is measured
        for inputs in found:
            variant = f": {inputs.own.label}" * (len(found) > 1)
            claims = check_against_baselines(inputs) + (about_size if inputs is found[-1] else [])
            tables.append(_verdicts(ranking.comparison, claims, variant, _basis(inputs)))
            tables += _controls(inputs)
        tables += _published(ranking)
    for lines in sizes.values():
        claims = [claim for line in lines for claim in check_sizes(line, results)]
        tables.append(_verdicts(lines[0].comparison, claims))
    return tables


def _verdicts(
    comparison: Comparison, claims: list[Claim], variant: str = "", note: str = ""
) -> Table:
    rows = [
        [Cell(c.text), Cell(c.measured), Cell(c.verdict, bold=c.verdict.startswith((HOLDS, FAILS)))]
        for c in claims
    ]
    header = ["The paper's claim", "Measured here", "Verdict"]
    note = f"{wording.machine_note([comparison])} {note}".strip()
    return Table(comparison.title + variant, header, rows, note)


def _basis(inputs: ClaimInputs) -> str:
    ranking = inputs.ranking
    compared = [inputs.own, *inputs.rivals]
    failed = "; ".join(f"{s.label}: {s.failures}" for s in compared if s.failures)
    names = ", ".join(series.label for series in inputs.baselines)
    parts = [target_note(ranking) or NO_TARGET, f"Baselines: {names}." * bool(names)]
    parts += [f"Runs left out: {failed}." * bool(failed), *warning_notes([ranking])]
    return " ".join(filter(None, parts))


def _controls(inputs: ClaimInputs) -> list[Table]:
    ranking, rows = inputs.ranking, []
    controls = [series for series in inputs.rivals if series.role == "control"]
    for series in (inputs.own, *controls):
        cells = [Cell(wording.NOT_MEASURED)] * 2
        if inputs.baselines and series.finished:
            cuts = (time_cut(series, inputs, kind) for kind in ("training", "sampling"))
            cells = [Cell(c.text, None if c.share == -math.inf else c.share) for c in cuts]
        name = method_cell(series, ranking)
        rows.append([name, Cell(series.source), plain_score_cell(series), *cells])
    header = ["Method", "Settings", f"Test {ranking.comparison.metric}"]
    header += ["Training time", "Sampling time"]
    note = "Times to the target, against the same baselines. A control counts in no average."
    title = f"{ranking.comparison.title}: the controls"
    return [Table(title, header, rows, note, warning_notes([ranking]))] * bool(controls)


def _published(ranking: Ranking) -> list[Table]:
    comparison = ranking.comparison
    column = published_scores(comparison)
    if column is None:
        return []
    rows = [
        [
            method_cell(series, ranking),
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
    note = f"{note} {column.get('note', '')}".strip()
    return [Table(title, header, rows, note, warning_notes([ranking]))] * bool(rows)
