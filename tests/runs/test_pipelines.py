"""Overlapped runs, from the command to the files and figures."""

import pytest

import bench
from bench.report.pipelines import pipelines
from bench.results.ranking import rank
from bench.results.sweeps import sweep_lines
from support.campaigns import Campaign, assignments, yoso_bench

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("pipelines")
    words = ["run", "--methods", "graphsage,as-gcn", "--seeds", 1, "--threads", 1, "--out", out]
    for pipeline in ("serial", "overlap"):
        settings = {"epochs": 2, "target": 0.3, "pipeline": pipeline}
        assert yoso_bench(*words, "--device", "cpu", *assignments(settings)) == 0
    return out


def test_the_two_are_never_ranked_together_and_each_has_its_own_clock(folder):
    results = bench.read_results(folder)
    assert results.runs.groupby("method")["valid_score"].nunique().eq(1).all()
    rankings = rank(results)
    assert ["overlapped" in each.comparison.title for each in rankings] == [True, False]
    for ranking, clock in zip(rankings, ("wall_s", "total_s"), strict=True):
        assert len(ranking.times) == 2
        for series, times in ranking.times.items():
            (history,) = results.histories(series.ok)
            assert times.median == series.first["time_to_target_s"] == history[clock].iloc[0]
            run = series.first
            parts = run["prepare_s"] + run["wait_s"] + run["compute_s"] + run["other_s"]
            assert run["wall_s"] == pytest.approx(parts, rel=1e-4)


def test_serial_is_drawn_beside_overlapped(folder):
    (axes,) = pipelines(folder).axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["GraphSAGE, serial", "overlapped", "AS-GCN, serial", "overlapped"]
    runs = bench.read_results(folder).runs.sort_values(["order", "pipeline"], ascending=[1, 0])
    ends = [bar.get_x() + bar.get_width() for bar in axes.patches[3::4]]
    assert ends == pytest.approx(runs["wall_s"].tolist(), rel=1e-4)
    assert (folder / "pipelines.png").exists()


def test_a_sweep_of_the_pipeline_is_one_line_though_only_one_end_has_workers(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.cli.races._conclude", lambda *_: None)
    words = ["run", "--methods", "graphsage", "--seeds", 1, "--out", tmp_path, "--device", "cpu"]
    settings = assignments({"epochs": 1, "target": 0.3, "workers": 1})
    assert yoso_bench(*words, *settings, "--sweep", "pipeline=serial,overlap") == 0
    (line,) = sweep_lines(bench.read_results(tmp_path))
    assert sorted(line.values) == ["overlap", "serial"]


def test_a_workers_error_is_the_runs(tmp_path):
    campaign = Campaign(tmp_path)
    source = campaign.plugin.read_text().replace("by_default =", "samples_ahead = True\n    _ =")
    campaign.plugin.write_text(source)
    runs = campaign.run(settings={"workers": 2, "probe.act": "diverge"})
    assert runs["status"].tolist() == ["diverged"] and "hold nan" in runs["error"].item()
