"""What the manual of release 739a204 shows keeps working, and what it stored opens whole.

The files in 739a204/ were made by that release, and stay as they are.
"""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import bench
from support.campaigns import read_rows, yoso_bench

HERE = Path(__file__).parent
STORED = HERE / "739a204"
RELEASED = json.loads((STORED / "surface.json").read_bytes())
TODAY = json.loads(json.dumps(runpy.run_path(HERE / "surface.py")["surface"]()))
SETTINGS = {"hidden": 8, "budget": 0.05, "validations": 4}


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


@pytest.mark.parametrize("name", RELEASED["calls"])
def test_a_released_call_takes_the_same_arguments(name):
    def positional(parameters):
        return [p for p in parameters if p[1] != "KEYWORD_ONLY"]

    then, now = RELEASED["calls"][name], TODAY["calls"][name]
    assert positional(now)[: len(positional(then))] == positional(then)
    assert [p for p in then if p not in now] == []
    assert [p for p in now if p not in then and p[2] is None] == []  # a new one has a default


@pytest.mark.parametrize("part", ["members", "options"])
def test_released_attributes_and_options_stay(part):
    for owner, names in RELEASED[part].items():
        assert set(names) <= set(TODAY[part][owner]), owner


def test_released_settings_keep_their_defaults():
    assert RELEASED["settings"].items() <= TODAY["settings"].items()


@pytest.mark.parametrize("folder", ["results", "results/target", "study"])
def test_a_stored_folder_is_read_whole(folder):
    results = bench.read_results(STORED / folder)
    for frame, name in ((results.runs, "runs.csv"), (results.epochs, "epochs.csv")):
        stored = read_rows(STORED / folder / name)
        assert set(stored[0]) <= set(frame.columns)
        assert frame["total_s"].tolist() == [float(row["total_s"]) for row in stored]
    assert len(results.histories(results.runs)) == len(results.runs)


@pytest.mark.slow
def test_the_stored_folders_are_drawn(copy, capsys):
    for words in (
        ["plot", "results"],
        ["plot", "tuning"],
        ["report", "study"],
        ["claims", "study"],
    ):
        assert yoso_bench(*words) == 0
    written = {path.name for path in Path("plots/results").iterdir()}
    assert written >= {"figure1.pdf", "figure2.png", "table1.tex", "time_to_target.md"}
    assert "Most accurate" in Path("study/report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_run_into_the_stored_folder_keeps_its_rows_and_its_target(copy):
    before = read_rows(Path("results/runs.csv"))
    options = {"methods": ["sgc"], "seeds": 1, "threads": 1, "out": "results"}
    (new,) = bench.run("card.yaml", settings=SETTINGS, **options).itertuples()
    after = {row["run_id"]: row for p in Path("results").rglob("runs.csv") for row in read_rows(p)}
    for row in before:
        assert after[row["run_id"]]["test_score"] == row["test_score"]
    assert (new.target, new.target_source) == (float(before[0]["target"]), "full-graph")


def test_the_stored_model_predicts_what_it_did():
    (folder,) = (STORED / "results" / "saved").iterdir()
    saved = bench.SavedRun(folder)
    kept = saved.predictions.filter(like="p_").to_numpy()
    again = np.asarray(saved.predict(STORED / "card.yaml").softmax(dim=1))
    np.testing.assert_allclose(again, kept, atol=1e-5)


@pytest.mark.slow
def test_the_stored_study_goes_on_and_loses_no_row(copy):
    before = {row["run_id"] for row in read_rows(Path("study/runs.csv"))}
    assert yoso_bench("study", "study.yaml") == 0
    (cell,) = Path("study/pinned").iterdir()
    assert before <= {row["run_id"] for p in cell.rglob("runs.csv") for row in read_rows(p)}
    assert [row["settings_source"] for row in read_rows(Path("study/runs.csv"))] == ["tuned"] * 2


def test_the_stored_tuning_is_still_a_tuned_configuration(copy):
    options = {"methods": ["graphsage"], "seeds": 1, "threads": 1}
    (run,) = bench.run("card.yaml", config="tuning/tuned.yaml", **options).itertuples()
    assert (run.settings_source, json.loads(run.params)["precompute"]) == ("tuned", "on")
