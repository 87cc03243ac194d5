"""Winners, warnings, the Pareto front and the tests of differences."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bench.report.answers import answers
from bench.report.derived import difference_rows
from bench.report.scores import summary_table
from bench.results.ranking import point_front
from bench.results.warnings import BUSY, CHANCE, FEW_SEEDS, IMPROVING, MAJORITY, MLP
from support.results import GPU, as_ranked, made_up_run, seeds


def methods(members):
    return [series.method for series in members]


def curve(method, scores, seconds, prepare=0, **columns):
    return seeds(method, phases=(prepare, 0, 0, seconds), curve=scores, **columns)


def test_each_warning_is_found():
    records = [*seeds("graphsage", [0.8, 0.8]), made_up_run(seed=2, warnings=IMPROVING)]
    records += seeds("fastgcn", [0.5] * 3, warnings=f"{MAJORITY}; {FEW_SEEDS}")
    records += seeds("ladies", [0.6] * 3) + seeds("labor", [0.7] * 2) + seeds("mlp", [0.6] * 3)
    records += seeds("yoso", [0.5] * 3, settings={"epochs": 1}, warnings=MLP)
    records += seeds("sgc", [0.7] * 3, warnings=MLP)  # an earlier control's
    assert {series.method: found for series, found in as_ranked(records).warnings.items()} == {
        "graphsage": [IMPROVING],
        "fastgcn": [MAJORITY, MLP],
        "ladies": [MLP],
        "labor": [FEW_SEEDS],
        "yoso": [MLP],
        "sgc": [],
        "mlp": [],
    }


CUT = {"stop_reason": "budget", "allowed_s": 5}


@pytest.mark.parametrize(
    ("columns", "fastest", "accurate"),
    [
        ({"warnings": IMPROVING, **CUT}, "YOSO", "YOSO"),
        ({"warnings": IMPROVING, **CUT, "allowed_s": 9}, "YOSO", "GraphSAGE"),
        ({"warnings": IMPROVING, "stop_reason": "epochs"}, "YOSO", "GraphSAGE"),
        ({"warnings": MLP}, "YOSO", "YOSO"),
        ({"warnings": MAJORITY}, "GraphSAGE", "GraphSAGE"),
        ({"warnings": CHANCE}, "GraphSAGE", "GraphSAGE"),
        ({"warnings": BUSY, **CUT}, "GraphSAGE", "GraphSAGE"),
        ({"warnings": BUSY, "stop_reason": "converged"}, "GraphSAGE", "YOSO"),
    ],
)
def test_a_warning_bears_on_its_own_rankings_alone(columns, fastest, accurate):
    records = seeds("graphsage", [0.8] * 3, [5] * 3, **CUT)
    ranking = as_ranked(records + seeds("yoso", [0.9] * 3, [1] * 3, **columns), 0.5)
    found = answers(ranking)[:2]
    assert [answer.winner for answer in found] == [fastest, accurate]
    for answer in found:
        assert any("YOSO" in line for line in answer.remarks) == (answer.winner != "YOSO")
    assert ("within 5 s" in found[1].figure) == (columns.get("allowed_s") != 9)
    bold = [cell.bold for cell in summary_table(ranking).rows[1][2:4]]
    assert bold == [fastest == "YOSO", accurate == "YOSO"]


def test_when_all_are_at_chance_there_is_no_winner():
    ranking = as_ranked(seeds("graphsage", warnings=MAJORITY) + seeds("yoso", warnings=CHANCE), 0.5)
    assert [answer.winner for answer in answers(ranking)] == ["no winner"] * 3
    assert f"GraphSAGE ({MAJORITY}), test accuracy 0.800" in answers(ranking)[1].remarks[0]
    assert ranking.front == []
    assert not any(cell.bold for row in summary_table(ranking).rows for cell in row)


@pytest.mark.parametrize(
    ("rival", "sureness", "is_named"),
    [
        ([0.7, 0.8, 0.701], "Sure", False),
        ([0.79, 0.7, 0.799], "Fairly sure", True),
        ([0.81, 0.8, 0.79], "Not sure", True),
        ([0.1], "Not sure", False),
    ],
)
def test_the_answer_says_how_sure_it_is_and_who_ties(rival, sureness, is_named):
    records = seeds("graphsage", [0.8, 0.9, 0.8][: len(rival)]) + seeds("ladies", rival)
    answer = answers(as_ranked(records))[1]
    assert answer.winner == "GraphSAGE" and answer.remarks[0].startswith(sureness)
    assert ("LADIES" in answer.remarks[0]) == is_named


def test_the_most_accurate_is_chosen_on_validation_and_a_control_is_named_as_one():
    records = seeds("sgc", [0.7] * 3, curve=[0.9]) + seeds("yoso", [0.95] * 3, curve=[0.8])
    _, accurate, _ = answers(as_ranked(records))
    assert accurate.winner == "SGC (control)"
    assert accurate.figure == "test accuracy 0.700 ± 0.000, validation 0.900"
    assert "YOSO, test accuracy 0.950" in accurate.remarks[1]
    assert accurate.method_settings == {"SGC": ["lr=0.01"], "YOSO": ["lr=0.01"]}


@pytest.mark.parametrize(("kind", "machine"), [("rss", {}), ("gpu", GPU)])
def test_least_memory_is_trainings_where_the_rows_have_it(kind, machine):
    def runs(method, **peaks):
        return seeds(method, **machine | {f"{part}_{kind}_mb": mb for part, mb in peaks.items()})

    lean = runs("yoso", peak=900, train=200, eval=900)
    answer = answers(as_ranked(lean + runs("ladies", peak=400, train=400, eval=300)))[2]
    assert answer.winner == "YOSO"
    assert answer.figure == f"200 MB peak {kind.upper()} in training, 900 in evaluation"
    assert answers(as_ranked(lean + runs("ladies", peak=400)))[2].winner == "LADIES"


@pytest.mark.parametrize(
    ("other", "on_front"),
    [
        (curve("ladies", [0.55, 0.6, 0.6], 3), False),  # stalls early, and is always behind
        (curve("ladies", [0.6, 0.8, 0.9], 6), False),  # only draws level
        (curve("ladies", [0.3, 0.5, 0.6], 2.7), False),  # is merely validated first
        (curve("ladies", [0.6], 0.5), True),  # is done before the other has a score
        (curve("ladies", [0.5, 0.85, 0.1], 3), True),  # leads in the middle
        (curve("ladies", [0.95], 1, prepare=50), True),  # leads in the end
        (curve("ladies", [0.7, 0.8, 0.9], 3), True),  # is the same
    ],
)
def test_the_front_has_those_that_lead_at_some_moment(other, on_front):
    ranking = as_ranked(curve("graphsage", [0.7, 0.8, 0.9], 3) + other)
    assert methods(ranking.front) == ["graphsage"] + ["ladies"] * on_front


def test_a_front_of_points_drops_what_is_slower_and_no_better():
    assert point_front([(3, 0.9), (1, 0.5), (2, 0.5), (4, 0.8), (3, 0.85), (2, 0.7)]) == [1, 5, 0]


def test_the_marks_follow_tests_that_are_paired_by_seed_and_corrected():
    best, noise = np.array([0.7, 0.8, 0.9]), np.array([-0.001, 0, 0.001])
    pace = np.array([1.0, 3, 9])
    records = seeds("graphsage", best.tolist(), pace.tolist())
    # Far less than the spread over seeds, but on every seed. They finished in another order.
    records += seeds("ladies", (best - 0.02 + noise).tolist(), (pace * (1.2 + noise)).tolist())[
        ::-1
    ]
    for name in ("fastgcn", "labor"):  # each is significant alone, but not among three
        records += seeds(name, (best - 0.003 + noise).tolist(), (pace * (1.003 + noise)).tolist())
    for _, history in records:  # validated just before too, so that each time is known exactly
        history.append(history[0] | {"valid_score": 0, "total_s": history[0]["total_s"] - 1e-7})
    ranking = as_ranked(records, 0.5)
    assert methods(ranking.by_score.close) == methods(ranking.by_time.close) == ["fastgcn", "labor"]

    table = pd.DataFrame(difference_rows([ranking]))
    assert len(table) == 3 * 4 * 3
    rows = table[table["against_method"] == "graphsage"].set_index(["measure", "method"])
    expected = stats.ttest_rel(best - 0.003 + noise, best)
    labor, slower = rows.loc["test_score", "labor"], rows.loc["time_to_target", "ladies"]
    assert labor[["estimate", "low", "high", "p_value", "p_holm"]].tolist() == pytest.approx(
        [-0.003, *expected.confidence_interval(), expected.pvalue, 2 * expected.pvalue]
    )
    assert labor["p_value"] < 0.05 < labor["p_holm"] < labor["p_holm_all_pairs"]
    assert slower["significant"] and slower["low"] < 1.2 < slower["high"] < 1.21


def test_a_miss_is_never_quicker_for_having_stopped_early():
    records = curve("graphsage", [0.9, 0.9], 8) + curve("ladies", [0.5], 1) + curve("sgc", [0.4], 1)
    rows = [row for row in difference_rows([as_ranked(records, 0.8)]) if row["kind"] == "ratio"]
    assert {
        (row["method"], row["against_method"]): row["estimate"] for row in rows
    } == pytest.approx(
        {
            ("ladies", "graphsage"): 2,
            ("sgc", "graphsage"): 2,
            ("graphsage", "ladies"): 0.5,
            ("graphsage", "sgc"): 0.5,
        }
    )
    assert {row["misses"] for row in rows} == {3}


def test_a_command_that_was_stopped_inside_a_seed_ranks_all_its_methods():
    records = seeds("graphsage", [0.8] * 3) + seeds("ladies", [0.85] * 2) + seeds("sgc", [0.9])
    records += [*seeds("yoso", [0.9] * 2), made_up_run("yoso", 2, status="diverged")]
    answer = answers(as_ranked(records))[1]
    assert answer.winner == "LADIES" and answer.remarks[0].startswith("Not sure")
