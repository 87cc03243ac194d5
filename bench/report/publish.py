"""Writing every figure and table that the results allow, and report.html."""

import base64
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from inspect import signature
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from bench.errors import BadInput
from bench.report.answers import answers, verdicts
from bench.report.bars import figure2
from bench.report.claims import claims_tables
from bench.report.curves import figure3
from bench.report.derived import Row, difference_rows, table1_rows, target_rows
from bench.report.looks import check_highlight
from bench.report.pipelines import pipelines
from bench.report.reconstruction import figure5
from bench.report.regimes import regimes
from bench.report.scaling import scaling
from bench.report.scores import (
    cost_table,
    phase_table,
    table1,
    target_table,
    timed_rankings,
    warning_notes,
)
from bench.report.style import NothingToDraw, as_png, save
from bench.report.sweep import figure4
from bench.report.table import Cell, Table
from bench.report.tradeoff import figure1, trials_figure
from bench.results.files import encodable, protect, with_unix_rows
from bench.results.groups import Comparison, compare
from bench.results.ranking import Ranking, rank
from bench.results.read import Results, as_results, tuning_folders
from bench.results.target import NO_TARGET
from bench.version import VERSION

_LISTING = ".written"  # lists the files that `publish` last wrote into a folder


@dataclass(frozen=True)
class FigureOptions:
    """The keyword arguments of `figure1`. The other figures take those that apply to them."""

    target: float | None = None
    frontier: bool = False
    highlight: str | None = None
    titles: bool = True
    notes: bool = True


def publish(
    source: Results | Sequence[Path],
    out: Path,
    options: FigureOptions = FigureOptions(),
    say: Callable[[str], None] = lambda _: None,
    report: Path | None = None,
) -> list[Path]:
    """Write the figures as PNG and PDF and the tables as Markdown, LaTeX and CSV into `out`.

    What an earlier call wrote there, and this one does not, is removed.
    """
    tunings, others = tuning_folders(source)
    figures, texts, rankings = {}, {}, []
    if results := None if tunings and not others else as_results(others or source):
        figures, rankings = dict(draw_all(results, options)), rank(results, options.target)
        texts = _tables(rankings, options.notes)
    if tunings:
        name = "figure1_tuning" if others else "figure1"
        figures[name] = trials_figure(tunings, options.highlight, options.titles, options.notes)
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        written = [path for name, figure in figures.items() for path in save(figure, out / name)]
        for name, text in texts.items():
            written.append(out / name)
            written[-1].write_bytes(encodable(text).encode())
        listing, names = out / _LISTING, [path.name for path in written]
        earlier = listing.read_text(errors="replace").split() if listing.exists() else []
        for name in set(earlier) - set(names):
            (out / Path(name).name).unlink(missing_ok=True)
        listing.write_text("\n".join(names))
    if results and report:
        images = {name: (out / f"{name}.png").read_bytes() for name in figures}
        write_report(results, report, options, images)
    for ranking in (each for each in rankings if each.target is None):
        say(f"{ranking.comparison.title}: {NO_TARGET}")
    return written


def draw_all(results: Results, options: FigureOptions) -> Iterator[tuple[str, Figure]]:
    """Each figure that the results allow, with its name."""
    check_highlight(options.highlight, results.runs["method"])
    for draw in (figure1, figure2, figure3, figure4, figure5, pipelines, scaling, regimes):
        taken = {k: v for k, v in asdict(options).items() if k in signature(draw).parameters}
        with suppress(NothingToDraw):
            yield draw.__name__, draw(results, **taken)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into a `BadInput` that names the file."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot write {error.filename or path}: {error.strerror}") from None


def _tables(rankings: list[Ranking], notes: bool) -> dict[str, str]:
    """The text of each table's file, by file name."""

    def as_files(name: str, tables: dict[str, Table], rows: Iterable[Row]) -> dict[str, str]:
        if not notes:
            tables = {label: replace(t, note="", warnings=()) for label, t in tables.items()}
        return {
            f"{name}.md": "\n".join(table.markdown() for table in tables.values()),
            f"{name}.tex": "\n".join(table.latex(label) for label, table in tables.items()),
            f"{name}.csv": _as_csv(rows),
        }

    scores = {f"tab:scores-{_slug(rankings)}": table1(rankings)}
    texts = as_files("table1", scores, table1_rows(rankings))
    if with_times := timed_rankings(rankings):
        tables: dict[str, Table] = {}
        for number, ranking in enumerate(with_times, 1):
            label = f"tab:time-to-target-{_slug([ranking])}"
            if label in tables:
                label += f":{number}"
            tables[label] = target_table(ranking)
        texts |= as_files("time_to_target", tables, target_rows(with_times))
    if differences := difference_rows(rankings):
        texts["differences.csv"] = _as_csv(differences)
    return texts


