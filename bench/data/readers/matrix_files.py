"""Files of arrays: `.npy`, `.npz`, MatrixMarket and JSON. Pickled arrays are never loaded."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import scipy.io
import scipy.sparse

from bench.data.assemble import with_roles
from bench.data.dataset import Dataset, Role
from bench.data.edge_lists import from_undirected_edges
from bench.data.file_kinds import MATRIX_MARKET, kind_of, read_text
from bench.data.memory import require_memory
from bench.errors import BadInput, reading, shorten

_SCIPY_MEMBERS = (
    "format",
    "shape",
    "data",
    "indices",
    "indptr",
    "row",
    "col",
    "coords",
    "_is_array",
)
_JSON_COST = 16  # bytes of Python's objects for each byte of the file


def require_room_to_unpack(path: Path) -> None:
    """Refuse a zip file that would not fit in memory. No member unpacks past its listed size."""
    with reading(path), ZipFile(path) as archive:
        require_memory(path, extra=sum(member.file_size for member in archive.infolist()) * 3 // 2)


@contextmanager
def open_arrays(path: Path) -> Iterator[Any]:
    """An `.npz` file, whose arrays are read as they are asked for."""
    require_room_to_unpack(path)
    with reading(path), np.load(path) as arrays:
        yield arrays


def member_shape(path: Path, name: str) -> tuple[int, ...]:
    """The shape of one array of an `.npz` file, from its header alone."""
    with reading(path), ZipFile(path) as archive, archive.open(f"{name}.npy") as stream:
        return array_header(stream)[0]


def array_header(stream: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Read an `.npy` header: the shape, whether the order is by column, and the dtype."""
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def array_roles(path: Path, members: Iterable[str], used: dict[str, str]) -> list[Role]:
    """Group an archive's arrays by their role in `used`. The rest get the role `ignored`."""
    names: dict[str, list[str]] = {}
    for member in members:
        names.setdefault(used.get(member, "ignored"), []).append(shorten(member))
    return [Role(path.name, role, ", ".join(listed)) for role, listed in names.items()]


def is_matrix(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or kind_of(path) == MATRIX_MARKET


def read_matrix(path: Path) -> Any:
    """A mapped `.npy` array, a SciPy matrix, or the only array of an `.npz` file."""
    if path.suffix.lower() == ".npy":
        with reading(path):
            return np.lib.format.open_memmap(path, mode="r")
    if path.suffix.lower() != ".npz":
        return _read_matrix_market(path)
    with open_arrays(path) as arrays:
        if "format" in arrays:
            return checked(scipy.sparse.load_npz(path))
        if len(arrays) != 1:
            members = shorten(", ".join(arrays), 120)
            raise BadInput(f"{path} should hold one matrix, and holds {members}")
        return arrays[arrays.files[0]]


def _read_matrix_market(path: Path) -> Any:
    with reading(path):
        # Network Repository's files begin with one % for two.
        text = b"%%" + read_text(path).lstrip("%").encode()
        rows, _, entries, *_ = scipy.io.mminfo(BytesIO(text))
        require_memory(path, rows, 2 * entries)
        return scipy.io.mmread(BytesIO(text))


def read_json(path: Path, **options: Any) -> Any:
    require_memory(path, extra=_JSON_COST * path.stat().st_size)
    with reading(path):
        return json.loads(path.read_bytes(), **options)


def checked(matrix: Any) -> Any:
    """The matrix, with its indices validated. SciPy would write wherever bad ones point."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def read_adjacency(path: Path, feature_width: int) -> Dataset:
    """The graph in a `save_npz` file. Its values are not read, which spares Reddit a gigabyte."""
    with open_arrays(path) as arrays:
        rows, columns = map(int, arrays["shape"])
        if rows != columns:
            raise BadInput(f"{path} should be a square matrix, and is {rows:,} by {columns:,}")
        require_memory(path.parent, rows, member_shape(path, "data")[0], feature_width)
        if "indptr" in arrays:
            counts = np.diff(arrays["indptr"])
            require_memory(path, edges=int(counts.sum()))
            sources, targets = np.repeat(np.arange(rows, dtype=np.int32), counts), arrays["indices"]
        elif "coords" in arrays:
            sources, targets = arrays["coords"]
        else:
            sources, targets = arrays["row"], arrays["col"]
        used = dict.fromkeys(set(_SCIPY_MEMBERS) - {"data"}, "edges")
        roles = array_roles(path, arrays, used)
    return with_roles(from_undirected_edges(path, sources, targets, rows), *roles)
