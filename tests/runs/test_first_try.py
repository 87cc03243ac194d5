"""The set-up, the device check and `doctor`, with stand-ins for nvidia-smi, pip and the GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import bench
from bench import torch_builds
from bench.runs import machine, worker
from bench.runs.machine import describe_hardware
from support.campaigns import yoso_bench

ROOT = Path(__file__).parents[2]
INDEX = " --index-url https://download.pytorch.org/whl/"


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    return lambda script: program(tmp_path / "bin" / "nvidia-smi", script)


@pytest.mark.parametrize(
    ("cards", "machine", "due"),
    [
        (["NVIDIA H100, 580.65.06, 9.0"], "x86_64", "torch==2.13.0"),
        (["NVIDIA A100, 535.104.05, 8.0"], "x86_64", "torch==2.10.0"),
        (["Tesla T4, 580.1, 7.5", "Tesla V100, 580.1, 7.0"], "x86_64", "torch==2.10.0"),
        (["GeForce GTX 1080, 580.1, 6.1"], "x86_64", "torch==2.7.1"),
        (["Tesla K80, 470.82, 3.7"], "x86_64", f"torch==2.7.1{INDEX}cu118"),
        (["NVIDIA GH200, 570.1, 9.0"], "aarch64", f"torch==2.10.0{INDEX}cu128"),
        (["NVIDIA A100, 550.1, [N/A]"], "x86_64", "torch==2.10.0"),
        ([], "x86_64", "torch==2.13.0"),
    ],
)
def test_the_build_suits_the_driver_and_every_card(smi, monkeypatch, cards, machine, due):
    monkeypatch.setattr("platform.machine", lambda: machine)
    smi("\n".join(f"echo '{card}'" for card in cards) or "exit 9")
    assert torch_builds.pip_arguments(torch_builds.find_gpus()) == due


def test_an_old_nvidia_smi_still_gives_the_driver(smi):
    smi('case "$1" in *compute_cap*) exit 2;; esac; echo "Tesla V100, 418.87"')
    with pytest.raises(torch_builds.NoBuild, match=r"Tesla V100 with driver 418\.87"):
        torch_builds.pip_arguments(torch_builds.find_gpus())


def test_a_card_without_a_build_is_told_the_true_reason(monkeypatch):
    old, new = torch_builds.Gpu("P620", "580.1", 6.1), torch_builds.Gpu("RTX 5090", "580.1", 12.0)
    with pytest.raises(torch_builds.NoBuild, match=r"both the P620 and the RTX 5090.*2\.13\.0"):
        torch_builds.pip_arguments([new, old])
    monkeypatch.setattr(
        torch_builds, "sys", SimpleNamespace(platform="linux", version_info=(3, 14))
    )
    with pytest.raises(torch_builds.NoBuild, match=r"PYTHON=python3\.13"):
        torch_builds.pip_arguments([old])


@pytest.fixture
def on_gpu(monkeypatch):
    """Plans a run for one V100."""
    monkeypatch.setattr("bench.runs.machine.check_gpu", lambda device: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 0))
    yield lambda *words: yoso_bench("run", "--dry-run", "--methods", "graphsage", *words)
    describe_hardware.cache_clear()


@pytest.mark.parametrize(
    ("given", "cause"), [("precision=bf16", "emulate"), ("world_size=2", "2 GPUs")]
)
def test_what_the_card_cannot_do_is_refused_before_any_run(on_gpu, capsys, given, cause):
    assert on_gpu() == 0
    assert on_gpu("--set", given) == 2 and cause in capsys.readouterr().err


def test_dgl_without_cuda_is_refused_on_a_gpu(on_gpu, capsys, tmp_path):
    pytest.importorskip("dgl")
    model = "import dgl\nimport bench\nclass OfDgl(bench.GNN):\n    name = 'of-dgl'\n"
    (tmp_path / "model.py").write_text(model)
    assert on_gpu("--plugin", tmp_path / "model.py", "--set", "model=of-dgl") == 2
    assert "has no CUDA" in capsys.readouterr().err
    with pytest.raises(bench.BadInput, match="has no CUDA"):
        bench.Loader("demo", format="dgl", device="cuda")


@pytest.fixture
def set_up(tmp_path, smi):
    """`make setup` in a copy, whose environment's Python logs what pip is asked to do."""
    for name in ("Makefile", "pyproject.toml", "scripts/setup.sh", "bench/torch_builds.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    log = tmp_path / "log"
    script = f'if [ "$2" = pip ]; then echo "$@" >>{log}; else exec {sys.executable} "$@"; fi'
    for name in ("python", "pip"):
        program(tmp_path / ".venv" / "bin" / name, script)

    def run(*words):
        log.write_text("")
        clean = {"PATH": os.environ["PATH"]}  # without the variables of the `make` that runs this
        done = subprocess.run(
            ["make", "setup", *words], cwd=tmp_path, capture_output=True, env=clean
        )
        return done.stderr.decode(), log.read_text().replace("-m pip ", "").replace("--quiet ", "")

    return run


def test_the_set_up_installs_once_and_heeds_a_later_torch(smi, set_up):
    smi("echo 'NVIDIA A100, 535.104.05, 8.0'")
    assert set_up()[1].startswith("install torch==2.10.0")
    assert set_up() == ("", "")
    calls = set_up(f"TORCH=torch==2.10.0{INDEX}cu126")[1].splitlines()
    assert calls[:2] == ["uninstall --yes torch", "install pip>=24"]  # which takes that index
    assert calls[2] == f"install torch==2.10.0{INDEX}cu126"
    assert set_up() == ("", "")


def test_the_set_up_refuses_before_it_installs(tmp_path, smi, set_up):
    program(tmp_path / "bin" / "python3.10", "exit 1")
    errors, calls = set_up("PYTHON=python3.10")
    assert "python3.10" in errors and "3.11" in errors and not calls
    smi("echo 'Tesla K40, 470.1, 3.5'")
    errors, calls = set_up()
    assert "Tesla K40" in errors and "TORCH=torch==2.13.0" in errors and not calls


@pytest.fixture
def old_driver(smi, monkeypatch):
    """torch counts a GPU, and fails when it first uses it."""
    smi("echo 'NVIDIA A100, 535.104.05, 8.0'")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr(machine, "_TRIAL", "raise RuntimeError('The NVIDIA driver is too old')")


def test_a_gpu_that_cannot_run_is_refused_before_any_download(old_driver, monkeypatch, tmp_path):
    monkeypatch.setattr("bench.runs.request.load_dataset", None)
    with pytest.raises(bench.BadInput, match=r'too old.*make setup TORCH="torch==2\.10\.0"'):
        bench.run("reddit", out=tmp_path / "out")


def test_the_trial_passes_on_a_device_that_works():
    machine.check_gpu("cpu")
    with pytest.raises(bench.BadInput, match="cannot use cuda:99"):
        machine.check_gpu("cuda:99")


def test_doctor_names_a_fault_and_its_cure(old_driver, capsys):
    assert yoso_bench("doctor") == 1
    assert "torch==2.10.0" in next(x for x in capsys.readouterr().out.split("\n") if "fault" in x)
    assert yoso_bench("doctor", "--device", "cpu") == 0
    topics = {line.split()[1] for line in capsys.readouterr().out.splitlines()}
    assert topics == {"software", "driver", "device", "threads", "memory", "disk", "extra", "needs"}


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (torch.OutOfMemoryError("CUDA"), "oom"),
        (RuntimeError("CUDA error: out of memory"), "oom"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"), "oom"),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), "failed"),
    ],
)
def test_each_way_of_running_out_of_memory_is_oom(error, status):
    assert worker._status_of(error) == status
