import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import bench
from bench.methods.yoso import Yoso
from bench.methods.yoso.basis import FeatureMap, widths_of
from bench.methods.yoso.measurement import centre_weights, draw_blind_phi, draw_phi
from bench.methods.yoso.method import ROUND_EPOCHS
from bench.methods.yoso.recovery import reconstruction_loss, recovery_operator, reweight
from support.expectations import assert_mean
from support.graphs import (
    KITE,
    bags_of_words,
    communities,
    dataset_of,
    dense_p,
    graph_of,
    trainer_for,
)

MODES = ["compressed", "exact", "projected"]


def graph_from(dataset):
    return bench.Graph(dataset.indptr, dataset.indices, dataset.features)


def dense_u(method):
    return method.basis.rows_on_host(
        torch.arange(method.graph.num_nodes), torch.eye(method.params.rank)
    )


def test_centre_probabilities_are_the_eigenvalue_weighted_shares():
    graph = graph_of(KITE, 6)
    values, vectors = np.linalg.eigh(np.eye(6) - dense_p(graph))
    weights = centre_weights(graph)
    np.testing.assert_allclose(
        weights / weights.sum(), vectors**2 @ values / values.sum(), atol=1e-12
    )


def test_a_row_holds_its_centre_and_each_neighbour_with_probability_one_over_d():
    graph = graph_of(KITE, 5)
    adjacency = dense_p(graph) > 0
    expected = np.where(np.eye(5), 1, adjacency / graph.degree[:, None])
    assert_mean(lambda rng: draw_phi(graph, 5, rng).toarray() != 0, expected, 1500)


def test_entries_have_variance_one_over_their_columns_count():
    graph, rng, squares = graph_from(communities()), np.random.default_rng(0), {1: [], 2: [], 3: []}
    for _ in range(100):
        phi = draw_phi(graph, 200, rng)
        counts = np.bincount(phi.indices)[phi.indices]
        for count, found in squares.items():
            found.extend(phi.data[counts == count] ** 2)
    assert [np.mean(found) for found in squares.values()] == pytest.approx(
        [1, 1 / 2, 1 / 3], rel=0.06
    )


@pytest.mark.parametrize("seed", range(5))
def test_phi_has_full_rank_even_with_every_linked_node_a_centre(seed):
    graph = graph_from(communities(60))
    linked = np.count_nonzero(graph.degree)
    phi = draw_phi(graph, linked, np.random.default_rng(seed))
    assert np.linalg.matrix_rank(phi.toarray().astype(float)) == linked


@pytest.mark.parametrize(("is_spread", "in_a_row"), [(False, 2), (True, 5)])
def test_a_blind_phi_treats_all_nodes_alike_and_has_one_energy(is_spread, in_a_row):
    phi = draw_blind_phi(15, 3, is_spread, np.random.default_rng(0))
    assert np.diff(phi.indptr).tolist() == [in_a_row] * 3 and np.bincount(phi.indices).max() == 1

    def gram(rng):
        matrix = draw_blind_phi(15, 3, is_spread, rng).toarray()
        return matrix.T @ matrix

    assert_mean(gram, np.eye(15) * 2 * 3 / 15, 2000)


@pytest.mark.parametrize(
    ("params", "drops"),
    [({}, False), ({"drops_measurements": True}, True), ({"forward": "exact"}, True)],
)
def test_dropout_acts_on_nodes_and_only_if_asked_on_measurements(params, drops):
    losses = [trainer_for(Yoso, communities(), params, dropout=p).train_epoch() for p in (0, 0.5)]
    assert (losses[0] != losses[1]) == drops


def first_basis(dataset, rank, powers=(2, 4)):
    method = trainer_for(Yoso, dataset).method
    feature_map = FeatureMap(method.setup, powers)
    basis = feature_map.fit(method.graph, rank, np.random.default_rng(0))
    torch.testing.assert_close(feature_map(method.graph), basis)
    np.testing.assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-4)
    return method.graph, basis.numpy()


@pytest.mark.parametrize(
    ("features", "powers", "rank", "widths"),
    [(128, 2, 257, [128, 128]), (200, 2, 257, [192, 64]), (4, 2, 64, [4, 4]), (9, 2, 1, [1])],
)
def test_the_powers_share_the_rank(features, powers, rank, widths):
    assert widths_of(features, powers, rank) == widths


@pytest.mark.parametrize("sparse", [False, True])
def test_wide_features_are_narrowed_to_the_leading_directions_of_px(sparse):
    dataset = bags_of_words()
    features = dataset.features.multiply(np.where(np.arange(1500) < 9, 30, 1)).tocsr()
    features = features.astype(np.float32)
    dataset = replace(dataset, features=features if sparse else features.toarray())
    graph, basis = first_basis(dataset, 4, powers=(2,))
    px = dense_p(graph) @ features.toarray()
    leading = dense_p(graph) @ np.linalg.svd(px)[0][:, :3]
    np.testing.assert_allclose(basis @ (basis.T @ leading), leading, atol=2e-3)


