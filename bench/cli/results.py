"""The commands that read result folders."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Folders = Annotated[
    list[Path],
    Argument(metavar="RESULTS_DIR...", help="Result folders, or folders that hold them."),
]
Target = Annotated[
    float | None,
    Option(metavar="SCORE", help="The validation score to time. Default: the rows' target."),
]
Highlight = Annotated[
    str | None, Option(metavar="METHOD", help="Or none. Default: the proposed method.")
]
Frontier = Annotated[
    bool, Option("--frontier", help="In Figure 1(a), each method over all its settings.")
]


def plot(
    folders: Folders,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Default: plots/NAME for one result folder, else plots."),
    ] = None,
    target: Target = None,
    highlight: Highlight = None,
    frontier: Frontier = False,
    titles: Annotated[bool, Option(help="The figures' headings and titles.")] = True,
    notes: Annotated[bool, Option(help="The footnotes of figures and tables.")] = True,
) -> None:
    """Draw the figures and tables from stored results or tuning trials, merging several folders."""
    from bench.report.publish import FigureOptions, publish

    options = FigureOptions(target, frontier, highlight, titles, notes)
    print(*publish(folders, out or _default_out(folders), options, _note), sep="\n")


def _note(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


def _default_out(folders: list[Path]) -> Path:
    from bench.results.schema import SUPERSEDED

    place = folders[0].resolve()
    is_tuning = (place / "trials.csv").exists()
    if len(folders) > 1 or not (is_tuning or (place / "runs.csv").exists()):
        return Path("plots")
    inside_results = is_tuning or place.name == SUPERSEDED
    return Path("plots", place.parent.name * inside_results, place.name)


def report(
    folder: Annotated[
        Path, Argument(metavar="RESULTS_DIR", help="A result folder, or one that holds several.")
    ],
    target: Target = None,
    highlight: Highlight = None,
    frontier: Frontier = False,
) -> None:
    """Write report.html into the folder: one file with the answer, the figures and the tables."""
    from bench.report.publish import FigureOptions, write_report
    from bench.results.read import read_results

    path = (folder.parent if folder.is_file() else folder) / "report.html"
    print(write_report(read_results(folder), path, FigureOptions(target, frontier, highlight)))


def claims(folders: Folders, target: Target = None) -> None:
    """Set the YOSO paper's claims beside what was measured. Exits 0 whatever the verdicts."""
    from bench.report.claims import claims_tables
    from bench.results.claims import paper
    from bench.results.read import read_results

    tables = claims_tables(read_results(*folders), target)
    for table in tables:
        table.show()
    if not tables:
        print(f"There is no run of {paper()['method']}, so there is no claim to check.")
