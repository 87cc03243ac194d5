"""`yoso-bench plot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Folders = Annotated[
    list[Path],
    Argument(metavar="RESULTS_DIR...", help="Result folders, or folders that hold them."),
]
Target = Annotated[
    float | None,
    Option(metavar="SCORE", help="For time to target. Default: 0.01 under the best mean."),
]


def command(
    folders: Folders,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Default: plots/NAME for one result folder, else plots."),
    ] = None,
    target: Target = None,
) -> None:
    """Draw the figures and tables from stored results, merging several folders."""
    from bench.figures.publish import publish
    from bench.results.schema import SUPERSEDED

    single = len(folders) == 1 and (folders[0] / "runs.csv").exists()
    place = folders[0].resolve()
    name = Path(place.parent.name, SUPERSEDED) if place.name == SUPERSEDED else place.name
    default = Path("plots", name if single else "")
    for path in publish(folders, out or default, target):
        print(path)
