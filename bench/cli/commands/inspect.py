"""`yoso-bench inspect`."""

from typing import Annotated

from typer import Argument, Option

from bench.cli import options
from bench.errors import printable


def command(
    dataset: Annotated[str, Argument(metavar="NAME_OR_PATH", help=options.DATASET_HELP)],
    data_root: options.DataRoot = None,
    offline: options.Offline = False,
    config: options.Config = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as read.label=topic.")
    ] = None,
) -> None:
    """Show what is read from a dataset, the role of each column, and what is left out."""
    from bench.config.overrides import parse_assignments, read_config
    from bench.data.cache import open_dataset
    from bench.data.load import load_dataset
    from bench.data.read_keys import take_read_keys
    from bench.data.summary import summarise

    given = parse_assignments(assignments or [])
    from_file = read_config(config) if config else {}
    keys = take_read_keys(from_file, given)
    task = given.pop("task", from_file.get("task"))
    if given:
        print(f"note: only read.KEY settings change what is read, not {', '.join(given)}")
    stored = load_dataset(dataset, data_root, offline, keys=keys)
    for key, text in summarise(stored):
        print(f"{key:<13}{printable(text)}")
    if task == "link":  # which needs no labels
        return
    opened = open_dataset(stored.folder)
    for split in list(opened.node_splits)[:1]:
        opened.check_labels(split)
