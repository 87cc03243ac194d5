"""Small graphs, dense references and trainers that run in the test's own process."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse

import bench
from bench.contract.support import fit_method
from bench.data.dataset import Dataset, NodeSplit
from bench.data.holdout import hold_out_edges
from bench.graph.features import dense
from bench.kernels.device_graph import host_block
from bench.kernels.edges import undirected_csr
from bench.loading.device import Device
from bench.loading.disk import Disk, DiskFeatures, write_in_order
from bench.tasks.create import create_task
from bench.training.timer import Timer
from bench.training.trainer import Trainer

PATH = [(0, 1), (1, 2), (2, 3)]
KITE = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (0, 4)]  # degrees 4, 3, 2, 2, 1


def dataset_of(edges, num_nodes, width=5):
    """Random features, three classes, and every node in every part of the split."""
    edges = np.array(edges, np.int64).reshape(-1, 2)
    features = np.random.default_rng(0).standard_normal((num_nodes, width), dtype=np.float32)
    nodes = np.arange(num_nodes)
    csr = undirected_csr(edges[:, 0].copy(), edges[:, 1].copy(), num_nodes)
    return Dataset(*csr, features, nodes % 3, {"all": NodeSplit(nodes, nodes, nodes)})


def graph_of(edges, num_nodes, model="gcn"):
    dataset = dataset_of(edges, num_nodes)
    return bench.Graph(dataset.indptr, dataset.indices, dataset.features, model)


def communities(num_nodes=240, degree=8, width=12, isolated=6, seed=0):
    """Three planted classes with skewed degrees; the last `isolated` nodes have no edge."""
    rng = np.random.default_rng(seed)
    linked, labels = num_nodes - isolated, np.arange(num_nodes) % 3
    count = linked * degree // 2
    sources = (linked * rng.random(count) ** 2).astype(np.int64)
    same_class = 3 * rng.integers(linked // 3, size=count) + sources % 3
    targets = np.where(rng.random(count) < 0.9, same_class, rng.integers(linked, size=count))
    features = rng.standard_normal((num_nodes, width)) + 1.5 * np.eye(3, width)[labels]
    parts = np.split(rng.permutation(num_nodes), [num_nodes // 2, 3 * num_nodes // 4])
    csr = undirected_csr(sources, targets, num_nodes)
    return Dataset(*csr, features.astype(np.float32), labels, {"all": NodeSplit(*parts)})


def bags_of_words(width=1500):
    """`communities` with sparse features. Some nodes have no word."""
    dataset, rng = communities(), np.random.default_rng(0)
    nodes = rng.integers(dataset.num_nodes, size=900)
    words = 3 * rng.integers(width // 3, size=900) + dataset.labels[nodes]
    entries = rng.random(900, np.float32), (nodes, words)
    return replace(dataset, features=scipy.sparse.csr_array(entries, (dataset.num_nodes, width)))


def dense_adjacency(graph):
    ones = np.ones(len(graph.indices))
    shape = (graph.num_nodes, graph.num_nodes)
    return scipy.sparse.csr_array((ones, graph.indices, graph.indptr), shape).toarray()


def normalised(adjacency, model="gcn"):
    degree = adjacency.sum(axis=1)
    if model == "gin":
        return adjacency
    if model == "sage":
        return adjacency / np.maximum(degree, 1)[:, None]
    return (adjacency + np.eye(len(degree))) / np.sqrt(np.outer(degree + 1, degree + 1))


def dense_p(graph):
    return normalised(dense_adjacency(graph), graph.model)


def dense_block(block, num_nodes):
    """The block with a row per target and a column per node of the graph."""
    block = host_block(block)
    matrix = np.zeros((len(block.targets), num_nodes))
    rows = block.per_entry(np.arange(len(block.targets)))
    np.add.at(matrix, (rows, block.sources[block.indices]), block.weights)
    return matrix


def on_disk(rows, share=0.2):
    """In a shuffled order."""
    disk = Disk(Path(tempfile.gettempdir()), share)
    file, places = disk.scratch(*rows.shape), np.random.default_rng(0).permutation(len(rows))
    write_in_order(file, places, np.array_split(rows, 3))
    return DiskFeatures(file, places.astype(np.int32), disk, False)


def trainer_for(
    kind,
    dataset,
    params=None,
    *,
    seed=0,
    device="cpu",
    timer=None,
    plugin=None,
    team=None,
    **settings,
):
    """A prepared trainer; its method is `.method`."""
    settings = bench.Settings(**{"split": "all", "hidden": 16} | settings)
    if settings.task == "link":
        held = hold_out_edges(dataset)
        dataset = Dataset(**vars(held) | {"features": dataset.features})
    if settings.features == "disk":
        dataset = replace(dataset, features=on_disk(dense(dataset.features)))
    task = create_task(dataset, settings, plugin)
    task.check()
    settings, params = fit_method(kind, kind.Params(**params or {}), task)
    device = Device(device) if isinstance(device, str) else device
    timer = timer or Timer(device.synchronize)
    return Trainer(kind, params, replace(task, settings=settings), seed, device, timer, team=team)


def forward(trainer, batch):
    """The method's Output for a batch, without a step."""
    trainer.loader.finish(batch)
    return trainer.method.forward(trainer.loader.load(batch))