@pytest.mark.parametrize(
    ("dataset", "rank"),
    [
        (communities(width=4), 9),
        (communities(9000, width=4), 9),  # in float32
        (dataset_of([(u, v) for u in range(200) for v in range(u)], 200, width=2), 1),
        (dataset_of([(u, u + 1) for u in range(0, 200, 2)], 200, width=1), 2),
    ],
    ids=["few features", "many nodes", "clique", "pairs"],
)
@pytest.mark.parametrize("scale", [1, 1e4, 0])
def test_the_basis_spans_a_constant_and_both_powers_and_no_more(dataset, rank, scale):
    graph, basis = first_basis(replace(dataset, features=scale * dataset.features), 100)
    assert basis.shape[1] == (rank if scale else 1)
    twice = bench.propagate(graph, bench.propagate(graph, dataset.features)) * bool(scale)
    further = bench.propagate(graph, bench.propagate(graph, twice))
    span = np.hstack([np.ones((graph.num_nodes, 1)), twice, further])
    np.testing.assert_allclose(basis @ (basis.T @ span), span, atol=2e-3)


def test_autograd_agrees_with_the_papers_closed_forms():
    torch.manual_seed(0)
    phi, z = torch.randn(8, 20).double(), torch.randn(8, 3).double()
    u, h_hat = (torch.randn(shape).double().requires_grad_() for shape in ((20, 4), (4, 3)))
    # The paper's loss has no 1/M.
    (8 * reconstruction_loss(z, phi @ u, h_hat, 0.3 / 8)).backward()
    residual = z - phi @ u @ h_hat
    torch.testing.assert_close(u.grad, -phi.T @ residual @ h_hat.T)
    directions = h_hat / h_hat.norm(dim=1, keepdim=True)
    torch.testing.assert_close(h_hat.grad, -u.T @ phi.T @ residual + 0.3 * directions)


def test_repeated_reweighting_recovers_a_row_sparse_signal_from_too_few_measurements():
    torch.manual_seed(0)
    b, planted = torch.randn(30, 80), torch.zeros(80, 4)
    planted[[3, 17, 40, 77]] = torch.randn(4, 4)
    weights, errors = torch.ones(80), []
    for _ in range(40):
        h_hat = recovery_operator(b, 1e-3 * weights) @ (b @ planted)
        weights = reweight(h_hat)
        errors.append((h_hat - planted).norm() / planted.norm())
    assert errors[0] > 0.5 and errors[-1] < 0.03


def dense_round(method, u, w, model, optimiser, labels):
    """A round written straight from the equations, with dense matrices and a plain QR."""
    params, train = method.params, torch.tensor(method.setup.train_nodes)
    phi, p, x = (
        torch.tensor(m).double()
        for m in (method.phi.toarray(), dense_p(method.graph), method.graph.features)
    )
    (m, n), u = phi.shape, u.clone().requires_grad_()
    for _ in range(ROUND_EPOCHS * method.setup.whole_graph_steps):
        w1, b1, w2, b2 = model
        b, g = n**0.5 * phi @ u, n**0.5 * phi @ p @ u
        r = torch.linalg.solve(b.T @ b / m + torch.diag(params.sparsity * w + 1e-4), b.T / m)
        if params.forward == "exact":
            z = phi @ (p @ (p @ x @ w1 + b1).relu() @ w2 + b2)
        elif params.forward == "projected":
            small = phi @ p @ phi.T
            small *= m**0.5 / small.norm()
            z = small @ (small @ phi @ x @ w1 + b1).relu() @ w2 + b2
        else:
            z = g @ r @ ((g @ r @ (phi @ x @ w1 + b1)).relu() @ w2 + b2)
        h_hat = r @ z
        fit = (z - b @ h_hat).square().sum() / (2 * m) + params.sparsity * h_hat.norm(dim=1).sum()
        task = torch.nn.functional.cross_entropy((n**0.5 * u @ h_hat)[train], labels[train])
        optimiser.zero_grad()
        u.grad = None
        (params.alpha * fit + params.beta * task).backward()
        optimiser.step()
    q, triangle = torch.linalg.qr((u - params.basis_lr * m / n * u.grad).detach())
    return q * triangle.diag().sign(), 1 / (h_hat.detach().norm(dim=1) + 0.01)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [*((mode, "designed") for mode in MODES), ("compressed", "uniform"), ("compressed", "random")],
)
@pytest.mark.parametrize("rate", [0.015, 0.4])  # folding every third round, and every round
def test_training_equals_the_dense_equations_and_keeps_u_orthonormal(mode, kind, rate):
    dataset = communities()
    params = {
        "measurements": 64,
        "rank": 8,
        "forward": mode,
        "phi": kind,
        "basis_lr": rate,
        "alpha": 0.1,
        "beta": 2,
    }
    trainer = trainer_for(Yoso, dataset, params, dropout=0, max_steps=1)
    method = trainer.method
    start = u = method.start.double()
    phi, w = method.kept["phi"].weights.clone(), torch.ones(8).double()
    model = [weight.detach().double().requires_grad_() for weight in method.model.parameters()]
    optimiser = torch.optim.Adam(model, 0.01)
    for _ in range(5):
        for _ in range(ROUND_EPOCHS):
            trainer.train_epoch()
        u, w = dense_round(method, u, w, model, optimiser, torch.tensor(dataset.labels))
        ours = dense_u(method)
        torch.testing.assert_close(ours.T @ ours, torch.eye(8), atol=1e-5, rtol=0)
        torch.testing.assert_close(ours.double(), u, atol=2e-5, rtol=0)
        torch.testing.assert_close(method.row_weights.double(), w, atol=0, rtol=1e-3)
    assert (u - start).abs().max() > 1e-3
    assert torch.equal(method.kept["phi"].weights, phi)
    assert trainer.counts["sampled_edges"] == 0


