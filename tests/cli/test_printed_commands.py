"""A command or a flag that is printed or stored does its job when it is given as it stands."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from bench.cli.tools import new_method
from bench.config.overrides import parse_assignments, parse_sweeps
from bench.config.settings import Settings, parse_params
from bench.data.load import load_dataset
from bench.data.read_keys import take_read_keys
from bench.runs.request import format_command
from support.campaigns import QUICK, assignments, read_rows, yoso_bench
from support.data import file_server, write_card, write_ogb, zipped


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bench.cli.races._conclude", lambda *_, **__: None)


def as_printed(command, *more):
    program, *words = shlex.split(command)
    assert program == "yoso-bench"
    return yoso_bench(*words, *more)


def write_tables(**columns):
    folder = Path("it's my graph")
    folder.mkdir()
    columns = {"id": range(40), "label": ["a", "b"] * 20, "f": range(40)} | columns
    rows = [columns, *zip(*columns.values(), strict=True)]
    (folder / "nodes.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    (folder / "edges.csv").write_text("src,dst\n" + "".join(f"{i},{i + 1}\n" for i in range(39)))
    return folder


def test_the_fetch_command_has_the_card_and_the_data_root(monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with file_server() as server:
        server.files["g.zip"] = zipped(write_ogb(Path("upstream", "inner")).parent)
        source = {"file": "g.zip", "url": f"{server.url}/g.zip"}
        card = write_card(Path("my card.yaml"), format="ogb", downloads=[source])
        inspect = ["inspect", card, "--data-root", "my $data", "--offline"]
        assert yoso_bench(*inspect) == 2
        assert as_printed(re.search("`(.*)`", capsys.readouterr().err)[1]) == 0
    assert yoso_bench(*inspect) == 0


def test_the_run_command_of_a_new_method(capsys):
    new_method("my-sampler")
    command = capsys.readouterr().out.splitlines()[-1]
    assert as_printed(command, "--seeds", 1, "--threads", 1, *assignments(QUICK)) == 0


def test_the_stored_command_has_the_path_and_the_read_keys():
    folder = write_tables(**{"my label": ["x", "x", "y", "z"] * 10})
    Path("my config.yaml").write_text("methods: sgc\nepochs: 1\n")
    keys = ["--set", "read.label=my label", "--set", "read.ignore=[]", "--config", "my config.yaml"]
    assert yoso_bench("run", "--dataset", folder, *keys, "--seeds", 1, "--out", "first") == 0
    (first,) = read_rows(Path("first/runs.csv"))
    assert as_printed(first["command"], "--out", "again") == 0
    assert [row["run_id"] for row in read_rows(Path("again/runs.csv"))] == [first["run_id"]]


def test_values_from_python_are_spelt_as_the_command_line_reads_them():
    settings = {"read.ignore": [], "read.label": None, "yoso": None, "a.b": np.array([2, 3])}
    sweep = {"a.c": ["2,2", (3, 1), None, "x: y"]}
    Path("cora").mkdir()
    words = shlex.split(format_command({"dataset": Path("cora")}, settings, sweep, []))
    assert words[2:-2] == ["--dataset", "./cora", "--set", "read.ignore=[]", "--set", "a.b=2,3"]
    assert parse_sweeps(words[-1:]) == {"a.c": ["2,2", ["3", "1"], None, "x: y"]}


@pytest.mark.parametrize("value", ["", [[1, 2]], ["a,b"], {"k": 1}])
def test_no_command_is_better_than_another_campaigns(value):
    assert format_command({}, {"mine": {"key": value}}, {}, []) == ""


def test_a_flag_keeps_the_columns_of_the_one_before(capsys):
    broken = [*range(39), "oops"]
    folder = write_tables(**{"first one": broken, "second": broken})
    flags = ["--set", "read.ignore=first one"]
    assert yoso_bench("inspect", folder, *flags) == 2
    flags += shlex.split(re.search("--set .*", capsys.readouterr().err)[0])
    assert yoso_bench("inspect", folder, *flags) == 0


def test_a_flag_for_one_doubtful_label_leaves_the_others_as_they_were():
    folder = write_tables(label=["a", "b", "none", "unknown", "?"] * 8)
    notes = {note.split("'")[1]: note for note in load_dataset(folder).notices if "--set" in note}

    def absent(word):
        keys = take_read_keys(parse_assignments(shlex.split(notes[word].split("--set")[1])))
        found = load_dataset(folder, keys=keys).notices
        return {note.split("'")[1] for note in found if "to mean no label" in note}

    assert (absent("none"), absent("unknown")) == ({"none", "unknown", "?"}, {"?"})


def test_inspect_takes_its_own_advice_to_predict_links(capsys):
    folder = write_tables(label=range(40))
    assert yoso_bench("inspect", folder) == 2
    advice = re.search(r"--set task=\w+", capsys.readouterr().err)[0]
    assert yoso_bench("inspect", folder, *advice.split()) == 0


def test_the_listed_settings_are_the_defaults_when_set(capsys):
    assert yoso_bench("list") == 0
    listed = shlex.split(capsys.readouterr().out.partition("Shared settings")[2])
    assert parse_params(Settings, parse_assignments(listed)) == Settings()
