"""What only a real GPU can show."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import bench
from bench.graph.graph import edge_list
from bench.loading.device import Device
from bench.runs.seats import local_seats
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


def test_a_large_buffer_is_pinned_at_its_own_size_and_released():
    device = Device("cuda:0")
    for size in (5 << 20, 70 << 20, 100 << 20):
        device.start_batch()
        rows = device.buffer((size,), torch.uint8).fill_(7)
        assert rows.is_pinned() and len(device._buffers[0]) < 1.3 * size
        assert device.move(rows).sum().item() == 7 * size


def test_the_smoothings_work_space_is_no_methods_memory(tmp_path):
    dataset = communities(200_000)
    features = np.tile(dataset.features, 32)
    graph = {"edges": edge_list(dataset.indptr, dataset.indices), "labels": dataset.labels}
    settings = {"epochs": 1, "max_steps": 2, "target": 0.5, "fastgcn.samples": 256}
    options = {"methods": ["fastgcn"], "seeds": 1, "device": "cuda:0", "out": tmp_path}
    (run,) = bench.run(graph | {"features": features}, settings=settings, **options).itertuples()
    assert run.smoothed_on == "device" and run.bytes_moved > 2 * features.nbytes
    assert run.train_gpu_mb < features.nbytes / 2**20


def test_the_environment_cannot_turn_tf32_on(tmp_path):
    code = (
        "import torch; from bench.runs.worker import _forbid_tf32; _forbid_tf32();"
        "x = torch.randn(512, 512, device='cuda'); due = x.double() @ x.double();"
        "assert (x @ x - due).norm() < 1e-5 * due.norm()"
    )
    switches = {"NVIDIA_TF32_OVERRIDE": "1", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | switches, check=True)


def test_attention_in_spans_is_attention_in_less_memory(monkeypatch):
    dataset, found = communities(20_000, degree=200), []
    for span in (1 << 30, 1 << 17):
        monkeypatch.setattr("bench.models.attention._SPAN", span)
        trainer = trainer_for(METHODS["full-batch"], dataset, device="cuda:0", model="gat")
        torch.cuda.reset_peak_memory_stats()
        found.append((trainer.train_epoch(), torch.cuda.max_memory_allocated()))
        del trainer
    (due, whole), (loss, in_spans) = found
    assert loss == pytest.approx(due, rel=5e-3) and in_spans < whole / 2


def test_a_team_of_one_trains_through_nccl_as_one_process_does(tmp_path):
    due, _ = train(start("graphsage", "cuda:0"))
    (seat,) = local_seats(1, str(tmp_path / "meeting"))
    trainer = start("graphsage", "cuda:0", team=seat.join(torch.device("cuda:0")))
    try:
        assert torch.distributed.get_backend() == "nccl"
        assert train(trainer)[0] == pytest.approx(due, rel=1e-4)
        assert trainer.timer.columns()["comm_s"] > 0
    finally:
        torch.distributed.destroy_process_group()


def test_two_ranks_take_two_gpus_or_are_refused(tmp_path):
    settings = {"world_size": 2, "epochs": 5}
    options = {"methods": ["graphsage"], "seeds": 1, "settings": settings, "out": tmp_path}
    if torch.cuda.device_count() == 1:
        with pytest.raises(bench.BadInput, match="2 GPUs"):
            bench.run(**options)
    else:
        assert bench.run(**options)["valid_score"].item() > 0.7
