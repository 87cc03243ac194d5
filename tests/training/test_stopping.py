"""The rules on made-up curves, and the trainer under them."""

from dataclasses import replace

import numpy as np
import pytest

import bench
from bench.config.resolve import SettingsLayer, shared_settings
from bench.loading.device import Device
from bench.methods.cluster_gcn import ClusterGcn
from bench.methods.full_batch import FullBatch
from bench.methods.graphsage import GraphSage
from bench.training.gpu_meter import GpuMeter
from bench.training.stopping import (
    PATIENT_SHARE,
    PATIENT_STEPS,
    PATIENT_VALIDATIONS,
    Validation,
    WorkRule,
    is_improving,
)
from bench.training.timer import Timer
from bench.training.trainer import NoStep
from support.graphs import communities, trainer_for


def curve(score, loss=lambda steps: 1.0, every=10, until=100_000):
    for steps in range(every, until + 1, every):
        yield Validation(1, False, steps, score(steps), loss(steps))


def stops_at(validations, scale=1):
    rule = WorkRule(scale)
    return next((v.steps for v in validations if rule.update(v)), None)


def fit(trainer):
    rows = []
    return trainer.fit(GpuMeter(None), rows.append), rows


@pytest.mark.parametrize(
    ("every", "scale", "waited"),
    [(2, 1, PATIENT_STEPS), (2, 3, 3 * PATIENT_STEPS), (301, 1, 301 * PATIENT_VALIDATIONS)],
)
def test_patience_covers_both_steps_and_validations(every, scale, waited):
    assert stops_at(curve(lambda steps: 0.5, every=every), scale) == every + waited


def test_a_long_climb_earns_more_patience():
    assert stops_at(curve(lambda steps: min(steps, 4000) / 5000)) == 4000 * (1 + PATIENT_SHARE)


def test_a_flat_score_is_waited_out_while_the_loss_falls():
    def score(steps):
        return 0.9 if steps < 2000 else 0.97

    assert stops_at(curve(score)) < 2000
    assert stops_at(curve(score, lambda steps: 1 - min(steps, 2000) / 4000)) > 2000


def test_a_loss_that_tends_to_zero_and_a_creeping_score_end():
    assert stops_at(curve(lambda steps: 1.0, lambda steps: 0.99**steps)) < 2000
    assert stops_at(curve(lambda steps: 0.9 + steps * 1e-9)) < 1000


@pytest.mark.parametrize(
    ("score", "loss", "expected"),
    [
        (lambda steps: steps / 2000, lambda steps: 1.0, True),
        (lambda steps: 0.9, lambda steps: 1 - steps / 2000, True),
        (lambda steps: min(steps, 500) / 1000, lambda steps: steps / 1000, False),
        (lambda steps: 0.9 + 0.001 * (steps == 990), lambda steps: 1.0, False),
    ],
)
def test_what_counts_as_still_improving(score, loss, expected):
    assert is_improving(list(curve(score, loss, until=1000))) is expected


@pytest.mark.parametrize(
    ("layers", "rule"),
    [
        ([{}], "work"),
        ([{"epochs": 3}], "epochs"),
        ([{"patience": 3}, {"epochs": 9}], "patience"),
        ([{"budget": 3}], "budget"),
        ([{"budget": "none"}], "work"),
        ([{"budget": 3, "stopping": "work"}], "work"),
        ([{"stopping": "work"}, {"patience": 3}], "patience"),
        ([{"epochs": 300, "patience": 20}, {"budget": 3}], "budget"),
    ],
)
def test_the_limit_that_is_given_chooses_the_rule(layers, rule):
    assert shared_settings([SettingsLayer("user", layer) for layer in layers]).stopping == rule


def test_a_budget_rule_without_a_budget_is_refused():
    with pytest.raises(bench.BadInput, match="needs budget=SECONDS"):
        shared_settings([SettingsLayer("user", {"stopping": "budget"})])


class Ticking(Device):
    """A clock that moves by `step` for each batch."""

    def __init__(self, step):
        super().__init__("cpu")
        self.step, self.now = step, 0.0

    def start_batch(self):
        self.now += self.step
        super().start_batch()


