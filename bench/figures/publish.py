"""Writing every figure and table that the results allow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from bench.errors import BadInput
from bench.figures.breakdown import figure2
from bench.figures.curves import figure3
from bench.figures.layout import NothingToDraw
from bench.figures.reconstruction import figure5
from bench.figures.style import save
from bench.figures.sweep import figure4
from bench.figures.tradeoff import figure1
from bench.results.cells import encodable, protect, with_unix_rows
from bench.results.read import Results, read_results
from bench.results.scores import table1, table1_records
from bench.results.table import Table
from bench.results.target import time_to_target
from bench.results.target_table import target_records, target_table


def publish(results_dirs: Sequence[Path], out: Path, target: float | None = None) -> list[Path]:
    """Write the figures as PNG and PDF and the tables as Markdown, LaTeX and CSV into `out`."""
    results = read_results(*results_dirs)
    comparisons, races = results.comparisons, time_to_target(results, target)
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        written = [path for name, figure in draw_all(results) for path in save(figure, out / name)]
        written += _write_tables(out / "table1", [table1(comparisons)], table1_records(comparisons))
        if races:
            tables = [target_table(race) for race in races]
            written += _write_tables(out / "time_to_target", tables, target_records(races))
    return written


def draw_all(results: Results) -> Iterator[tuple[str, Figure]]:
    for draw in (figure1, figure2, figure3, figure4, figure5):
        try:
            yield draw.__name__, draw(results)
        except NothingToDraw:
            continue


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot write {error.filename or path}: {error.strerror}") from None


def _write_tables(stem: Path, tables: list[Table], records: list[dict[str, Any]]) -> list[Path]:
    cells = pd.DataFrame(records).map(protect)
    texts = {
        ".md": "\n".join(table.markdown() for table in tables),
        ".tex": "\n".join(table.latex() for table in tables),
        ".csv": with_unix_rows(
            cells.to_csv(index=False, float_format="%.6g", lineterminator="\r\n")
        ),
    }
    for suffix, text in texts.items():
        stem.with_suffix(suffix).write_bytes(encodable(text).encode())
    return [stem.with_suffix(suffix) for suffix in texts]
