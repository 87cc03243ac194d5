"""Each method on a directed, weighted and typed graph, against products of dense matrices."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import torch

import bench
from bench.contract.support import Unsupported
from bench.contract.validate import Validator
from bench.errors import ContractError
from bench.methods.yoso.measurement import Sensors
from bench.studies.recommend import why_no_loader
from bench.training.gpu_meter import GpuMeter
from support.device_cases import METHODS
from support.expectations import assert_mean
from support.graphs import dense_block, trainer_for
from support.tangled import NODES, PAPERS, adjacencies, dense_model, exact_parts, parts_of, tangled

FORMS = [("gcn", "directed"), ("sage", "undirected"), ("rgcn", "directed"), ("rgcn", "both")]
# With these, a sampler leaves nothing out.
WHOLE = {
    "graphsage": {"fanouts": (-1, -1)},
    "graphsage-dgl": {"fanouts": (-1, -1)},
    "labor": {"fanouts": (99, 99)},
    "pladies": {"samples": 99},
    "cluster-gcn": {"parts": 2, "parts_per_batch": 2},
    "cluster-gcn-dgl": {"parts": 2, "parts_per_batch": 2},
    "gas": {"parts": 2, "parts_per_batch": 2},
    "vr-gcn": {"fanout": 99},
    "full-batch": {},
}
SAMPLERS = [n for n in METHODS if why_no_loader(METHODS[n]) is None]


def trainer_on(name, form, params=None, dataset=None, **settings):
    if name not in METHODS:
        pytest.skip(f"{name} is not installed")
    model, direction = form
    chosen = {"model": model, "direction": direction, "dropout": 0} | settings
    trainer = trainer_for(METHODS[name], dataset or tangled(), params, **chosen)
    with torch.no_grad():
        for weight in trainer.method.model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return trainer


def assert_same_step(model, rows, expected):
    torch.testing.assert_close(rows, expected, rtol=1e-3, atol=1e-4)
    pull, weights = torch.randn_like(rows), list(model.parameters())
    found, due = (
        torch.autograd.grad(out, weights, pull, allow_unused=True) for out in (rows, expected)
    )
    for ours, exact in zip(found, due, strict=True):
        torch.testing.assert_close(ours.to_dense(), exact, rtol=1e-3, atol=1e-4)


def features_of(trainer):
    return torch.tensor(trainer.task.graph.features)


@pytest.mark.parametrize("form", FORMS, ids="-".join)
@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_sample_has_the_exact_outputs_and_gradients(name, form):
    if name == "vr-gcn" and form[0] != "gcn":
        with pytest.raises(Unsupported, match="model="):
            trainer_on(name, form)
        return
    trainer = trainer_on(name, form, WHOLE[name])
    method, (batch, _) = trainer.method, next(trainer.loader.sample(1))
    exact = dense_model(method.model, features_of(trainer), [exact_parts(*form)] * 2)
    torch.testing.assert_close(
        method.predict(np.arange(NODES)), exact.detach(), rtol=1e-3, atol=1e-4
    )
    rows = method.forward(trainer.loader.load(batch)).rows
    assert_same_step(method.model, rows, exact[batch.outputs.copy()])


@pytest.mark.parametrize("form", FORMS, ids="-".join)
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_step_and_its_gradient_are_those_of_its_blocks(name, form):
    trainer = trainer_on(name, form)
    batch, _ = next(trainer.loader.sample(1))
    loaded, count = trainer.loader.load(batch), trainer.task.graph._sizes[0]
    layers = [parts_of(block, count) for block in loaded.blocks]
    for parts, block in zip(layers, batch.blocks, strict=True):
        assert not parts.numpy()[
            exact_parts(*form)[:, block.targets][:, :, block.sources] == 0
        ].any()
    ids = [block.sources.copy() for block in batch.blocks]
    exact = dense_model(trainer.method.model, features_of(trainer)[ids[0]], layers, ids)
    assert_same_step(trainer.method.model, trainer.method.forward(loaded).rows, exact)


@pytest.mark.parametrize(
    ("name", "params", "sampler"),
    [
        ("graphsage", {"fanouts": (2, 2)}, "host"),
        ("graphsage", {"fanouts": (2, 2)}, "device"),
        ("graphsage-dgl", {"fanouts": (2, 2)}, "host"),
        ("labor", {"fanouts": (2, 2)}, "host"),
        ("pladies", {"samples": 12}, "host"),
        ("fastgcn", {"samples": 150}, "host"),
    ],
)
def test_an_unbiased_sampler_estimates_each_relations_mean(name, params, sampler):
    trainer, seeds = (
        trainer_on(name, ("rgcn", "both"), params, sampler=sampler),
        np.array([6, 9, 30]),
    )
    probe = np.random.default_rng(0).uniform(1, 2, NODES)

    def draw(rng):
        batch = trainer.method.sample(seeds, rng)
        parts = parts_of(trainer.loader.load(batch).blocks[-1], 6).numpy()
        return parts @ probe[np.asarray(batch.blocks[-1].sources)]

    assert_mean(draw, exact_parts("rgcn", "both")[:, seeds] @ probe, trials=600)


def test_layer_wise_probabilities_follow_the_columns_of_p():
    squares = np.square(exact_parts("gcn", "directed")[0])
    fastgcn = trainer_on("fastgcn", ("gcn", "directed")).method
    np.testing.assert_allclose(fastgcn.q, squares.sum(axis=0) / squares.sum(), rtol=1e-4)
    ladies, nodes = trainer_on("ladies", ("gcn", "directed"), {"samples": 1}).method, np.arange(20)
    q = squares[nodes].sum(axis=0)
    assert_mean(
        lambda rng: np.bincount(ladies.draw(nodes, rng) // 8, minlength=5),
        np.bincount(np.arange(NODES) // 8, q / q.sum()),
    )


@pytest.mark.parametrize("name", ["graphsaint-edge", "graphsaint-rw"])
def test_graphsaints_counts_make_a_directed_row_unbiased(name):
    size = {"edges": 12} if name == "graphsaint-edge" else {"roots": 8}
    trainer = trainer_on(name, ("gcn", "directed"), size | {"coverage": 200})
    totals, counts = np.zeros((NODES, NODES)), np.zeros(NODES)
    for nodes in trainer.method.pool:  # on its own sample the correction is exact
        block = trainer.method.subgraph_on(nodes).blocks[-1]
        totals[nodes] += dense_block(block, NODES)
        counts[nodes] += 1
    seen = counts > 0
    assert seen.sum() >= PAPERS - 1
    np.testing.assert_allclose(
        totals[seen] / counts[seen, None], exact_parts("gcn", "directed")[0][seen], rtol=1e-3
    )


def test_as_gcn_attends_over_the_weighted_p():
    trainer = trainer_on("as-gcn", ("gcn", "directed"))
    method, x = trainer.method, features_of(trainer)
    a, b = method.vectors().detach()
    attention = ((x @ a)[:, None] + x @ b).clamp(min=0) + 1
    exact = dense_model(method.model, x, [exact_parts("gcn", "directed") * attention.numpy()] * 2)
    torch.testing.assert_close(
        method.predict(np.arange(NODES)), exact.detach(), rtol=1e-3, atol=1e-4
    )
    batch, _ = next(trainer.loader.sample(1))
    layers = [
        (
            torch.tensor(dense_block(block, NODES)).float()
            * (((x @ a)[:, None] + x @ b).clamp(min=0) + 1)[block.targets.copy()]
        )[None, :, block.sources.copy()]
        for a, b in [method.vectors()]
        for block in batch.blocks
    ]
    exact = dense_model(method.model, x[batch.blocks[0].sources.copy()], layers)
    assert_same_step(method.model, method.forward(trainer.loader.load(batch)).rows, exact)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_sgc_smooths_along_the_edges(is_sparse):
    dataset = tangled()
    if is_sparse:
        table = scipy.sparse.random_array(
            (NODES, 4000), density=0.001, format="csr", dtype=np.float32, rng=0
        )
        dataset = replace(dataset, features=table)
    trainer = trainer_on("sgc", ("gcn", "directed"), dataset=dataset)
    assert trainer.method.smooths_outputs == is_sparse
    p, (batch, _) = (
        torch.tensor(exact_parts("gcn", "directed")[0]).float(),
        next(trainer.loader.sample(1)),
    )
    exact = trainer.method.model(p @ p @ features_of(trainer))[batch.outputs.copy()]
    assert_same_step(
        trainer.method.model, trainer.method.forward(trainer.loader.load(batch)).rows, exact
    )


def test_yoso_measures_the_directed_p_and_its_transpose():
    method = trainer_on("yoso", ("gcn", "directed")).method
    phi = method.phi.toarray()
    sensing = torch.tensor(np.vstack([phi, phi @ exact_parts("gcn", "directed")[0]])).float()

    sensors, table = (
        Sensors(*(method.kept[key] for key in ("field", "phi", "p"))),
        torch.randn(NODES, 3),
    )
    torch.testing.assert_close(sensors.read(table), sensing @ table, rtol=1e-3, atol=1e-4)
    values, added = torch.randn(len(sensing), 3), torch.zeros(NODES, 3)
    sensors.add_transposed(added, values)
    torch.testing.assert_close(added, sensing.T @ values, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "settings", [{}, {"model": "gat"}, {"pipeline": "overlap", "features": "cache"}], ids=str
)
@pytest.mark.parametrize("name", [name for name in METHODS if "node" in METHODS[name].tasks])
def test_every_method_trains_or_says_why_not(name, settings):
    try:
        trainer = trainer_on(name, ("gcn", "directed"), epochs=2, max_steps=2, **settings)
    except Unsupported as refusal:
        assert ("model=gat" if METHODS[name].follows_edges else "no weight") in str(refusal)
        return
    assert trainer.fit(GpuMeter(None), lambda row: None)["steps"] > 0


def test_a_step_moves_only_the_embeddings_that_it_read():
    trainer = trainer_on(
        "graphsage", ("rgcn", "both"), {"fanouts": (1, 1)}, batch_size=2, max_steps=1
    )
    table, moves = trainer.method.model._embeddings.weight, 0
    for epoch in range(1, 9):
        before, read = (
            table.detach().clone(),
            next(trainer.loader.sample(epoch))[0].blocks[0].sources,
        )
        trainer.train_epoch()
        moved = PAPERS + np.flatnonzero((table != before).any(dim=1).numpy())
        assert set(moved) <= set(read)
        moves += len(moved)
    assert moves > 0


class Symmetric(bench.SubgraphMethod):
    name = "symmetric"

    def subgraphs(self, rng):
        block = bench.induced_subgraph(self.graph, np.arange(NODES))
        block.symmetric = self.graph.model != "sage"
        yield self.batch_of(block)


@pytest.mark.parametrize("form", FORMS, ids="-".join)
def test_a_plug_ins_claim_to_symmetry_gives_no_wrong_gradient(form):
    trainer = trainer_for(Symmetric, tangled(), model=form[0], direction=form[1], dropout=0)
    rows = trainer.method.forward(trainer.loader.load(next(trainer.loader.sample(1))[0])).rows
    exact = dense_model(trainer.method.model, features_of(trainer), [exact_parts(*form)] * 2)
    assert_same_step(trainer.method.model, rows, exact)


class ByHand(bench.SubgraphMethod):
    name = "by-hand"

    def subgraphs(self, rng):
        graph, nodes = self.graph, np.arange(NODES)
        weights = np.repeat(1 / graph.degree.clip(1), graph.degree).astype(np.float32)
        yield self.batch_of(bench.Block(nodes, nodes, graph.indptr, graph.indices, weights))


def test_a_plug_in_that_would_lose_the_weights_does_not_run():
    trainer = trainer_for(ByHand, tangled(), model="sage")
    Validator().watch(trainer.method)
    with pytest.raises(ContractError, match="weight for each edge"):
        trainer.train_epoch()
    for graphs, direction in ((("directed",), "both"), (("weighted",), "directed")):
        with pytest.raises(Unsupported):
            trainer_for(
                type("Plain", (ByHand,), {"graphs": graphs}), tangled(), direction=direction
            )


class Summed(bench.Model):
    name, aggregation = "summed", "gin"

    def __init__(self, width_in, width_out, settings):
        super().__init__()
        self.sizes = settings.num_relations, settings.num_node_types, settings.edge_width
        self.layers = torch.nn.ModuleList([torch.nn.Linear(width_in, width_out)])
        self.seen = []

    def forward_layer(self, index, h, block):
        self.seen.append(block)
        return self.layers[0](block @ h)


def test_types_and_attributes_reach_a_users_model():
    edges = tangled(venue_features=True).edges
    attributes = np.stack(
        [edges.sources, edges.targets, edges.types, edges.weights], 1, dtype=np.float32
    )
    dataset = replace(tangled(venue_features=True), edges=edges._replace(attributes=attributes))
    trainer = trainer_for(
        METHODS["full-batch"], dataset, plugin=Summed, model="summed", depth=1, direction="directed"
    )
    trainer.train_epoch()
    trainer.method.predict(np.arange(NODES))
    model = trainer.method.model
    assert model.sizes == (3, 2, 4)
    for block in (model.seen[0], model.seen[-2]):
        columns = block.indices, block.entry_rows(), block.edge_type, block.weights
        torch.testing.assert_close(block.edge_attr, torch.stack([c.float() for c in columns], 1))
        assert block.node_type.tolist() == (np.arange(NODES) >= PAPERS).tolist()
        np.testing.assert_allclose(parts_of(block, 3), adjacencies("directed"), rtol=1e-5)
