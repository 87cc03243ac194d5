import numpy as np
import pytest
import scipy.sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import bench
from bench.data.cache import fingerprint_of
from bench.data.cards import Generator, all_cards
from bench.data.load import load_dataset
from bench.data.synthetic import generate
from support.data import edges_of, load


def test_demo_is_skewed_shuffled_and_the_same_every_time():
    demo, stored = load("demo"), load_dataset("demo")
    degree = np.diff(demo.indptr)
    assert (demo.num_nodes, demo.num_edges, stored.synthetic) == (4000, 24000, True)
    assert degree.max() > 8 * np.median(degree)
    assert np.count_nonzero(degree) >= 2048
    assert np.mean(demo.labels[1:] == demo.labels[:-1]) < 0.2
    assert fingerprint_of(generate(stored.card.generator)) == stored.fingerprint


def test_demo_needs_its_graph_and_cannot_be_learnt_perfectly():
    demo = load("demo")
    train, valid, _ = demo.node_splits["random"]

    def accuracy(rows):
        weights = np.linalg.lstsq(rows[train], np.eye(demo.num_classes)[demo.labels[train]])[0]
        return np.mean((rows[valid] @ weights).argmax(axis=1) == demo.labels[valid])

    adjacency = scipy.sparse.csr_array((np.ones(len(demo.indices)), demo.indices, demo.indptr))
    smoothed = demo.features
    for _ in range(2):
        smoothed = (adjacency @ smoothed + smoothed) / (np.diff(demo.indptr)[:, None] + 1)
    assert accuracy(demo.features) < 0.6
    assert 0.8 < accuracy(smoothed) < 0.93


@pytest.fixture(scope="module")
def dense():
    """`synthetic-dense` with a tenth of its nodes."""
    spec = all_cards()["synthetic-dense"].generator
    sizes = {key: getattr(spec, key) // 10 for key in ("nodes", "edges", "train", "valid", "test")}
    return generate(spec.model_copy(update=sizes))


def test_the_dense_graph_needs_many_neighbours(dense):
    graph = bench.Graph(dense.indptr, dense.indices, dense.features)
    (train, valid, _), rng = dense.node_splits["random"], np.random.default_rng(0)

    def accuracy(fanout):
        rows = dense.features
        for _ in range(2):
            block = bench.sample_neighbours(graph, np.arange(graph.num_nodes), fanout, rng)
            rows = scipy.sparse.csr_array((block.weights, block.indices, block.indptr)) @ rows
        model = LinearDiscriminantAnalysis().fit(rows[train], dense.labels[train])
        return model.score(rows[valid], dense.labels[valid])

    assert graph.degree.mean() == 77 and graph.degree.max() > 10 * np.median(graph.degree)
    alone = LinearDiscriminantAnalysis().fit(dense.features[train], dense.labels[train])
    assert alone.score(dense.features[valid], dense.labels[valid]) < 0.4
    assert accuracy(3) < 0.4
    assert 0.7 < accuracy(graph.num_nodes) < 0.94


def test_the_dense_graphs_parts_are_not_its_classes(dense):
    pymetis = pytest.importorskip("pymetis")
    adjacency = pymetis.CSRAdjacency(dense.indptr, dense.indices.astype(np.int64))
    owners = np.asarray(pymetis.part_graph(32, adjacency, recursive=True)[1])
    assert np.mean(np.repeat(owners, np.diff(dense.indptr)) == owners[dense.indices]) > 0.3
    commonest = [np.bincount(dense.labels[owners == part]).max() for part in range(32)]
    assert sum(commonest) < 0.25 * dense.num_nodes


@pytest.mark.parametrize(("metric", "shape"), [("mrr", (30, 9)), ("hits@100", (9, 2))])
def test_link_sets_hold_their_edges_out(metric, shape):
    spec = Generator(
        nodes=200, edges=900, features=4, communities=3, valid=20, test=30, negatives=9
    )
    dataset = generate(spec, metric)
    held = np.sort(np.concatenate(dataset.edge_split[:2]), axis=1).tolist()
    assert (dataset.num_edges, dataset.edge_split.test_negatives.shape) == (900, shape)
    assert len(set(map(tuple, held + edges_of(dataset)))) == 950


@pytest.mark.parametrize(
    ("name", "real", "directions"),
    [
        ("reddit", "reddit-saint", 2),
        ("reddit-dense", "reddit", 2),
        ("products", "ogbn-products", 1),
        ("ppa", "ogbl-ppa", 1),
        ("citation2", "ogbl-citation2", 1),
    ],
)
def test_generators_have_the_real_counts(name, real, directions):
    spec, counts = all_cards()[f"synthetic-{name}"].generator, all_cards()[real].counts
    assert (spec.nodes, spec.features) == (counts.nodes, counts.features)
    assert directions * spec.edges == counts.listed_edges