def on_clock(kind, step, **settings):
    device = Ticking(step)
    timer = Timer(device.synchronize, lambda: device.now)
    return fit(trainer_for(kind, communities(), device=device, timer=timer, **settings))


@pytest.mark.parametrize("kind", [GraphSage, ClusterGcn, FullBatch])
@pytest.mark.slow
def test_the_default_rule_reads_no_clock(kind):
    (row, quick), (_, slow) = on_clock(kind, 0.001), on_clock(kind, 1000)
    assert [(r["steps"], r["valid_score"]) for r in quick] == [
        (r["steps"], r["valid_score"]) for r in slow
    ]
    assert row["stop_reason"] == "converged" and not row["improving"] and not row["at_chance"]
    assert np.all(np.diff([r["passes"] for r in quick]) > 0)
    assert all(r["epoch"] == np.ceil(r["passes"]) for r in quick)


@pytest.mark.parametrize(("kind", "step"), [(GraphSage, 0.25), (ClusterGcn, 1), (FullBatch, 0.5)])
def test_a_budget_gives_all_the_same_time_and_schedule(kind, step):
    row, rows = on_clock(kind, step, budget=12, validations=4)
    assert [r["total_s"] for r in rows] == [3, 6, 9, 12]
    assert (row["stop_reason"], row["steps"], row["validations"]) == ("budget", 12 / step, 4)


def test_a_budget_shorter_than_a_step_still_gives_a_score():
    row, _ = on_clock(GraphSage, 5, budget=1)
    assert (row["steps"], row["stop_reason"], row["improving"]) == (1, "budget", True)
    assert row["test_score"] > 0


def test_validating_inside_an_epoch_leaves_training_as_it_was():
    weights = []
    for settings in ({"budget": 16, "validations": 16}, {"epochs": 2}):
        device = Ticking(1)
        timer = Timer(device.synchronize, lambda device=device: device.now)
        trainer = trainer_for(
            GraphSage, communities(), device=device, timer=timer, batch_size=15, **settings
        )
        fit(trainer)
        weights.append(trainer.method.model.layers[0].weight.detach())
    np.testing.assert_array_equal(*weights)


@pytest.mark.parametrize("settings", [{}, {"budget": 1000}])
def test_a_method_without_batches_fails_under_any_rule(settings):
    class Idle(bench.SubgraphMethod):
        def subgraphs(self, rng):
            yield from ()

    with pytest.raises(NoStep):
        fit(trainer_for(Idle, communities(), **settings))


@pytest.mark.slow
def test_an_imbalanced_graph_is_learnt_where_patience_stops_at_the_majority():
    dataset = communities()
    labels = (np.random.default_rng(0).random(240) < 0.15).astype(np.int64)
    features = np.stack([np.ones(240), 0.3 * labels], axis=1).astype(np.float32)
    dataset = replace(dataset, labels=labels, features=features)
    early, _ = fit(trainer_for(ClusterGcn, dataset, model="sage", patience=5))
    assert early["at_chance"] and early["stop_reason"] == "patience"
    row, _ = fit(trainer_for(ClusterGcn, dataset, model="sage"))
    assert row["valid_score"] == 1 and not row["at_chance"]


def test_a_commands_seconds_cut_a_run_off_and_change_nothing_before_that():
    def run(seconds):
        device, rows = Ticking(1), []
        timer = Timer(device.synchronize, lambda: device.now)
        trainer = trainer_for(GraphSage, communities(), device=device, timer=timer)
        row = trainer.fit(GpuMeter(None), rows.append, seconds=seconds)
        return row, [(each["steps"], each["valid_score"]) for each in rows]

    (row, short), (_, long) = run(20), run(40)
    assert (row["stop_reason"], row["total_s"]) == ("budget", 20)
    assert len(short) > 2 and short[:-1] == long[: len(short) - 1]


@pytest.mark.parametrize(("gain", "stops"), [(0.0008, True), (0.004, False)])
def test_a_long_run_goes_on_only_if_doubling_it_gains_enough(gain, stops):
    def climb(steps):
        return 0.7 + gain * np.log2(steps)

    def fall(steps):
        return steps ** (-25 * gain)

    for validations in (curve(climb), curve(lambda steps: 0.7, fall)):
        assert ((stops_at(validations) or np.inf) < 3000) == stops
