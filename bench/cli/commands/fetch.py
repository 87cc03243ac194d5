"""`yoso-bench fetch`."""

from typing import Annotated

from typer import Argument

from bench.cli import options


def command(
    datasets: Annotated[list[str], Argument(metavar="NAME...", help="Names, or card files.")],
    data_root: options.DataRoot = None,
    offline: options.Offline = False,
) -> None:
    """Download and convert datasets ahead of time, for machines without a network."""
    from bench.data.load import load_dataset

    for dataset in datasets:
        stored = load_dataset(dataset, data_root, offline, must_fit=False)
        print(f"{stored.name} is ready in {stored.files.folder if stored.files else stored.folder}")
