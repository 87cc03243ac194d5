"""Sharing out a command's minutes, with made-up runs on a made-up clock."""

import math
import time
from types import SimpleNamespace

import pytest

import bench
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS
from bench.results.warnings import BUSY
from bench.runs import execute, machine, race, timetable
from bench.runs.spec import Record, now
from support.campaigns import read_rows, yoso_bench

METHODS = ["graphsage", "fastgcn", "ladies", "mlp"]


class World:
    """Each run takes 2 s to start, and a quarter of its seconds again to validate."""

    def __init__(self, out):
        self.out, self.now, self.log = out, 0.0, []
        self.converges, self.busy, self.stops_after = {}, set(), math.inf

    def supervise(self, spec, placement, limits, watch, launch):
        if len(self.log) >= self.stops_after:
            raise KeyboardInterrupt
        name = "exact" if spec.columns["label"] == "Exact model" else spec.method
        seconds = min(spec.allowed_s, self.converges.get(name, math.inf))
        self.now += (wall_s := 2 + 1.25 * seconds)
        is_busy = len(self.log) in self.busy
        self.log.append((name, spec.seed, spec.allowed_s))
        hardware = machine.describe_hardware("cpu")
        times = dict.fromkeys(("compute_s", "total_s", "time_to_best_s"), seconds)
        times |= dict.fromkeys(("prepare_s", "sampling_s", "mem2gpu_s", "eval_s"), 0)
        row = spec.columns | times | {"run_id": spec.run_id(placement, hardware), "status": "ok"}
        row |= {"hardware": hardware, "device": "cpu", "threads": 1, "concurrent_runs": 1}
        row |= {"valid_score": 0.9, "test_score": 0.9, "epoch": 1, "epochs": 1, "loss": 1}
        row |= {"stop_reason": "budget" if seconds == spec.allowed_s else "converged"}
        row |= {"allowed_s": spec.allowed_s, "finished_at": now()}
        row |= {"cpu_wait_share": 0.5 * is_busy, "warnings": BUSY if is_busy else None}
        cells = [{key: row.get(key) for key in keys} for keys in (RUN_COLUMNS, EPOCH_COLUMNS)]
        return Record(cells[0], cells[1:], limits, wall_s)

    def run(self, minutes, methods=METHODS, **options):
        """The rows, and the runs that it took."""
        start, before = self.now, len(self.log)
        options |= {"threads": 1, "device": "cpu", "out": self.out}
        runs = bench.run(methods=methods, minutes=minutes, **options)
        assert self.now - start <= 60 * (minutes or math.inf)
        return runs, self.log[before:]


@pytest.fixture
def world(tmp_path, monkeypatch):
    world = World(tmp_path / "out")
    monkeypatch.setattr(execute, "supervise", world.supervise)
    for module in ("api", "cli.races", "runs.execute", "runs.race"):
        monkeypatch.setattr(f"bench.{module}.time", SimpleNamespace(monotonic=lambda: world.now))
    monkeypatch.setattr("bench.cli.races._conclude", lambda *_: None)
    monkeypatch.setattr("bench.results.warnings.BUSY_SHARE", 0.15)
    return world


def seconds_by_seed(runs):
    cut = runs[runs["stop_reason"] == "budget"].groupby("seed")["allowed_s"]
    assert (cut.nunique() == 1).all()
    return cut.first().tolist()


@pytest.mark.parametrize("minutes", [2, 15, 600])
def test_the_target_comes_first_and_the_time_is_used_seed_by_seed(world, minutes):
    runs, log = world.run(minutes)
    order = [(method, seed) for seed in range(3) for method in METHODS]
    assert [entry[:2] for entry in log] == [("exact", 0), *order]
    assert 2 + 1.25 * log[0][2] < 0.1 * 60 * minutes
    seconds = seconds_by_seed(runs)
    assert max(seconds) < 1.35 * min(seconds) and world.now > 0.9 * 60 * minutes
    assert set(runs["target"]) == {0.8894}  # 0.9 less its standard error on 800 nodes


def test_what_converged_runs_leave_goes_to_the_later_seeds(world):
    world.converges = {"fastgcn": 1, "mlp": 1}
    first, second, third = seconds_by_seed(world.run(10)[0])
    assert 1.2 * first < second < third / 1.2


def test_the_same_or_fewer_minutes_repeat_nothing_and_a_new_method_gets_the_same_seconds(world):
    first, _ = world.run(10)
    assert world.run(10)[1] == world.run(5)[1] == []
    added, log = world.run(10, ["labor"])
    assert seconds_by_seed(added) == seconds_by_seed(first) and len(log) == 3


@pytest.mark.parametrize("finished", [1, 3, 6, 9, 12])
def test_a_stopped_command_goes_on_as_it_began(world, finished):
    world.stops_after = finished
    with pytest.raises(KeyboardInterrupt):
        world.run(10)
    world.stops_after = math.inf
    runs, log = world.run(10)
    seconds = seconds_by_seed(runs)
    assert len(log) == 13 - finished and max(seconds) < 1.2 * min(seconds)


