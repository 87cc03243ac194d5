import json
import re
import shlex

import pytest

import bench
from bench.config.overrides import read_config
from bench.data.read_keys import take_read_keys
from bench.runs.request import Request
from bench.studies.curves import Pruner
from bench.studies.search import Search
from support import layouts
from support.campaigns import Campaign, read_rows, yoso_bench


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """Two trials, then the same command with four."""
    campaign = Campaign(tmp_path_factory.mktemp("tuning"))
    options = ["--within", 0, "--confirm", 0, "--set", "graphsage.batch_size=50"]
    for trials in (2, 4):
        words = campaign.words("tune", "--trials", trials, "--methods", "probe,graphsage")
        assert yoso_bench(*words, *options) == 0
    campaign.started = len(campaign.trained)
    return campaign


def trials_of(campaign, method):
    rows = [row for row in read_rows(campaign.out / "trials.csv") if row["method"] == method]
    return [(json.loads(row["settings"]), float(row["valid_score"])) for row in rows]


def test_each_method_gets_the_budget_once_and_what_is_fixed_stays_so(tuned):
    probe, sage = trials_of(tuned, "probe"), trials_of(tuned, "graphsage")
    assert len(probe) == len(sage) == tuned.started == 4
    assert probe[0][0].keys() == {"lr", "weight_decay", "batch_size", "precompute", "fanout"}
    assert sage[0][0].keys() == {"lr", "weight_decay", "precompute", "fanouts"}
    assert sage[1][0] == sage[0][0] | {"precompute": "on"}
    assert [point for point, _ in sage[2:]] == [point | {"lr": 0.03} for point, _ in sage[:2]]
    assert read_config(tuned.out / "tuned.yaml")["graphsage.batch_size"] == "50"


def test_the_first_trial_is_the_defaults(tuned):
    default = tuned.run(out=tuned.folder / "default")
    assert trials_of(tuned, "probe")[0][1] == default["valid_score"][0]


def test_the_released_columns_come_first(tuned):
    released = ["method", "number", "settings", "status", "error", "valid_score", "seconds"]
    assert list(read_rows(tuned.out / "trials.csv")[0])[:7] == released


@pytest.mark.parametrize(
    ("method", "settings", "is_searched"),
    [
        ("full-batch", {}, True),
        ("fastgcn", {"model": "sage"}, True),
        ("graphsage", {"model": "gat"}, False),
        ("graphsage", {"depth": 1}, False),
        ("graphsage", {"precompute": "on"}, False),
        ("sgc", {}, False),
    ],
)
def test_precompute_is_searched_where_both_values_work(method, settings, is_searched):
    space, _ = Search(Request.read(settings=settings), method, None, None, 0).space
    assert space.get("precompute") == (["off", "on"] if is_searched else None)


def test_a_hopeless_run_is_ended_and_a_repeated_command_trains_nothing(tmp_path, monkeypatch):
    def reason(pruner, validations, settings):
        return "hopeless" if settings.precompute == "on" and len(validations) == 2 else None

    monkeypatch.setattr(Pruner, "reason", reason)
    campaign, tables = Campaign(tmp_path), []
    words = campaign.words("tune", "--trials", 2, "--set", "epochs=5")
    for _ in range(2):
        assert yoso_bench(*words) == 0
        tables.append([(campaign.out / name).read_text() for name in ("trials.csv", "tuned.yaml")])
    assert tables[0] == tables[1]
    assert campaign.column("status", "trials.csv") == ["ok", "pruned"]
    records = [json.loads(path.read_text()) for path in campaign.out.rglob("*.json")]
    assert sorted(len(record["epochs"]) for record in records) == [2, 5]
    assert campaign.trained == [0, 0]

    # Where it is not hopeless, the rest of its curve is needed.
    monkeypatch.setattr(Pruner, "reason", lambda *_, settings: None)
    assert yoso_bench(*words, "--confirm", 0) == 0
    assert campaign.column("status", "trials.csv") == ["ok", "ok"]


def test_finalists_get_further_seeds_and_the_printed_command_runs(tmp_path, capsys, monkeypatch):
    folder = tmp_path / "my graph"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    layouts.musae(folder, layouts.random_graph(0))
    campaign = Campaign(folder)
    campaign.out = tmp_path / "my results"
    keys = ["--set", "read.no_label=null,007", "--set", "read.ignore=name"]
    options = ["--dataset", folder, "--trials", 2, "--confirm", 2, "--within", 1]
    assert yoso_bench(*campaign.words("tune", *options, *keys)) == 0
    assert campaign.trained == [0, 0, 1, 1, 2, 2]
    assert campaign.column("confirm_seeds", "trials.csv") == ["2", "2"]
    given = take_read_keys(read_config(campaign.out / "tuned.yaml")).given
    assert given == {"no_label": ("null", "007"), "ignore": ("name",)}

    monkeypatch.setattr("bench.cli.races._conclude", lambda *_: None)  # no figures
    program, *words = shlex.split(capsys.readouterr().out.rpartition("Use them with: ")[2])
    assert (program, yoso_bench(*words)) == ("yoso-bench", 0)
    runs = read_rows(next(tmp_path.glob("results/*/runs.csv")))
    assert {(run["method"], run["settings_source"]) for run in runs} == {("probe", "tuned")}
    (chosen,) = (row for row in read_rows(campaign.out / "trials.csv") if row["chosen"] == "True")
    further = [float(run["valid_score"]) for run in runs if run["seed"] != "0"]
    assert float(chosen["confirm_score"]) == pytest.approx(sum(further) / 2)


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

    text = (tuned.out / "tuned.yaml").read_text()
    other.write_text(re.sub(r"(probe: .*lr: )[\d.]+", r"\g<1>0.5", text))
    edited = run(["probe", "graphsage"], other)[["settings_source", "tuned"]]
    assert edited.values.tolist() == [["user", "no"], ["tuned", "yes"]]
    other.write_text(text + "model: sage\n")
    assert run(["graphsage"], other)["settings_source"][0] == "user"


def test_a_second_search_in_a_folder_loses_nothing_of_the_first(tmp_path):
    campaign, quick = Campaign(tmp_path), ["--trials", 1, "--confirm", 0]
    for method in ("probe", "sgc"):
        assert yoso_bench(*campaign.words("tune", *quick, "--methods", method)) == 0
    assert campaign.column("method", "trials.csv") == ["probe", "sgc"]
    options = {"plugins": [campaign.plugin], "seeds": 1, "threads": 1, "out": tmp_path / "runs"}
    runs = bench.run(methods=["probe", "sgc"], config=campaign.out / "tuned.yaml", **options)
    assert list(runs["settings_source"]) == ["tuned", "tuned"]

    both = (campaign.out / "tuned.yaml").read_text()
    assert yoso_bench(*campaign.words("tune", *quick, "--set", "hidden=4")) == 0
    assert [path.read_text() for path in campaign.out.glob("backups/*.yaml")] == [both]


def test_an_impossible_point_costs_no_trial_and_the_space_may_run_out(tmp_path):
    campaign = Campaign(tmp_path)
    campaign.settings |= {"lr": 0.01, "weight_decay": 0, "batch_size": 32, "precompute": "off"}
    assert yoso_bench(*campaign.words("tune", "--trials", 9, "--seeds", 2, "--confirm", 0)) == 0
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