def _slug(rankings: list[Ranking]) -> str:
    """The rankings' datasets as a part of a LaTeX label.

    Labels name their datasets so that one paper can hold the tables of several folders.
    """
    rows = (ranking.comparison.first for ranking in rankings)
    names = (f"{row['dataset']}-link" if row["task"] == "link" else row["dataset"] for row in rows)
    name = "-".join(dict.fromkeys(names))
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    if slug and len(slug) <= 40 and name.isascii():
        return slug
    return f"{slug[:31]}-{zlib.crc32(encodable(name).encode()):08x}".lstrip("-")


def _as_csv(rows: Iterable[Row]) -> str:
    cells = pd.DataFrame(rows).map(protect)
    return with_unix_rows(cells.to_csv(index=False, float_format="%.6g", lineterminator="\r\n"))


_CAPTIONS = {
    "figure1": "Figure 1. Score against time to target, and where the time goes.",
    "figure2": "Figure 2. Time to the target, by phase.",
    "figure3": "Figure 3. Training loss by epoch, and best validation score by training time.",
    "figure4": "Figure 4. Score and time along a swept setting.",
    "figure5": "Figure 5. Reconstructed outputs against full-graph ones.",
    "pipelines": "Wall time of the serial pipeline, and of the overlapped one.",
    "scaling": "Time for an epoch against the processes that train a run.",
    "regimes": "The first method to reach the target, by mean degree and width of the features.",
}


def write_report(
    results: Results,
    path: Path,
    options: FigureOptions = FigureOptions(),
    images: Mapping[str, bytes] | None = None,
) -> Path:
    """Write one HTML file with the answers, the figures and the tables.

    `images` are the figures as PNG, if they are drawn already.
    """
    images = images or {name: as_png(figure) for name, figure in draw_all(results, options)}
    rankings = rank(results, options.target)
    with_sweeps = compare(results.runs)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        datasets=list(dict.fromkeys(each.first["dataset"] for each in results.comparisons)),
        statuses=Counter(results.runs["status"]),
        answers={ranking: answers(ranking) for ranking in rankings},
        verdicts=verdicts,
        warning_notes=warning_notes,
        figures={_CAPTIONS[name]: base64.b64encode(png).decode() for name, png in images.items()},
        costs=[t for each in rankings for t in (cost_table(each), phase_table(each))],
        targets=[target_table(ranking) for ranking in timed_rankings(rankings)],
        no_target=NO_TARGET if any(ranking.target is None for ranking in rankings) else "",
        failures=_failures(with_sweeps),
        claims=claims_tables(results, options.target),
        machines=_machines(with_sweeps),
        commands=list(filter(None, results.runs.sort_values("finished_at")["command"].unique())),
        version=VERSION,
    )
    with writing_to(path):
        path.write_text(encodable(page), encoding="utf-8")
    return path


def _failures(comparisons: list[Comparison]) -> Table:
    rows = []
    for comparison in comparisons:
        for series in (series for series in comparison.series if series.failures):
            failed = series.runs[series.runs["status"] != "ok"]
            for (status, error), runs in failed.groupby(["status", "error"], sort=False):
                seeds = ", ".join(f"{seed:g}" for seed in runs["seed"])
                if runs["valid_score"].notna().any():
                    error += f"; the best validation score was {runs['valid_score'].max():.3f}"
                rows.append([*map(Cell, (comparison.title, series.label, seeds, status, error))])
    return Table("", ["Dataset", "Method", "Seeds", "Status", "Cause"], rows)


def _machines(comparisons: list[Comparison]) -> Table:
    """The table of machines and their software.

    A run names only the libraries that it used, so those of a comparison are listed together.
    """
    machines = []
    for comparison in comparisons:
        texts = dict.fromkeys(text for s in comparison.series for text in s.runs["versions"])
        names = (f"{k} {v}" for text in texts for k, v in json.loads(text or "{}").items())
        machines.append((comparison.machine, ", ".join(dict.fromkeys(names))))
    rows = [list(map(Cell, row)) for row in dict.fromkeys(machines)]
    return Table("", ["Machine", "Software"], rows)
