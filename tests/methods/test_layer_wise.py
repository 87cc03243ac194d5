"""FastGCN, LADIES and AS-GCN."""

from itertools import permutations

import numpy as np
import pytest
import torch

import bench
from bench.data.cards import Generator
from bench.data.synthetic import generate
from bench.kernels.device_graph import host_block
from bench.methods.as_gcn import AsGcn, variance
from bench.methods.fastgcn import FastGcn
from bench.methods.ladies import Ladies
from support.expectations import assert_mean
from support.graphs import KITE, communities, dataset_of, dense_block, dense_p, forward, trainer_for
from support.samplers import both_samplers, trials_for

SEEDS = np.array([1, 4])


def test_fastgcn_squares_the_column_norm():
    star = dataset_of([(0, 1), (0, 2), (0, 3)], 4)
    # The hub's column is 1/4 and three of 1/√8; a leaf's is 1/2 and one of 1/√8.
    np.testing.assert_allclose(
        trainer_for(FastGcn, star).method.q, np.array([7, 6, 6, 6]) / 25, 1e-6
    )


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
@pytest.mark.parametrize("samples", [2, 5])  # fewer and more than the batch's 4 entries
@both_samplers
def test_fastgcn_is_unbiased_and_draws_from_q_whatever_the_batch(samples, model, sampler):
    method = trainer_for(
        FastGcn, dataset_of(KITE, 6), {"samples": samples}, model=model, sampler=sampler
    ).method
    p = dense_p(method.graph)
    q = (p**2).sum(axis=0) / (p**2).sum()

    def draw(rng):
        (block,) = method.sample(SEEDS, rng).blocks
        return dense_block(block, 6), dense_block(block, 6) > 0

    assert_mean(draw, [p[SEEDS], (p[SEEDS] > 0) * (1 - (1 - q) ** samples)], trials_for(sampler))


def test_empty_rows_are_recorded_and_leave_the_loss_finite():
    trainer = trainer_for(FastGcn, communities(), {"samples": 1}, precompute="off")
    assert np.isfinite(trainer.train_epoch())
    assert trainer._empty_rows / trainer._rows > 0.8


ROUTES = [(16, 3), (0, 20), (0, 1)]


@pytest.fixture(params=ROUTES, ids=["summed", "row then entry", "both"])
def route(request, monkeypatch):
    for name, value in zip(("ENTRIES_PER_DRAW", "ATTEMPTS"), request.param, strict=True):
        monkeypatch.setattr(f"bench.methods.ladies.{name}", value)


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
@pytest.mark.parametrize(
    ("route", "sampler"),
    [*((each, "host") for each in ROUTES), ((0, 0), "device")],
    indirect=["route"],
)
def test_ladies_matches_the_enumeration_of_its_draws(route, model, sampler):
    settings = {"precompute": "on", "model": model}
    method = trainer_for(
        Ladies, dataset_of(KITE, 6), {"samples": 2}, sampler=sampler, **settings
    ).method
    rows = dense_p(method.graph)[SEEDS]
    q = (rows**2).sum(axis=0) / (rows**2).sum()
    expected = np.zeros_like(rows)
    for first, second in permutations(np.flatnonzero(q), 2):
        kept = [u for u in {first, second, *SEEDS} if q[u]]
        block = np.zeros_like(rows)
        block[:, kept] = rows[:, kept] / q[kept]
        block *= (rows.sum(axis=1) / np.maximum(block.sum(axis=1), 1e-30))[:, None]
        expected += q[first] * q[second] / (1 - q[first]) * block
    assert np.abs(expected - rows).max() > 0.05  # biased by design
    assert_mean(
        lambda rng: dense_block(method.sample(SEEDS, rng).blocks[0], 6),
        expected,
        trials_for(sampler),
    )


def test_ladies_draws_without_replacement_in_proportion_to_q(route):
    method = trainer_for(Ladies, dataset_of(KITE, 6), {"samples": 3}).method
    nodes = np.array([0, 2, 5])  # the last is isolated, and can only draw itself
    q = (dense_p(method.graph)[nodes] ** 2).sum(axis=0)
    expected = np.zeros(6)
    for order in map(list, permutations(range(6), 3)):
        expected[order] += np.prod(q[order] / (q.sum() - np.cumsum(q[order]) + q[order]))
    assert_mean(lambda rng: np.bincount(method.draw(nodes, rng), minlength=6), expected, 5000)


def test_ladies_takes_every_candidate_if_there_are_too_few(route):
    method = trainer_for(Ladies, dataset_of(KITE, 6), {"samples": 6}).method
    assert sorted(method.draw(np.array([4]), np.random.default_rng(0))) == [0, 4]


def test_the_kernels_give_the_known_bias_of_row_scaling_with_replacement():
    graph = trainer_for(Ladies, dataset_of([(0, 1), (1, 2), (0, 2)], 3)).method.graph
    q, mean = np.array([0.6, 0.3, 0.1]), np.zeros(3)
    for pair in np.ndindex(3, 3):
        drawn, repeats = np.unique(pair, return_counts=True)
        block = bench.restricted_block(graph, np.array([0]), drawn, repeats / (2 * q[drawn]))
        mean += q[list(pair)].prod() * dense_block(block, 3)[0] / block.row_sums()
    assert mean == pytest.approx([0.4971, 0.3450, 0.1579], abs=1e-4)


