"""Graphs as networkx, PyG, DGL and GraphBolt save them, and kinds of file that are not read."""

import gzip
import json
import os
import pickle
import sqlite3
import zipfile
from contextlib import closing

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
import yaml

from bench.data.cache import read_names
from bench.data.holdout import hold_out_edges
from bench.data.load import load_dataset
from bench.errors import BadInput
from support.data import (
    ADJACENCY,
    EDGES,
    FEATURES,
    LABELS,
    SPLIT,
    assert_is_the_graph,
    edges_of,
    load,
)

WRITERS = {
    "graphml": nx.write_graphml,
    "graphml.gz": nx.write_graphml,
    "xml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "net": nx.write_pajek,
    "adjlist": nx.write_adjlist,
    "multi.adjlist": nx.write_multiline_adjlist,
}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_random_networkx_graph_comes_back(tmp_path, ending):
    has_attributes = "adjlist" not in ending
    for seed in range(6):
        rng, is_directed = np.random.default_rng(seed), bool(seed % 2)
        graph = nx.gnm_random_graph(40, 45, seed, is_directed)
        names = [f"Zoë{v}" if seed % 3 else str(v) for v in rng.permutation(40)]
        graph = nx.relabel_nodes(graph, dict(enumerate(names)))
        if has_attributes:
            nx.set_edge_attributes(
                graph, {e: float(rng.integers(2, 9)) for e in graph.edges}, "weight"
            )
            for node in graph:  # Pajek keeps only text
                graph.nodes[node].update(
                    {"class": str(rng.choice([*"abc"])), "f": f"{rng.normal():.2f}"}
                )
        (tmp_path / str(seed)).mkdir()
        WRITERS[ending](graph, path := tmp_path / str(seed) / f"g.{ending}")
        stored = load_dataset(path if seed % 2 or ending == "xml" else path.parent)
        dataset, (ids, classes, *_) = load(path), read_names(stored.folder)
        assert sorted(ids) == sorted(graph)
        weights = dataset.edges.weights if has_attributes else np.ones(45)
        found = {(ids[u], ids[v]): w for u, v, w in zip(*dataset.edges[:2], weights, strict=True)}
        assert len(found) == 45
        assert all(graph.edges[edge].get("weight", 1) == weight for edge, weight in found.items())
        if has_attributes:
            assert stored.direction == ("directed" if is_directed else "undirected")
            assert [classes[c] for c in dataset.labels] == [graph.nodes[v]["class"] for v in ids]
            np.testing.assert_allclose(
                dataset.features[:, 0], [float(graph.nodes[v]["f"]) for v in ids]
            )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.net", "\ufeff% a path\r\n*Vertices 4\r\n*Arcs\r\n*Edges\r\n1 2\r\n2 3\r\n"),
        (
            "g.net",
            '*Network x\n*vertices 4\n1 "a b"\n2 "c"\n3 "d"\n4 "e"\n*arcs\n1 2\n2 3\n*edges\n',
        ),
        (
            "g.gml",
            'Creator "x"\ngraph\n[\n'
            + "".join(f"node [ id {v} ]\n" for v in range(4))
            + "edge [ source 0 target 1 ]\n" * 2
            + "edge [ source 1 target 2 ]\n]",
        ),
        ("g.mtx", "%MatrixMarket matrix coordinate pattern symmetric\n4 4 2\n2 1\n3 2\n"),
        ("g.adjlist", "0,1\r\n1,2\r\n2\r\n3\r\n"),
    ],
)
def test_files_as_other_programs_write_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert (load(tmp_path).num_edges, load(tmp_path).num_nodes) == (2, 4)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.net", '*Vertices 3\n1 "a"\n2 "a"\n3 "b"\n*Edges\n1 2\n2 3\n', "2 different names"),
        ("g.net", "*Vertices 3\n*Arcslist\n1 2 3\n", "arcslist"),
        ("g.graphml", "<graphml><graph><node", "as GraphML"),
    ],
)
def test_what_networkx_would_misread(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=cause):
        load(tmp_path)


def with_nodes(store, features="x", labels="y"):
    store[features], store[labels] = torch.tensor(FEATURES), torch.tensor(LABELS)
    for part, nodes in SPLIT.items():
        store[f"{part}_mask"] = torch.isin(torch.arange(7), torch.tensor(nodes))
    store["year"] = torch.arange(7)
    return store


@pytest.fixture
def pyg():
    return pytest.importorskip("torch_geometric.data")


@pytest.mark.parametrize("form", ["data", "dict", "list", "dataset", "old format"])
def test_a_saved_pyg_data(tmp_path, pyg, form):
    data, path = with_nodes(pyg.Data(edge_index=torch.tensor(EDGES.T))), tmp_path / "data.pt"
    torch.save("None", tmp_path / "pre_transform.pt")
    if form == "dataset":
        pyg.InMemoryDataset.save([data], path)
    else:
        content = {"dict": data.to_dict(), "list": [data]}.get(form, data)
        torch.save(content, path, _use_new_zipfile_serialization=form != "old format")
    for source in (path, tmp_path):
        assert_is_the_graph(load(source))
    assert ("data.pt", "ignored", "year") in load(path).roles
    pyg.InMemoryDataset.save([data, data], path)
    with pytest.raises(BadInput, match="2 graphs"):
        load(path)


