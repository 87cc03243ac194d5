"""The search, the pruning and the confirmation, on made-up curves."""

import math
from types import SimpleNamespace

import pytest

from bench.config.settings import Settings
from bench.runs.spec import PRUNED, Record
from bench.studies.curves import Curve, Pruner, choose
from bench.studies.search import Proposals, Search
from bench.studies.tune import Budget, Tuner


def validations(scores, pace=1.0, passes=1.0):
    return [
        {"epoch": n, "passes": n * passes, "total_s": n * pace, "eval_s": 0, "valid_score": score}
        for n, score in enumerate(scores, 1)
    ]


class FakeSearch(Search):
    """`curve(point, seed)` gives a run's validations, or None for one that diverges."""

    def __init__(self, curve, space, first):
        super().__init__(None, "fake", None, None, 0.005)
        self.curve, self.started, self.proposals = curve, [], Proposals(space, first)

    def plan(self, point):
        return [SimpleNamespace(point=point, seed=seed, settings=Settings()) for seed in range(9)]

    def run(self, spec, seconds, prunes=False):
        self.started.append((*spec.point.values(), spec.seed))
        rows = self.curve(spec.point, spec.seed)
        if rows is None:
            return Record({"status": "diverged", "error": "nan"}, [], wall_s=1.0)
        for count in range(1, len(rows) + 1):
            if prunes and self._pruner.reason(rows[:count], spec.settings):
                return Record({"status": "timeout", "error": PRUNED}, rows[:count])
        return Record(rows[-1] | {"status": "ok", "error": None}, rows)


def tuned(curve, choices, **budget):
    first = [{"a": choice} for choice in choices]
    search = FakeSearch(lambda point, seed: curve(point["a"], seed), {"a": list(choices)}, first)
    tuner = Tuner(search, Budget(trials=99, **budget))
    list(tuner.explore())
    return search, tuner.choose()


@pytest.mark.parametrize(("within", "chosen"), [(0, 0), (0.004, 1), (0.1, 2)])
def test_the_first_to_come_near_the_best_is_chosen(within, chosen):
    curves = [Curve([100], [0.814]), Curve([5], [0.81]), Curve([1], [0.8])]
    assert choose(curves, within) == chosen


def test_the_patience_after_a_score_is_not_its_time():
    curves = {"patient": validations([0.9] * 30), "late": validations([0.5, 0.6, 0.9])}
    search, chosen = tuned(lambda name, seed: curves[name], ["late", "patient"])
    assert chosen.point == {"a": "patient"}
    assert [(t.search_runs.seconds, t.search_runs.time_to_best()) for t in search.trials] == [
        (3, 3),
        (30, 1),
    ]


def test_a_mean_curve_keeps_the_score_of_a_run_that_has_ended():
    mean = Curve.mean([Curve.of(validations([0.8, 0.2])), Curve.of(validations([0.4, 0.6], 2))])
    assert (mean.seconds, mean.scores) == ([1, 2, 4], pytest.approx([0.4, 0.6, 0.7]))
    assert (mean.time_to(0.7), mean.time_to(0.71)) == (4, math.inf)


def test_among_equal_scores_the_search_goes_to_the_quick():
    space = {key: list(range(9)) for key in "abc"}
    search = FakeSearch(
        lambda p, seed: validations([0.9], 2.0 ** p["a"]), space, [dict.fromkeys(space, 8)]
    )
    trials = Tuner(search, Budget(trials=24)).explore()
    # Uniform draws have a mean of 4, and the mean of 12 a standard error of 0.75.
    assert sum([trial.point["a"] for trial in trials][12:]) / 12 < 2


@pytest.mark.parametrize(
    ("rows", "is_pruned"),
    [
        (validations([0.6, 0.7, 0.7, 0.7]), True),
        (validations([0.6, 0.7, 0.7]), False),  # the leader took four
        (validations([0.6, 0.7, 0.7, 0.7], pace=0.5), False),  # it may yet be quicker
        (validations([0.6, 0.7, 0.7, 0.7], pace=5, passes=0.5), False),  # or slow but better
        (validations([0.2, 0.4, 0.6, 0.8]), False),  # it climbs steeply
        (validations([0.895] * 9), False),  # it is near
    ],
)
def test_only_a_trial_that_is_behind_in_every_way_is_pruned(rows, is_pruned):
    pruner = Pruner(0.005)
    pruner.add(1, validations([0.5, 0.7, 0.8, 0.9, 0.9, 0.9, 0.9]))
    assert bool(pruner.reason(rows, Settings())) == is_pruned
    assert not pruner.reason(rows, Settings(epochs=len(rows)))


def test_a_pruned_trial_costs_what_it_ran_and_gets_no_more_seeds():
    curves = {"good": validations([0.9] * 20), "bad": validations([0.5] * 20)}
    search, chosen = tuned(lambda name, seed: curves[name], ["good", "bad"], seeds=2)
    assert [(t.search_runs.status, t.search_runs.seconds) for t in search.trials] == [
        ("ok", 40),
        (PRUNED, 3),
    ]
    assert search.started == [("good", 0), ("good", 1), ("bad", 0)]
    assert chosen.number == 1


def test_luck_on_the_first_seed_does_not_beat_the_defaults():
    def curve(name, seed):
        return validations([0.85 if name == "default" else 0.99 if seed == 0 else 0.84])

    search, chosen = tuned(curve, ["default", *"abcdef"])
    assert chosen.point == {"a": "default"}
    assert sorted(len(t.confirm_runs.records) for t in search.trials) == [0, 0, 0, 3, 3, 3, 3]


def test_a_finalist_that_diverges_on_another_seed_is_not_chosen():
    def curve(name, seed):
        return None if (name, seed) == ("bold", 2) else validations([0.8 + (name == "bold") / 10])

    assert tuned(curve, ["default", "bold"])[1].point == {"a": "default"}


def test_a_budget_of_seconds_pays_for_the_confirmation_too():
    search, _ = tuned(lambda a, seed: validations([0.9]), range(60), seconds=48)
    assert (len(search.trials), len(search.started)) == (36, 48)
