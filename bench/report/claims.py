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
    """The tables of verdicts, controls and published scores, wherever the paper's method ran."""
    sizes: dict[tuple[str, ...], list[Line]] = {}
    for line in sweep_lines(results, along=paper()["size_setting"]):
        sizes.setdefault(line.comparison.key, []).append(line)
    tables = []
    for ranking in rank(results, target):
        if not (variants := claim_inputs(ranking)):
            continue
        lines = sizes.pop(ranking.comparison.key, [])
        about_size = [claim for line in lines for claim in check_sizes(line, results)]
        if lines and not any(inputs.rivals for inputs in variants):
            # With a sweep alone, every size would repeat that nothing is measured.
            variants = variants[:1]
        for inputs in variants:
            variant = f": {inputs.proposed.label}" if len(variants) > 1 else ""
            claims = check_against_baselines(inputs)
            if inputs is variants[-1]:
                claims += about_size or check_sizes(None, results)
            tables.append(_verdict_table(ranking.comparison, claims, variant, _basis_note(inputs)))
            tables += _control_tables(inputs)
        tables += _published_tables(ranking)
    for lines in sizes.values():
        claims = [claim for line in lines for claim in check_sizes(line, results)]
        tables.append(_verdict_table(lines[0].comparison, claims))
    return tables


def _verdict_table(
    comparison: Comparison, claims: list[Claim], variant: str = "", note: str = ""
) -> Table:
    rows = [
        [Cell(c.text), Cell(c.measured), Cell(c.verdict, bold=c.verdict.startswith((HOLDS, FAILS)))]
        for c in claims
    ]
    header = ["The paper's claim", "Measured here", "Verdict"]
    note = f"{wording.machine_note([comparison])} {note}".strip()
    return Table(comparison.title + variant, header, rows, note)


def _basis_note(inputs: ClaimInputs) -> str:
    """The note on what the verdicts rest on: the target, baselines, failures and warnings."""
    ranking = inputs.ranking
    compared = [inputs.proposed, *inputs.rivals]
    failed = "; ".join(f"{s.label}: {s.failures}" for s in compared if s.failures)
    names = ", ".join(series.label for series in inputs.baselines)
    parts = [target_note(ranking) or NO_TARGET]
    if names:
        parts.append(f"Baselines: {names}.")
    if failed:
        parts.append(f"Runs left out: {failed}.")
    return " ".join([*parts, *warning_notes([ranking])])


def _control_tables(inputs: ClaimInputs) -> list[Table]:
    """The table of the paper's method beside the controls, or no table if none ran."""
    ranking, rows = inputs.ranking, []
    controls = [series for series in inputs.rivals if series.role == "control"]
    if not controls:
        return []
    for series in (inputs.proposed, *controls):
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
    return [Table(title, header, rows, note, warning_notes([ranking]))]


def _published_tables(ranking: Ranking) -> list[Table]:
    """The table of measured scores beside the paper's Table 1, or no table if that has none."""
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
    return [Table(title, header, rows, note, warning_notes([ranking]))] if rows else []
