"""`yoso-bench run` from its arguments to its files."""

import json
import subprocess
import sys

import pytest

from support.campaigns import QUICK, Campaign, assignments, read_rows, yoso_bench

DRAWN = {"figure1.png", "figure1.pdf", "figure2.png", "figure2.pdf"}
DRAWN |= {"table1.md", "table1.tex", "table1.csv"}
RUN = ["run", "--threads", 1, "--device", "cpu"]


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_a_run_leaves_results_figures_and_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert yoso_bench(*RUN, "--methods", "graphsage,sgc", "--seeds", 2, "--set", "epochs=2") == 0
    assert names_in(tmp_path / "plots/demo") >= DRAWN
    runs, epochs = (read_rows(tmp_path / f"results/demo/{name}.csv") for name in ("runs", "epochs"))
    assert [(run["method"], run["seed"], run["status"]) for run in runs] == [
        (method, seed, "ok") for method in ("graphsage", "sgc") for seed in "01"
    ]
    for run in runs:
        phases = (float(run[f"{p}_s"]) for p in ("prepare", "sampling", "mem2gpu", "compute"))
        assert float(run["total_s"]) == pytest.approx(sum(phases))
        scores = [epoch["valid_score"] for epoch in epochs if epoch["run_id"] == run["run_id"]]
        assert len(scores) == 2 and run["valid_score"] == max(scores, key=float)
        assert run["peak_gpu_mb"] == run["energy_j"] == ""
    assert "--set epochs=2" in (tmp_path / "results/demo/report.html").read_text()

    printed = capsys.readouterr()
    for text in ("GraphSAGE", "results/demo/runs.csv", "plots/demo", "results/demo/report.html"):
        assert text in printed.out
    assert "[4/4] sgc seed 1: valid" in printed.err


@pytest.mark.parametrize("methods", ["probe", "probe,graphsage"])
@pytest.mark.slow
def test_a_failure_is_status_1_and_shows_in_the_table(tmp_path, methods):
    campaign = Campaign(tmp_path)
    words = campaign.words("run", "--seeds", 1, "--methods", methods, "--set", "probe.act=diverge")
    assert yoso_bench(*words) == 1
    assert "diverged" in (campaign.out / "table1.md").read_text()
    assert "report.html" in names_in(campaign.out)


@pytest.mark.slow
def test_a_sweep_over_the_papers_preset(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["--methods", "graphsage,yoso", "--seeds", 1, "--out", "out", *assignments(QUICK)]
    assert yoso_bench(*RUN, *words, "--preset", "paper", "--sweep", "yoso.measurements=16,32") == 0
    sage, *yoso = read_rows(tmp_path / "out/runs.csv")
    assert (json.loads(sage["params"])["lr"], sage["sweep"]) == (0.7, "")
    assert [json.loads(run["params"])["yoso.measurements"] for run in yoso] == [16, 32]
    assert {run["sweep"] for run in yoso} == {"yoso.measurements"}
    assert "--preset paper has no column for demo" in capsys.readouterr().err
    assert names_in(tmp_path) == {"out"}
    assert names_in(tmp_path / "out") >= DRAWN | {"figure4.png", "report.html"}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bench", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--dataset" in done.stdout and "typer" in imported
    assert not imported & {"torch", "numba", "pandas", "matplotlib", "optuna"}
