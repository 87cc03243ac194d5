"""The call of `bench.Loader` that gives a method's batches with the settings that it raced with."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bench.contract.method import Method, WholeGraphMethod, overrides
from bench.data.cache import open_dataset
from bench.data.load import StoredDataset
from bench.runs.spec import RunSpec
from bench.tuning.config_file import line

# A method's own parameter with one of these names cannot be passed to it.
LOADER_ARGUMENTS = (
    *("graph", "method", "nodes", "batch_size", "format", "seed", "shuffle", "depth", "model"),
    *("device", "plugins", "data_root", "offline"),
)


def why_no_loader(kind: type[Method]) -> str | None:
    if issubclass(kind, WholeGraphMethod):
        return "trains on the whole graph"
    return "has a forward pass of its own" if overrides(kind, "forward") else None


def loader_line(graph: str | Path, spec: RunSpec, options: Mapping[str, Any]) -> str:
    settings = spec.settings
    arguments = {"batch_size": settings.batch_size} if settings.batch_size else {}
    arguments |= {key: v for key, v in spec.params.items() if key not in LOADER_ARGUMENTS}
    given = {"depth": settings.depth, "model": settings.model, **options}
    words = [repr(str(graph)), repr(spec.method)]
    words += [f"{key}={value!r}" for key, value in arguments.items()]
    words += [f"{key}={value!r}" for key, value in given.items() if value]
    return f"bench.Loader({', '.join(words)})"


def loader_differences(spec: RunSpec) -> Iterator[str]:
    """Where the loader's batches are not those of the race."""
    settings = spec.settings
    if settings.precompute == "on":
        yield "The loader samples every layer, while the race precomputed the first."
    if settings.protocol == "inductive":
        yield "The loader samples the graph that it is given, so give it the training graph."
    if settings.split != next(iter(open_dataset(spec.dataset_folder).node_splits)):
        yield "The loader takes the training nodes of the first split; give others as `nodes`."
    for key in (key for key in spec.params if key in LOADER_ARGUMENTS):
        yield f"The loader cannot set {spec.method}.{key}, and takes its default."


def reading_card(dataset: StoredDataset) -> str:
    """`bench.Loader` takes no `read` keys, but it takes a card that holds them."""
    files = dataset.files
    assert files is not None
    keys = files.keys.given | {"edges": files.name(files.paths["edges"])}
    values = {
        "name": "graph",
        "description": "The graph of the race, and how its tables are read",
        "format": "tables",
        "folder": str(files.folder.absolute()),
        "read": keys,
    }
    return "".join(f"{line(key, value)}\n" for key, value in values.items())
