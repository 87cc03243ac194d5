import json
import math

import pytest

from bench.report.derived import table1_rows
from bench.results.ranking import rank
from bench.results.sweeps import sweep_lines
from support.results import GPU, as_read, made_up_run, size_sweep


def labels(records):
    return [series.label for series in as_read(records).comparisons[0].series]


@pytest.mark.parametrize(
    "change",
    [
        {"fingerprint": "other"},
        {"split": "public"},
        {"task": "link"},
        {"hardware": "Another CPU"},
        {"device": "cuda:0"},
        {"threads": 1},
        {"concurrent_runs": 2},
        {"concurrent_runs": None},
    ],
)
def test_other_problems_and_machines_are_kept_apart_and_titled_apart(change):
    found = as_read([made_up_run(score=0.5), made_up_run(seed=1, score=0.9, **change)]).comparisons
    assert sorted(each.series[0].mean("test_score") for each in found) == [0.5, 0.9]
    assert found[0].title != found[1].title


@pytest.mark.parametrize(
    ("fingerprint", "names"),
    [
        ("abc123-c35fd8", {"direction=undirected", "direction=both"}),
        ("def456-c35fd8", {"graph abc123", "graph def456-c35fd8"}),
    ],
)
def test_one_graph_read_in_two_ways_is_titled_by_its_direction(fingerprint, names):
    directed = made_up_run(fingerprint=fingerprint, settings={"direction": "both"})
    titles = [each.title for each in as_read([made_up_run(), directed]).comparisons]
    assert {name for name in names for title in titles if name in title} == names


def test_seeds_on_two_gpus_of_one_kind_are_averaged():
    second = made_up_run(seed=1, score=0.9, **GPU | {"device": "cuda:1"})
    [comparison] = as_read([made_up_run(score=0.5, **GPU), second]).comparisons
    [series] = comparison.series
    assert series.mean("test_score") == pytest.approx(0.7)
    assert series.std("test_score") == pytest.approx(0.4 / math.sqrt(2))


def test_variants_are_labelled_by_what_differs():
    sizes = [{"yoso.measurements": size, "yoso.rank": size // 2} for size in (128, 64)]
    assert labels([made_up_run("yoso", settings=each) for each in sizes] + [made_up_run()]) == [
        "GraphSAGE",
        "YOSO (measurements=64)",
        "YOSO (measurements=128)",
    ]
    assert labels([made_up_run(code="1-aa-bb"), made_up_run(code="1-cc-bb")]) == [
        "GraphSAGE (code=1-aa-bb)",
        "GraphSAGE (code=1-cc-bb)",
    ]


def test_a_method_with_other_shared_settings_says_so():
    own_rate = made_up_run("ladies", settings={"lr": 0.1})
    short = made_up_run("yoso", settings={"epochs": 5})
    assert labels([made_up_run(), own_rate, short]) == ["GraphSAGE", "LADIES", "YOSO (epochs=5)"]


def test_two_methods_with_one_label_are_told_apart():
    twins = [made_up_run(name, label="Mine") for name in ("a", "b")]
    assert labels(twins) == ["Mine (a)", "Mine (b)"]


def test_failed_seeds_are_counted_and_never_averaged():
    records = [made_up_run(score=0.8), made_up_run(seed=1, status="oom")]
    records += [made_up_run("yoso", seed, status="diverged") for seed in (0, 1)]
    partly, wholly = as_read(records).comparisons[0].series
    assert (partly.mean("test_score"), partly.failures) == (0.8, "1 of 2 oom")
    assert (wholly.finished, wholly.failures) == (False, "diverged")


def test_sweeps_stay_out_of_comparisons_unless_there_is_nothing_else():
    sweep = size_sweep([0.7, 0.8], [2, 1], modes=["exact"])
    assert labels([*sweep, made_up_run("yoso")]) == ["YOSO"]
    assert labels(sweep) == ["YOSO (measurements=64)", "YOSO (measurements=128)"]


def test_a_sweep_has_a_line_for_each_value_of_its_shorter_setting():
    lines = sweep_lines(as_read(size_sweep([0.7, 0.8, 0.9], [3, 2, 1])))
    assert {line.name: line.values for line in lines} == {
        "YOSO, forward=compressed": ["64", "128", "256"],
        "YOSO, forward=exact": ["64", "128", "256"],
    }


def test_sweeps_of_a_methods_own_rate_and_of_the_split_are_lines():
    rates = [made_up_run(settings={"lr": lr}, sweep="graphsage.lr") for lr in (0.1, 1e-05)]
    splits = [
        made_up_run(settings={"split": s}, split=s, sweep="split") for s in ("full", "public")
    ]
    lines = sweep_lines(as_read(rates + splits))
    assert [line.values for line in lines] == [["1e-05", "0.1"], ["full", "public"]]
    assert lines[1].comparison.title == "toy"


def test_two_sweeps_with_other_settings_make_two_lines():
    records = [
        made_up_run(settings={"hidden": hidden, "lr": lr}, sweep="hidden")
        for hidden in (8, 16)
        for lr in (0.1, 0.2)
    ]
    assert [(line.name, line.values) for line in sweep_lines(as_read(records))] == [
        ("GraphSAGE, lr=0.1", ["8", "16"]),
        ("GraphSAGE, lr=0.2", ["8", "16"]),
    ]


def with_versions(method="graphsage", seed=0, score=0.5, **versions):
    return made_up_run(method, seed, score, versions=json.dumps({"torch": "2.0"} | versions))


def test_another_torch_is_another_comparison_and_its_title_says_so():
    runs = [with_versions(), with_versions(score=0.7, torch="2.1"), with_versions("yoso")]
    found = as_read(runs).comparisons
    assert {each.title: [s.mean("test_score") for s in each.series] for each in found} == {
        "toy (full split, torch 2.0)": [0.5, 0.5],
        "toy (full split, torch 2.1)": [0.7],
    }
    assert ["2.1" in row["versions"] for row in table1_rows(rank(as_read(runs)))] == [
        False,
        False,
        True,
    ]


def test_a_methods_own_library_sets_its_series_apart():
    runs = [with_versions("cluster-gcn", seed, pymetis=str(seed)) for seed in (1, 2)]
    assert labels([*runs, with_versions()]) == [
        "GraphSAGE",
        "Cluster-GCN (pymetis=1)",
        "Cluster-GCN (pymetis=2)",
    ]


def test_one_more_installed_library_or_a_patch_of_python_is_no_difference():
    runs = [with_versions(python="3.11.7"), with_versions(seed=1, python="3.11.9", dgl="1.1.3")]
    [comparison] = as_read(runs).comparisons
    assert [len(series.ok) for series in comparison.series] == [2]
