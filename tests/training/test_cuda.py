"""What only a GPU can show: `make test-gpu`."""

import pytest
import torch

import bench
from bench.loading.device import Device
from bench.plugins.origins import why_unavailable
from bench.plugins.registry import discover
from bench.training.timer import Timer
from support.graphs import bags_of_words, communities, trainer_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

METHODS = {
    name: found.kind
    for name, found in discover().methods.items()
    if found.kind.by_default and "node" in found.kind.tasks and not why_unavailable(found.kind)
}


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(
    ("task", "features"), [("node", "host"), ("node", "device"), ("link", "host")]
)
def test_cpu_and_gpu_losses_agree(name, task, features):
    losses = []
    for device in ("cpu", "cuda:0"):
        settings = {"task": task, "features": features, "dropout": 0, "max_steps": 4}
        trainer = trainer_for(METHODS[name], communities(), device=device, **settings)
        losses.append([trainer.train_epoch() for _ in range(2)])
        with torch.no_grad():
            trainer.method.model.eval()
            assert trainer.task.scorer(trainer.method.predict)("valid") > 0
    # AS-GCN's draws follow its weights, so rounding can change a batch.
    assert losses[1] == pytest.approx(losses[0], rel=0.1 if name == "as-gcn" else 5e-3)


@pytest.mark.parametrize("model", ["gcn", "sage", "gat", "gin"])
def test_each_model_gives_the_cpus_losses_and_outputs(model):
    settings = {"model": model, "norm": "batch", "residual": True, "dropout": 0, "max_steps": 4}
    cpu, gpu = (
        trainer_for(METHODS["graphsage"], communities(), device=device, **settings)
        for device in ("cpu", "cuda:0")
    )
    assert gpu.train_epoch() == pytest.approx(cpu.train_epoch(), rel=5e-3)
    gpu.method.model.load_state_dict(cpu.method.model.state_dict())
    outputs = (trainer.method.predict(trainer.task.train_nodes) for trainer in (gpu, cpu))
    torch.testing.assert_close(*outputs, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("name", METHODS)
def test_a_training_step_waits_for_the_gpu_only_at_the_timers_boundaries(name):
    device = Device("cuda:0")

    def allowed_wait():
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("default")
        device.synchronize()
        torch.cuda.set_sync_debug_mode(mode)

    trainer = trainer_for(METHODS[name], communities(), device=device, timer=Timer(allowed_wait))
    trainer.train_epoch()
    total = torch.zeros((), device="cuda:0")
    for batch, targets in trainer.loader.sample(2):
        torch.cuda.set_sync_debug_mode("error")
        try:
            total = trainer._train_step(batch, targets, total)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert total > 0
    assert all(buffer.is_pinned() for buffer in device._buffers.values())


def test_phases_agree_with_cuda_events():
    matrix, tiny = torch.randn(4096, 4096, device="cuda:0"), torch.ones(1)
    (matrix @ matrix).sum().item()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    timer = Timer(Device("cuda:0").synchronize)
    with timer("compute"):
        start.record()
        for _ in range(100):
            matrix @ matrix
        end.record()
    with timer("mem2gpu"):
        tiny.cuda()
    columns, seconds = timer.columns(), start.elapsed_time(end) / 1000
    assert columns["compute_s"] == pytest.approx(seconds, rel=0.1)
    assert columns["mem2gpu_s"] < seconds / 10


def test_evaluation_holds_chunks_on_the_gpu_and_not_the_graph():
    method = trainer_for(
        METHODS["graphsage"], communities(900_000), device="cuda:0", hidden=256
    ).method
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    method.predict(method.setup.train_nodes)
    assert torch.cuda.max_memory_allocated() - before < 900_000 * 256 * 4 / 4


def test_memory_and_energy_are_read(tmp_path):
    settings = {"epochs": 100, "patience": 100}
    runs = bench.run(
        methods=["full-batch"], seeds=1, settings=settings, device="cuda:0", out=tmp_path
    )
    assert runs["peak_gpu_mb"].item() > 1
    if torch.cuda.get_device_capability(0) >= (7, 0):  # older cards have no energy counter
        assert runs["energy_j"].item() > 0


@pytest.mark.parametrize("name", METHODS)
def test_sparse_features_give_the_cpus_losses(name):
    losses = [
        trainer_for(METHODS[name], bags_of_words(), device=device, dropout=0).train_epoch()
        for device in ("cpu", "cuda:0")
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.1 if name == "as-gcn" else 5e-3)
