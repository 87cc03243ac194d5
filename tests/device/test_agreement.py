"""The device gives what the CPU does."""

import numpy as np
import pytest
import torch

import bench
from bench.kernels.products import propagate
from bench.loading import smoothing
from bench.models import inference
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
@pytest.mark.parametrize("has_room", [True, False])
def test_preparation_smooths_on_the_device_if_the_graph_fits(gpu, monkeypatch, model, has_room):
    dataset = communities()
    graph = bench.Graph(dataset.indptr, dataset.indices, dataset.features, model)
    if not has_room:
        monkeypatch.setattr(smoothing, "has_room", lambda device, size: False)
    with gpu as device:
        rows = smoothing.smooth(graph, graph.features, 2, torch.device(device))
        assert rows.is_cpu != has_room
        rows = rows.cpu().numpy()
    due = propagate(graph, propagate(graph, graph.features))
    np.testing.assert_allclose(rows, due, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_users_loader_gives_the_cpus_batches(gpu, tmp_path, workers):
    due = list(bench.Loader("demo", batch_size=256))
    with gpu as device:
        batches = list(bench.Loader("demo", batch_size=256, device=device, workers=workers))
        assert not any(batch.features.is_cpu for batch in batches)
        features = [batch.features.cpu() for batch in batches]
    assert all(torch.equal(a, b.features) for a, b in zip(features, due, strict=True))
