"""The cases. Ours is what `sampling_s` holds: weights and transposes too, which DGL leaves out."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from timeit import repeat
from typing import Any

import dgl
import numpy as np
import torch

import bench
from bench.contract.support import fit_method
from bench.data.cache import open_dataset
from bench.data.problem import fit_to_dataset, open_problem
from bench.graph.features import dense
from bench.loading.device import Device
from bench.loading.prefetch import Prefetcher
from bench.models.aggregate import build_transpose
from bench.plugins.registry import discover
from bench.runs.worker import use_threads
from bench.tasks.create import create_task
from bench.training.timer import Timer
from bench.training.trainer import Trainer
from bench.training.warm_up import touch_pages
from benchmarks.speed import scipy_peers
from benchmarks.speed.dgl_steps import DglSage
from benchmarks.speed.timing import Case, Contender

BATCH, FANOUTS, WIDTH, STEPS = 1024, (25, 10), 256, 60
ROOTS, WALK_LENGTH, EDGES, PARTS, PARTS_PER_BATCH = 2000, 4, 6000, 1500, 20


class Arena:
    """One graph, in the forms that the contenders need."""

    def __init__(self, folder: Path) -> None:
        self.settings = fit_to_dataset(bench.Settings(batch_size=BATCH), open_dataset(folder))
        problem = open_problem(folder, self.settings)
        self.problem = replace(problem, features=dense(problem.features))  # as the peers have them
        self.task = create_task(self.problem, self.settings)
        self.graph, self.rng = self.task.graph, np.random.default_rng(0)
        self.seeds = [self.rng.choice(self.task.train_nodes, BATCH, False) for _ in range(64)]
        touch_pages(self.graph)

    def trainer(self, name: str, params: dict[str, Any], **changes: Any) -> Trainer:
        kind, device = discover().methods[name].cls, Device("cpu")
        task = create_task(self.problem, self.settings.model_copy(update=changes))
        settings, fitted = fit_method(kind, kind.Params(**params), task)
        task = create_task(self.problem, settings)
        return Trainer(kind, fitted, task, 0, device, Timer(device.synchronize))

    @cached_property
    def dgl(self) -> Any:
        targets = torch.tensor(self.graph.indices, dtype=torch.int64)
        sources = torch.arange(self.graph.num_nodes).repeat_interleave(
            torch.tensor(self.graph.degree)
        )
        graph = dgl.graph((sources, targets), num_nodes=self.graph.num_nodes)
        graph.create_formats_()
        return graph

    @cached_property
    def p(self) -> Any:
        return scipy_peers.normalised_adjacency(self.graph)

    def seed_driven(self, trainer: Any, loops: bool = True) -> Callable[[int], tuple[int, int]]:
        def ours(index: int) -> tuple[int, int]:
            batch = trainer.method.sample(self.seeds[index], self.rng)
            _finish(trainer, batch)
            return _size(batch.blocks, loops)

        return ours


def _finish(trainer: Trainer, batch: bench.Batch) -> None:
    trainer.loader.finish(batch)
    trainer.count(batch)


def _size(blocks: Sequence[bench.Block], loops: bool) -> tuple[int, int]:
    entries = sum(len(block.indices) - (0 if loops else len(block.targets)) for block in blocks)
    return len(blocks[0].sources), entries


def _subgraph_driven(
    trainer: Any, batches: Iterator[bench.Batch]
) -> Callable[[int], tuple[int, int]]:
    def ours(_: int) -> tuple[int, int]:
        batch = next(batches)
        _finish(trainer, batch)
        return _size(batch.blocks[:1], loops=False)

    return ours


def _dgl_size(subgraph: Any) -> tuple[int, int]:
    return subgraph.num_nodes(), subgraph.num_edges()


def neighbor(arena: Arena) -> Case:
    sampler = dgl.dataloading.NeighborSampler(list(FANOUTS))
    seeds = [torch.from_numpy(ids) for ids in arena.seeds]

    def peer(index: int) -> tuple[int, int]:
        inputs, _, blocks = sampler.sample_blocks(arena.dgl, seeds[index])
        return len(inputs), sum(block.num_edges() for block in blocks)

    trainer = arena.trainer("graphsage", {"fanouts": FANOUTS})
    return Case(arena.seed_driven(trainer, loops=False), {"DGL NeighborSampler": peer}, 41)


def _saint(arena: Arena, name: str, params: dict[str, int], peer: Any, rounds: int) -> Case:
    trainer: Any = arena.trainer(name, params | {"coverage": 1})
    method = trainer.method
    method.pool.clear()  # time fresh draws, not the stored ones
    # DGL starts its walks anywhere, so for equal work ours do too.
    method.setup = replace(method.setup, train_nodes=np.arange(arena.graph.num_nodes))
    peers = {"DGL SAINTSampler": lambda _: _dgl_size(peer.sample(arena.dgl, None))}
    return Case(_subgraph_driven(trainer, method.subgraphs(arena.rng)), peers, rounds)


def saint_rw(arena: Arena) -> Case:
    peer = dgl.dataloading.SAINTSampler("walk", (ROOTS, WALK_LENGTH))
    return _saint(arena, "graphsaint-rw", {"roots": ROOTS, "walk_length": WALK_LENGTH}, peer, 41)


def saint_edge(arena: Arena) -> Case:
    peer = dgl.dataloading.SAINTSampler("edge", EDGES)
    return _saint(arena, "graphsaint-edge", {"edges": EDGES}, peer, 9)


def cluster(arena: Arena) -> Case:
    params = {"parts": PARTS, "parts_per_batch": PARTS_PER_BATCH}
    trainer: Any = arena.trainer("cluster-gcn", params)
    parts = trainer.method.parts
    with tempfile.TemporaryDirectory() as folder:  # through its cache DGL takes the same parts
        offsets = torch.tensor([0, *np.cumsum([len(part) for part in parts])])
        path = Path(folder, "parts.pkl")
        path.write_bytes(pickle.dumps((offsets, torch.from_numpy(np.concatenate(parts)))))
        sampler = dgl.dataloading.ClusterGCNSampler(arena.dgl, PARTS, cache_path=str(path))
    # Twin generators give both sides the same parts in each round.
    own_rng, peer_rng = np.random.default_rng(0), np.random.default_rng(0)
    batches = (batch for _ in count() for batch in trainer.method.subgraphs(own_rng))
    groups = (
        group
        for _ in count()
        for group in torch.from_numpy(peer_rng.permutation(PARTS)).split(PARTS_PER_BATCH)
    )
    peers = {"DGL ClusterGCNSampler": lambda _: _dgl_size(sampler.sample(arena.dgl, next(groups)))}
    return Case(_subgraph_driven(trainer, batches), peers, 41)


def _layer_wise(arena: Arena, name: str, kind: Any, **params: int) -> Case:
    trainer = arena.trainer(name, params)
    sampler = kind(arena.p, trainer.method.params.samples)

    def peer(index: int) -> tuple[int, int]:
        blocks = sampler.sample(arena.seeds[index], arena.rng)
        return blocks[0].shape[1], sum(block.nnz for block in blocks)

    return Case(arena.seed_driven(trainer), {"SciPy": peer}, 41)


def fastgcn(arena: Arena) -> Case:
    return _layer_wise(arena, "fastgcn", scipy_peers.FastGcn)


def ladies(arena: Arena) -> Case:
    return _layer_wise(arena, "ladies", scipy_peers.Ladies, samples=4 * BATCH)


def _input_block(arena: Arena, index: int = 0) -> bench.Block:
    upper = bench.sample_neighbours(arena.graph, arena.seeds[index], FANOUTS[1], arena.rng)
    return bench.sample_neighbours(arena.graph, upper.sources, FANOUTS[0], arena.rng)


def aggregate(arena: Arena) -> Case:
    """Ours builds its transpose in every round; DGL keeps its formats from the first."""
    block = _input_block(arena)
    shape, size = (len(block.targets), len(block.sources)), _size([block], loops=True)
    values, upstream = (
        torch.randn(shape[1], WIDTH, requires_grad=True),
        torch.randn(shape[0], WIDTH),
    )
    indptr, indices = torch.from_numpy(block.indptr), torch.from_numpy(block.indices).long()
    weights = torch.from_numpy(block.weights)
    matrix = torch.sparse_coo_tensor(
        torch.stack([torch.arange(shape[0]).repeat_interleave(indptr.diff()), indices]),
        weights,
        shape,
        check_invariants=True,
    ).to_sparse_csr()
    flow = dgl.create_block(("csc", (indptr, indices, torch.tensor([]).long())), shape[1], shape[0])

    def ours() -> torch.Tensor:
        block._transpose = None
        build_transpose(block)
        return Device("cpu").keep({"block": block})["block"] @ values

    def both_ways(product: Callable[[], torch.Tensor]) -> Callable[[int], tuple[int, int]]:
        torch.testing.assert_close(product(), matrix @ values, atol=1e-4, rtol=1e-4)

        def contender(_: int) -> tuple[int, int]:
            torch.autograd.grad(product(), values, upstream)
            return size

        return contender

    peers = {
        "torch CSR @": lambda: matrix @ values,
        "torch.sparse.mm": lambda: torch.sparse.mm(matrix, values, "sum"),
        "DGL gspmm": lambda: dgl.ops.gspmm(flow, "mul", "sum", values, weights[:, None]),
    }
    return Case(both_ways(ours), {name: both_ways(peer) for name, peer in peers.items()}, 7, 1)


def gather(arena: Arena) -> Case:
    """Against a plain copy of as many bytes, so the ratio is the share of that speed."""
    table, loader = arena.graph.features, arena.trainer("graphsage", {}).loader
    batches = [bench.Batch(arena.seeds[i], [_input_block(arena, i)]) for i in range(11)]
    rows = [len(batch.blocks[0].sources) for batch in batches]
    source, target = np.array(table), np.ones((max(rows), table.shape[1]), np.float32)

    def copy(index: int) -> tuple[int, int]:
        np.copyto(target[: rows[index]], source[: rows[index]])
        return rows[index], table.shape[1]

    def ours(index: int) -> tuple[int, int]:
        count, width = loader.load(batches[index]).features.shape
        return count, width

    return Case(ours, {"memory copy": copy}, 9)


def steps(arena: Arena) -> Case:
    """Whole GraphSAGE steps. DGL spends as many cores in whichever way suits it best."""
    length = STEPS // 4 if arena.graph.features.nbytes > 2**28 else STEPS  # or DGL takes minutes
    trainer = arena.trainer("graphsage", {"fanouts": FANOUTS}, model="sage", max_steps=length)
    graph = arena.dgl.local_var()
    graph.ndata["feat"] = torch.tensor(arena.graph.features)
    graph.ndata["label"] = torch.tensor(arena.problem.labels)
    problem = graph, torch.tensor(arena.task.train_nodes), arena.problem.num_classes

    def ours(_: int) -> tuple[int, int]:
        trainer.counts.update(sampled_nodes=0, sampled_edges=0)
        trainer.train_epoch()
        return trainer.counts["sampled_nodes"], trainer.counts["sampled_edges"]

    def peer(threads: int, workers: int) -> Contender:
        model = DglSage(*problem, workers)

        def contender(index: int) -> tuple[int, int]:
            cores = torch.get_num_threads()
            use_threads(threads)
            dgl.utils.set_num_threads(threads)
            size = model.steps(length // 3 if index < 0 else length)
            use_threads(cores)
            return size

        return contender

    cores = torch.get_num_threads()
    ways = dict.fromkeys([(cores, 0), (1, 0), (1, cores - 1)])
    peers = {f"DGL, threads={way[0]} workers={way[1]}": peer(*way) for way in ways}
    best = min(peers, key=lambda name: min(repeat(lambda: peers[name](-1), number=1, repeat=2)))
    return Case(ours, {best: peers[best]}, rounds=5, warm_up=1)


def products(arena: Arena) -> Case:
    """Whole steps against their dense products alone, so the ratio is the share that those take."""
    trainer = arena.trainer("graphsage", {"fanouts": FANOUTS}, model="sage", max_steps=STEPS // 4)
    rows = [len(batch.blocks[0].targets) for batch, _ in trainer.loader.sample(1)]
    first, second = (torch.cat([each.weight] * 2).detach() for each in trainer.method.model.layers)
    inputs, hidden = torch.randn(max(rows), len(first)), torch.randn(BATCH, len(second))

    def ours(_: int) -> tuple[int, int]:
        trainer.train_epoch()
        return len(rows), BATCH

    def bare(_: int) -> tuple[int, int]:
        for size in rows:
            inputs[:size].T @ (inputs[:size] @ first)
            (outputs := hidden @ second).T @ hidden
            outputs @ second.T
        return len(rows), BATCH

    return Case(ours, {"its dense products": bare}, 5, 1)


def workers(arena: Arena) -> Case:
    """Neighbour batches from a worker for each thread, against those from one."""
    loader = arena.trainer("graphsage", {"fanouts": FANOUTS}, max_steps=STEPS).loader

    def drawn_by(count: int) -> Contender:
        def contender(index: int) -> tuple[int, int]:
            draws = (draw for epoch in range(1, 6) for draw in loader.draws(epoch))
            made = Prefetcher(draws, lambda draw, slot: loader.make(draw), count)
            return tuple(np.sum([_size(batch.blocks, True) for batch, _ in made], axis=0))

        return contender

    return Case(drawn_by(torch.get_num_threads()), {"one worker": drawn_by(1)}, 9, 1)


CASES = {
    case.__name__.replace("_", "-"): case
    for case in (
        *(steps, products, workers, neighbor, saint_rw, saint_edge, cluster, fastgcn, ladies),
        *(aggregate, gather),
    )
}
