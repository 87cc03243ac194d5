import pytest

from bench.data.cards import all_cards
from bench.results.claims_tables import claims_tables
from bench.results.paper import paper
from support.results import GPU, as_read, made_up_run, size_sweep

TRAINING, SAMPLING, SHARE, PAR, RISES, FALLS = range(6)


def claims(records):
    """(measured, verdict) for each claim."""
    return [(row[1].text, row[2].text) for row in claims_tables(as_read(records))[0].rows]


def field(own=(0.1, 0, 0, 1.9), score=0.8, **columns):
    """Two baselines that take 10 s and 20 s, half of it sampling, and score 0.8 and 0.7."""
    return [
        made_up_run("graphsage", 0, 0.8, (1, 4, 1, 4), curve=[0.8], **columns),
        made_up_run("ladies", 0, 0.7, (0, 10, 5, 5), curve=[0.7], **columns),
        made_up_run("yoso", 0, score, own, curve=[score], **columns),
    ]


def test_claims_hold_on_a_gpu_where_the_figures_match():
    found = claims(field(**GPU))
    assert found[TRAINING] == ("85% less than 2 baselines", "holds")
    assert found[SAMPLING] == ("98% less than 2 baselines", "holds")
    assert [verdict for _, verdict in found[SHARE:]] == ["holds"] * 2 + ["not measured"] * 2


def test_claims_do_not_hold_where_they_do_not():
    lean = made_up_run("fastgcn", 0, 0.5, (0, 1, 0, 9), curve=[0.5], **GPU)
    found = claims([*field((2, 0, 0, 22), score=0.789, **GPU), lean])
    assert found[TRAINING][0] == "100% more than 3 baselines"
    assert found[SHARE][0].startswith("10% (FastGCN) to 50%")
    assert [verdict for _, verdict in found[:4]] == ["does not hold"] * 4


def test_one_point_under_the_best_baseline_is_on_a_par():
    assert claims(field(score=0.79))[PAR] == (
        "0.790 against 0.800 (GraphSAGE): -1.0 points",
        "holds",
    )


def test_training_time_is_the_time_to_the_best_epoch():
    lingering = made_up_run("yoso", phases=(0, 0, 0, 8), curve=[0.8, 0.7, 0.7, 0.7])
    assert claims([*field()[:2], lingering])[TRAINING][0] == "85% less than 2 baselines"


def test_a_cpu_shows_its_times_and_decides_no_claim_about_them():
    found = claims(field())
    assert found[TRAINING][0] == "85% less than 2 baselines"
    assert [verdict for _, verdict in found[:4]] == ["not measured on a GPU"] * 3 + ["holds"]


def test_a_synthetic_graph_decides_no_claim_about_accuracy():
    marks = GPU | {"synthetic": True}
    found = claims(field(**marks) + size_sweep([0.7, 0.8], [2, 1], ["exact"], **marks))
    assert [v for _, v in found] == ["holds"] * 3 + ["not measured on a real graph"] * 3


def test_controls_variants_failures_and_other_models_count_in_no_average():
    slow = {"score": 0.99, "phases": (0, 1, 1, 900), **GPU}
    others = [made_up_run("sgc", **slow), made_up_run("graphsage-dgl", **slow)]
    others += [made_up_run("fastgcn", status="oom", **GPU)]
    others += [made_up_run("as-gcn", settings={"epochs": 500}, **slow)]
    assert claims(field(**GPU) + others) == claims(field(**GPU))
    verdicts, controls = claims_tables(as_read(field(**GPU) + others))
    assert "FastGCN: oom" in verdicts.note
    assert [row[0].text for row in controls.rows] == ["YOSO", "SGC (control)"]


def test_of_a_baselines_variants_validation_picks_one():
    lucky = made_up_run("graphsage", 0, 0.99, settings={"lr": 1}, curve=[0.5])
    assert "against 0.800" in claims([*field(), lucky])[PAR][0]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([made_up_run()], "no run of yoso"),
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
