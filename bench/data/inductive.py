"""The graph of the training nodes alone, which is all that inductive training may see."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from bench.data.assemble import counted, with_notes
from bench.data.dataset import Adjacency, Dataset
from bench.graph.graph import edge_list
from bench.kernels.edges import find_edges, undirected_csr


def _induced(indptr: np.ndarray, indices: np.ndarray, nodes: np.ndarray) -> Adjacency:
    """The subgraph that `nodes` induce, in which `nodes[i]` is node i."""
    count = len(indptr) - 1
    matrix = csr_array((np.ones(len(indices), bool), indices, indptr), (count, count))
    inner = matrix[nodes][:, nodes].sorted_indices()
    return Adjacency(inner.indptr.astype(np.int64), inner.indices.astype(np.int32))


def training_part(dataset: Dataset, split: str) -> Dataset:
    """The training nodes' graph with their features. Its node i is the i-th training node."""
    nodes = dataset.node_splits[split].train
    edges = dataset.train_edges or _induced(dataset.indptr, dataset.indices, nodes)
    if (listed := dataset.edges) is not None:
        places = np.full(dataset.num_nodes, -1, np.int32)
        places[nodes] = np.arange(len(nodes))
        listed = listed._replace(sources=places[listed.sources], targets=places[listed.targets])
        listed = listed.where((listed.sources >= 0) & (listed.targets >= 0))
    features = None if dataset.features is None else dataset.features[nodes]
    return replace(dataset.graph_like(edges.indptr, edges.indices, listed), features=features)


def training_pairs(dataset: Dataset, nodes: np.ndarray) -> Dataset:
    """The same edges as `training_part`, between nodes that keep their ids."""
    inner = dataset.train_edges or _induced(dataset.indptr, dataset.indices, nodes)
    indptr, indices = undirected_csr(*nodes[edge_list(*inner)].T.copy(), dataset.num_nodes)  # type: ignore[call-arg]
    if (edges := dataset.edges) is not None:
        edges = edges.where(find_edges(indptr, indices, edges.targets, edges.sources) >= 0)
    return dataset.graph_like(indptr, indices, edges)


def with_train_edges(dataset: Dataset, origin: str, given: Dataset) -> Dataset:
    """Take a publisher's training graph, whose nodes are numbered as the dataset's are.

    It is kept only if it is not the subgraph that the training nodes induce.
    """
    (split,) = dataset.node_splits.values()
    edges = _induced(given.indptr, given.indices, split.train)
    if leaked := given.num_edges - len(edges.indices) // 2:
        note = (
            f"left out {counted(leaked, 'edge')} of {origin} with an end that is no training node"
        )
        dataset = with_notes(dataset, note)
    if all(map(np.array_equal, edges, _induced(dataset.indptr, dataset.indices, split.train))):
        return dataset
    note = f"{origin} is not the training nodes' subgraph; protocol=inductive trains on it"
    return with_notes(replace(dataset, train_edges=edges), note)
