"""`yoso-bench report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from bench.cli.commands.plot import Target


def command(
    folder: Annotated[
        Path, Argument(metavar="RESULTS_DIR", help="A result folder, or one that holds several.")
    ],
    target: Target = None,
) -> None:
    """Write report.html into the folder: one file with the answer, the figures and the tables."""
    from bench.figures.report import write_report

    print(write_report(folder, target))
