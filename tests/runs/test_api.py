"""`bench.run` as people call it."""

import asyncio
import io
import shlex
import subprocess
import sys
from types import ModuleType

import pytest

import bench
from bench.results.schema import RUN_COLUMNS
from support.campaigns import QUICK, Campaign, read_rows, yoso_bench

SCRIPT = f"""
import bench
print("top level")
runs = bench.run(methods=["graphsage"], seeds=1, threads=1, settings={QUICK}, quiet=True)
print(type(runs).__name__, *runs["status"])
"""


@pytest.mark.slow
def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr) == (b"top level\nDataFrame ok\n", b"")
    assert len(read_rows(tmp_path / "results/demo/runs.csv")) == 1


def test_a_notebook_has_no_main_file_and_a_running_event_loop(tmp_path, monkeypatch):
    async def cell():
        return Campaign(tmp_path).run()

    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    runs = asyncio.run(cell())
    assert tuple(runs.columns) == RUN_COLUMNS
    assert list(runs["status"]) == ["ok"]
    assert "[1/1] probe seed 0" in sys.stderr.getvalue()


def test_the_command_column_repeats_the_same_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bench.cli.races._conclude", lambda *_: None)
    Campaign(tmp_path).plugin.rename("my probe.py")
    runs = bench.run(
        methods="graphsage",
        seeds=1,
        threads=1,
        plugins=["my probe.py"],
        settings=QUICK | {"graphsage": {"batch_size": None, "lr": 1e-5}},
        sweep={"graphsage.fanouts": [(2, 2), (3, 1)]},
    )
    (command,) = set(runs["command"])
    assert str(tmp_path) not in command
    assert yoso_bench(*shlex.split(command)[1:], "--out", "again") == 0
    again = read_rows(tmp_path / "again/runs.csv")
    assert [(row["run_id"], float(row["valid_score"])) for row in again] == list(
        zip(runs["run_id"], runs["valid_score"], strict=True)
    )


def test_bad_input_is_a_value_error(tmp_path):
    with pytest.raises(ValueError, match="the nearest is 'graphsage'"):
        bench.run(methods=["graphsag"], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
