"""Our samplers against DGL's."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

import bench
from bench.data.cards import Generator
from bench.data.synthetic import generate
from bench.studies.check import check_plugin
from bench.studies.check_run import CheckRun, one_torch_thread
from support.graphs import communities, dataset_of, dense_block, dense_p, trainer_for
from support.plugins import BUILT_IN, available, load_method

NAMES = ["graphsage", "cluster-gcn", "graphsaint-rw"]
SMALL = communities(num_nodes=30, degree=6, isolated=3)
DRAWS = 1000


# DGL 1.1.3 hands tensors to NumPy's functions.
pytestmark = pytest.mark.filterwarnings("ignore:__array_wrap__:DeprecationWarning")


@pytest.fixture(autouse=True)
def repeatable():
    with one_torch_thread():
        yield


def pair(name):
    return available(name), available(f"{name}-dgl")


def assert_same_frequencies(ours, theirs, draws=DRAWS):
    pooled = (ours + theirs) / 2
    assert np.any((pooled > 0.05) & (pooled < 0.95))
    assert np.all(abs(ours - theirs) <= 4.5 * np.sqrt(2 * pooled * (1 - pooled) / draws))


def edge_frequencies(blocks, num_nodes):
    """The diagonal holds the nodes' own."""
    counts = np.zeros((num_nodes, num_nodes))
    for block in blocks:
        counts[block.per_entry(block.targets), block.sources[block.indices]] += 1
    return counts / len(blocks)


@pytest.mark.parametrize("name", NAMES)
def test_a_variant_is_opt_in_and_has_our_parameters(name):
    ours, theirs = (trainer_for(kind, communities()).method for kind in pair(name))
    assert (theirs.role, theirs.by_default, list(theirs.requires)) == ("variant", False, ["dgl"])
    shared = ours.params.model_dump(exclude={"partitioner"})  # DGL brings its own
    assert (theirs.params.model_dump(), theirs.setup.settings) == (shared, ours.setup.settings)
    assert theirs.dgl_graph.idtype == torch.int64


def test_graphsage_includes_each_edge_as_often_in_each_layer():
    found = []
    for kind in pair("graphsage"):
        method, rng = trainer_for(kind, SMALL, {"fanouts": (4, 2)}).method, np.random.default_rng(0)
        batches = [method.sample(np.arange(0, 30, 4), rng).blocks for _ in range(DRAWS)]
        found.append(
            np.stack([edge_frequencies(layer, 30) for layer in zip(*batches, strict=True)])
        )
    assert_same_frequencies(*found)


def test_graphsaint_includes_each_node_and_edge_as_often():
    params, found = {"roots": 3, "walk_length": 2, "coverage": 5}, []
    for seed, kind in enumerate(pair("graphsaint-rw")):
        method = trainer_for(kind, SMALL, params, seed=seed).method
        batches = islice(method.subgraphs(np.random.default_rng(seed)), DRAWS)
        found.append(edge_frequencies([batch.blocks[0] for batch in batches], 30))
    assert_same_frequencies(*found)


def test_graphsaint_matches_the_stock_sampler_where_every_node_trains(tmp_path):
    available("graphsaint-rw-dgl")
    body = 'def make_sampler(self, dgl): return dgl.dataloading.SAINTSampler("walk", (3, 2))'
    stock = load_method(tmp_path, body, base="bench.DglSubgraphMethod")
    everyone = dataset_of(bench.Graph(SMALL.indptr, SMALL.indices, SMALL.features).edges(), 30)
    found = []
    for kind, params in ((BUILT_IN["graphsaint-rw"], {"roots": 3, "walk_length": 2}), (stock, {})):
        method = trainer_for(kind, everyone, params).method
        batches = islice(method.subgraphs(np.random.default_rng(0)), DRAWS)
        found.append(edge_frequencies([batch.blocks[0] for batch in batches], 30))
    assert_same_frequencies(*found)


