"""`new-method`, `check` and `list`, and a new method's way through `run`."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.cli.tools import _check_file, list_, new_method
from support.plugins import write_method


def yoso_bench(folder, *arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "bench", *arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_a_new_method_is_short_and_passes_the_check(here):
    new_method("my-sampler")
    assert len(Path("my_sampler.py").read_text().splitlines()) < 40
    result = yoso_bench(here, "check", "my_sampler.py")
    assert result.returncode == 0, result.stdout + result.stderr
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["my-sampler", *["ok"] * 7]


@pytest.mark.parametrize(
    "name",
    ["", "My Method", "../up", "a.b", "2hop", "graphsage", "cluster_gcn", "random", "smoothed"],
)
def test_a_bad_or_taken_name_writes_nothing(here, name):
    with pytest.raises(bench.BadInput):
        new_method(name)
    assert list(here.iterdir()) == []


def test_a_file_is_never_overwritten(here):
    Path("my_work.py").write_text("a week's work")
    with pytest.raises(bench.BadInput, match="exists already"):
        new_method("my-work")
    assert Path("my_work.py").read_text() == "a week's work"


def test_check_outlives_a_method_that_ends_its_process(here):
    write_method(here, "def prepare(self, rng): __import__('os')._exit(0)")
    result = yoso_bench(here, "check", "mine.py")
    assert result.returncode == 1
    assert "ended its process" in result.stderr
    assert result.stderr.endswith("  NUMBA_BOUNDSCHECK=1 yoso-bench check mine.py\n")


def test_check_reports_a_fault_and_refuses_a_file_that_does_not_load(here, capsys):
    assert not _check_file(write_method(here, "def sample_layer(*arguments): pass"))
    assert "FAIL  batches" in capsys.readouterr().out
    with pytest.raises(bench.BadInput, match=r"SyntaxError.*line 13"):
        _check_file(write_method(here, "def"))


@pytest.mark.parametrize("package", ["dgl", "pymetis"])
def test_list_names_a_package_that_fails_to_import(here, monkeypatch, capsys, package):
    Path(f"{package}.py").write_text("raise FileNotFoundError('no binary for this torch')")
    monkeypatch.syspath_prepend(here)
    monkeypatch.delitem(sys.modules, package, raising=False)
    list_(plugins=[write_method(here, "def")])
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    needy = {"dgl": "graphsage-dgl", "pymetis": "cluster-gcn"}[package]
    assert f"needs {package}" in lines[needy] and "no binary for this torch" in lines[needy]
    assert "fanouts=none" in lines["graphsage"]
    assert "is disabled: SyntaxError" in lines[str(here / "mine.py")]


@pytest.mark.slow
def test_every_way_in_reaches_a_worker_whatever_else_is_broken(here):
    site = here / "site"
    write_method(site, file="lab_samplers.py", name="installed")
    (site / "lab-1.dist-info").mkdir()
    (site / "lab-1.dist-info" / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (site / "lab-1.dist-info" / "entry_points.txt").write_text(
        "[yoso_bench.methods]\ninstalled = lab_samplers\ngone = uninstalled_module\n"
    )
    for package in ("dgl", "ogb", "pymetis"):
        (site / f"{package}.py").write_text("raise FileNotFoundError('no binary')")
    write_method(here / "methods", name="dropped")
    new_method("passed")
    Path("exits.py").write_text("raise SystemExit(0)")

    names = ["graphsage", "dropped", "installed", "passed"]
    result = yoso_bench(
        here,
        *("run", "--methods", ",".join(names), "--seeds", "1", "--threads", "1", "--out", "out"),
        *("--plugin", "exits.py", "--plugin", "passed.py", "--set", "passed.keep=0.25"),
        *("--set", "epochs=1", "--set", "max_steps=2", "--set", "hidden=8"),
        PYTHONPATH=str(site),
    )
    output = " ".join((result.stdout + result.stderr).split())
    assert result.returncode == 0, output
    runs = pd.read_csv("out/runs.csv").set_index("method")
    assert runs["status"].to_dict() == dict.fromkeys(names, "ok")
    assert '"passed.keep": 0.25' in runs["params"]["passed"]
    assert "is disabled: SystemExit" in output and "uninstalled_module is disabled" in output
    [table] = here.rglob("table1.md")
    assert all(name in table.read_text("utf-8") for name in names[1:])
