"""What makes a block or a batch valid. Kernels check no bounds, so these run before any of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import Module

from bench.contract.method import Method, Output, SeedMethod, SubgraphMethod, WholeGraphMethod
from bench.errors import ContractError
from bench.graph.batch import Batch, Block, Rows
from bench.graph.features import Features
from bench.graph.graph import Graph
from bench.kernels.device_graph import host_block
from bench.kernels.edges import find_edges
from bench.models.model import Model


class NotFinite(ContractError, FloatingPointError):
    """A block's weights are not finite.

    It counts as divergence, as a sampler's weights may follow the model's.
    """


def expect(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ContractError(otherwise)


def expect_type(value: Any, kind: type, what: str) -> None:
    expect(
        isinstance(value, kind), f"{what} should be a {kind.__name__}, not {type(value).__name__}"
    )


class Validator:
    """Wraps a method's hooks, which then raise ContractError for what the harness could not use.

    The checks run inside `pause()`, which may stop a clock. With `exact_types` it also refuses
    64-bit numbers where 32 are due, or the reverse; those cost time, but are not wrong. With
    `batches=False` the batches go unchecked, as a built-in sampler's do.
    """

    def __init__(
        self,
        pause: Callable[[], AbstractContextManager] = nullcontext,
        exact_types: bool = False,
        batches: bool = True,
    ) -> None:
        self._pause, self._exact_types, self._batches = pause, exact_types, batches

    def watch(self, method: Method) -> None:
        self.method = method
        hooks = ["build_model", "keep_on_device", "forward", "predict", "predict_unseen"]
        if self._batches:
            subgraphs = "subgraph_on" if method._capabilities.builds_in_parallel else "subgraphs"
            hooks.append(subgraphs if isinstance(method, SubgraphMethod) else "sample")
            hooks.append("evaluation_batch")
            # A `sample` of its own may mean anything by `sample_layer`; its batch is checked whole.
            if isinstance(method, SeedMethod) and not method._capabilities.own_sample:
                hooks.append("sample_layer")
        for name in hooks:
            setattr(method, name, partial(getattr(self, f"_{name}"), getattr(method, name)))

    def _build_model(self, hook: Any) -> Module:
        model = hook()
        expect_type(model, Module, "the result of build_model")
        # Layers in a plain list would keep their first weights, and be scored as if trained.
        if isinstance(model, Model):
            known = {id(weight) for weight in model.parameters()}
            layers = [layer for layer in getattr(model, "layers", ()) if isinstance(layer, Module)]
            expect(
                all(id(weight) in known for layer in layers for weight in layer.parameters()),
                "the optimiser cannot see the layers' weights; put them in a torch.nn.ModuleList",
            )
        return model

    def accept(self, batch: Any, seeds: np.ndarray | None) -> Batch:
        """Check a batch and return it. `seeds` are the nodes asked for, or None for a subgraph."""
        with self._pause():
            self._check_batch(batch, seeds, self.method.graph)
        return batch

    def _sample_layer(self, hook: Any, *arguments: Any, **keywords: Any) -> Block:
        block = hook(*arguments, **keywords)
        with self._pause():
            self._check_block(block, "the block", self.method.graph)
        return block

    def _sample(self, hook: Any, seeds: np.ndarray, *more: Any, **keywords: Any) -> Batch:
        with self._pause():
            asked = seeds.copy()
        return self.accept(hook(seeds, *more, **keywords), asked)

    def _subgraphs(self, hook: Any, rng: np.random.Generator) -> Iterator[Batch]:
        batches = hook(rng)
        expect(isinstance(batches, Iterable), "subgraphs should `yield` its batches")
        return (self.accept(batch, None) for batch in batches)

    def _subgraph_on(self, hook: Any, nodes: np.ndarray) -> Batch:
        return self.accept(hook(nodes), None)

    def _evaluation_batch(self, hook: Any, graph: Graph, nodes: np.ndarray) -> Batch:
        batch = hook(graph, nodes)
        with self._pause():
            self._check_batch(batch, nodes, graph)
        return batch

    def _keep_on_device(self, hook: Any) -> Any:
        items = hook()
        with self._pause():
            expect_type(items, Mapping, "keep_on_device()")
            for item in items.values():
                if isinstance(item, Block) and self.method.graph._defies_symmetry:
                    item.symmetric = False
            self._check_movables(items, "keep_on_device()")
        return items

    def _forward(self, hook: Any, batch: Any) -> Output:
        output = hook(batch)
        expect_type(output, Output, "the result of forward")
        self._check_rows(output.rows, len(batch.outputs), "forward")
        return output

    def _predict(self, hook: Any, nodes: np.ndarray, *more: Any, **keywords: Any) -> Tensor:
        return self._check_rows(hook(nodes, *more, **keywords), len(nodes), "predict")

    def _predict_unseen(self, hook: Any, graph: Graph, nodes: np.ndarray) -> Tensor:
        return self._check_rows(hook(graph, nodes), len(nodes), "predict_unseen")

    def _check_rows(self, rows: Any, count: int, hook: str) -> Tensor:
        expect_type(rows, Tensor, f"the rows from {hook}")
        setup = self.method.setup
        # A link is scored by a dot product, which embeddings of any width have.
        width = setup.output_width if setup.settings.task == "node" else rows.shape[-1]
        expect(
            rows.shape == (count, width),
            f"{hook} gave the shape {tuple(rows.shape)} for {count} nodes, not {(count, width)}",
        )
        return rows

    def _check_batch(self, batch: Any, seeds: np.ndarray | None, graph: Graph) -> None:
        expect_type(batch, Batch, "a batch")
        if self.method.setup.settings.sampler == "device":
            batch = replace(batch, blocks=[host_block(block) for block in batch.blocks])
        method, outputs, blocks = self.method, batch.outputs, batch.blocks
        self._check_ids(outputs, graph.num_nodes, "batch.outputs", "node ids")
        if seeds is None:
            expect(np.diff(np.sort(outputs)).all(), "batch.outputs holds a node twice")
        else:
            is_asked = np.array_equal(outputs, seeds)
            expect(is_asked, "batch.outputs should be `seeds`, in their order")
        supports = method._capabilities
        # With a module and an evaluation of its own, it may mean anything by its blocks.
        is_free = supports.own_build_model and supports.own_predict
        if not (is_free or supports.own_forward or isinstance(method, WholeGraphMethod)):
            expect(
                len(blocks) == method._num_blocks(),
                f"the batch has {len(blocks)} blocks and should have setup.hops = "
                f"{method.setup.hops}",
            )
        for index, block in enumerate(blocks):
            if index == 0 or block is not blocks[index - 1]:
                self._check_block(block, f"blocks[{index}]", graph)
                _check_entries(block, method, f"blocks[{index}]", graph)
        above, name = outputs, "batch.outputs"
        for index, block in reversed(list(enumerate(blocks))):
            # A forward pass that repeats a block may take the rows that it lacks from elsewhere.
            if supports.own_forward and index and block is blocks[index - 1]:
                continue
            expect(
                np.array_equal(block.targets, above),
                f"blocks[{index}].targets should equal {name}, in the same order; "
                "blocks run from the input layer up",
            )
            above, name = block.sources, f"blocks[{index}].sources"
        if batch.inputs is not None:
            expect(supports.own_forward, "batch.inputs needs a `forward` of the method's own")
            self._check_ids(batch.inputs, graph.num_nodes, "batch.inputs", "node ids")
        self._check_movables(batch.extras, "batch.extras")
        if seeds is None:
            _check_subgraph(batch, method)

    def _check_movables(self, items: Any, what: str) -> None:
        """Check a method's extra arrays and blocks, which need not hold edges of the graph."""
        expect_type(items, Mapping, what)
        for name, item in items.items():
            where = f"{what}[{name!r}]"
            if isinstance(item, Block):
                self._check_layout(item, where)
            elif isinstance(item, Rows):
                expect(
                    item.table.ndim == 2 and self._has_type(item.table, np.float32),
                    f"{where}.table should be a float32 matrix, or each batch copies it all",
                )
                self._check_ids(item.ids, item.table.shape[0], f"{where}.ids", "rows of the table")
            else:
                is_array = isinstance(item, np.ndarray | csr_array | Tensor | Features)
                expect(is_array, f"{where} should be a NumPy array, Rows or a Block")

    def _check_block(self, block: Any, what: str, graph: Graph) -> None:
        expect_type(block, Block, what)
        count = graph.num_nodes
        self._check_ids(block.targets, count, f"{what}.targets", "node ids")
        self._check_ids(block.sources, count, f"{what}.sources", "node ids")
        if graph._defies_symmetry:  # the loader builds its transpose whatever it says
            block.symmetric = False
        self._check_layout(block, what)

    def _check_layout(self, block: Block, what: str) -> None:
        positions = "positions in `sources`"
        self._check_ids(block.indices, len(block.sources), f"{what}.indices", positions, np.int32)
        entries, indptr = len(block.indices), block.indptr
        self._check_array(indptr, np.int64, f"{what}.indptr", len(block.targets) + 1)
        expect(
            indptr[0] == 0 and indptr[-1] == entries and np.all(indptr[1:] >= indptr[:-1]),
            f"{what}.indptr should start at 0, never fall, and end at len(indices) = {entries}",
        )
        self._check_array(block.weights, np.float32, f"{what}.weights", entries)
        _check_weights(block.weights, f"{what}.weights")
        if block.symmetric:
            expect(
                _is_transpose(block, indptr, block.indices, block.weights),
                f"{what} is marked symmetric but is not its own transpose, "
                "so gradients would be wrong",
            )
        if block._transpose is not None and not block.learned:
            expect(
                _is_transpose(block, *block._transpose),
                f"{what} was changed after an earlier batch used it, so gradients would be wrong; "
                "make a new Block, as dataclasses.replace does",
            )

    def _check_ids(
        self, ids: Any, count: int, what: str, meaning: str, dtype: type = np.int64
    ) -> None:
        self._check_array(ids, dtype, what)
        for extreme in (ids.max(), ids.min()) if len(ids) else ():
            expect(
                0 <= extreme < count,
                f"{what} holds {extreme}; it should hold {meaning}, 0 to {count - 1}",
            )

    def _check_array(self, array: Any, dtype: type, what: str, length: int | None = None) -> None:
        expect(isinstance(array, np.ndarray), f"{what} should be a NumPy array")
        expect(array.ndim == 1, f"{what} should have one dimension, not the shape {array.shape}")
        if not self._has_type(array, dtype):
            name = np.dtype(dtype).name
            raise ContractError(f"{what} is {array.dtype}; convert it with .astype(np.{name})")
        if length not in (None, len(array)):
            raise ContractError(f"{what} has {len(array)} values and should have {length}")

    def _has_type(self, array: np.ndarray, dtype: type) -> bool:
        if self._exact_types:
            return array.dtype == dtype
        return array.dtype.kind == np.dtype(dtype).kind and array.itemsize >= 4


