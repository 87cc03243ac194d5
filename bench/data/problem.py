"""A stored dataset made ready for one task: its split chosen and its features scaled."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.config.settings import Settings
from bench.data.cache import build_once, map_array, open_dataset, write_dataset
from bench.data.dataset import Dataset
from bench.data.holdout import hold_out_edges
from bench.data.scaling import default_scaling, scale_features
from bench.errors import BadInput, unknown


def fit_to_dataset(settings: Settings, dataset: Dataset) -> Settings:
    """Fill in the split and the scaling, or refuse a task or split that the dataset lacks."""
    if settings.task == "link":
        splits = ["official" if dataset.edge_split else "random"]
    elif dataset.node_splits:
        splits = list(dataset.node_splits)
    else:
        raise BadInput("task=node needs labels and the dataset has none; the nearest is task=link")
    if settings.split not in (None, *splits):
        raise unknown("split", str(settings.split), splits)
    scaling = default_scaling(dataset.features) if settings.scaling == "auto" else settings.scaling
    return settings.model_copy(update={"split": settings.split or splits[0], "scaling": scaling})


def open_problem(folder: Path, settings: Settings) -> Dataset:
    """What a run trains on. It is derived once and cached, so that all runs map one copy."""
    stored = open_dataset(folder)
    if settings.task == "link":
        link = build_once(folder / "link", lambda to: write_dataset(hold_out_edges(stored), to))
        problem, fit = open_dataset(link), np.arange(stored.num_nodes)
    else:
        problem, fit = stored, stored.node_splits[str(settings.split)].train
    if stored.features is not None and settings.scaling == "none":
        return replace(problem, features=stored.features)

    def write_features(target: Path) -> None:
        raw = stored.features
        if raw is None:
            shape = (stored.num_nodes, settings.random_features)
            raw = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
        out = np.lib.format.open_memmap(target / "features.npy", "w+", np.float32, raw.shape)
        if settings.scaling == "none":
            out[:] = raw
        else:
            scale_features(raw, settings.scaling, fit, out)

    name = f"features-{settings.scaling}"
    if settings.scaling == "standard":
        name += f"-{settings.task}-{settings.split}"
    if stored.features is None:
        name += f"-{settings.random_features}"
    scaled = build_once(folder / name, write_features)
    return replace(problem, features=map_array(scaled / "features.npy"))
