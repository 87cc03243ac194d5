import json

import pytest

import bench
from bench.config.overrides import read_config
from bench.data.read_keys import take_read_keys
from bench.tuning.trials import Trial
from bench.tuning.tune import choose
from support import layouts
from support.campaigns import Campaign, read_rows, yoso_bench


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """Two trials, then the same command with four."""
    campaign = Campaign(tmp_path_factory.mktemp("tuning"))
    for trials in (2, 4):
        words = campaign.words("tune", "--trials", trials, "--methods", "probe,graphsage")
        assert yoso_bench(*words, "--within", 0, "--set", "graphsage.batch_size=50") == 0
    campaign.started = len(campaign.trained)
    return campaign


def trials_of(campaign, method):
    rows = [row for row in read_rows(campaign.out / "trials.csv") if row["method"] == method]
    return [(json.loads(row["settings"]), float(row["valid_score"])) for row in rows]


def test_each_method_gets_the_budget_once_and_what_is_fixed_stays_so(tuned):
    probe, sage = trials_of(tuned, "probe"), trials_of(tuned, "graphsage")
    assert len(probe) == len(sage) == tuned.started == 4
    assert probe[0][0].keys() == {"lr", "weight_decay", "batch_size", "fanout"}
    assert sage[0][0].keys() == {"lr", "weight_decay", "fanouts"}
    assert read_config(tuned.out / "tuned.yaml")["graphsage.batch_size"] == "50"


def test_the_first_trial_is_the_defaults(tuned):
    default = tuned.run(out=tuned.folder / "default")
    assert trials_of(tuned, "probe")[0][1] == default["valid_score"][0]


@pytest.mark.parametrize(("within", "chosen"), [(0, 1), (0.004, 2), (0.1, 3)])
def test_the_quickest_trial_near_the_best_is_chosen(within, chosen):
    outcomes = {1: (0.814, 100.0), 2: (0.810, 5.0), 3: (0.8, 1.0)}
    trials = [Trial("probe", n, {}, "ok", None, *outcome) for n, outcome in outcomes.items()]
    assert choose(trials, within).number == chosen


def test_no_file_holds_a_test_score(tuned):
    records = [json.loads(path.read_text()) for path in tuned.out.rglob("*.json")]
    assert [record["run"]["test_score"] for record in records] == [None] * 8
    assert all("test" not in key for key in read_rows(tuned.out / "trials.csv")[0])


def test_run_takes_the_file_and_names_its_source(tuned, tmp_path):
    def run(methods, config=tuned.out / "tuned.yaml", **settings):
        options = {"plugins": [tuned.plugin], "seeds": 1, "threads": 1, "out": tmp_path}
        return bench.run(methods=methods, config=config, settings=settings, device="cpu", **options)

    runs = run(["probe", "graphsage", "sgc"])
    assert list(runs["settings_source"]) == ["tuned", "tuned", "user"]
    assert runs["valid_score"][0] == max(score for _, score in trials_of(tuned, "probe"))
    changed = run(["probe", "graphsage"], probe={"lr": 0.02})
    assert list(changed["settings_source"]) == ["user", "tuned"]

    other = tmp_path / "other.yaml"
    other.write_text((tuned.out / "tuned.yaml").read_text().replace("tuned_on: ", "tuned_on: x"))
    assert run(["graphsage"], other)["settings_source"][0] == "user"


def test_an_impossible_point_costs_no_trial_and_the_space_may_run_out(tmp_path):
    campaign = Campaign(tmp_path)
    campaign.settings |= {"lr": 0.01, "weight_decay": 0, "batch_size": 32}
    assert yoso_bench(*campaign.words("tune", "--trials", 9, "--seeds", 2)) == 0
    trials = trials_of(campaign, "probe")
    assert sorted(point["fanout"] for point, _ in trials) == [1, 2, 4]
    assert trials[0][1] == pytest.approx(campaign.run(seeds=2)["valid_score"].mean())


def test_a_budget_of_seconds_ends_the_search_also_on_resuming(tmp_path):
    campaign = Campaign(tmp_path)
    for _ in range(2):
        assert yoso_bench(*campaign.words("tune", "--seconds", 1e-9)) == 0
    assert campaign.trained == [0]


def test_a_method_that_always_fails_gets_no_settings(tmp_path):
    campaign = Campaign(tmp_path)
    assert yoso_bench(*campaign.words("tune", "--trials", 2, "--set", "probe.act=raise")) == 1
    assert campaign.column("status", "trials.csv") == ["failed", "failed"]
    assert not (campaign.out / "tuned.yaml").exists()


def test_the_file_says_how_the_tables_were_read(tmp_path):
    layouts.musae(tmp_path, layouts.random_graph(0))
    keys = ["--set", "read.no_label=null,007", "--set", "read.ignore=name", "--set", "epochs=1"]
    words = ["--dataset", tmp_path, "--methods", "sgc", "--trials", 1, "--out", tmp_path / "out"]
    assert yoso_bench("tune", *words, *keys) == 0
    given = take_read_keys(read_config(tmp_path / "out" / "tuned.yaml")).given
    assert given == {"no_label": ("null", "007"), "ignore": ("name",)}
