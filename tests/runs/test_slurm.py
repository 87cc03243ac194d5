"""On a real one-node Slurm, which only runs if YOSO_BENCH_TEST_SLURM is set."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import bench
from bench.runs.machine import describe_hardware
from bench.runs.slurm import Cluster, SlurmOptions, _queued_jobs
from support.campaigns import Campaign, wait_until
from support.studies import ProbeStudy

SCRIPT = Path(__file__).parents[2] / "scripts" / "local-slurm.sh"


@pytest.fixture
def cluster(monkeypatch):
    if not os.environ.get("YOSO_BENCH_TEST_SLURM"):
        pytest.skip("set YOSO_BENCH_TEST_SLURM=1 to start a Slurm (needs slurm-wlm and munge)")
    # munge wants a folder that all may enter, which pytest's are not.
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        subprocess.run([SCRIPT, "start", folder], check=True)
        monkeypatch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        try:
            yield
        finally:
            subprocess.run([SCRIPT, "stop", folder], check=True)


def test_a_cancelled_job_is_resumed(cluster, tmp_path):
    campaign = Campaign(tmp_path)
    campaign.settings |= {"slurm": {"partition": "local", "time": 5, "parallel": 1}}
    with pytest.raises(bench.BadInput, match=r"Slurm refused.*partition"):
        campaign.run(executor="slurm", settings={"slurm": {"partition": "absent"}})

    (tmp_path / "hang1").touch()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(campaign.run, seeds=2, executor="slurm")
        wait_until(lambda: (tmp_path / "hanging").exists() or first.done())
        subprocess.run(["scancel", "--partition=local"], check=True)
    assert list(first.result()["status"]) == ["ok", "failed"]

    (tmp_path / "hang1").unlink()
    campaign.run(seeds=2, executor="slurm")
    assert campaign.trained == [0, 1, 1]
    assert campaign.column("status") == ["ok", "ok"]
    assert set(campaign.column("hardware")) == {describe_hardware("cpu")}


def test_a_study_is_tuned_and_run_in_jobs(cluster, tmp_path, capsys):
    probe = ProbeStudy(tmp_path)
    keys = {"models": "gcn, sage", "tune": {"trials": 2}, "executor": "slurm"}
    assert probe.study(**keys) == 0
    assert re.findall("submitted (.*) as", capsys.readouterr().err) == ["2", "2", "2"]
    assert probe.column("settings_source") == ["tuned", "tuned"]
    assert probe.study(**keys) == 0
    assert "submitted" not in capsys.readouterr().err


def test_a_login_node_needs_neither_the_gpu_nor_the_cores(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    monkeypatch.setattr("bench.runs.slurm.which", lambda name: name)
    placement = Cluster.configure(SlurmOptions(gpus=1, cpus=512), "auto", None).placement
    assert (placement.device, placement.threads) == ("cuda:0", 512)


@pytest.mark.parametrize("key", ["partition", "account", "constraint", "time"])
@pytest.mark.parametrize("text", ["1\ntouch x", "1\n", "1\r", "1\0", "1\x1b[2J", "1\x85"])
def test_a_control_character_in_an_option_is_refused(key, text):
    with pytest.raises(bench.BadInput, match=f"slurm.{key}=1.* is not valid") as refusal:
        bench.run(executor="slurm", settings={"slurm": {key: text}})
    assert str(refusal.value).isprintable()


def test_a_line_break_in_the_output_path_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("bench.runs.slurm.which", lambda name: name)
    monkeypatch.setattr(Cluster, "_submit", lambda *_: pytest.fail("submitted"))
    with pytest.raises(bench.BadInput, match=r"--out has 'a\\ntouch x'"):
        Campaign(tmp_path).run(executor="slurm", out=tmp_path / "a\ntouch x" / "out")


def test_jobs_in_a_hidden_partition_are_seen(monkeypatch, tmp_path):
    (tmp_path / "squeue").write_text('#!/bin/sh\ncase " $* " in *" --all "*) echo 7_0;; esac\n')
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert _queued_jobs() == {"7_0"}


@pytest.mark.parametrize("given", [{}, {"qos": "long", "wckey": "lab", "gpu_type": "a100"}])
def test_the_job_script_has_what_was_asked_for_and_no_other_key(monkeypatch, tmp_path, given):
    submitit = pytest.importorskip("submitit")
    monkeypatch.setattr(submitit.SlurmExecutor, "affinity", classmethod(lambda _: 2))
    monkeypatch.setattr(
        submitit.SlurmExecutor,
        "submit_array",
        lambda self, _: self._make_submission_file_text("x", "y"),
    )
    script = Cluster(SlurmOptions(gpus=2, cpus=4, **given), None)._submit([], tmp_path, "5")
    lines = {line.split()[1] for line in script.splitlines() if line.startswith("#SBATCH")}
    due = {"--qos=long", "--wckey=lab", "--gres=gpu:a100:2"} if given else {"--gres=gpu:2"}
    assert {line for line in lines if line.startswith(("--qos", "--wckey", "--gres"))} == due
