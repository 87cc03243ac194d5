import pytest

from bench.data.cards import all_cards
from bench.report.claims import claims_tables
from bench.results.claims import paper
from bench.results.warnings import BUSY, FEW_SEEDS, IMPROVING
from support.results import GPU, as_read, made_up_run, seeds, size_sweep

TRAINING, SAMPLING, SHARE, PAR, RISES, FALLS = range(6)


def claims(records, target=0.5):
    """(measured, verdict) for each claim."""
    return [(row[1].text, row[2].text) for row in claims_tables(as_read(records), target)[0].rows]


def thrice(method, score, phases, **columns):
    return seeds(method, [score] * 3, phases=phases, **{"curve": [score]} | columns)


def baselines(**columns):
    """Two that take 10 s and 20 s, half of it sampling, and score 0.8 and 0.7."""
    first = thrice("graphsage", 0.8, (1, 4, 1, 4), **columns)
    return first + thrice("ladies", 0.7, (0, 10, 5, 5), **columns)


def field(own=(0.1, 0, 0, 1.9), score=0.8, **columns):
    return baselines(**columns) + thrice("yoso", score, own, **columns)


def test_claims_hold_on_a_gpu_where_the_figures_match():
    found = claims(field(**GPU))
    assert found[TRAINING] == ("85% less than 2 baselines", "holds")
    assert found[SAMPLING] == ("98% less than 2 baselines", "holds")
    assert [verdict for _, verdict in found[SHARE:]] == ["holds"] * 2 + ["not measured"] * 2


def test_claims_do_not_hold_where_they_do_not():
    lean = thrice("fastgcn", 0.5, (0, 1, 0, 9), **GPU)
    found = claims([*field((2, 0, 0, 22), score=0.789, **GPU), *lean])
    assert found[TRAINING][0] == "100% more than 3 baselines"
    assert found[SHARE][0].startswith("10% (FastGCN) to 50%")
    assert [verdict for _, verdict in found[:4]] == ["does not hold"] * 4


def test_one_point_under_the_best_baseline_is_on_a_par():
    assert claims(field(score=0.79))[PAR] == (
        "0.790 ± 0.000 against 0.800 ± 0.000 (GraphSAGE): -1.0 points",
        "holds",
    )


def test_both_times_are_counted_until_the_target_is_reached():
    lingering = thrice("yoso", 0.8, (0, 2, 0, 6), curve=[0.6, 0.7, 0.7, 0.8])
    found = claims(baselines() + lingering)
    assert found[TRAINING][0] == "85% less than 2 baselines"
    assert found[SAMPLING][0] == "92% less than 2 baselines"


@pytest.mark.parametrize(
    ("score", "target", "expected"),
    [
        (0.8, 0.75, ("80% less than 1 baseline; 1 more missed the target", "holds")),
        (0.6, 0.7, ("did not reach the target, unlike 2 baselines", "does not hold")),
        (0.9, 0.85, ("no baseline reached the target", "not measured")),
        (0.8, None, ("no target", "not measured")),
    ],
)
def test_a_miss_is_no_saving(score, target, expected):
    assert claims(field(score=score, **GPU), target)[TRAINING] == expected


def test_no_verdict_rests_on_a_warning_that_bears_on_it_and_the_figures_still_show():
    own = thrice("yoso", 0.8, (0.1, 0, 0, 1.9), warnings=BUSY, **GPU)
    found = claims(baselines(**GPU) + own)
    assert found[TRAINING] == ("85% less than 2 baselines", f"no verdict: {BUSY}")
    assert [verdict.startswith("no verdict") for _, verdict in found[:4]] == [1, 1, 0, 0]
    found = claims(field(**GPU)[::3] + size_sweep([0.7, 0.8], [2, 1], ["exact"], seeds=2, **GPU))
    assert [verdict for _, verdict in found] == [f"no verdict: {FEW_SEEDS}"] * 6


def test_a_warned_baseline_is_in_no_average_and_does_not_lower_the_bar():
    found = claims(
        field(**GPU) + thrice("labor", 0.9, (0, 0, 0, 900), warnings=f"{BUSY}; {IMPROVING}", **GPU)
    )
    assert found[TRAINING] == ("85% less than 2 baselines", "holds")
    assert found[PAR][1] == f"no verdict: {IMPROVING}"


