"""The cells that depend on more than a run: its target and its warnings."""

import json

import pandas as pd
import pytest

import bench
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
    assert first.time_to_target_s == pytest.approx(curve.total_s[curve.valid_score >= 0.5].iloc[0])

    second = run(["graphsage"], "target: 0.5", epochs=4, target=1).iloc[0]
    assert (second.target, second.target_source, second.time_to_target_s) == (1, "user", None)
    assert second.finished_at == first.finished_at and "target" not in json.loads(second.params)
    (stored,) = read_rows(tmp_path / "out" / "runs.csv")
    assert (stored["target_source"], stored["time_to_target_s"]) == ("user", "")
    assert not (tmp_path / "out" / "backups").exists()


@pytest.mark.parametrize("other", [{"metric": "macro-f1"}, {"model": "sage"}, {"task": "link"}])
def test_a_cards_target_is_not_for_another_problem_or_model(run, other):
    assert run(["graphsage"], "target: 0.5", epochs=1, **other).target.isna().all()


@pytest.mark.slow
def test_the_full_graph_model_gives_one_target_whoever_enters(run, tmp_path):
    alone = run(["sgc"], budget=0.01, **{"full-batch.lr": 1e-6})
    assert list(alone.method) == ["sgc"] and list(alone.target_source) == ["full-graph"]
    assert list(bench.read_results(tmp_path).runs.method) == ["sgc"]
    (tmp_path / "out" / "target").rename(tmp_path / "elsewhere")
    both = run(["cluster-gcn", "full-batch"])
    assert list(both.target) == pytest.approx([both.valid_score[1] - 0.01] * 2)
    assert both.target[0] == alone.target[0] and not (tmp_path / "out" / "target").exists()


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
    row = bench.run(methods=["greedy"], plugins=[plugin], settings={"epochs": 2}, **options).iloc[0]
    assert row.peak_rss_mb >= row.eval_rss_mb > row.train_rss_mb + 300
    assert row.train_gpu_mb is None
