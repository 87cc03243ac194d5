"""What only a real GPU can show."""

import pytest
import torch

import bench
from bench.loading.device import Device
from bench.training.timer import Timer
from support.campaigns import yoso_bench
from support.device_cases import METHODS, start, train
from support.graphs import communities, trainer_for


def test_doctor_finds_no_fault(device_name):
    assert yoso_bench("doctor", "--device", device_name) == 0


# VR-GCN and GNNAutoScale write their histories back, and `untrained` takes no step.
@pytest.mark.parametrize("name", sorted(METHODS.keys() - {"vr-gcn", "gas", "untrained"}))
def test_a_training_step_waits_for_the_gpu_only_at_the_timers_boundaries(name):
    device = Device("cuda:0")

    def allowed_wait():
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("default")
        device.synchronize()
        torch.cuda.set_sync_debug_mode(mode)

    trainer = start(name, device, timer=Timer(allowed_wait))
    trainer.train_epoch()
    trainer._feed.start(2)
    while step := trainer._feed.next():
        torch.cuda.set_sync_debug_mode("error")
        try:
            trainer._train_step(step)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert trainer._loss_total > 0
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


def test_evaluation_without_room_holds_chunks_on_the_gpu_and_not_the_graph(monkeypatch):
    monkeypatch.setattr("bench.models.inference.has_room", lambda device, size: False)
    method = trainer_for(
        METHODS["graphsage"], communities(900_000), device="cuda:0", hidden=256
    ).method
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    method.predict(method.setup.train_nodes)
    assert torch.cuda.max_memory_allocated() - before < 900_000 * 256 * 4 / 4


def test_memory_and_energy_are_read(tmp_path):
    settings = {"budget": 4, "validations": 2}
    runs = bench.run(
        methods=["full-batch"], seeds=1, settings=settings, device="cuda:0", out=tmp_path
    )
    assert runs["peak_gpu_mb"].item() > 1
    # Older cards have no energy counter, and nor has a MIG instance.
    if torch.cuda.get_device_capability(0) >= (7, 0) and "MIG" not in torch.cuda.get_device_name(0):
        assert runs["energy_j"].item() > 0


@pytest.mark.parametrize("settings", [{}, {"workers": 2, "sampler": "device"}], ids=str)
def test_every_default_method_ends_well_in_a_process_of_its_own(tmp_path, settings):
    runs = bench.run(seeds=1, settings=settings | {"epochs": 5}, device="cuda:0", out=tmp_path)
    assert set(runs["status"]) == {"ok"} and runs["valid_score"].max() > 0.7


def test_learned_embeddings_train_as_on_the_cpu(gpu):
    """The stand-in has no sparse tensors, which their gradient is."""
    changes = {"model": "rgcn", "direction": "both", "featureless": True}
    due_losses, due = train(start("graphsage", "cpu", **changes))
    with gpu as device:
        losses, outputs = train(start("graphsage", device, **changes))
    assert losses == pytest.approx(due_losses, rel=5e-3)
    assert (outputs - due).norm() <= 0.05 * due.norm()
