"""`yoso-bench inspect`."""

from typing import Annotated

from typer import Argument

from bench.cli import options


def command(
    dataset: Annotated[str, Argument(metavar="NAME_OR_PATH", help="A name, a folder or a card.")],
    data_root: options.DataRoot = None,
    offline: options.Offline = False,
) -> None:
    """Show what is read from a dataset, and what is dropped."""
    from bench.data.load import load_dataset
    from bench.data.summary import summarise

    for key, text in summarise(load_dataset(dataset, data_root, offline)):
        print(f"{key:<13}{text}")
