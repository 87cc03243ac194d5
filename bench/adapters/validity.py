"""What makes a block or a batch valid. Kernels check no bounds, so these run before any of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bench.kernels.edges import find_edges
from bench.sampling.batch import Batch, Block, Rows
from bench.sampling.method import Method, SubgraphMethod, WholeGraphMethod


class Breach(Exception):
    """A fault in a method, in words for its author."""


def expect(condition: Any, otherwise: str) -> None:
    if not condition:
        raise Breach(otherwise)


def expect_type(value: Any, kind: type, what: str) -> None:
    expect(
        isinstance(value, kind), f"{what} should be a {kind.__name__}, not {type(value).__name__}"
    )


def _check_array(array: Any, dtype: type, what: str, length: int | None = None) -> None:
    expect(isinstance(array, np.ndarray), f"{what} should be a NumPy array")
    expect(array.ndim == 1, f"{what} should have one dimension, not the shape {array.shape}")
    name = np.dtype(dtype).name
    expect(array.dtype == dtype, f"{what} is {array.dtype}; convert it with .astype(np.{name})")
    expect(length in (None, len(array)), f"{what} has {len(array)} values and should have {length}")


def _check_ids(ids: Any, count: int, what: str, meaning: str, dtype: type = np.int64) -> None:
    _check_array(ids, dtype, what)
    outside = ids[(ids < 0) | (ids >= count)]
    if len(outside):
        raise Breach(f"{what} holds {outside[0]}; it should hold {meaning}, 0 to {count - 1}")


def _check_weights(weights: np.ndarray, what: str) -> None:
    finite = np.isfinite(weights).all()
    expect(finite, f"{what} are not all finite; is a degree or a probability of 0 divided by?")


def _check_layout(block: Block, what: str) -> None:
    positions = "positions in `sources`"
    _check_ids(block.indices, len(block.sources), f"{what}.indices", positions, np.int32)
    entries, indptr = len(block.indices), block.indptr
    _check_array(indptr, np.int64, f"{what}.indptr", len(block.targets) + 1)
    expect(
        indptr[0] == 0 and indptr[-1] == entries and np.all(np.diff(indptr) >= 0),
        f"{what}.indptr should start at 0, never fall, and end at len(indices) = {entries}",
    )
    _check_array(block.weights, np.float32, f"{what}.weights", entries)
    _check_weights(block.weights, f"{what}.weights")
    if block.symmetric:
        shape = len(block.targets), len(block.sources)
        matrix = csr_array((block.weights, block.indices, indptr), shape, copy=True)
        expect(
            shape[0] == shape[1] and np.allclose(matrix.toarray(), matrix.T.toarray()),
            f"{what} is marked symmetric but is not its own transpose, so gradients would be wrong",
        )


def check_block(block: Any, method: Method, what: str) -> None:
    graph = method.graph
    expect_type(block, Block, what)
    _check_ids(block.targets, graph.num_nodes, f"{what}.targets", "node ids")
    _check_ids(block.sources, graph.num_nodes, f"{what}.sources", "node ids")
    _check_layout(block, what)
    v, u = block.per_entry(block.targets), block.sources[block.indices]
    absent = np.flatnonzero((v != u) & (find_edges(graph.indptr, graph.indices, v, u) < 0))
    if len(absent):
        raise Breach(
            f"in {what}, node {v[absent[0]]} hears from {u[absent[0]]}, which is not its neighbour "
            f"({len(absent)} of {len(v)} entries are no edge of the graph)"
        )
    expect(
        graph.model != "sage" or np.array_equal(block.targets, block.sources[: len(block.targets)]),
        f"model=sage needs the targets of {what} to be its first sources; put them first, "
        'or declare models = ("gcn",)',
    )


def check_movables(items: Any, what: str) -> None:
    """These are the method's own, so a block among them need not hold edges of the graph."""
    expect_type(items, Mapping, what)
    for name, item in items.items():
        where = f"{what}[{name!r}]"
        if isinstance(item, Block):
            _check_layout(item, where)
        elif isinstance(item, Rows):
            is_table = item.table.ndim == 2 and item.table.dtype == np.float32
            expect(
                is_table, f"{where}.table should be a float32 matrix, or each batch copies it all"
            )
            _check_ids(item.ids, len(item.table), f"{where}.ids", "rows of the table")
        else:
            expect(
                isinstance(item, np.ndarray), f"{where} should be a NumPy array, Rows or a Block"
            )


def check_batch(batch: Any, method: Method, seeds: np.ndarray | None) -> None:
    """`seeds` are the nodes that were asked for, or None if the method chose them."""
    expect_type(batch, Batch, "a batch")
    outputs, blocks = batch.outputs, batch.blocks
    _check_ids(outputs, method.graph.num_nodes, "batch.outputs", "node ids")
    if seeds is None:
        expect(len(np.unique(outputs)) == len(outputs), "batch.outputs holds a node twice")
    else:
        expect(np.array_equal(outputs, seeds), "batch.outputs should be `seeds`, in their order")
    if not isinstance(method, WholeGraphMethod):
        hops = method.setup.hops
        expect(
            len(blocks) == hops or _has_own_model(method),
            f"the batch has {len(blocks)} blocks and should have setup.hops = {hops}",
        )
    for index, block in enumerate(blocks):
        check_block(block, method, f"blocks[{index}]")
    above, name = outputs, "batch.outputs"
    for index, block in reversed(list(enumerate(blocks))):
        expect(
            np.array_equal(block.targets, above),
            f"blocks[{index}].targets should equal {name}; blocks run from the input layer up",
        )
        above, name = block.sources, f"blocks[{index}].sources"
    check_movables(batch.extras, "batch.extras")
    if isinstance(method, SubgraphMethod):
        _check_subgraph(batch, method)


def _has_own_model(method: Method) -> bool:
    kind = type(method)
    return kind.forward is not Method.forward or kind.build_model is not Method.build_model


def _check_subgraph(batch: Batch, method: Method) -> None:
    if method.setup.settings.task == "link":
        expect(
            batch.blocks and np.array_equal(batch.blocks[-1].sources, batch.outputs),
            "task=link takes its edges from the last block, whose sources should then equal its "
            'targets; or declare tasks = ("node",)',
        )
    entries = len(batch.blocks[-1].indices) if batch.blocks else 0
    for name, count in (("node_weights", len(batch.outputs)), ("edge_weights", entries)):
        if (weights := getattr(batch, name)) is not None:
            expect(np.shape(weights) == (count,), f"batch.{name} should have {count} values")
            _check_weights(weights, f"batch.{name}")
            expect(np.all(weights >= 0), f"batch.{name} should not be negative")
