"""The cells that depend on more than a run: its target and its warnings."""

import json
import shutil

import pandas as pd
import pytest

import bench
from bench.results.target import target_under
from bench.results.warnings import FEW_SEEDS, IMPROVING, MAJORITY, MLP
from support.campaigns import read_rows

CARD = """
name: small
description: A small graph
format: generated
synthetic: true
generator: {nodes: 400, edges: 1600, features: 8, communities: 3, train: 200, valid: 100, test: 100}
"""


@pytest.fixture
def run(tmp_path):
    def run(methods, card="", seeds=1, **settings):
        (tmp_path / "small.yaml").write_text(CARD + card)
        options = {"seeds": seeds, "threads": 1, "device": "cpu", "out": tmp_path / "out"}
        settings = {"hidden": 8} | settings
        return bench.run(tmp_path / "small.yaml", methods=methods, settings=settings, **options)

    return run


def test_a_new_target_repeats_no_run(run, tmp_path):
    first = run(["graphsage"], "target: 0.5", epochs=4).iloc[0]
    assert (first.target, first.target_source) == (0.5, "card")
    curve = pd.read_csv(tmp_path / "out" / "epochs.csv")
    earlier = curve.total_s[curve.total_s < first.time_to_target_s - 1e-9]
    assert first.time_to_target_low_s == pytest.approx(max([first.prepare_s, *earlier]))
    assert first.time_to_target_s == pytest.approx(curve.total_s[curve.valid_score >= 0.5].iloc[0])

    second = run(["graphsage"], "target: 0.5", epochs=4, target=1).iloc[0]
    assert (second.target, second.target_source, second.time_to_target_s) == (1, "user", None)
    assert second.finished_at == first.finished_at and "target" not in json.loads(second.params)
    (stored,) = read_rows(tmp_path / "out" / "runs.csv")
    assert (stored["target_source"], stored["time_to_target_s"]) == ("user", "")
    assert not (tmp_path / "out" / "backups").exists()


@pytest.mark.parametrize("other", [{"metric": "macro-f1"}, {"model": "sage"}, {"task": "link"}])
@pytest.mark.slow
def test_a_cards_target_is_not_for_another_problem_or_model(run, other):
    assert run(["graphsage"], "target: 0.5", epochs=1, **other).target_source[0] != "card"


def test_one_lucky_validation_does_not_raise_the_target():
    assert target_under([0.3, 0.7, 0.79, 0.88, 0.78, 0.83], 10**6) == 0.82
    assert target_under([0.3, 0.8], 10**6) == 0.79


@pytest.mark.slow
def test_the_exact_model_gives_one_target_whoever_enters_and_however_they_are_tuned(run, tmp_path):
    alone = run(["sgc"], **{"graphsage.lr": 1e-6, "graphsage.fanouts": "1,1"})
    assert list(alone.target_source) == ["full-graph"]
    assert list(bench.read_results(tmp_path).runs.method) == ["sgc"]
    exact = (
        bench.read_results(tmp_path / "out" / "target").runs.set_index("label").loc["Exact model"]
    )
    curve = pd.read_csv(tmp_path / "out" / "target" / "epochs.csv")
    score = curve.valid_score[curve.run_id == exact.run_id].nlargest(2).min()
    error = (score * (1 - score) / 100) ** 0.5
    assert alone.target[0] == pytest.approx(score - max(0.01, error), abs=1e-4)
    assert json.loads(exact.params)["graphsage.fanouts"] == [-1, -1]
    assert exact.finished_at < alone.finished_at[0]
    shutil.rmtree(tmp_path / "out")
    assert set(run(["cluster-gcn", "full-batch"]).target) == {alone.target[0]}


@pytest.mark.slow
def test_a_stored_target_changes_only_when_the_user_gives_another(run, tmp_path):
    def targets():
        return {row["method"]: row["target"] for row in read_rows(tmp_path / "out" / "runs.csv")}

    first = str(run(["graphsage"], epochs=9).target[0])
    run(["full-batch"], epochs=9, depth=1)
    assert targets()["graphsage"] == first != targets()["full-batch"]
    run(["fastgcn"], "target: 0.1", budget=0.01, lr=0.5)
    assert targets()["graphsage"] == targets()["fastgcn"] == first
    run(["sgc"], epochs=1, target=0.25)
    run(["ladies"], epochs=1)
    assert [m for m, target in targets().items() if target != "0.25"] == ["full-batch"]


def test_a_reference_at_chance_sets_no_target(run):
    assert run(["sgc"], epochs=1, lr=1e-12, hidden=1).target.isna().all()


def test_a_method_that_the_mlp_beats_is_told_so_though_nobody_named_it(run, tmp_path):
    (row,) = run(["graphsage"], epochs=3, target=0.5, **{"graphsage.lr": 1e-12}).itertuples()
    assert MLP in row.warnings
    assert [row["method"] for row in read_rows(tmp_path / "out" / "runs.csv")] == ["graphsage"]


def test_warnings_are_in_the_rows_and_follow_later_seeds(run, tmp_path):
    methods, untrained = ["graphsage", "mlp"], {"graphsage.lr": 1e-12, "epochs": 2}
    stuck, control = run(methods, **untrained).warnings
    assert MLP in stuck and FEW_SEEDS in stuck and IMPROVING not in stuck
    assert control.endswith(f"{IMPROVING}; {FEW_SEEDS}") and MLP not in control
    run(methods, seeds=3, **untrained)
    stored = [row["warnings"] for row in read_rows(tmp_path / "out" / "runs.csv")]
    assert len(stored) == 6 and not any(FEW_SEEDS in cell for cell in stored)
    assert any(MAJORITY in cell for cell in stored)


def test_memory_that_only_evaluation_takes_is_not_trainings(tmp_path):
    plugin = tmp_path / "greedy.py"
    plugin.write_text(
        "import numpy as np\n"
        "from bench.methods.graphsage import GraphSage\n"
        "class Greedy(GraphSage):\n"
        "    name = 'greedy'\n"
        "    def predict(self, nodes):\n"
        "        np.ones(2**26)\n"  # 512 MiB
        "        return super().predict(nodes)\n"
    )
    options = {"seeds": 1, "threads": 1, "device": "cpu", "out": tmp_path / "out"}
    settings = {"epochs": 2, "target": 0.5}
    row = bench.run(methods=["greedy"], plugins=[plugin], settings=settings, **options).iloc[0]
    assert row.peak_rss_mb >= row.eval_rss_mb > row.train_rss_mb + 300
    assert row.train_gpu_mb is None