def test_cluster_gcn_keeps_each_edge_as_often():
    """Four cliques in a ring, which any METIS cuts alike."""
    cliques = [(6 * c + a, 6 * c + b) for c in range(4) for a in range(6) for b in range(a)]
    ring = dataset_of(cliques + [(6 * c, (6 * c + 7) % 24) for c in range(4)], 24)
    found = []
    for seed, kind in enumerate(pair("cluster-gcn")):
        method = trainer_for(kind, ring, {"parts": 4, "parts_per_batch": 2}).method
        rng = np.random.default_rng(seed)
        blocks = [batch.blocks[0] for _ in range(400) for batch in method.subgraphs(rng)]
        found.append(2 * edge_frequencies(blocks, 24))
    assert_same_frequencies(*found, draws=400)
    assert found[1][0, 7] == pytest.approx(1 / 3, abs=0.1)


@pytest.mark.parametrize("model", ["gcn", "sage"])
@pytest.mark.parametrize("renormalise", [False, True])
def test_a_subgraph_has_our_weights_and_edge_ids(model, renormalise):
    method = trainer_for(available("cluster-gcn-dgl"), SMALL, model=model).method
    nodes = np.random.default_rng(0).permutation(30)[:20]
    options = {"renormalise": renormalise, "edge_ids": True}
    theirs = method.block_of(method.dgl_graph.subgraph(torch.from_numpy(nodes)), **options)
    ours = bench.induced_subgraph(method.graph, nodes, **options)
    assert np.allclose(dense_block(theirs, 30)[np.argsort(nodes)], dense_block(ours, 30))
    ids = [dense_block(replace(b, weights=b.edge_ids + 2), 30) for b in (theirs, ours)]
    assert np.array_equal(ids[0][np.argsort(nodes)], ids[1])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_accuracy_is_the_same_within_noise(name):
    spec = {"nodes": 1600, "edges": 8000, "features": 16, "communities": 6, "signal": 1.2}
    dataset = generate(Generator(**spec, train=600, valid=400, test=600))
    scores = [
        [CheckRun(kind, dataset, seed, epochs=8).fit()[0]["test_score"] for seed in range(3)]
        for kind in pair(name)
    ]
    ours, theirs = np.mean(scores, axis=1)
    assert 0.6 < ours < 0.95  # neither at chance nor at the ceiling, where all would agree
    assert theirs == pytest.approx(ours, abs=0.025)


def test_no_partition_file_is_read_or_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kind = available("cluster-gcn-dgl")
    trainer_for(kind, SMALL)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "cluster_gcn.pkl").write_bytes(b"another graph's")
    assert len(trainer_for(kind, SMALL).method.sampler.partition_node_ids) == 30
    assert (tmp_path / "cluster_gcn.pkl").read_bytes() == b"another graph's"


def test_another_block_sampler_and_its_own_weights(tmp_path):
    available("graphsage-dgl")
    body = """
    def make_sampler(self, dgl):
        return dgl.dataloading.LaborSampler([3] * self.setup.hops, importance_sampling=1)
    """
    kind = load_method(tmp_path, body, base="bench.DglBlockMethod")
    assert [v.status for v in check_plugin(kind, ["batches", "seeding"])] == ["ok", "ok"]

    import dgl

    method = trainer_for(kind, SMALL, model="sage").method
    sampled = method.sampler.sample_blocks(method.dgl_graph, torch.arange(20))[-1][-1]
    assert sampled.edata["edge_weights"].std() > 0.05
    features = torch.tensor(SMALL.features)[sampled.srcdata[dgl.NID]]
    mean = dgl.ops.u_mul_e_mean(sampled, features, sampled.edata["edge_weights"][:, None])
    assert np.allclose(dense_block(method._layer_of(sampled), 30) @ SMALL.features, mean, atol=1e-5)


def test_a_sampler_of_one_subgraph_around_the_seeds(tmp_path):
    available("graphsage-dgl")
    body = "def make_sampler(self, dgl): return dgl.dataloading.ShaDowKHopSampler([-1] * 9)"
    kind = load_method(tmp_path, body, base="bench.DglBlockMethod")
    assert [verdict.status for verdict in check_plugin(kind, ["batches"])] == ["ok"]
    method, seeds = trainer_for(kind, SMALL).method, np.array([7, 29, 2])
    # That many hops reach all of a component, so its degrees are the graph's.
    for block in method.sample(seeds, np.random.default_rng(0)).blocks:
        assert np.allclose(dense_block(block, 30), dense_p(method.graph)[block.targets])
