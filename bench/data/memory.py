"""Checking that a graph fits in memory and on disk, before any time is spent on it."""

import math
import shutil
import sys
import tempfile
from typing import Any

import numpy as np
import psutil

from bench.cgroups import memory_limits
from bench.config.settings import Settings
from bench.data.cache import cache_root
from bench.errors import BadInput
from bench.graph import features as tables

MAX_FEATURES = 2_000_000
_BYTES_PER_EDGE = 24  # its two ends as read, its sort key, and both directions in the CSR
_BYTES_PER_FEATURE = 8  # float32, as read and scaled
_BYTES_PER_NODE = 48  # offsets, counts, a label and a place in the split
_CACHE_SHARE_OF_LIMIT = 0.2  # a run also holds the graph, a batch and evaluation's chunks


class TooLarge(BadInput):
    """The files may be sound, but this machine cannot hold them."""


def machine_bytes() -> int:
    """The machine's memory, or the limit that a container or a scheduler set, if that is less."""
    return min([psutil.virtual_memory().total, *memory_limits()])


def _address_space_left() -> float:
    """The bytes of address space that `ulimit -v` still allows this process."""
    if sys.platform != "linux":
        return float("inf")
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0]
    return float("inf") if limit == psutil.RLIM_INFINITY else limit - process.memory_info().vms


def conversion_bytes(nodes: int, edges: int, features: int = 0) -> int:
    per_node = _BYTES_PER_NODE + _BYTES_PER_FEATURE * int(features)
    return int(nodes) * per_node + int(edges) * _BYTES_PER_EDGE


def require_memory(
    what: object,
    nodes: int = 0,
    edges: int = 0,
    features: int = 0,
    extra: int = 0,
    at_least: bool = False,
) -> None:
    """Refuse a graph that needs more memory to convert than there is, or that is past a limit.

    `features` is the width of a node's dense row, and `extra` any other bytes. `at_least` words the
    estimate as a lower bound.
    """
    if features > MAX_FEATURES:
        raise BadInput(f"{what} has {features:,} features, and the limit is {MAX_FEATURES:,}")
    needed = conversion_bytes(nodes, edges, features) + extra
    present = min(machine_bytes(), _address_space_left())
    if needed > present:
        raise TooLarge(
            f"{what} needs {'at least' if at_least else 'about'} {needed / 1e9:,.1f} GB of memory "
            f"to load, and this machine allows {present / 1e9:,.1f} GB"
        )
    if nodes >= 2**31:
        raise BadInput(f"{what} has {nodes:,} nodes, and node ids are 32-bit")


def require_table(what: object, nodes: int, width: int, copies: int = 2) -> None:
    """Refuse dense features that do not fit.

    A large table is converted in chunks, so it needs disk for its `copies` and no memory.
    """
    size = 4 * int(nodes) * int(width)
    is_large = size >= tables.LARGE_TABLE
    require_memory(what, 0 if is_large else nodes, features=width)
    if is_large:
        require_disk(what, copies * size)


def require_disk(what: object, size: int) -> None:
    cache_root().mkdir(parents=True, exist_ok=True)
    if size > (free := shutil.disk_usage(cache_root()).free):
        raise TooLarge(
            f"{what} needs about {size / 1e9:,.1f} GB of disk to load, and {cache_root()} has "
            f"{free / 1e9:,.1f} GB free; YOSO_BENCH_CACHE names another folder"
        )


def allocate(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Like `np.empty`, but a large array is mapped from an unnamed file in the cache."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < tables.LARGE_TABLE:
        return np.empty(shape, dtype)
    require_disk("a table", size)
    with tempfile.TemporaryFile(dir=cache_root()) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def disk_settings(table: Any, limit: float) -> dict[str, Any]:
    """The settings that put the features on disk, if `limit` bytes cannot hold them twice.

    Twice, as a run may derive a second table. Empty if they fit, are sparse, or this is not Linux.
    """
    if not isinstance(table, np.ndarray) or 2 * table.nbytes <= limit or sys.platform != "linux":
        return {}
    share = float(f"{_CACHE_SHARE_OF_LIMIT * limit / table.nbytes:.1g}")
    return {"features": "disk", "cache_share": min(share, Settings().cache_share)}
