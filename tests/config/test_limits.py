"""A request past a limit is refused before its dataset is loaded, and one at the limit is not."""

import pytest

import bench
from support.campaigns import yoso_bench

HUNDRED = ",".join(map(str, range(1, 101)))
BILLION = 10**9


class Loading(Exception):
    pass


@pytest.fixture(autouse=True)
def no_dataset(monkeypatch):
    def load(*_, **__):
        raise Loading

    monkeypatch.setattr("bench.runs.request.load_dataset", load)


def sweeps(*keys):
    return " ".join(f"--sweep {key}={HUNDRED}" for key in keys)


CASES = {
    f"run --seeds {BILLION}": "--seeds 1000000000 is out of range; the limit is 1,000",
    f"run --seeds -{10**400}": "greater than 0",
    f"run {sweeps('lr', 'hidden', 'depth', 'epochs')}": "100 x 100 x 100 x 100 points",
    f"run --seeds 300 --methods sgc,yoso {sweeps('lr')}": "60,000 runs, and the limit is 50,000",
    f"run --seeds 100 {sweeps('lr')}": "the limit is 50,000",
    f"run --sweep depth=2,{BILLION}": "the limit is 256",
    f"run --set metric=hits@{10**30}": "no such metric",
    f"tune --trials {BILLION}": "the limit is 10,000",
    f"tune --seconds 5 --seeds {BILLION}": "the limit is 1,000",
    "tune --trials 1000 --seeds 100": "seeds and trials make",
    f"diagnose --seeds {BILLION}": "the limit is 1,000",
    f"diagnose --repeats {BILLION}": "--repeats 1000000000 is out of range",
    f"diagnose --warm-epochs {BILLION}": "--warm-epochs 1000000000 is out of range",
    f"diagnose {sweeps('lr', 'hidden')}": "the limit is 2,000",
}


@pytest.mark.parametrize("command", CASES, ids=lambda command: command[:40])
def test_from_the_command_line(command, capsys):
    assert yoso_bench(*command.split()) == 2
    assert CASES[command] in capsys.readouterr().err


@pytest.mark.parametrize(
    ("key", "limit"),
    [
        ("depth", 256),
        ("hidden", 16_384),
        ("heads", 1_024),
        ("random_features", 16_384),
        ("link_edges", 10**8),
        ("max_steps", 10**12),
        ("graphsage.batch_size", 10**12),
        ("graphsaint-rw.coverage", 10_000),
        ("graphsaint-edge.coverage", 10_000),
    ],
)
def test_a_setting_may_reach_its_limit_and_not_pass_it(key, limit):
    with pytest.raises(Loading):
        bench.run(settings={key: limit})
    with pytest.raises(bench.BadInput, match=f"{key}={limit + 1} .* the limit is {limit:,}"):
        bench.run(settings={key: limit + 1})


def test_a_range_is_measured_and_not_unrolled():
    with pytest.raises(bench.BadInput, match="1000000000 points"):
        bench.run(sweep={"epochs": range(BILLION)})


def test_one_methods_sweep_does_not_count_for_the_others():
    with pytest.raises(Loading):
        bench.run(seeds=1000, sweep={"yoso.rank": range(1, 21)})
