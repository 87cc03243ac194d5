"""`.npy` and `.npz` files, dense or sparse. Pickled arrays are never loaded."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import scipy.sparse

from bench.data.assemble import from_edges
from bench.data.dataset import Dataset
from bench.data.memory import require_memory
from bench.data.readers.damage import reading
from bench.errors import BadInput


def member_shape(path: Path, name: str) -> tuple[int, ...]:
    """The shape of one array of an `.npz` file, from its header alone."""
    with reading(path), ZipFile(path) as archive, archive.open(f"{name}.npy") as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            return np.lib.format.read_array_header_1_0(stream)[0]
        return np.lib.format.read_array_header_2_0(stream)[0]


def read_matrix(path: Path) -> Any:
    """A mapped `.npy` array, a SciPy matrix, or the only array of an `.npz` file."""
    with reading(path):
        if path.suffix.lower() == ".npy":
            return np.lib.format.open_memmap(path, mode="r")
        with np.load(path) as arrays:
            if "format" in arrays:
                return checked(scipy.sparse.load_npz(path))
            if len(arrays) != 1:
                raise BadInput(f"{path} should hold one matrix, and holds {', '.join(arrays)}")
            return arrays[arrays.files[0]]


def checked(matrix: Any) -> Any:
    """SciPy trusts a compressed matrix's indices, and would write wherever they point."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def read_adjacency(path: Path, feature_width: int) -> Dataset:
    """The graph in a `save_npz` file, whose values are not read: every entry is an edge."""
    with reading(path), np.load(path) as arrays:
        rows, columns = map(int, arrays["shape"])
        if rows != columns:
            raise BadInput(f"{path} should be a square matrix, and is {rows:,} by {columns:,}")
        require_memory(path.parent, rows, member_shape(path, "data")[0], feature_width)
        if "indptr" in arrays:
            sources = np.repeat(np.arange(rows, dtype=np.int32), np.diff(arrays["indptr"]))
            targets = arrays["indices"]
        elif "coords" in arrays:
            sources, targets = arrays["coords"]
        else:
            sources, targets = arrays["row"], arrays["col"]
    return from_edges(path, sources, targets, rows)