def _check_weights(weights: np.ndarray, what: str) -> None:
    if not np.isfinite(weights).all():
        first = weights[~np.isfinite(weights)][0]
        raise NotFinite(f"{what} hold {first}; is a degree or a probability of 0 divided by?")


def _is_transpose(
    block: Block, indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray
) -> bool:
    """Whether the CSR arrays are the block's transpose.

    It compares their products with a random vector, which takes one pass and no sorting.
    """
    rows, columns = len(block.targets), len(block.sources)
    if len(indptr) != columns + 1 or indices.max(initial=-1) >= rows:
        return False
    probe = np.random.default_rng(0).uniform(1, 2, rows)
    due = probe @ csr_array((block.weights, block.indices, block.indptr), (rows, columns))
    found = csr_array((weights, indices, indptr), (columns, rows)) @ probe
    return np.allclose(found, due, rtol=1e-4, atol=1e-6 * np.abs(due).max(initial=0))


def _check_entries(block: Block, method: Method, what: str, graph: Graph) -> None:
    v, u = block.per_entry(block.targets), block.sources[block.indices]
    entries = find_edges(graph.indptr, graph.indices, v, u)
    absent = np.flatnonzero((v != u) & (entries < 0))
    if len(absent) and method.follows_edges:
        raise ContractError(
            f"in {what}, node {v[absent[0]]} has an entry for {u[absent[0]]}, which is not its "
            f"neighbour ({len(absent)} of {len(v)} entries are no edge of the graph); "
            "if that is meant, declare follows_edges = False"
        )
    if graph._tracks_edges and block.edge_ids is not None:
        block.edge_ids = entries  # the method may have changed a kernel's block, and not its ids
    expect(
        not graph.weighted or graph._weights_were_read or entries.max(initial=-1) < 0,
        f"{what} is weighed by hand, and this graph's P has a weight for each edge; build it "
        'with make_block, use graph.factors(), or declare graphs = ("directed",)',
    )
    expect(
        not method.setup._model.reads_targets or block._has_targets_first(),
        f"this model needs the targets of {what} to be its first sources; put them first, "
        'or declare models = ("gcn",)',
    )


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
