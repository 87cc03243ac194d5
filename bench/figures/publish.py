"""Writing every figure and table that the results allow."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from inspect import signature
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from bench.errors import BadInput
from bench.figures.breakdown import figure2
from bench.figures.curves import figure3
from bench.figures.frontier import trials_figure
from bench.figures.looks import check_highlight
from bench.figures.pipelines import pipelines
from bench.figures.reconstruction import figure5
from bench.figures.style import NothingToDraw, save
from bench.figures.sweep import figure4
from bench.figures.tradeoff import figure1
from bench.results.cells import encodable, protect, with_unix_rows
from bench.results.derived import Row, difference_rows, table1_rows, target_rows
from bench.results.ranking import Ranking, rank
from bench.results.read import Results, read_results
from bench.results.scores import table1
from bench.results.table import Table
from bench.results.target import NO_TARGET
from bench.results.target_table import target_table, timed
from bench.results.trials import tuning_folders


@dataclass(frozen=True)
class FigureOptions:
    """The keyword arguments of `figure1`. The other figures take those that apply to them."""

    target: float | None = None
    frontier: bool = False
    highlight: str | None = None
    titles: bool = True
    notes: bool = True


def publish(
    folders: Sequence[Path],
    out: Path,
    options: FigureOptions | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> list[Path]:
    """Write the figures as PNG and PDF and the tables as Markdown, LaTeX and CSV into `out`."""
    options = options or FigureOptions()
    tunings, others = tuning_folders(folders)
    figures, texts, rankings = {}, {}, []
    if others:
        results = read_results(*others)
        figures = dict(draw_all(results, options))
        rankings = rank(results, options.target)
        texts = _tables(rankings, options.notes)
    if tunings:
        name = "figure1_tuning" if others else "figure1"
        figures[name] = trials_figure(tunings, options.highlight, options.titles, options.notes)
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        written = [path for name, figure in figures.items() for path in save(figure, out / name)]
        for name, text in texts.items():
            (out / name).write_bytes(encodable(text).encode())
    for ranking in (each for each in rankings if each.target is None):
        say(f"{ranking.comparison.title}: {NO_TARGET}")
    return written + [out / name for name in texts]


def draw_all(results: Results, options: FigureOptions) -> Iterator[tuple[str, Figure]]:
    check_highlight(options.highlight, results.runs["method"])
    for draw in (figure1, figure2, figure3, figure4, figure5, pipelines):
        taken = {k: v for k, v in asdict(options).items() if k in signature(draw).parameters}
        with suppress(NothingToDraw):
            yield draw.__name__, draw(results, **taken)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot write {error.filename or path}: {error.strerror}") from None


def _tables(rankings: list[Ranking], notes: bool) -> dict[str, str]:
    """The text of each file. A label names its datasets, so one paper can hold several folders'."""

    def as_files(name: str, tables: dict[str, Table], rows: list[Row]) -> dict[str, str]:
        if not notes:
            tables = {label: replace(t, note="", warnings=()) for label, t in tables.items()}
        return {
            f"{name}.md": "\n".join(table.markdown() for table in tables.values()),
            f"{name}.tex": "\n".join(table.latex(label) for label, table in tables.items()),
            f"{name}.csv": _as_csv(rows),
        }

    scores = {f"tab:scores-{_slug(rankings)}": table1(rankings)}
    texts = as_files("table1", scores, table1_rows(rankings))
    if with_times := timed(rankings):
        tables: dict[str, Table] = {}
        for number, ranking in enumerate(with_times, 1):
            label = f"tab:time-to-target-{_slug([ranking])}"
            tables[label + f":{number}" * (label in tables)] = target_table(ranking)
        texts |= as_files("time_to_target", tables, target_rows(with_times))
    if differences := difference_rows(rankings):
        texts["differences.csv"] = _as_csv(differences)
    return texts


def _slug(rankings: list[Ranking]) -> str:
    rows = (ranking.comparison.first for ranking in rankings)
    name = "-".join(dict.fromkeys(r["dataset"] + "-link" * (r["task"] == "link") for r in rows))
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    if slug and len(slug) <= 40 and name.isascii():
        return slug
    return f"{slug[:31]}-{zlib.crc32(encodable(name).encode()):08x}".lstrip("-")


def _as_csv(rows: list[Row]) -> str:
    cells = pd.DataFrame(rows).map(protect)
    return with_unix_rows(cells.to_csv(index=False, float_format="%.6g", lineterminator="\r\n"))
