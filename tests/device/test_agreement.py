"""The device gives what the CPU does."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

import bench
from bench.kernels.products import propagate
from bench.loading import smoothing
from bench.loading.device import Device
from bench.loading.mover import Mover
from bench.models import inference
from bench.training.timer import Timer
from support.device_cases import CASES, start, train
from support.graphs import communities


@pytest.mark.parametrize(("name", "changes"), CASES)
def test_losses_and_outputs_are_the_cpus(gpu, name, changes):
    # The CPU's run is the plainest one with the same batches.
    plain = {k: v for k, v in changes.items() if k not in ("features", "pipeline", "workers")}
    on_cpu = start(name, "cpu", **plain | {"precision": "fp32"})
    due_losses, due = train(on_cpu)
    with gpu as device:
        trainer = start(name, device, **changes)
        # A bias before a batch norm has no gradient, and Adam turns its rounding into whole steps.
        weights = on_cpu.method.model.state_dict() if changes.get("norm") == "batch" else None
        losses, outputs = train(trainer, weights)
    is_real = device.startswith("cuda")
    tolerance = 5e-3 if is_real else 1e-4
    if changes.get("precision") == "bf16" or (is_real and name == "as-gcn"):
        tolerance = 0.1  # AS-GCN's draws follow its weights, so rounding can change a batch
    assert outputs.is_cpu and outputs.shape == due.shape
    if is_real and changes.get("sampler") == "device":  # CUDA has random numbers of its own
        assert np.mean(losses) == pytest.approx(np.mean(due_losses), rel=0.3)
        return
    assert losses == pytest.approx(due_losses, rel=tolerance)
    assert (outputs - due).norm() <= min(0.3, 10 * tolerance) * due.norm()


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize(
    ("name", "model"),
    [*(("graphsage", m) for m in ("gcn", "sage", "gat", "gin")), ("as-gcn", "gcn")],
)
def test_evaluation_is_whole_if_it_fits_and_else_in_chunks(gpu, monkeypatch, name, model, has_room):
    nodes, wholes, whole = np.array([7, 3, 239, 3]), [], inference._on_whole_graph
    due = start(name, "cpu", model=model).method.predict(nodes)
    monkeypatch.setattr(inference, "_on_whole_graph", lambda *a: wholes.append(1) or whole(*a))
    with gpu as device:
        method = start(name, device, model=model).method
        if not has_room:
            monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
            monkeypatch.setattr(torch.cuda, "memory_reserved", torch.cuda.memory_allocated)
        with torch.no_grad():
            outputs = method.predict(nodes)
    assert len(wholes) == has_room
    torch.testing.assert_close(outputs, due.detach(), rtol=1e-3, atol=1e-4)


def test_an_evaluation_that_runs_out_of_memory_goes_on_in_chunks(gpu, monkeypatch):
    def run_out(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    due = start("graphsage", "cpu").method.predict(np.arange(240))
    monkeypatch.setattr(inference, "_on_whole_graph", run_out)
    with gpu as device:
        outputs = start("graphsage", device).method.predict(np.arange(240))
    torch.testing.assert_close(outputs, due, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
@pytest.mark.parametrize(("total", "side"), [(1 << 34, "device"), (1 << 19, "device"), (1, "host")])
def test_the_cards_size_and_not_its_free_memory_decides_where_to_smooth(
    gpu, monkeypatch, model, total, side
):
    dataset, rng = communities(), np.random.default_rng(0)
    features = rng.standard_normal((dataset.num_nodes, 100), np.float32)  # several panels
    entries = rng.uniform(1, 2, len(dataset.indices)), dataset.indices, dataset.indptr
    pairs = csr_array(entries, (dataset.num_nodes,) * 2)
    monkeypatch.setattr(smoothing, "total_bytes", lambda device: total)
    for weights in (None, (pairs + pairs.T).data):
        graph = bench.Graph(dataset.indptr, dataset.indices, features, model, weights=weights)
        due = propagate(graph, propagate(graph, features))
        with gpu as device:
            monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
            mover = Mover(Device(device))
            rows = mover.smooth(graph, features, 2)
            assert not rows.is_cpu and mover.smoothed_on == side
            for found in (rows.cpu().numpy(), mover.smooth_to_host(graph, features, 2)):
                np.testing.assert_allclose(found, due, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "changes", "tables"),
    [
        ("sgc", {}, 1),
        ("yoso", {}, 1),
        ("fastgcn", {"precompute": "on"}, 2),
        ("graphsage", {"features": "device", "sampler": "device"}, 1),
    ],
)
def test_preparations_copies_are_mem2gpu_and_the_edges_go_once(
    gpu, monkeypatch, name, changes, tables
):
    copies, move = [], Device.move
    with gpu as device:
        timer = Timer(Device(device).synchronize)

        def watched(self, item, resident=False):
            if isinstance(item, np.ndarray):
                copies.append((timer._phase, item.dtype, item.size))
            return move(self, item, resident)

        monkeypatch.setattr(Device, "move", watched)
        trainer = start(name, device, timer=timer, **changes)
    graph = trainer.task.graph
    assert {phase for phase, *_ in copies} == {"mem2gpu"}
    assert copies.count(("mem2gpu", np.int32, len(graph.indices))) == 1
    assert trainer.device.traffic["bytes"] >= graph.indices.nbytes + tables * graph.features.nbytes


@pytest.mark.parametrize("decoder", ["dot", "mlp"])
def test_links_are_scored_on_the_device_as_on_the_host(gpu, monkeypatch, decoder):
    def score(device):
        trainer = start("graphsage", device, task="link", link_decoder=decoder)
        with torch.no_grad():
            return trainer.task.scorer(trainer.method.predict)("valid")

    due = score("cpu")
    monkeypatch.setattr("bench.tasks.link_metrics.pair_dots", None)
    with gpu as device:
        assert 0 < due == pytest.approx(score(device), abs=0.01)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_users_loader_gives_the_cpus_batches(gpu, tmp_path, workers):
    due = list(bench.Loader("demo", batch_size=256))
    with gpu as device:
        batches = list(bench.Loader("demo", batch_size=256, device=device, workers=workers))
        assert not any(batch.features.is_cpu for batch in batches)
        features = [batch.features.cpu() for batch in batches]
    assert all(torch.equal(a, b.features) for a, b in zip(features, due, strict=True))