def test_damping_mixes_in_the_previous_estimate():
    estimates = []
    for damping in (1, 0.25):
        method = trainer_for(Yoso, communities(), {"damping": damping}, dropout=0).method
        method.h_hat = torch.zeros(method.params.rank, 3)
        estimates.append(method.predict(np.arange(240)))
    torch.testing.assert_close(estimates[1], 0.25 * estimates[0])


def test_the_reconstruction_error_falls_with_m_and_is_lower_when_exact():
    errors = {}
    for mode in MODES[:2]:
        for m in (16, 512):
            trainer = trainer_for(Yoso, communities(900), {"measurements": m, "forward": mode})
            trainer.train_epoch()
            with torch.no_grad():
                trainer.method.model.eval()
                details = trainer.method.details()
            errors[mode, m] = details["relative_error"]
            assert np.shape(details["difference"]) == (10, 10) and details["condition_number"] > 1
    assert errors["exact", 512] < errors["exact", 16]
    assert errors["exact", 512] < errors["compressed", 512]


@pytest.mark.parametrize("mode", MODES)
def test_nothing_of_size_n_by_m_is_dense(mode):
    n, m, sizes = 6000, 512, []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    def train(dataset):
        params = {"measurements": m, "rank": 16, "forward": mode}
        trainer_for(Yoso, dataset, params, max_steps=2).train_epoch()

    dataset = communities(n)
    with Sizes():
        train(dataset)
    tracemalloc.start()  # sees NumPy's arrays, now that the kernels are loaded
    train(dataset)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert n * 16 <= max(sizes) < n * m / 8 and peak < n * m * 4 / 2


@pytest.mark.parametrize(
    ("edges", "params", "message"),
    [
        ([], {}, "has none"),
        (KITE, {"measurements": 6}, "the most is 5"),
        (KITE, {"rank": 3}, "the most is 2"),
    ],
)
def test_sizes_that_cannot_work_are_refused(edges, params, message):
    with pytest.raises(bench.BadInput, match=message):
        trainer_for(Yoso, dataset_of(edges, 6), params)


def losses_and_movement(num_nodes, basis_lr):
    """The last epoch's loss, and the largest change of a row of √N U."""
    params = {"measurements": 128, "rank": 16, "basis_lr": basis_lr}
    trainer = trainer_for(Yoso, communities(num_nodes), params, batch_size=256)
    start = trainer.method.start.clone()
    loss = [trainer.train_epoch() for _ in range(3 * ROUND_EPOCHS + 1)][-1]
    return loss, float((dense_u(trainer.method) - start).norm(dim=1).max()) * num_nodes**0.5


def test_the_same_settings_learn_alike_on_graphs_a_hundredfold_apart():
    (small, small_move), (large, large_move) = (
        losses_and_movement(count, 0.01) for count in (1000, 100_000)
    )
    assert large == pytest.approx(small, abs=0.1)
    assert 0.2 < large_move / small_move < 5
    assert large == pytest.approx(losses_and_movement(100_000, 0)[0], abs=0.02)


@pytest.mark.parametrize("mode", MODES[:2])  # ΦPΦᵀ is M × M
def test_a_hub_is_stored_once_however_often_it_is_measured(mode):
    star = dataset_of([(0, leaf) for leaf in range(1, 5000)], 5000)
    trainer = trainer_for(Yoso, star, {"measurements": 512, "forward": mode})
    assert np.isfinite(trainer.train_epoch())
    kept = trainer.method.kept
    assert len(kept["phi"].indices) + len(kept["p"].indices) < 2 * 5000


@pytest.mark.parametrize(
    ("nodes", "width", "sizes"),
    [(3000, 200, (512, 128)), (50_000, 130, (1024, 256)), (3000, 4, (512, 9))],
)
def test_the_sizes_follow_the_graph(nodes, width, sizes):
    graph = graph_from(communities(nodes, width=width))
    params = Yoso.fit_params(Yoso.Params(), graph, bench.Settings())
    assert (params.measurements, params.rank) == sizes
