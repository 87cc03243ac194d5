"""Any DGL block or subgraph sampler as a method. DGL is imported only when one runs."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, redirect_stdout
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import torch

from bench.contract.method import Method, SeedMethod, SubgraphMethod
from bench.graph.batch import Batch, Block
from bench.graph.graph import scales
from bench.kernels.edge_weights import renormalised, with_edge_weights
from bench.kernels.jit import serial

_NODE_ID = _EDGE_ID = "_ID"  # dgl.NID and dgl.EID


class _DglMethod(Method):
    requires: ClassVar[Sequence[str]] = ("dgl",)

    dgl_graph: Any
    sampler: Any

    def make_sampler(self, dgl: Any) -> Any:
        """Return a sampler for `self.dgl_graph`. `dgl` is the module. Charged to `prepare_s`."""
        raise NotImplementedError(f"{type(self).__name__} needs `make_sampler`")

    def start_epoch(self, rng: np.random.Generator) -> None:
        """Seed DGL's own generator. DGL also draws from torch's, which the harness seeds."""
        import dgl

        dgl.seed(int(rng.integers(1 << 31)))

    def _start_dgl(self, layout: str, rng: np.random.Generator) -> None:
        """Build `dgl_graph` in the layout `csc` or `csr`, and then its `sampler`."""
        import dgl

        dgl.utils.set_num_threads(torch.get_num_threads())
        # With int32 ids, DGL 1.1.3's fused sampler silently corrupts its blocks.
        indptr, indices = (
            torch.from_numpy(part.astype(np.int64))
            for part in (self.graph.indptr, self.graph.indices)
        )
        rows, self._layout = (indptr, indices, torch.arange(len(indices))), layout
        self.dgl_graph = dgl.graph((layout, rows), num_nodes=self.graph.num_nodes)
        _DglMethod.start_epoch(self, rng)
        # ClusterGCNSampler prints, and would reuse a partition that it finds in the current folder.
        with TemporaryDirectory() as empty, chdir(empty), redirect_stdout(None):
            self.sampler = self.make_sampler(dgl)

    def block_of(self, sampled: Any, *, renormalise: bool = False, edge_ids: bool = False) -> Block:
        """A subgraph of `self.dgl_graph` as a `Block`, weighted as by `induced_subgraph`."""
        graph, nodes = self.graph, sampled.ndata[_NODE_ID].numpy()
        indptr, columns, order = (part.numpy() for part in sampled.adj_tensors(self._layout))
        if renormalise:
            row, column = scales(np.diff(indptr), graph.model)
        else:
            row, column = graph._P.row[nodes], graph._P.column[nodes]
        entries = _weighted_csr(indptr, columns, row, column, np.ones_like(row), graph._P.loops)
        block = Block(nodes, nodes, *entries)
        if edge_ids:
            ids = sampled.edata[_EDGE_ID].numpy()
            block.edge_ids = _by_entry(
                ids[order] if len(order) else ids, indptr, graph._P.loops, -1
            )
        return renormalised(graph, block) if renormalise else with_edge_weights(graph, block)


class DglBlockMethod(_DglMethod, SeedMethod):
    """Override `make_sampler(dgl)` to return a DGL sampler of seeds, for `setup.hops` layers.

    If a node drew k of its d neighbours, each has the weight P_vu · d / k, times the block's
    `edge_weights` if the sampler sets them.

    Args:
        graph, params, setup: As for any method.
    """

    def prepare(self, rng: np.random.Generator) -> None:
        self._start_dgl("csc", rng)

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> Batch:
        sampled = self.sampler.sample(self.dgl_graph, torch.tensor(seeds))[-1]
        if isinstance(sampled, list):
            return Batch(seeds, [self._layer_of(block) for block in sampled])
        # ShaDow's subgraph, whose first nodes are the seeds, serves every layer.
        inner = self.block_of(sampled, renormalise=True)
        indptr = inner.indptr[: len(seeds) + 1]
        entries = inner.indices[: indptr[-1]], inner.weights[: indptr[-1]]
        ids = None if inner.edge_ids is None else inner.edge_ids[: indptr[-1]]
        last = Block(seeds, inner.sources, indptr, *entries, ids, renormalised=True)
        return Batch(seeds, [*[inner] * (self.setup.hops - 1), last])

    def _layer_of(self, sampled: Any) -> Block:
        graph, sources = self.graph, sampled.srcdata[_NODE_ID].numpy()
        targets = sources[: sampled.num_dst_nodes()]
        indptr, indices, order = (part.numpy() for part in sampled.adj_tensors("csc"))
        correction = (graph.degree[targets] / np.maximum(np.diff(indptr), 1)).astype(np.float32)
        row, column = graph._P.row[targets], graph._P.column[sources]
        block = Block(
            targets,
            sources,
            *_weighted_csr(indptr, indices, row, column, correction, graph._P.loops),
        )
        if "edge_weights" in sampled.edata:
            weights = sampled.edata["edge_weights"].numpy()
            block.weights *= _by_entry(
                weights[order] if len(order) else weights, indptr, graph._P.loops, 1
            )
        return with_edge_weights(graph, block)


class DglSubgraphMethod(_DglMethod, SubgraphMethod):
    """Override `make_sampler(dgl)` to return a DGL sampler of induced subgraphs.

    Each is renormalised by its own degrees. For other weights, or a sampler that must be told
    what to take, override `subgraphs` too. It has `self.sampler` and `self.dgl_graph`, and
    `self.block_of(subgraph, renormalise=False, edge_ids=False)` makes a block of DGL's result.

    Args:
        graph, params, setup: As for any method.
    """

    def prepare(self, rng: np.random.Generator) -> None:
        self._start_dgl("csr", rng)

    def subgraphs(self, rng: np.random.Generator) -> Iterator[Batch]:
        while True:
            sampled = self.sampler.sample(self.dgl_graph, None)
            yield self.batch_of(self.block_of(sampled, renormalise=True))


def _by_entry(values: np.ndarray, indptr: np.ndarray, loops: bool, loop_value: int) -> np.ndarray:
    """A value for each entry of a block, from one for each of DGL's edges.

    With `loops`, each row starts with a self loop, which gets `loop_value`.
    """
    return np.insert(values, indptr[:-1], loop_value) if loops else values


@serial
def _weighted_csr(
    indptr: np.ndarray,
    indices: np.ndarray,
    row: np.ndarray,
    column: np.ndarray,
    correction: np.ndarray,
    loops: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A block's `indptr`, `indices` and `weights`: P's factors times each row's `correction`.

    It keeps DGL's numbering, in which target i is source i, so that DGL is not timed for numbering
    the nodes twice. With `loops`, each row starts with a self loop.
    """
    offsets = indptr + np.arange(len(indptr)) * loops
    columns, weights = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for i in range(len(row)):
        if loops:
            columns[offsets[i]], weights[offsets[i]] = i, row[i] * column[i]
        shift, scale = (i + 1) * loops, row[i] * correction[i]
        for e in range(indptr[i], indptr[i + 1]):
            columns[np.uint64(e + shift)] = indices[e]
            weights[np.uint64(e + shift)] = scale * column[np.uint64(indices[e])]
    return offsets, columns, weights


def why_dgl_stays_on_host() -> str | None:
    """Why the installed DGL cannot put a graph on a GPU, or None if it can. PyPI's cannot."""
    import dgl

    if dgl.get_global_func("device_api.cuda", allow_missing=True):
        return None
    return f"DGL {dgl.__version__} here has no CUDA; install a build from dgl.ai that has"
