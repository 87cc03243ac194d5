"""What runs again, and which rows the CSVs hold."""

import json
import os
import shutil

import pytest

import bench
from support.campaigns import Campaign, read_rows, yoso_bench


@pytest.fixture
def campaign(tmp_path):
    return Campaign(tmp_path)


def write_ring(folder, size):
    folder.mkdir(exist_ok=True)
    edges = "".join(f"{node},{(node + 1) % size}\n" for node in range(size))
    (folder / "edges.csv").write_text(f"source,target\n{edges}")
    nodes = "".join(f"{node},{node % 2},{node % 2},1\n" for node in range(size))
    (folder / "nodes.csv").write_text(f"id,label,a,b\n{nodes}")
    return folder


def edit(plugin):
    plugin.write_text(plugin.read_text() + "EDITED = True\n")


def test_only_what_is_missing_runs_unless_forced(campaign):
    campaign.run()
    campaign.run(seeds=2)
    assert campaign.trained == [0, 1]
    campaign.run(force=True)
    assert campaign.trained == [0, 1, 0]
    assert campaign.column("seed") == ["0", "1"]
    campaign.run(settings={"lr": 0.5})
    assert campaign.trained == [0, 1, 0, 0]
    assert len(set(campaign.column("run_id"))) == 3


def test_rows_of_earlier_source_leave_the_tables_and_can_return(campaign, capsys):
    source = campaign.plugin.read_text()
    campaign.run(methods=["graphsage"])
    campaign.run(seeds=2)
    before = campaign.column("run_id")
    edit(campaign.plugin)
    (new,) = campaign.run()["run_id"]
    assert campaign.column("run_id") == campaign.column("run_id", "epochs.csv") == [before[0], new]
    assert "2 stored runs" in capsys.readouterr().err

    campaign.plugin.write_text(source)
    campaign.run()
    assert campaign.column("run_id") == before
    assert campaign.trained == [0, 1, 0]


def test_a_new_version_makes_every_method_stale(campaign, monkeypatch):
    campaign.run(methods=["graphsage", "probe"])
    monkeypatch.setattr("bench.runs.spec.VERSION", "99.0")
    campaign.run()
    assert [code.split("-")[0] for code in campaign.column("code")] == ["99.0"]
    assert len(list((campaign.out / "runs").glob("r*.json"))) == 3


def test_a_changed_graph_replaces_its_rows_and_no_other_graphs(campaign, tmp_path):
    campaign.run()
    (old,) = campaign.run(write_ring(tmp_path / "=ring", 40))["fingerprint"]
    (new,) = campaign.run(write_ring(tmp_path / "=ring", 42))["fingerprint"]
    assert campaign.column("dataset") == ["'=ring", "demo"]  # not a formula in a spreadsheet
    assert campaign.column("fingerprint")[0] == new != old


def test_rows_without_records_are_kept_until_they_are_replaced(campaign, monkeypatch):
    campaign.run(methods=["graphsage", "probe"])
    before = {name: read_rows(campaign.out / name) for name in ("runs.csv", "epochs.csv")}
    shutil.rmtree(campaign.out / "runs")
    campaign.run(seeds=2)
    assert campaign.trained == [0, 1]
    for name, rows in before.items():
        after = read_rows(campaign.out / name)
        assert len(after) == 3
        for row, kept in zip(rows, after, strict=False):
            assert numbers(kept) == numbers(row)

    monkeypatch.setattr("bench.runs.spec.VERSION", "99.0")
    (new,) = campaign.run()["run_id"]
    assert campaign.column("run_id") == [before["runs.csv"][0]["run_id"], new]


def numbers(row):
    def number(cell):
        try:
            return round(float(cell), 9)
        except ValueError:
            return cell

    return {key: number(cell) for key, cell in row.items()}


def test_somebody_elses_runs_csv_is_not_overwritten(campaign):
    campaign.out.mkdir()
    (campaign.out / "runs.csv").write_text("day,km\nMonday,5\n")
    with pytest.raises(bench.BadInput, match="move it away"):
        campaign.run()
    assert (campaign.out / "runs.csv").read_text() == "day,km\nMonday,5\n"
    assert campaign.trained == []


def test_a_repeat_that_fails_is_reported_and_leaves_the_finished_run(campaign, capsys, monkeypatch):
    def files():
        paths = [*campaign.out.glob("*.csv"), *campaign.out.glob("saved/**/*")]
        return {path: path.is_file() and path.read_bytes() for path in paths}

    # It fails after the run has written its weights.
    late = "        return {'bad': object()} if Path(self.params.folder, 'fail').exists() else {}\n"
    source = campaign.plugin.read_text()
    campaign.plugin.write_text(source[: source.index('        return {"cores"')] + late)
    monkeypatch.setattr("bench.cli.races._conclude", lambda *_: None)
    (run_id,) = campaign.run(save=True)["run_id"]
    (campaign.out / "saved" / run_id / "mine.txt").touch()
    before = files()
    (campaign.folder / "fail").touch()
    for more in (["--timeout", 0.01], ["--save"]):
        assert yoso_bench(*campaign.words("run", "--seeds", 1, "--force", *more)) == 1
        assert "(the finished run is kept)" in capsys.readouterr().err
        assert files() == before
    assert list(campaign.run(save=True)["status"]) == ["ok"]


@pytest.mark.slow
def test_names_that_are_not_utf8_and_long_details_are_stored_and_drawn(tmp_path, monkeypatch):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    monkeypatch.chdir(folder)
    campaign = Campaign(tmp_path)
    campaign.out = folder / "out"
    campaign.plugin = campaign.plugin.rename(folder / "probe.py")
    source = campaign.plugin.read_text().replace(
        "sorted(os.sched_getaffinity(0))", "[0.125] * 30000"
    )
    campaign.plugin.write_text(source.replace("by_default", 'label = "a\\rb\\0"\n    by_default'))
    for _ in range(2):
        assert yoso_bench(*campaign.words("run", "--seeds", 1, "--save")) == 0
        monkeypatch.setattr("bench.cli.races._conclude", lambda *_: None)
    (run,) = bench.read_results(campaign.out).runs.to_dict("records")
    assert (run["label"], len(json.loads(run["details"])["cores"])) == ("a\rb\0", 30000)
    assert r"caf\xe9" in run["command"] and campaign.trained == [0]
    assert len(bench.SavedRun(campaign.out / "saved" / run["run_id"]).predictions) > 0