@pytest.mark.parametrize("as_dataset", [False, True])
def test_a_saved_hetero_data(tmp_path, pyg, as_dataset):
    data, path = pyg.HeteroData(), tmp_path / "data.pt"
    with_nodes(data["paper"])
    data["venue"].num_nodes = 8
    data["venue", "prints", "paper"].edge_index = torch.tensor(EDGES.T)
    if as_dataset:
        pyg.InMemoryDataset.save([data], path)
    else:
        torch.save(data, path)
    assert load_dataset(path).fingerprint == load_dataset(data).fingerprint


def test_a_saved_data_cannot_run_code(tmp_path, pyg):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(pyg.Data(edge_index=torch.tensor(EDGES.T), note=Payload()), tmp_path / "data.pt")
    with pytest.raises(BadInput, match="mkdir"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_saved_dgl_graph(tmp_path):
    dgl, path = pytest.importorskip("dgl"), tmp_path / "graph.bin"
    graph = dgl.graph(tuple(torch.tensor(EDGES.T)), num_nodes=7)
    with_nodes(graph.ndata, "feat", "label")
    dgl.save_graphs(str(path), [graph])
    assert_is_the_graph(load(tmp_path))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(BadInput, match="DGL"):
        load(path)


def write_graphbolt(folder, sets, kind=None, relation=None):
    def entry(path, array, **more):
        np.save(folder / path, array)
        return {"format": "numpy", "path": path, **more}

    (folder / "sets").mkdir()
    np.savetxt(folder / "edges.csv", EDGES, "%d", ",")
    task = {
        f"{part}_set": [
            {
                "type": relation if np.ndim(data["seeds"]) == 2 else kind,
                "data": [entry(f"sets/{part}-{name}.npy", data[name], name=name) for name in data],
            }
        ]
        for part, data in zip(("train", "validation", "test"), sets, strict=True)
    }
    meta = {
        "graph": {
            "nodes": [{"num": 7, "type": kind}],
            "edges": [{"format": "csv", "path": "edges.csv", "type": relation}],
        },
        "feature_data": [entry("feat.npy", FEATURES, domain="node", name="feat", type=kind)],
        "tasks": [task],
    }
    (folder / "metadata.yaml").write_text(yaml.safe_dump(meta))
    return folder


@pytest.mark.parametrize("types", [(), ("paper", "paper:cites:paper")])
def test_graphbolts_nodes(tmp_path, types):
    write_graphbolt(tmp_path, [{"seeds": v, "labels": LABELS[v]} for v in SPLIT.values()], *types)
    for source in (tmp_path, tmp_path / "metadata.yaml"):
        assert_is_the_graph(load(source))
    (tmp_path / "feat.npy").unlink()
    with pytest.raises(BadInput, match=r"lacks feat\.npy"):
        load(tmp_path)


def test_graphbolts_links(tmp_path):
    held = [{"seeds": [(v, 6), (v, 5)], "labels": [1, 0]} for v in (0, 1)]
    problem = hold_out_edges(load(write_graphbolt(tmp_path, [{"seeds": EDGES}, *held])))
    assert edges_of(problem) == EDGES.tolist()
    assert [part.tolist() for part in problem.edge_split] == [
        [[0, 6]],
        [[1, 6]],
        [[0, 5]],
        [[1, 5]],
    ]


def write_database(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("create table edges (source, target)")


def write_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("edges.csv", "0,1\n")


TABLE = pd.DataFrame(EDGES, columns=["source", "target"])
OTHER_KINDS = {
    "g.gpickle": ("pickle", lambda p: p.write_bytes(pickle.dumps(nx.path_graph(3)))),
    "g.mat": ("MATLAB", lambda p: scipy.io.savemat(p, {"network": ADJACENCY})),
    "g.feather": ("Feather", TABLE.to_feather),
    "g.db": ("SQLite", write_database),
    "g.json": ("JSON", lambda p: p.write_text(json.dumps({"nodes": [], "links": []}))),
    "g.dot": ("DOT", lambda p: p.write_text("digraph G {\n a -> b;\n}\n")),
    "g.tgf": ("Trivial", lambda p: p.write_text("1 a\n2 b\n#\n1 2\n")),
    "g.nt": ("RDF", lambda p: p.write_text("<urn:a> <urn:p> <urn:b> .\n")),
    "g.zip": ("archive", write_archive),
    "edges.csv": ("gzip", lambda p: p.write_bytes(gzip.compress(b"0,1\n"))),
    "model.pt": ("no edge_index", lambda p: torch.save({"weight": torch.ones(2)}, p)),
}


@pytest.mark.parametrize("name", OTHER_KINDS)
def test_a_kind_that_is_not_read_is_named(tmp_path, name):
    kind, write = OTHER_KINDS[name]
    write(tmp_path / name)
    for source in (tmp_path, tmp_path / name):
        with pytest.raises(BadInput, match=kind):
            load(source)
