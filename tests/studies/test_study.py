"""`yoso-bench study` from its file to its report, and again after an edit or a stop."""

import json
import pickle
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from matplotlib.figure import Figure

import bench
from bench.runs import execute
from bench.runs.slurm import Cluster
from support.campaigns import read_rows, yoso_bench
from support.studies import ProbeStudy, documented


@pytest.fixture
def probe(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.cli.races._conclude", lambda *_: None)
    return ProbeStudy(tmp_path)


@pytest.mark.slow
def test_the_manuals_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # Drawing is slow, and has tests of its own.
    monkeypatch.setattr("bench.report.publish.draw_all", lambda *_, **__: [("figure1", Figure())])
    Path("my study.yaml").write_text(documented("first.yaml"))
    assert yoso_bench("study", "my study.yaml", "--dry-run") == 0
    plan = capsys.readouterr().out
    assert re.search("yoso is left out.*model=sage", plan)
    assert "6 runs, 0 stored, 6 to do" in plan and not Path("first").exists()

    assert yoso_bench("study", "my study.yaml", "--threads", 1, "--set", "max_steps=1") == 0
    assert list(Path().rglob("report.html")) == [Path("first/report.html")]
    assert list(Path().rglob("figure1.png")) == [Path("first/figure1.png")]
    results = bench.read_results("first")
    assert {each.title: [s.method for s in each.series] for each in results.comparisons} == {
        "demo (synthetic, random split, model=gcn)": ["graphsage", "yoso"],
        "demo (synthetic, random split, model=sage)": ["graphsage"],
    }
    assert len(results.histories(results.runs)) == 6

    (command,) = set(results.runs["command"])
    capsys.readouterr()
    assert yoso_bench(*shlex.split(command)[1:], "--dry-run") == 0
    assert "6 runs, 6 stored, 0 to do" in capsys.readouterr().out


def test_a_stop_and_an_edit_cost_only_what_is_missing(probe, monkeypatch):
    supervise = execute.supervise

    def stop_at_sage(spec, *rest):
        if spec.settings.model == "sage":
            raise KeyboardInterrupt
        return supervise(spec, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(execute, "supervise", stop_at_sage)
        assert probe.study(models="gcn, sage") == 130
    (table,) = probe.out.glob("demo/node-gcn-*/runs.csv")
    assert [row["status"] for row in read_rows(table)] == ["ok"]

    assert probe.study(models=["sage", {"name": "plain", "model": "gcn", "seeds": 2}]) == 0
    assert probe.trained == [0, 0, 1]
    assert len(probe.column("run_id")) == 3

    (probe.out / "runs.csv").write_text("my notes")
    assert probe.study(models="sage") == 0
    assert [json.loads(params)["model"] for params in probe.column("params")] == ["sage"]
    assert set(probe.column("run_id", "epochs.csv")) == set(probe.column("run_id"))
    assert [path.read_text() for path in probe.out.glob("backups/*")] == ["my notes"]
    assert probe.trained == [0, 0, 1]


def test_a_failed_run_is_a_row_and_status_1(probe):
    assert probe.study(datasets=[{"name": "demo", "probe.act": "raise", "depth": 3}, "demo"]) == 1
    assert sorted(probe.column("status")) == ["failed", "ok"]


def test_the_folder_of_a_run_is_left_alone(probe, capsys):
    (probe.out / "runs" / ".locks").mkdir(parents=True)
    assert probe.study() == 2
    assert re.search(f"{re.escape(str(probe.out))}.*`run`", capsys.readouterr().err)


def test_a_run_into_its_folder_does_not_stop_it(probe):
    assert probe.study() == 0
    (stray,) = probe.run(methods=["sgc"])["run_id"]
    assert probe.study(seeds=2) == 0
    assert probe.column("method") == ["probe", "probe"]
    assert any(stray in path.read_text() for path in probe.out.glob("backups/runs*"))


def test_tuned_settings_are_used_and_outlast_more_seeds(probe, monkeypatch):
    calls = []

    def tune(request, method, budget, *rest):
        calls.append((method, budget.trials))
        return SimpleNamespace(point={"lr": budget.trials / 100})

    monkeypatch.setattr("bench.studies.study.tune", tune)
    assert probe.study(tune={"trials": 2}) == 0
    assert probe.study(tune={"trials": 2}, methods="sgc, probe", seeds=2) == 0
    assert (calls, probe.trained) == ([("probe", 2), ("sgc", 2)], [0, 1])
    assert probe.study(tune={"trials": 3}) == 0
    (params,) = map(json.loads, probe.column("params"))
    assert (params["lr"], params["hidden"], probe.column("settings_source")) == (0.03, 8, ["tuned"])


def test_with_slurm_all_training_is_in_jobs_and_a_lost_search_holds_its_method_back(
    probe, monkeypatch
):
    arrays, in_jobs = [], []

    def submit(self, calls, logs, limit):
        """A cluster that loses the first array's last job, and does the others at once."""
        arrays.append((len(calls), limit))
        before = len(probe.trained)
        for job in calls[:-1] if len(arrays) == 1 else calls:
            pickle.loads(pickle.dumps(job)).call()
        in_jobs.extend(probe.trained[before:])
        return [SimpleNamespace(job_id="1_0", paths=SimpleNamespace(stderr="log"))] * len(calls)

    monkeypatch.setattr(Cluster, "_submit", submit)
    monkeypatch.setattr("bench.runs.slurm.which", lambda name: name)
    monkeypatch.setattr("bench.runs.slurm._queued_jobs", set)
    keys = {
        "models": "gcn, sage",
        "tune": {"trials": 1, "confirm": 0},
        "slurm": {"time": 5, "tune_time": 50},
    }
    assert probe.study("--executor", "slurm", **keys) == 1
    assert probe.column("settings_source") == ["tuned"]
    assert probe.study("--executor", "slurm", **keys) == 0
    assert probe.column("settings_source") == ["tuned", "tuned"]
    # The second array is the controls'.
    assert arrays == [(2, "50"), (2, "5"), (1, "5"), (1, "50"), (1, "5")]
    assert in_jobs == probe.trained
