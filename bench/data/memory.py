"""Refusing a graph that cannot fit, before time is spent on it."""

import sys

import psutil

from bench.cgroups import memory_limits
from bench.errors import BadInput

MAX_FEATURES = 2_000_000
_BYTES_PER_EDGE = 24  # its two ends as read, its sort key, and both directions in the CSR
_BYTES_PER_FEATURE = 8  # float32, as read and scaled
_BYTES_PER_NODE = 48  # offsets, counts, a label and a place in the split


class TooLarge(BadInput):
    """The files may be sound, but this machine cannot hold them."""


def machine_bytes() -> int:
    """The machine's memory, or the limit that a container or a scheduler set, if that is less."""
    return min([psutil.virtual_memory().total, *memory_limits()])


def _address_space_left() -> float:
    """What `ulimit -v` leaves of this process's."""
    if sys.platform != "linux":
        return float("inf")
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0]
    return float("inf") if limit == psutil.RLIM_INFINITY else limit - process.memory_info().vms


def require_memory(
    what: object,
    nodes: int = 0,
    edges: int = 0,
    features: int = 0,
    extra: int = 0,
    at_least: bool = False,
) -> None:
    """`features` is the width of a node's dense row, and `extra` any other bytes."""
    if features > MAX_FEATURES:
        raise BadInput(f"{what} has {features:,} features, and the limit is {MAX_FEATURES:,}")
    per_node = _BYTES_PER_NODE + _BYTES_PER_FEATURE * int(features)
    needed = int(nodes) * per_node + int(edges) * _BYTES_PER_EDGE + extra
    present = min(machine_bytes(), _address_space_left())
    if needed > present:
        raise TooLarge(
            f"{what} needs {'at least' if at_least else 'about'} {needed / 1e9:,.1f} GB of memory "
            f"to load, and this machine allows {present / 1e9:,.1f} GB"
        )
    if nodes >= 2**31:
        raise BadInput(f"{what} has {nodes:,} nodes, and node ids are 32-bit")
