"""Several devices at once. CPUs stand in for the GPUs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import bench
from bench.runs import machine
from support.campaigns import Campaign, wait_until


@pytest.mark.skipif(len(machine.usable_cores()) < 2, reason="needs two cores")
def test_two_devices_run_at_once_on_separate_cores(tmp_path):
    campaign, gates = Campaign(tmp_path), [tmp_path / "wait0", tmp_path / "wait1"]
    for gate in gates:
        gate.touch()
    with ThreadPoolExecutor() as pool:
        runs = pool.submit(campaign.run, seeds=2, device=["cpu", "cpu"])
        try:
            wait_until(lambda: len(campaign.trained) == 2)
        finally:
            for gate in gates:
                gate.unlink()
    first, second = (set(json.loads(cell)["cores"]) for cell in runs.result()["details"])
    assert first and second and not first & second
    assert campaign.column("concurrent_runs") == ["2", "2"]


@pytest.fixture
def gpu_box(monkeypatch):
    """Three GPUs, the last of another kind, and four cores whose second threads are 4 to 7."""
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 4)
    monkeypatch.setattr(machine, "describe_hardware", lambda d: "B" if d == "cuda:2" else "A")
    monkeypatch.setattr(machine, "check_gpu", lambda device: None)
    monkeypatch.setattr(machine, "cpu_quota", lambda: None)
    monkeypatch.setattr(machine, "usable_cores", lambda: list(range(8)))
    monkeypatch.setattr(machine, "_physical_core", lambda cpu: (0, cpu % 4))


def test_devices_share_no_physical_core(gpu_box):
    placed = machine.place_runs(["cuda:0", "cuda:1"], None)
    assert [(p.device, p.threads, sorted(p.cores)) for p in placed] == [
        ("cuda:0", 2, [0, 1, 4, 5]),
        ("cuda:1", 2, [2, 3, 6, 7]),
    ]


@pytest.mark.parametrize(
    ("devices", "threads", "cause"),
    [
        (["cuda", "cuda:0"], None, "twice"),
        (["cuda:0", "cuda:2"], None, "mixes A and B"),
        (["cuda:0", "cuda:3"], None, "unknown device"),
        (["cuda:0", "cuda:1"], 5, "allow 1 to 4"),
    ],
)
def test_unfair_sharing_is_refused(gpu_box, devices, threads, cause):
    with pytest.raises(bench.BadInput, match=cause):
        machine.place_runs(devices, threads)