def test_runs_that_had_the_same_seconds_get_a_verdict_though_they_were_improving():
    found = claims(field(warnings=IMPROVING, stop_reason="budget", allowed_s=20, **GPU))
    assert [verdict for _, verdict in found[:4]] == ["holds"] * 4
    assert found[PAR][0].endswith("within 20 s")


def test_there_are_claims_only_where_the_papers_method_ran():
    elsewhere = baselines(dataset="reddit-saint", split="official", metric="micro-f1")
    assert claims_tables(as_read(elsewhere)) == []
    assert [table.title for table in claims_tables(as_read(elsewhere + field()))] == [
        "toy (full split)"
    ]


def test_a_cpu_shows_its_times_and_decides_no_claim_about_them():
    found = claims(field())
    assert found[TRAINING][0] == "85% less than 2 baselines"
    assert [verdict for _, verdict in found[:4]] == ["not measured on a GPU"] * 3 + ["holds"]


def test_a_verdict_on_accuracy_says_when_the_graph_is_synthetic():
    marks = GPU | {"synthetic": True}
    found = claims(field(**marks) + size_sweep([0.7, 0.8], [2, 1], ["exact"], **marks))
    assert [v for _, v in found] == ["holds"] * 3 + ["holds on this synthetic graph"] * 3


def test_controls_variants_failures_and_other_models_count_in_no_average():
    slow = {"phases": (0, 1, 1, 900), **GPU}
    others = seeds("sgc", [0.99] * 3, **slow) + seeds("graphsage-dgl", [0.99] * 3, **slow)
    others += [made_up_run("fastgcn", status="oom", **GPU)]
    others += seeds("as-gcn", [0.99] * 3, settings={"epochs": 500}, **slow)
    assert claims(field(**GPU) + others) == claims(field(**GPU))
    verdicts, controls = claims_tables(as_read(field(**GPU) + others))
    assert "FastGCN: oom" in verdicts.note
    assert [row[0].text for row in controls.rows] == ["YOSO", "SGC (control)"]


def test_of_a_baselines_variants_validation_picks_one():
    lucky = seeds("graphsage", [0.99] * 3, settings={"lr": 1}, curve=[0.5])
    assert "against 0.800" in claims(field() + lucky)[PAR][0]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([made_up_run("yoso")], "no baseline ended well with the same settings"),
        ([made_up_run(), made_up_run("yoso", status="diverged")], "YOSO: diverged"),
    ],
)
def test_partial_results_say_what_is_missing(records, cause):
    assert claims(records)[TRAINING] == claims(records)[PAR] == (cause, "not measured")


@pytest.mark.parametrize(
    ("scores", "errors", "verdict"),
    [
        ([0.7, 0.8, 0.795], [3, 1, 1.05], "holds"),
        ([0.7, 0.9, 0.8], [3, 1, 2], "does not hold"),
        ([0.8, 0.8, 0.8], [1, 1, 1], "does not hold"),
        ([0.8], [1], "not measured"),
    ],
)
def test_the_claims_about_m(scores, errors, verdict):
    for ordinary in (field(), []):
        found = claims(ordinary + size_sweep(scores, errors, ["exact"]))
        assert [each for _, each in found[RISES:]] == [verdict] * 2


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({}, True),
        ({"dataset": "reddit"}, False),
        ({"split": "random"}, False),
        ({"synthetic": True}, False),
        ({"task": "link"}, False),
    ],
)
def test_the_papers_scores_show_only_on_the_same_dataset_and_split(change, shown):
    same = {"dataset": "reddit-saint", "split": "official", "metric": "micro-f1"}
    _, *published = claims_tables(as_read(field(**same | change)))
    assert bool(published) == shown
    for table in published:
        assert table.header[-1] == "The paper's Table 1"
        assert [row[-1].text for row in table.rows] == ["0.949", "0.927", "0.967"]
        assert "transductive" in table.note


def test_the_papers_datasets_have_cards():
    assert {column["dataset"] for column in paper()["scores"]} <= set(all_cards())
