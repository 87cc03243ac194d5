"""report.html: one file that needs nothing else."""

import base64
import json
from collections import Counter
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from bench.figures.publish import FigureOptions, draw_all, writing_to
from bench.figures.style import as_png
from bench.results.answers import answers
from bench.results.cells import encodable
from bench.results.claims_tables import claims_tables
from bench.results.groups import Comparison, compare
from bench.results.ranking import rank
from bench.results.read import read_results
from bench.results.scores import cost_table, phase_table
from bench.results.table import Cell, Table
from bench.results.target import NO_TARGET
from bench.results.target_table import target_table, timed
from bench.version import VERSION

_CAPTIONS = {
    "figure1": "Figure 1. Score against time to target, and where the time goes.",
    "figure2": "Figure 2. Training time by phase.",
    "figure3": "Figure 3. Training loss by epoch, and best validation score by training time.",
    "figure4": "Figure 4. Score and time along a swept setting.",
    "figure5": "Figure 5. Reconstructed outputs against full-graph ones.",
    "pipelines": "Wall time of the serial pipeline, and of the overlapped one.",
}


def write_report(results_dir: Path, options: FigureOptions | None = None) -> Path:
    """Write report.html into a result folder, or into a folder that holds several."""
    options = options or FigureOptions()
    results = read_results(results_dir)
    rankings = rank(results, options.target)
    with_sweeps = compare(results.runs)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        datasets=list(dict.fromkeys(each.first["dataset"] for each in results.comparisons)),
        statuses=Counter(results.runs["status"]),
        answers={ranking: answers(ranking) for ranking in rankings},
        figures={
            _CAPTIONS[name]: base64.b64encode(as_png(figure)).decode()
            for name, figure in draw_all(results, options)
        },
        costs=[t for each in rankings for t in (cost_table(each), phase_table(each.comparison))],
        targets=[target_table(ranking) for ranking in timed(rankings)],
        no_target=NO_TARGET * any(ranking.target is None for ranking in rankings),
        failures=_failures(with_sweeps),
        claims=claims_tables(results, options.target),
        machines=_machines(with_sweeps),
        commands=list(filter(None, results.runs.sort_values("finished_at")["command"].unique())),
        version=VERSION,
    )
    path = (results_dir.parent if results_dir.is_file() else results_dir) / "report.html"
    with writing_to(path):
        path.write_text(encodable(page), encoding="utf-8")
    return path


def _failures(comparisons: list[Comparison]) -> Table:
    rows = []
    for comparison in comparisons:
        for series in comparison.series:
            failed = series.runs[series.runs["status"] != "ok"]
            for (status, error), runs in failed.groupby(["status", "error"], sort=False):
                seeds = ", ".join(f"{seed:g}" for seed in runs["seed"])
                rows.append([*map(Cell, (comparison.title, series.label, seeds, status, error))])
    return Table("", ["Dataset", "Method", "Seeds", "Status", "Cause"], rows)


def _machines(comparisons: list[Comparison]) -> Table:
    """A run names only the libraries that it used, so a comparison's are listed together."""
    found = []
    for comparison in comparisons:
        texts = dict.fromkeys(text for s in comparison.series for text in s.runs["versions"])
        names = (f"{k} {v}" for text in texts for k, v in json.loads(text or "{}").items())
        found.append((comparison.machine, ", ".join(dict.fromkeys(names))))
    rows = [list(map(Cell, row)) for row in dict.fromkeys(found)]
    return Table("", ["Machine", "Software"], rows)
