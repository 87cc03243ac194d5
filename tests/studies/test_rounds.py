"""Races of made-up methods on a made-up clock."""

import math
import re
from dataclasses import dataclass, field

import pytest

from bench.results.warnings import IMPROVING
from bench.runs.spec import Record
from bench.studies.advice import Advice, ValidationSet
from bench.studies.rounds import MAX_SEEDS, Candidate, Rounds
from bench.studies.search import Runs, Search

PROCESS_S, STEP_S = 0.5, 0.1


@dataclass
class Fake:
    """Its gap to the score `top` halves every `pace` seconds, and it stops after ten halvings."""

    top: float
    pace: float = 0.3
    prepare: float = 0.0
    compiling: float = 0.0
    noise: tuple = (0.0,)  # added for each seed in turn
    fails_from_seed: float = math.inf
    steps: dict = field(default_factory=dict)  # what each other `lr` adds


class FakeSearch(Search):
    def plan(self, point):
        return [(point, seed) for seed in range(1 + MAX_SEEDS)]

    def steps(self):
        return [{"lr": lr} for lr in self.executor.methods[self.method].steps]

    def run(self, spec, seconds, limit_s):
        world = self.executor
        return world.run(self.method, *spec, seconds, limit_s) if world.remaining > 0 else None


class World:
    """Runs a race of fake methods, as its executor, and keeps the advice's `text`."""

    def __init__(self, seconds, methods, valid_size=100_000, compared=()):
        self.remaining, self.methods, self.log = seconds, methods, []
        candidates = [
            Candidate(
                FakeSearch(None, name, self, None, 0),
                name != "full-batch",
                name not in compared,
                "control" in name,
            )
            for name in self.methods
        ]
        Rounds(
            candidates, lambda: self.remaining, lambda stage, _, run: self.log.append((stage, run))
        ).run()
        valid = ValidationSet("accuracy", valid_size, "nodes", lambda score: score <= 0.3)
        self.advice = advice = Advice(candidates, valid)
        self.winner = advice.ranking[0] if advice.ranking else None
        verdict = advice.reasons() if advice.ranking else [advice.why_no_winner()]
        self.text = "\n".join([*advice.table(), *verdict, *advice.caveats()])

    def run(self, method, changes, seed, budget, limit):
        fake, rows = self.methods[method], []
        compiling, fake.compiling = min(fake.compiling, self.remaining), 0.0
        limit = min(limit, self.remaining - compiling)
        top = fake.top + fake.noise[seed % len(fake.noise)] + fake.steps.get(changes.get("lr"), 0)
        run = {"status": "ok", "error": None, "stop_reason": None, "warnings": None}
        run |= {"method": method, "seed": seed, "allowed_s": budget, "point": changes}
        seconds = fake.prepare
        if seed >= fake.fails_from_seed:
            run |= {"status": "failed", "error": "it broke"}
        while run["status"] == "ok" and not run["stop_reason"]:
            seconds += STEP_S
            if PROCESS_S + seconds > limit:
                run |= {"status": "timeout", "error": "out of time"}
                break
            halvings = (seconds - fake.prepare) / fake.pace
            row = {"total_s": seconds, "eval_s": 0, "prepare_s": fake.prepare}
            rows.append(row | {"valid_score": top * (1 - 0.5**halvings)})
            if halvings >= 10 or seconds >= budget:
                run["stop_reason"] = "converged" if halvings >= 10 else "budget"
                run["warnings"] = IMPROVING if halvings < 8 else None
        wall_s = compiling + min(PROCESS_S + seconds, limit)
        self.remaining -= wall_s
        return Record(run, rows, wall_s=wall_s, compiling_s=compiling)

    def runs(self, stage):
        return [result for name, result in self.log if name == stage]


def field_of(count=10, **others):
    return {f"poor{n}": Fake(0.7 + n / 200, 0.1) for n in range(count)} | others


@pytest.mark.parametrize("seconds", [60, 120, 1000])
def test_all_are_screened_alike_and_finalists_meet_on_new_seeds(seconds):
    world = World(seconds, field_of(good=Fake(0.9, 0.2), second=Fake(0.88, 0.2)))
    assert world.winner.method == "good"
    assert re.search(r"sure at this budget.* second, \+0\.0", world.text)
    assert len(world.runs("screening")) == 12
    assert len({result.run["allowed_s"] for result in world.runs("screening")}) == 1
    assert (
        len({result.run["allowed_s"] for stage, result in world.log if stage != "screening"}) == 1
    )
    good, second = (
        [r.run["seed"] for r in candidate.records] for candidate in world.advice.ranking[:2]
    )
    assert good == second == list(range(1, len(good) + 1))
    assert 3 <= len(good) <= MAX_SEEDS


