"""The commands that read result folders."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bench.cli.options import shared

Folders = Annotated[
    list[Path],
    Argument(metavar="RESULTS_DIR...", help="Result folders, or folders that hold them."),
]


@shared("target highlight frontier")
def plot(
    folders: Folders,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write. Default: plots/NAME, or plots.")
    ] = None,
    titles: Annotated[bool, Option(help="Draw the figures' headings and titles.")] = True,
    notes: Annotated[bool, Option(help="Add footnotes to figures and tables.")] = True,
    **given: Any,
) -> None:
    """Draw the figures and tables from stored results.

    Several folders are merged. A folder of tuning trials can be drawn too.
    """
    from bench.report.publish import FigureOptions, publish

    options = FigureOptions(titles=titles, notes=notes, **given)
    print(*publish(folders, out or _default_out(folders), options, _note), sep="\n")


def _note(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


def _default_out(folders: list[Path]) -> Path:
    """Where `plot` writes by default: plots/NAME for one result folder, and otherwise plots/.

    Tuning trials and superseded runs lie inside a result folder, so they get plots/NAME/SUBFOLDER.
    """
    from bench.results.schema import SUPERSEDED_FOLDER

    place = folders[0].resolve()
    is_tuning = (place / "trials.csv").exists()
    if len(folders) > 1 or not (is_tuning or (place / "runs.csv").exists()):
        return Path("plots")
    if is_tuning or place.name == SUPERSEDED_FOLDER:
        return Path("plots", place.parent.name, place.name)
    return Path("plots", place.name)


@shared("target highlight frontier")
def report(folder: Annotated[Path, Argument(metavar="RESULTS_DIR")], **given: Any) -> None:
    """Write report.html into a result folder.

    It is a single file with the answer, the figures and the tables.
    """
    from bench.report.publish import FigureOptions, write_report
    from bench.results.read import read_results

    path = (folder.parent if folder.is_file() else folder) / "report.html"
    print(write_report(read_results(folder), path, FigureOptions(**given)))


@shared("target")
def claims(folders: Folders, **given: Any) -> None:
    """Compare the YOSO paper's claims with the results.

    The exit status is 0 whatever the verdicts.
    """
    from bench.report.claims import claims_tables
    from bench.results.claims import paper
    from bench.results.read import read_results

    tables = claims_tables(read_results(*folders), given["target"])
    for table in tables:
        table.show()
    if not tables:
        print(f"There is no run of {paper()['method']}, so there is no claim to check.")