@both_samplers
def test_ladies_keeps_its_outputs_in_every_layer_and_the_row_sums_of_p(sampler):
    method = trainer_for(Ladies, communities(), {"samples": 12}, depth=3, sampler=sampler).method
    seeds, sums = np.array([3, 50, 239]), dense_p(method.graph).sum(axis=1)
    for block in map(host_block, method.sample(seeds, np.random.default_rng(0)).blocks):
        assert set(seeds) <= set(block.sources) and 12 <= len(block.sources) <= 12 + len(seeds)
        filled = np.diff(block.indptr) > 0
        np.testing.assert_allclose(block.row_sums(), sums[block.targets] * filled, 1e-5)


def as_gcn(scale, samples=3, **settings):
    trainer = trainer_for(AsGcn, dataset_of(KITE, 6), {"samples": samples}, dropout=0, **settings)
    with torch.no_grad():
        trainer.method.model.attention.copy_(scale * torch.randn(2, 5) / trainer.method.unit)
    return trainer


def attended(method):
    to, own = method.vectors().detach().numpy() @ method.graph.features.T
    return dense_p(method.graph) * (np.maximum(to[:, None] + own, 0) + 1)


def test_as_gcn_without_attention_draws_by_column_norm_and_estimates_p():
    method = as_gcn(scale=0).method
    rows = dense_p(method.graph)[SEEDS]
    candidates, q = method.probabilities(SEEDS)
    norms = np.linalg.norm(rows, axis=0)
    np.testing.assert_allclose(q, norms[candidates] / norms.sum(), 1e-6)
    assert_mean(lambda rng: dense_block(method.sample(SEEDS, rng).blocks[-1], 6), rows, 1500)


def test_as_gcn_is_unbiased_for_the_attention_weighted_sum():
    trainer = as_gcn(scale=0.7, depth=1)
    method = trainer.method
    expected = (
        attended(method)[SEEDS]
        @ method.graph.features
        @ method.model.layers[0].weight.detach().numpy()
    )
    with torch.no_grad():
        assert_mean(
            lambda rng: forward(trainer, method.sample(SEEDS, rng)).rows.numpy(), expected, 1500
        )


def test_as_gcn_keeps_its_attention_in_evaluation():
    method = as_gcn(scale=0.7).method
    p, (first, second) = attended(method), [x.weight.detach().numpy() for x in method.model.layers]
    expected = p @ np.maximum(p @ method.graph.features @ first, 0) @ second
    np.testing.assert_allclose(method.predict(np.arange(6)), expected, atol=1e-4)


@pytest.mark.parametrize("part", ["rows", "penalty"])
def test_both_of_as_gcns_vectors_learn_from_the_task_and_from_the_penalty(part):
    trainer = as_gcn(scale=0.7, samples=20)
    output = forward(trainer, trainer.method.sample(SEEDS, np.random.default_rng(0)))
    getattr(output, part).square().sum().backward()
    assert (trainer.method.model.attention.grad.norm(dim=1) > 1e-6).all()


def test_as_gcns_sampler_runs_away_on_long_features_unless_it_learns_in_their_units():
    dataset = generate(
        Generator(
            nodes=4000, edges=100_000, features=602, communities=8, train=3600, valid=9, test=9
        )
    )

    def losses_and_spread(unit):
        trainer = trainer_for(AsGcn, dataset, {"samples": 256}, split="random", batch_size=64)
        method = trainer.method
        assert method.unit == pytest.approx(602**-0.5, 0.02)
        method.unit = unit or method.unit
        losses = [trainer.train_epoch() for _ in range(2)]
        return losses, (method.graph.features @ method.vectors()[1].detach().numpy()).std()

    (first, last), spread = losses_and_spread(None)
    (_, wild_last), wild_spread = losses_and_spread(1.0)
    assert last < first and spread < 0.5
    assert wild_last > 1.3 * last and wild_spread > 2


def test_the_penalty_and_its_gradient_are_those_of_the_estimators_variance():
    s, row, messages = 100, torch.tensor([0.5, 0.2, 0.3]), torch.tensor([[1.0], [4.0], [-2.0]])
    logits = torch.tensor([0.6, 0.3, 0.1]).log().requires_grad_()
    q, terms = logits.softmax(0), row * messages[:, 0]
    exact = ((terms**2 / q).sum() - terms.sum() ** 2) / s
    repeats = s * q.detach()  # a sample whose counts equal their expectations
    block = bench.DeviceBlock(torch.tensor([0, 3]), torch.arange(3), row, 3)
    estimate = variance(block, messages, repeats, logits)
    torch.testing.assert_close(estimate, exact)
    torch.testing.assert_close(*(torch.autograd.grad(value, logits) for value in (estimate, exact)))
