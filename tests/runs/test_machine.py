"""Containers, with folders standing in for their control groups, and a run's child processes."""

import os

import numpy as np
import psutil
import pytest

import bench
from bench import cgroups
from bench.runs import machine, supervisor
from support.campaigns import QUICK, wait_until
from support.plugins import write_method


@pytest.fixture
def container(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)

    def write(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def v1(quota):
    return {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/", {"cpu.max": "400000 100000"}, 4),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/pod/app", {"pod/cpu.max": "150000 50000", "pod/app/cpu.max": "max 100000"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/1f", v1(300_000), 3),
        ("2:cpu,cpuacct:/", v1(-1), 16),
    ],
)
def test_a_cpu_quota_sets_the_default_threads(container, monkeypatch, membership, files, threads):
    monkeypatch.setattr(machine, "usable_cores", lambda: list(range(32)))
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 16)
    container(membership, files)
    assert (machine.resolve_threads(None), machine.resolve_threads(20)) == (threads, 20)


def test_the_kills_are_counted_in_both_versions(container):
    assert cgroups.oom_kills() == 0
    container("0::/job", {"job/memory.events": "oom 5\noom_kill 2\noom_group_kill 1"})
    assert cgroups.oom_kills() == 2
    container("4:memory:/job", {"memory/memory.oom_control": "oom_kill_disable 0\noom_kill 3"})
    assert cgroups.oom_kills() == 3


def run(folder, *lines, **options):
    """The row of a method that prepares itself with these lines."""
    lines = ("import os, pathlib, subprocess, sys, time", *lines)
    plugin = write_method(folder, "def prepare(self, rng):\n    " + "\n    ".join(lines))
    options = {
        "methods": ["mine"],
        "seeds": 1,
        "threads": 1,
        "device": "cpu",
        "timeout": 60,
    } | options
    return bench.run(plugins=[plugin], settings=QUICK, out=folder / "out", **options).iloc[0]


KILL = "os.kill(os.getpid(), 9)"
COUNT = "pathlib.Path(__file__).with_name('memory.events').write_text('oom_kill 8')"


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ([KILL], "failed"),
        ([COUNT, KILL], "oom"),
        ([COUNT, "raise KeyError"], "failed"),  # the victim was another run
        (["subprocess.run(['sleep', '1'])", COUNT, "raise KeyError"], "oom"),
    ],
)
def test_a_kill_by_the_containers_limit_is_oom(container, tmp_path, lines, status):
    container("0::/", {"memory.events": "oom_kill 7"})
    assert run(tmp_path, *lines)["status"] == status


def test_without_a_counter_a_kill_near_the_limit_is_oom(container, tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "machine_bytes", lambda: 100 << 20)
    assert run(tmp_path, "time.sleep(0.2)", KILL)["status"] == "oom"


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run([sys.executable, '-c', code], start_new_session=True)",
        "subprocess.run(['sh', '-c', '\"$0\" -c \"$1\" &', sys.executable, code]); time.sleep(120)",
    ],
    ids=["in its own session", "orphaned"],
)
@pytest.mark.slow
def test_a_child_counts_towards_the_limit_and_is_ended(tmp_path, start):
    code = f"import os, time; print(os.getpid(), file=open('{tmp_path}/pid', 'w'), flush=True); "
    code += "hoard = b'x' * (900 << 20); time.sleep(120)"
    row = run(tmp_path, f"code = {code!r}", start, memory_gb=1)
    assert row["status"] == "oom" and "limit of 1 GB" in row["error"]
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())), 20)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_pages_that_forked_children_share_count_once(tmp_path):
    fork = "if os.fork() == 0: time.sleep(120)"
    lines = "self.hoard = np.ones(25 << 20)", fork, fork, fork, fork, "time.sleep(1)"
    assert run(tmp_path, *lines, memory_gb=1)["status"] == "ok"


def test_every_thread_of_a_run_flushes_denormals_and_the_callers_process_is_left_alone(tmp_path):
    before, tiny = dict(os.environ), "np.full(1 << 20, 1e-30, np.float32)"
    lines = [
        "import numba",
        "scale = numba.njit(parallel=True)(lambda x: x * np.float32(1e-10))",
        f"assert not scale({tiny}).view(np.int32).any()",
        f"assert not (torch.from_numpy({tiny}) * 1e-10).numpy().view(np.int32).any()",
        "side = np.full((512, 512), 1e-21, np.float32)",
        "assert not (side @ side).view(np.int32).any()",
    ]
    assert run(tmp_path, *lines, threads=min(2, len(machine.usable_cores())))["error"] is None
    assert np.float32(1e-30) * np.float32(1e-10) > 0 and dict(os.environ) == before


@pytest.mark.skipif(len(machine.usable_cores()) < 2, reason="needs two cores")
def test_the_row_has_the_threads_that_were_really_used(tmp_path):
    assert run(tmp_path, "torch.set_num_threads(2)")["threads"] == 2
