"""`yoso-bench report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from bench.cli.commands.plot import Frontier, Highlight, Target


def command(
    folder: Annotated[
        Path, Argument(metavar="RESULTS_DIR", help="A result folder, or one that holds several.")
    ],
    target: Target = None,
    highlight: Highlight = None,
    frontier: Frontier = False,
) -> None:
    """Write report.html into the folder: one file with the answer, the figures and the tables."""
    from bench.figures.publish import FigureOptions
    from bench.figures.report import write_report

    print(write_report(folder, FigureOptions(target, frontier, highlight)))
