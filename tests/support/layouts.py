"""Writers of any graph in each layout that is read, as its publishers write it."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

from support.data import write_gzipped

PARTS = ("train", "val", "test")


class Given(NamedTuple):
    """Features are 0s and 1s, and `parts` has 0, 1 or 2 for each node. Rows go in `order`."""

    edges: np.ndarray
    features: np.ndarray
    labels: np.ndarray
    parts: np.ndarray
    order: np.ndarray

    @property
    def adjacency(self):
        count = len(self.labels)
        return scipy.sparse.coo_array((np.ones(len(self.edges)), self.edges.T), (count, count))

    @property
    def masks(self):
        return {f"{name}_mask": self.parts == part for part, name in enumerate(PARTS)}

    def save_nodes(self, path, sep=",", **columns):
        pd.DataFrame(columns).iloc[self.order].to_csv(path, index=False, sep=sep)

    def save_edges(self, path, *names, sep=","):
        pd.DataFrame(self.edges).to_csv(path, header=list(names) or False, index=False, sep=sep)


def random_graph(seed):
    rng = np.random.default_rng(seed)
    count, width = rng.integers(12, 40), rng.choice([4, 9, 400])
    features = 1 * (rng.random((count, width)) < 3 / width)
    features[np.arange(count), rng.integers(width, size=count)] = features[0, -1] = 1
    labels, parts = (rng.permutation(np.arange(count) % k) for k in (rng.integers(2, 5), 3))
    edges = rng.integers(count, size=(rng.integers(count, 3 * count), 2))
    return Given(edges, features, labels, parts, rng.permutation(count))


def _joined(rows):
    return [",".join(map(str, row)) for row in rows]


def tables(folder, g):
    g.save_edges(folder / "edges.tsv.gz", "from", "to", sep="\t")
    columns = {f"f{j}": column for j, column in enumerate(g.features.T)}
    split = np.array(PARTS)[g.parts]
    g.save_nodes(
        folder / "nodes.csv", ";", id=range(len(split)), label=g.labels, split=split, **columns
    )


def parquet(folder, g):
    pd.DataFrame(g.edges, columns=["source", "target"]).to_parquet(folder / "edges.parquet")
    nodes = pd.DataFrame({"id": range(len(g.labels)), "label": g.labels, **g.masks})
    nodes.iloc[g.order].to_parquet(folder / "nodes.parquet")
    scipy.sparse.save_npz(folder / "features.npz", scipy.sparse.csc_array(g.features[g.order]))


def dgl_csv(folder, g):
    (folder / "meta.yaml").write_text(
        "dataset_name: g\nedge_data:\n- {file_name: likes.csv, src_id_field: a1, dst_id_field: b}\n"
        "node_data:\n- {file_name: users.csv}\n"
    )
    g.save_edges(folder / "likes.csv", "a1", "b")
    columns = {"label": g.labels, **g.masks, "feat": _joined(g.features)}
    g.save_nodes(folder / "users.csv", node_id=range(len(g.labels)), **columns)


def musae(folder, g):
    g.save_edges(folder / "musae_git_edges.csv", "id_1", "id_2")
    ids = range(len(g.labels))
    g.save_nodes(
        folder / "musae_git_target.csv", id=ids, name=[f"n{i}" for i in ids], ml_target=g.labels
    )
    lists = {str(node): np.flatnonzero(g.features[node]).tolist() for node in g.order[::-1]}
    (folder / "musae_git_features.json").write_text(json.dumps(lists))


def cluster_gcn(folder, g):
    g.save_edges(folder / "edges.csv", "id1", "id2")
    g.save_nodes(folder / "target.csv", id=range(len(g.labels)), target=g.labels)
    nodes, features = np.nonzero(g.features)
    entries = pd.DataFrame({"node_id": nodes, "feature_id": features, "value": 1.0})
    entries.to_csv(folder / "features.csv", index=False)


def geom_gcn(folder, g, features=None):
    g.save_edges(folder / "out1_graph_edges.txt", "node_id", "node_id", sep="\t")
    columns = {"node_id": range(len(g.labels)), **(features or {"feature": _joined(g.features)})}
    g.save_nodes(folder / "out1_node_feature_label.txt", "\t", **columns, label=g.labels)
    for number in (0, 1):
        np.savez(folder / f"g_split_0.6_0.2_{number}.npz", **g.masks)


def geom_gcn_film(folder, g):
    lists = _joined([*np.flatnonzero(row), row.argmax()] for row in g.features)
    geom_gcn(folder, g, {f"feature(feature_amount:{g.features.shape[1] - 1})": lists})


def bare_arrays(folder, g):
    np.savetxt(folder / "g.edgelist", g.edges, fmt="%d")
    np.savetxt(folder / "g_features.csv", g.features, delimiter=",")
    np.save(folder / "g_labels.npy", g.labels)


def matrix_market(folder, g):
    scipy.io.mmwrite(folder / "g.mtx", g.adjacency)
    scipy.io.mmwrite(folder / "g_features.mtx", scipy.sparse.coo_array(g.features))
    np.savetxt(folder / "g_labels.txt", g.labels, fmt="%d")


def packed_npz(folder, g):
    matrices = {"adj": g.adjacency.tocsr(), "attr": scipy.sparse.csr_array(g.features)}
    parts = ("data", "indices", "indptr", "shape")
    arrays = {f"{name}_{part}": getattr(m, part) for name, m in matrices.items() for part in parts}
    np.savez(folder / "g.npz", **arrays, labels=g.labels, metadata=np.array({"pickled": print}))


def heterophilous(folder, g):
    masks = {f"{name}s": mask[None] for name, mask in g.masks.items()}
    np.savez(
        folder / "g.npz", node_features=g.features, node_labels=g.labels, edges=g.edges, **masks
    )


def graphsaint(folder, g):
    scipy.sparse.save_npz(folder / "adj_full.npz", g.adjacency.tocsr())
    np.save(folder / "feats.npy", g.features)
    one_hot = np.eye(g.labels.max() + 1, dtype=int)[g.labels]
    (folder / "class_map.json").write_text(
        json.dumps({str(v): one_hot[v].tolist() for v in g.order})
    )
    parts = {name[:2]: np.flatnonzero(mask).tolist() for name, mask in g.masks.items()}
    (folder / "role.json").write_text(json.dumps(parts))


def dgl_reddit(folder, g):
    np.savez(folder / "reddit_data.npz", feature=g.features, label=g.labels, node_types=g.parts + 1)
    scipy.sparse.save_npz(folder / "reddit_graph.npz", g.adjacency)


def ogb(folder, g):
    counts = {"num-node-list": [len(g.labels)], "num-edge-list": [len(g.edges)]}
    for name, rows in {
        "edge": g.edges,
        "node-feat": g.features,
        "node-label": g.labels,
        **counts,
    }.items():
        write_gzipped(folder / "raw" / f"{name}.csv.gz", rows)
    for part, name in enumerate(("train", "valid", "test")):
        write_gzipped(folder / "split" / "time" / f"{name}.csv.gz", np.flatnonzero(g.parts == part))


WITH_SPLIT = (
    tables,
    parquet,
    dgl_csv,
    geom_gcn,
    geom_gcn_film,
    heterophilous,
    graphsaint,
    dgl_reddit,
    ogb,
)
WITHOUT_SPLIT = (musae, cluster_gcn, bare_arrays, matrix_market, packed_npz)
