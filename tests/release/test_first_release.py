"""What was written against the first release, or stored by it, keeps working.

The files in v1/ came from that release, and stay as they are.
"""

import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import bench
from support.campaigns import read_rows, yoso_bench

HERE = Path(__file__).parent
V1 = HERE / "v1"
PLUG_INS = ["coin", "columns", "walks", "own-aggregation", "linear"]
PLUG_INS += ["more-arguments", "more-results"]


@pytest.mark.slow
def test_released_plug_ins_pass_the_check(capfd):
    assert yoso_bench("check", V1 / "plugins.py") == 0
    assert set(PLUG_INS) <= set(capfd.readouterr().out.splitlines())


@pytest.mark.parametrize("settings", [{}, {"model": "sage", "depth": 3}, {"task": "link"}])
@pytest.mark.slow
def test_released_plug_ins_learn(tmp_path, settings):
    methods = [name for name in PLUG_INS if name != "columns" or "model" not in settings]
    runs = bench.run(
        V1 / "card.yaml",
        methods=methods,
        plugins=[V1 / "plugins.py"],
        config=V1 / "config.yaml",
        settings=settings | {"max_steps": 8},
        seeds=1,
        threads=1,
        out=tmp_path,
    )
    assert dict(zip(runs["method"], runs["error"], strict=True)) == dict.fromkeys(methods)
    assert runs["test_score"].min() > (0.4 if "task" in settings else 0.8)


def test_a_stored_folder_is_read_whole():
    stored, results = read_rows(V1 / "results" / "runs.csv"), bench.read_results(V1 / "results")
    assert results.runs["test_score"].tolist() == [float(row["test_score"]) for row in stored]
    assert len(results.epochs) == len(read_rows(V1 / "results" / "epochs.csv"))
    assert [len(series.ok) for series in results.comparisons[0].series] == [2, 2]


def test_new_rows_stand_beside_stored_ones(tmp_path):
    options = {"methods": ["full-batch"], "seeds": 1, "threads": 1, "device": "cpu"}
    new = bench.run(V1 / "card.yaml", config=V1 / "config.yaml", out=tmp_path, **options)
    old = bench.read_results(V1 / "results").runs
    both = old.merge(new[["dataset", "fingerprint", "split", "metric"]])
    assert len(both) == len(old)

    then = {column: old[column][0] for column in ("hardware", "versions")}
    new.assign(**then).to_csv(tmp_path / "runs.csv", index=False)
    (comparison,) = bench.read_results(V1 / "results", tmp_path).comparisons
    assert [series.label for series in comparison.series] == ["GraphSAGE", "YOSO", "Full batch"]


def test_a_run_into_a_stored_folder_keeps_its_rows(tmp_path):
    out = shutil.copytree(V1 / "results", tmp_path / "out")
    before = read_rows(out / "runs.csv")
    bench.run(methods=["sgc"], seeds=1, settings={"epochs": 1}, threads=1, out=out)
    after = [row for row in read_rows(out / "runs.csv") if row["dataset"] == "pinned"]
    assert [{key: row[key] for key in before[0]} for row in after] == before


@pytest.mark.parametrize("with_records", [True, False])
def test_the_same_dataset_run_into_a_stored_folder_loses_no_row(tmp_path, with_records):
    ignore = shutil.ignore_patterns(*["runs"] * (not with_records))
    out = shutil.copytree(V1 / "results", tmp_path / "out", ignore=ignore)
    options = {"methods": ["graphsage"], "seeds": 1, "threads": 1, "device": "cpu"}
    new = bench.run(V1 / "card.yaml", config=V1 / "config.yaml", out=out, **options)
    old = bench.read_results(V1 / "results")
    both = bench.read_results(out, *out.glob("superseded"))
    for before, after in ((old.runs, both.runs), (old.epochs, both.epochs)):
        kept = after[after["run_id"] != new["run_id"][0]].sort_values("run_id", kind="stable")
        expected = before.sort_values("run_id", kind="stable")
        assert_frame_equal(kept.reset_index(drop=True), expected.reset_index(drop=True))
    if with_records:
        assert list(bench.read_results(out).runs["run_id"]) == list(new["run_id"])
