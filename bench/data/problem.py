"""A stored dataset made ready for one task: its split chosen and its features scaled."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.config.settings import Settings
from bench.data.cache import (
    open_dataset,
    open_features,
    write_dataset,
    write_features,
)
from bench.data.checksums import build_once, is_intact
from bench.data.dataset import Dataset, supports_metric
from bench.data.holdout import hide_targets, hold_out_edges, link_metric, link_split_name
from bench.data.inductive import training_part
from bench.data.memory import require_disk, require_table
from bench.data.messages import cached_messages
from bench.data.node_types import typed_features
from bench.data.scaling import (
    default_scaling,
    fit_scaling,
    random_features,
    scale_features,
    scaled,
    stays_sparse,
    with_embeddings,
)
from bench.errors import BadInput, unknown
from bench.graph.features import Matrix, dense, row_chunks

ALL_SPLITS = "all"
_FITTED_SCALINGS = ("standard", "mixed")


def fit_to_dataset(settings: Settings, dataset: Dataset, metric: str | None = None) -> Settings:
    """Fill in the split, metric, direction and scaling, or refuse what the dataset lacks.

    `metric` is the card's, which is for the task that the dataset was published for.
    """
    if settings.protocol == "inductive" and dataset.node_types:
        raise BadInput(
            "protocol=inductive keeps the training nodes alone, so it needs one type of node"
        )
    settings = settings.model_copy(update={"direction": dataset.direction_for(settings.direction)})
    if settings.task == "link":
        if settings.protocol == "inductive":
            raise BadInput("protocol=inductive holds out nodes, so it needs task=node")
        splits = [link_split_name(dataset)]
        if dataset.edge_split is None:
            dataset, metric = replace(dataset, labels=None, metric=link_metric(dataset)), None
    elif dataset.node_splits:
        splits = list(dataset.node_splits)
        if dataset.numbered_splits:
            splits.append(ALL_SPLITS)
    else:
        raise BadInput("task=node needs labels and the dataset has none; the nearest is task=link")
    if settings.split == ALL_SPLITS and ALL_SPLITS not in splits:
        raise BadInput(
            "split=all averages a graph's numbered splits, and this one has none; "
            f"use {' or '.join(f'split={name}' for name in splits)}"
        )
    if settings.split not in (None, *splits):
        raise unknown("split", str(settings.split), splits)
    if settings.metric and not supports_metric(settings.metric, dataset):
        raise BadInput(
            f"task={settings.task} on this dataset cannot be scored by {settings.metric}; "
            f"it suits {metric or dataset.metric}"
        )
    settings = settings.with_defaults(split=splits[0], metric=metric or dataset.metric)
    if settings.task == "node":
        for split in dataset.numbered_splits if settings.split == ALL_SPLITS else [settings.split]:
            dataset.check_labels(str(split))
    if settings.scaling != "auto" or dataset.node_types:  # each type has a scaling of its own
        return settings
    seen = None
    if settings.protocol == "inductive":
        seen = dataset.node_splits[str(for_seed(settings, dataset, 0).split)].train
    return settings.model_copy(update={"scaling": default_scaling(dataset.features, seen)})


def for_seed(settings: Settings, dataset: Dataset, seed: int) -> Settings:
    """The settings for one seed. Under split=all, seed i takes split i, wrapping round."""
    numbered = dataset.numbered_splits
    if settings.split != ALL_SPLITS or not numbered:
        return settings
    return settings.model_copy(update={"split": numbered[seed % len(numbered)]})


def open_problem(folder: Path, settings: Settings) -> Dataset:
    """The dataset as a run trains on it. Each part is derived once, and mapped by all runs."""
    if not is_intact(folder):
        raise BadInput(f"the cache in {folder} was damaged meanwhile; run the command again")
    stored = problem = open_dataset(folder)
    home = folder
    if settings.task == "link":
        home = build_once(folder / "link", lambda to: write_dataset(hold_out_edges(stored), to))
        problem = open_dataset(home)
    name, features = _open_features(folder, stored, settings)
    problem = _with_messages(replace(problem, features=features), home, settings)
    if settings.task == "link" and settings.link_targets == "hidden":
        share = settings.link_target_share
        home = build_once(
            folder / f"link-messages-{share}",
            lambda to: write_dataset(hide_targets(problem, share), to),
        )
        training = replace(open_dataset(home), features=features)
    elif settings.protocol == "inductive" and settings.features == "disk":
        split = str(settings.split)
        home = build_once(
            folder / f"training-{split}",
            lambda to: write_dataset(training_part(replace(problem, features=None), split), to),
        )
        nodes = problem.node_splits[split].train
        training = replace(open_dataset(home), features=features.among(nodes))
    elif settings.protocol == "inductive":
        home = build_once(
            folder / f"training-{settings.split}-{name}",
            lambda to: write_dataset(training_part(problem, str(settings.split)), to),
        )
        training = open_dataset(home)
    else:
        return problem
    return replace(problem, training=_with_messages(training, home, settings))


def _with_messages(dataset: Dataset, home: Path, settings: Settings) -> Dataset:
    direction = dataset.direction_for(settings.direction)
    return replace(dataset, messages=cached_messages(dataset, direction, home))


def _open_features(folder: Path, stored: Dataset, settings: Settings) -> tuple[str, Matrix]:
    """A cache name made of the settings that the features depend on, and the scaled features."""

    def write_scaled(target: Path) -> None:
        if stored.node_types:
            write_features(typed_features(stored, settings), target)
            return
        raw, fitted = raw_features(stored, settings), fitted_scaling(stored, settings)
        if stays_sparse(raw, settings.scaling):
            write_features(scaled(raw, settings.scaling, fitted), target)
        else:  # straight into the file, as the table may take most of the memory
            require_disk("the scaled table", 4 * raw.shape[0] * raw.shape[1])
            out = np.lib.format.open_memmap(target / "features.npy", "w+", np.float32, raw.shape)
            scale_features(raw, settings.scaling, fitted, out)

    name, features = f"features-{settings.scaling}", stored.features
    if settings.scaling in _FITTED_SCALINGS or stored.node_types:
        name += f"-{settings.task}-{settings.split}"
    if features is None or stored.node_types:
        name += f"-{0 if settings.embeddings else settings.random_features}"
    if settings.features == "disk":
        return name, _open_on_disk(folder / f"{name}-on-disk", stored, settings)
    if features is None:
        is_derived = not settings.embeddings  # random features stand in
    else:
        is_derived = settings.scaling != "none" or bool(stored.node_types)
    if is_derived:
        features = open_features(build_once(folder / name, write_scaled))
    if settings.embeddings:
        given, name = features, f"embedded-{name}"
        table = build_once(
            folder / name, lambda to: write_features(with_embeddings(given, stored.num_nodes), to)
        )
        features = open_features(table)
    return name, features


def _open_on_disk(folder: Path, stored: Dataset, settings: Settings) -> Matrix:
    from bench.data.layout import open_on_disk  # late, as it needs numba

    def chunks() -> Iterator[np.ndarray]:
        if stored.node_types:
            raw, scaling, fitted = typed_features(stored, settings), "none", None
        else:
            raw, scaling = raw_features(stored, settings), settings.scaling
            fitted = fitted_scaling(stored, settings)
        assert raw is not None
        for part in row_chunks(*raw.shape, raw):
            yield dense(scaled(raw[part], scaling, fitted))

    return open_on_disk(folder, stored, chunks, settings.cache_share)


def fitted_scaling(stored: Dataset, settings: Settings) -> np.ndarray | None:
    """What the scaling subtracts and divides by, or None if it needs no fitting.

    A node task fits it to the training nodes alone.
    """
    if settings.scaling not in _FITTED_SCALINGS or stored.node_types:
        return None
    is_node = settings.task == "node"
    rows = stored.node_splits[str(settings.split)].train if is_node else np.arange(stored.num_nodes)
    return fit_scaling(raw_features(stored, settings), settings.scaling, rows)


def features_in_memory(dataset: Dataset, settings: Settings, train: np.ndarray | None) -> Matrix:
    """The features that `open_problem` would give, computed without the cache.

    A scaling is fitted to the nodes `train`, or to all if that is None.
    """
    features, scaling = dataset.features, settings.scaling
    if dataset.node_types:
        split = settings.split or next(iter(dataset.node_splits), None)
        features = typed_features(dataset, settings.model_copy(update={"split": split}))
    elif features is not None or not settings.embeddings:
        if scaling == "auto":
            scaling = default_scaling(features, train if settings.protocol == "inductive" else None)  # type: ignore[assignment]
        features = raw_features(dataset, settings)
        if scaling != "none":
            rows = np.arange(dataset.num_nodes) if train is None else train
            features = scaled(features, scaling, fit_scaling(features, scaling, rows))
    return with_embeddings(features, dataset.num_nodes) if settings.embeddings else features


def features_on_disk(folder: Path, settings: Settings) -> Matrix:
    """The features that `open_problem` would give under features=disk.

    The settings need not have passed through `fit_to_dataset`.
    """
    stored = open_dataset(folder)
    split = settings.split or next(iter(stored.node_splits), None)
    chosen: dict[str, Any] = {"split": split, "task": settings.task if split else "link"}
    if settings.scaling == "auto":
        seen = stored.node_splits[str(split)].train if settings.protocol == "inductive" else None
        chosen["scaling"] = default_scaling(stored.features, seen)
    return _open_features(folder, stored, settings.model_copy(update=chosen))[1]


def raw_features(stored: Dataset, settings: Settings) -> Matrix:
    """The unscaled features, with random ones for nodes that have none."""
    if stored.node_types:
        return typed_features(stored, settings.model_copy(update={"scaling": "none"}))
    if stored.features is None:
        require_table("random_features", stored.num_nodes, settings.random_features)
        return random_features(stored.num_nodes, settings.random_features)
    return stored.features