def test_more_minutes_repeat_the_runs_that_were_cut_and_keep_the_shorter_ones(world):
    world.converges = {"mlp": 1}
    short, _ = world.run(5)
    long, log = world.run(50)
    assert [name for name, _, _ in log] == METHODS[:3] * 3
    assert min(seconds_by_seed(long)) > 5 * max(seconds_by_seed(short))
    assert len(read_rows(world.out / "runs.csv")) == 12
    earlier = bench.read_results(world.out / "superseded")
    assert seconds_by_seed(earlier.runs) == seconds_by_seed(short) and len(earlier.epochs) == 9


def test_many_methods_after_a_few_still_get_equal_seconds(world):
    world.run(10, ["graphsage"])
    runs, _ = world.run(10)
    assert len(runs) == 12 and len(seconds_by_seed(runs)) == 3


def test_without_minutes_the_default_rule_has_a_bound_that_is_shown(world, capsys):
    runs, _ = world.run(None, seeds=1)
    assert set(runs["allowed_s"]) == {timetable.LONGEST_S}
    assert f"at most {timetable.LONGEST_S:g} s" in capsys.readouterr().err
    assert world.run(None, seeds=1)[1] == []


@pytest.mark.parametrize(
    ("asked", "fewer"), [({"seeds": 40}, "seeds"), ({"settings": {"budget": 30}}, "methods")]
)
def test_too_little_time_is_refused_with_the_minutes_that_would_do(world, asked, fewer):
    with pytest.raises(bench.BadInput, match=rf"cannot hold .* of the {fewer}") as refusal:
        world.run(3, **asked)
    assert world.log == [] and not world.out.exists()
    minutes = int(str(refusal.value).split("give --minutes ")[1].split()[0])
    assert len(world.run(minutes, **asked)[0]) >= 12


def test_a_dry_run_shows_the_plan_and_writes_nothing(world, capsys):
    words = ["--methods", "graphsage,mlp", "--minutes", 5, "--out", world.out, "--dry-run"]
    assert yoso_bench("run", *words) == 0
    plan = capsys.readouterr().out
    assert all(part in plan for part in ("6 to do", "the target", "at most 5 min"))
    assert world.log == [] and not world.out.exists()


def test_a_study_shares_its_minutes_among_cells_and_searches(world, tmp_path):
    text = "datasets: demo\nmodels: gcn, sage\nmethods: graphsage, mlp\nthreads: 1\n"
    (tmp_path / "s.yaml").write_text(text + "tune: {trials: 2, confirm: 0}")
    words = ["study", tmp_path / "s.yaml", "--minutes", 10, "--out", world.out, "--device", "cpu"]
    assert yoso_bench(*words) == 0
    assert 500 < world.now < 600 and len(world.log) == 2 + 8 + 12
    for _, runs in bench.read_results(world.out).runs.groupby("params"):
        assert len(seconds_by_seed(runs)) == 3
    assert yoso_bench(*words) == 0 and len(world.log) == 22


def test_a_later_cells_exact_model_gains_the_time_that_its_entrants_gain(world, tmp_path):
    study = tmp_path / "study.yaml"
    study.write_text("datasets: [demo]\nmodels: [gcn, sage]\nmethods: [graphsage, mlp]\nseeds: 6")
    world.stops_after = 13
    options = ["--out", world.out, "--threads", 1, "--device", "cpu", "--minutes", 8]
    assert yoso_bench("study", study, *options) == 130
    world.stops_after = math.inf
    assert yoso_bench("study", study, *options[:-1], 7) == 0
    (name, _, exact_s), (_, _, entrant_s) = world.log[13:15]
    assert name == "exact" and entrant_s > 1.5 * world.log[1][2]
    assert exact_s == pytest.approx(min(entrant_s / 3, 0.07 * 7 * 60 / 2), rel=0.05)


def test_one_problem_has_one_target_from_memory_and_from_disk(world, tmp_path):
    study = tmp_path / "study.yaml"
    entries = "[demo, {name: demo, features: disk}, {name: demo, model: sage}]"
    study.write_text(f"datasets: {entries}\nmethods: [graphsage, mlp]\nseeds: 1\nminutes: 5")
    assert yoso_bench("study", study, "--out", world.out, "--threads", 1, "--device", "cpu") == 0
    assert [name for name, *_ in world.log].count("exact") == 2  # one for each model
    assert [row["target"] for row in read_rows(world.out / "runs.csv")] == ["0.8894"] * 6


def test_a_run_on_a_busy_machine_is_repeated_unless_that_is_still_busy(world):
    world.busy = {2}
    runs, log = world.run(None, seeds=1)
    assert log[-1][0] == "fastgcn" and not any(BUSY in cell for cell in runs["warnings"])

    world.busy = range(99)
    runs, log = world.run(None, seeds=2)
    assert len(log) == 4 + 1 and sum(BUSY in cell for cell in runs["warnings"]) == 4
    world.busy = set()
    runs, log = world.run(None, seeds=2)
    assert len(log) == 4 and not any(BUSY in cell for cell in runs["warnings"])


def test_loading_cannot_outlast_the_minutes():
    with pytest.raises(bench.BadInput, match="loading took"), race.loading_within(1e-9, 0):
        time.sleep(60)
