"""What Figure 1(a) puts where."""

import json

import pandas as pd
import pytest

from bench.report.tradeoff import figure1
from bench.results.warnings import BUSY
from support.figures import names, words
from support.results import as_read, seeds


def steps(axes):
    lines = (line for line in axes.lines if line.get_drawstyle() == "steps-post")
    return [line.get_xydata().round(9).tolist() for line in lines]


def test_a_point_is_at_its_time_to_target_and_the_front_is_bold():
    records = seeds("graphsage", [0.9] * 3, phases=(0, 0, 0, 8), curve=[0.75, 0.8, 0.85, 0.9])
    records += seeds("ladies", [0.7] * 3, phases=(0, 0, 0, 4), curve=[0.7, 0.7])
    records += seeds("yoso", [0.8] * 3, times=(1, 1, 1), warnings=BUSY)
    axes = figure1(as_read(records), target=0.8).axes[0]
    found = names(axes)
    assert "to validation accuracy 0.800" in axes.get_xlabel()
    assert found["GraphSAGE"].xy == pytest.approx((4, 0.9))
    assert [name for name, text in found.items() if text.get_fontweight() == "bold"] == [
        "GraphSAGE"
    ]
    assert found["YOSO‡"].xy[0] == 1
    # LADIES missed, so it stands beyond the last time on the axis.
    assert found["LADIES"].xy[0] > max(axes.get_xticks()) >= 4
    assert "not reached" in words(axes.figure.figure)


@pytest.mark.parametrize(
    ("target", "curves", "reason"),
    [(None, True, "no target"), (0.5, False, "need epochs.csv"), (0.9, True, "no method reached")],
)
def test_the_axis_says_when_it_shows_the_time_to_best(target, curves, reason):
    records = seeds("graphsage")
    source = as_read(records) if curves else pd.DataFrame([run for run, _ in records])
    axes = figure1(source, target=target).axes[0]
    assert "to the best validation" in axes.get_xlabel() and reason in axes.get_xlabel()
    assert names(axes)["GraphSAGE"].xy[0] == 7.75


def test_a_frontier_joins_the_settings_that_none_beats_on_validation():
    records = seeds("ladies", times=[9] * 3)
    for time, valid, more in [
        (1, 0.6, {}),
        (2, 0.5, {}),
        (3, 0.8, {}),
        (4, 0.9, {"warnings": BUSY}),
    ]:
        columns = {"settings": {"lr": time}, "sweep": "lr", "curve": [valid], **more}
        records += seeds("graphsage", [1 - valid] * 3, [time] * 3, **columns)
    axes = figure1(as_read(records), target=0.5, frontier=True).axes[0]
    assert steps(axes) == [[[1, 0.6], [3, 0.8]]]
    assert {name: text.xy[0] for name, text in names(axes).items()} == {"GraphSAGE": 3, "LADIES": 9}
    assert axes.get_ylabel() == "Validation accuracy"


def test_a_tuning_folder_gives_the_frontiers_of_its_finished_trials(tmp_path):
    trials = ["ok,0.6,1", "ok,0.5,2", "pruned,0.9,0.5", "ok,0.8,3", "failed,,9"]
    rows = [f"mine,{number},{{}},{trial}" for number, trial in enumerate(trials)]
    header = "method,number,settings,status,valid_score,seconds"
    (tmp_path / "trials.csv").write_text("\n".join([header, *rows]))
    (tmp_path / "trials").mkdir()
    (tmp_path / "trials" / "a.json").write_text("{")
    run = {"method": "mine", "label": "My sampler", "role": "baseline"}
    (tmp_path / "trials" / "b.json").write_text(json.dumps({"run": run}))
    figure = figure1(tmp_path)
    assert "My sampler" in words(figure)
    assert steps(figure.axes[0]) == [[[1, 0.6], [3, 0.8]]]
    assert all(part in words(figure) for part in ("Seconds that the trial took", "left out: 2"))


def test_a_trial_is_not_charged_for_the_wait_after_its_best_score(tmp_path):
    rows = ["method,status,valid_score,seconds,time_to_best_s", "a,ok,0.6,9,1", "a,ok,0.8,5,3"]
    (tmp_path / "trials.csv").write_text("\n".join(rows))
    assert steps(figure1(tmp_path).axes[0]) == [[[1, 0.6], [3, 0.8]]]
