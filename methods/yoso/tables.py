"""Tables with a row for each node, which are tensors on the device or, as the features, on disk."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

import bench

Table = Any  # a Tensor, or OnDisk


class OnDisk:
    """A table on disk, with those ways of a tensor that choose rows. Ids are distinct."""

    def __init__(self, table: bench.DiskFeatures, setup: bench.Setup) -> None:
        self.table, self.setup, self.shape, self.device = table, setup, table.shape, setup.device

    def index_select(self, _: int, ids: Tensor) -> Tensor:
        return self.setup.put(bench.Rows(self.table, ids))

    def index_copy_(self, _: int, ids: Tensor, rows: Tensor) -> None:
        self.setup.store(bench.Rows(self.table, ids), rows)

    def index_add_(self, _: int, ids: Tensor, rows: Tensor) -> None:
        self.index_copy_(0, ids, self.index_select(0, ids).add_(rows))


def as_table(table: Any, setup: bench.Setup) -> Table:
    return OnDisk(table, setup) if isinstance(table, bench.DiskFeatures) else table


def chunk_rows(table: Table) -> int:
    """So many stay in a CPU's cache, or keep a GPU busy."""
    return 1 << (10 if table.device.type == "cpu" else 15)


def empty_table(rows: int, width: int, device: torch.device) -> Tensor:
    """NumPy asks for huge pages, which are much quicker to fill, and torch does not."""
    if device.type == "cpu":
        return torch.from_numpy(np.empty((rows, width), np.float32))
    return torch.empty(rows, width, device=device)


def _pieces(tables: Sequence[Table]) -> Iterator[tuple[Any, Iterator[tuple[Tensor, ...]]]]:
    """What is at hand at once: which rows, and their chunks with a part for each table."""

    def split(parts: Sequence[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        return zip(*(part.split(chunk_rows(part)) for part in parts), strict=True)

    first, *others = tables
    if isinstance(first, Tensor):
        yield slice(None), split(tables)
        return
    for ids, rows in first.table.pieces():
        parts = rows, *(other.table[ids] for other in others)
        yield ids, split([*map(first.setup.put, parts)])


def total(function: Callable[..., Tensor], *tables: Table) -> Tensor:
    """The sum of `function` over the chunks, in float64."""
    return sum(function(*parts).double() for _, chunks in _pieces(tables) for parts in chunks)  # type: ignore[return-value]


def mapped(function: Callable[..., Tensor], *tables: Table, width: int, out: Table = None) -> Table:
    """`function` of each chunk, in `out` or else in a new table that lies where these do."""
    first = tables[0]
    if out is None and isinstance(first, Tensor):
        out = empty_table(len(first), width, first.device)
    elif out is None:
        out = OnDisk(first.table.like(width), first.setup)
    for ids, chunks in _pieces(tables):
        rows = out if isinstance(out, Tensor) else torch.empty(len(ids), width, device=out.device)
        for target, parts in zip(rows.split(chunk_rows(rows)), chunks, strict=True):
            target.copy_(function(*parts))
        if rows is not out:
            out.setup.store(bench.Rows(out.table, ids), rows)
    return out


def chosen_times(table: Table, ids: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """`function` of those rows, on the host."""
    step = chunk_rows(table) * (2 if isinstance(table, Tensor) else 32)
    return torch.cat([function(table.index_select(0, part)) for part in ids.split(step)]).cpu()
