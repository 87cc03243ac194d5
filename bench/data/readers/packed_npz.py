"""A whole graph in one `.npz` (Shchur et al. 2018): PyG's Amazon, Coauthor and CitationFull."""

from pathlib import Path
from typing import Any

import scipy.sparse

from bench.data import assemble
from bench.data.dataset import Dataset
from bench.data.edge_lists import with_adjacency
from bench.data.readers.matrix_files import array_roles, checked, open_arrays

_PARTS = ("data", "indices", "indptr", "shape")
_ROLES = {"adj": "edges", "attr": "feature", "labels": "label"}


def read(paths: dict[str, Path]) -> Dataset:
    path = paths["graph"]
    with open_arrays(path) as arrays:
        stored = {name: _members(arrays, name) for name in _ROLES}
        adjacency, features, labels = (_matrix(arrays, stored[name]) for name in _ROLES)
        used = {member: _ROLES[name] for name in _ROLES for member in stored[name]}
        roles = array_roles(path, arrays, used)
    dataset = with_adjacency(assemble.without_edges(path, adjacency.shape[0]), path, adjacency)
    dataset = assemble.with_roles(dataset, *roles)
    if features is not None:
        dataset = assemble.with_features(dataset, path, features)
    if labels is None:
        return assemble.with_notes(dataset, f"{path.name} gives no labels")
    dataset = assemble.with_labels(dataset, path, labels)
    # `train_first` gives the same split as the copies of these graphs that are kept as tables.
    return assemble.with_random_split(dataset, path, train_first=True)


def _members(arrays: Any, name: str) -> list[str]:
    """The names of the arrays that hold a matrix: four for CSR, one if dense, none if absent."""
    for prefix in (f"{name}_", f"{name}_matrix."):
        if f"{prefix}indptr" in arrays:
            return [prefix + part for part in _PARTS]
    return [member for member in (name, f"{name}_matrix") if member in arrays][:1]


def _matrix(arrays: Any, members: list[str]) -> Any:
    if len(members) != len(_PARTS):
        return arrays[members[0]] if members else None
    *parts, shape = (arrays[member] for member in members)
    return checked(scipy.sparse.csr_array(tuple(parts), tuple(shape)))