def test_a_steep_climber_survives_those_that_lead_at_first():
    world = World(120, field_of(climber=Fake(0.95, 1.2)))
    scores = {result.run["method"]: Runs([result]).score for result in world.runs("screening")}
    assert min(scores, key=scores.get) == world.winner.method == "climber"
    # The rest had ended.
    assert [result.run["method"] for result in world.runs("longer")] == ["climber"]
    assert "climber was still improving" in world.text


def test_controls_that_start_quickly_do_not_crowd_out_the_samplers():
    controls = {f"control{n}": Fake(0.8, 0.1) for n in range(5)}
    world = World(120, controls | {"poor": Fake(0.5, 0.1), "slow": Fake(0.99, 4)})
    assert [result.run["method"] for result in world.runs("longer")] == ["slow"]


def test_a_setting_is_kept_only_if_it_helps():
    methods = {"a": Fake(0.9, steps={0.1: -0.1, 0.003: 0.02}), "b": Fake(0.91, steps={0.1: 0.0})}
    order = World(300, methods).advice.ranking
    assert [(s.method, s.best.point) for s in order] == [("a", {"lr": 0.003}), ("b", {})]
    assert order[0].records[0].run["point"] == {"lr": 0.003}


@pytest.mark.parametrize("place", [0, 5])
def test_a_long_preparation_and_a_failure_leave_time_for_the_others(place):
    methods = list(field_of(good=Fake(0.9)).items())
    methods[place:place] = [("slow", Fake(1, prepare=999)), ("broken", Fake(1, fails_from_seed=0))]
    world = World(120, dict(methods))
    assert (world.winner.method, len(world.winner.best.confirm_runs.records) >= 3) == ("good", True)
    assert "too short to tell about slow;" in world.text
    assert "failed on seed 0: it broke" in world.text


def test_compiling_costs_the_race_time_but_no_method_its_place():
    world = World(120, field_of(good=Fake(0.9, compiling=30)))
    assert world.winner.method == "good"


def test_a_leader_that_fails_on_a_later_seed_is_not_recommended():
    world = World(120, field_of(2, fragile=Fake(0.95, fails_from_seed=2), good=Fake(0.9)))
    assert world.winner.method == "good"
    assert "failed on seed 2" in world.text


@pytest.mark.parametrize("seconds", [-1, 0.3, 2, 5, 11, 30])
def test_no_run_starts_after_the_deadline_and_a_short_race_says_so(seconds):
    world = World(seconds, field_of(40, good=Fake(0.9)))
    assert all(result.wall_s > 0 for _, result in world.log)
    assert "too short" in world.text
    assert "sure at" not in world.text


@pytest.mark.parametrize(
    ("noise", "size", "words"),
    [
        ((0.0, 0.0001), 100_000, "How sure: sure at this budget"),
        ((0.0, 0.0001), 500, "How sure: fairly sure"),
        ((0.05, -0.05), 100_000, "How sure: not sure"),
    ],
)
def test_it_is_no_surer_than_the_seeds_and_the_validation_set(noise, size, words):
    world = World(500, {"a": Fake(0.9, noise=noise), "b": Fake(0.89)}, size)
    assert words in world.text
    assert f"{size:,} validation nodes" in world.text


def test_the_quicker_runner_up_is_not_one_that_merely_stalls_early():
    methods = {"best": Fake(0.9, 1), "stalls": Fake(0.88, 0.8), "useless": Fake(0.5, 0.01)}
    assert "Quicker runner-up: none" in World(500, methods).text
    # They come within 0.005 of their scores after 7.3 and 1.5 s, and `best` of 0.86 after 4.3.
    text = World(500, methods | {"quick": Fake(0.86, 0.2)}).text
    assert re.search(r"quick costs 0\.0400 .* 5\.80 s .* 7\.30 s.* 10 seeds", text)
    assert "best takes 4.30 s" in text


@pytest.mark.parametrize("compared", [(), ("mlp",)])
def test_it_says_when_nothing_beat_the_mlp(compared):
    world = World(200, {"a": Fake(0.8), "mlp": Fake(0.85)}, compared=compared)
    assert world.winner.method == ("a" if compared else "mlp")
    assert "Nothing beat the mlp control" in world.text
    assert "Nothing beat" not in World(200, {"a": Fake(0.8), "mlp": Fake(0.7)}).text


def test_nothing_is_recommended_at_the_majority_rate_or_after_failures_alone():
    world = World(200, {"a": Fake(0.3), "b": Fake(0.29)})
    assert world.winner is None
    assert "nothing beat the majority class" in world.text
    assert "every method failed" in World(200, {"a": Fake(1, fails_from_seed=0)}).text


@pytest.mark.parametrize(
    ("full", "is_said"),
    [
        (Fake(0.898, 0.1), True),
        (Fake(0.91, 0.1), True),
        (Fake(0.88, 0.1), False),
        (Fake(0.9, 1), False),
    ],
)
def test_it_says_when_the_full_graph_model_is_as_good_and_quicker(full, is_said):
    world = World(500, {"a": Fake(0.9), "full-batch": full})
    assert ("as good as a and quicker" in world.text) == is_said
