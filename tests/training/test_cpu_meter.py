"""The share of waiting, from made-up readings of the system's counters."""

from types import SimpleNamespace

import pytest

from bench.training import cpu_meter


@pytest.mark.parametrize(
    ("in_training", "in_evaluation", "others", "share"),
    [
        (4, 0, 20, 0.4),
        (0, 4, 20, 0),  # evaluation is not timed
        (4, 0, 0, 0),  # its own threads kept each other waiting
        (4, 0, 2, 0.1),
        (30, 0, 60, 1),
    ],
)
def test_only_what_others_took_from_training_counts(
    monkeypatch, in_training, in_evaluation, others, share
):
    state = SimpleNamespace(now=0, waited=0, others=0)
    monkeypatch.setattr(cpu_meter, "time", SimpleNamespace(monotonic=lambda: state.now))
    monkeypatch.setattr(cpu_meter, "thread_waits", lambda: {"1": state.waited})
    monkeypatch.setattr(cpu_meter, "_others_seconds", lambda: state.others)
    meter = cpu_meter.CpuMeter(1)
    for stretch, waited in (("train", in_training), ("eval", in_evaluation)):
        state.now, state.waited, state.others = state.now + 10, state.waited + waited, others
        meter.end(stretch)
    assert meter.columns["cpu_wait_share"] == pytest.approx(share)
