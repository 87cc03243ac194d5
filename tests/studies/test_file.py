"""From a study file to its plan, without any training."""

import json
import re
from pathlib import Path

import pytest

from bench.studies.file import read_study
from bench.studies.study import Study, plan_cell
from support.campaigns import yoso_bench
from support.studies import documented


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, path="study.yaml", **assignments):
    Path(path).write_text(text)
    return read_study(Path(path), {}, assignments)


def planned(text, **assignments):
    read(text, **assignments)
    return Study(Path("study.yaml"), {}, assignments, 0).race.cells


def values(cell, key, method="graphsage"):
    specs = (spec for spec in cell.plan.specs if spec.method == method and spec.seed == 0)
    return [json.loads(spec.columns["params"])[key] for spec in specs]


@pytest.mark.parametrize(
    "models",
    [
        "[{name: sage, settings: {depth: 3}}]",
        "[{name: deep, model: sage, depth: 3}]",
        "[{model: sage, depth: 3}]",
        "[sage: {depth: 3}]",
        "{deep: {settings: {model: sage, depth: 3}}}",
    ],
)
def test_the_ways_to_write_an_entry_agree(models):
    (cell,) = read(f"datasets: demo\nmodels: {models}")
    assert cell.request.fixed == {"model": "sage", "depth": "3"}


def test_later_places_win():
    text = """
    seeds: [0, 1]
    methods: [graphsage, sgc, labor]
    settings: {hidden: 8, dropout: 0.1, graphsage.lr: 0.5}
    models: [gcn, {name: sage, hidden: 24, seeds: 1, methods: [graphsage, ladies]}]
    datasets:
      - {name: demo, hidden: 16, lr: 0.25, methods: [{name: graphsage, fanouts: [2, 3]}, sgc]}
      - {name: demo, model: gin}
    """
    gcn, sage, gin = planned(text, dropout="0.3")
    assert [values(cell, "hidden") for cell in (gcn, sage, gin)] == [[16], [24], [8]]
    assert [values(cell, "lr") for cell in (gcn, gin)] == [[0.25], [0.5]]
    assert (values(sage, "graphsage.fanouts"), values(sage, "dropout")) == ([[2, 3]], [0.3])
    assert (len(gcn.plan.specs), len(sage.plan.specs)) == (4, 1)
    assert gin.plan.methods == ["graphsage", "labor"]
    assert any("sgc" in notice and "model=gin" in notice for notice in gin.plan.notices)


def test_a_swept_method_keeps_its_place_in_the_ranking():
    text = "datasets: demo\nmethods: graphsage, yoso\nsweep: {yoso: {measurements: [32, 64]}}"
    (cell,) = planned(text + "\npreset: paper")
    assert values(cell, "yoso.measurements", "yoso") == [128, 32, 64]
    assert [spec.columns["sweep"] for spec in cell.plan.specs[:3]] == ["", "", "yoso.measurements"]
    assert values(cell, "lr") == [0.7]


def test_a_sweep_gives_up_tuned_values_that_cannot_work():
    (cell,) = planned("datasets: demo\nmethods: yoso\nsweep: {yoso.measurements: [16, 64]}")
    plan = plan_cell(cell.request, {"yoso.rank": 8})
    assert {spec.params["rank"] for spec in plan.specs} == {8}
    plan = plan_cell(cell.request, {"yoso.rank": 32})
    assert plan.specs == cell.plan.specs and "untuned" in plan.notices[-1]


def test_a_folder_follows_what_is_compared_and_not_the_entry():
    entries = "demo, demo: {lr: 0.1, hidden: 128}, demo: {task: link}, demo: {features: device}"
    folders = [cell.store.out for cell in planned(f"methods: sgc\ndatasets: [{entries}]")]
    assert folders[0] == folders[1] and len(set(folders)) == 3
    assert re.fullmatch(r"results/study/demo/link-gcn-\w{8}", folders[2].as_posix())


def test_paths_are_relative_to_the_file(tmp_path):
    for folder in ("lab/graph", "lab/data/other", "graph"):
        Path(folder).mkdir(parents=True)
    study = read("datasets: [graph, other]\ndata_root: data\nout: out", "lab/study.yaml")
    assert [Path(cell.request.dataset) for cell in study] == [
        tmp_path / "lab/graph",
        tmp_path / "lab/data/other",
    ]
    assert study[0].request.options.out == Path("lab/out")


def test_the_manuals_examples_are_valid():
    assert len(read(documented("mixed.yaml"))) == 6
    paper = Path(__file__).parents[2] / "studies" / "paper.yaml"
    study = Study(paper, {"device": "cpu"}, {}, 0, download=False)
    assert sum("yoso-bench fetch" in line for line in study.describe()) == 5


# What the error must name. `...` stands for any words.
FAULTS = {
    "[demo]": "`key: value`",
    "dataset: demo": "'dataset' ... 'datasets'",
    "seeds: 2": "`datasets`",
    "datasets: []": "`datasets` names nothing",
    "datasets: [demo, pubmd]": "dataset 2 (pubmd): unknown dataset 'pubmd'",
    "datasets: [demo, [cora]]": "entry 2 of `datasets` ... a name",
    "datasets: [demo, {seeds: 2}]": "entry 2 of `datasets`",
    "datasets: [demo, demo: {setings: {}}]": "dataset 2 (demo): unknown key 'setings'",
    "datasets: [demo, demo: {depth: 0}]": "dataset 2 (demo): depth=0",
    "datasets: [demo, demo: {methods: yosso}]": "dataset 2 (demo): unknown method 'yosso'",
    "datasets: [demo, demo: {split: none-such}]": "dataset 2 (demo): unknown split",
    "datasets: [demo, demo: {preset: papr}]": "'paper'",
    "datasets: [demo, demo: {models: [gnc]}]": "dataset 2 (demo): model gnc: unknown model",
    "datasets: demo\nmodels: [gcn: {yoso.measurements: 99999}]": "model gcn: yoso",
    "datasets: demo\nmethods: yoso\nmodels: sage": "no method that can run",
    "datasets: demo\nmethods: [sgc, sgc]": "has 'sgc' twice",
    "datasets: demo\nhidden: 8\nsettings: {hidden: 9}": "hidden ... twice",
    "datasets: demo\nsettings: [hidden]": "`settings`",
    "datasets: demo\nmodel: [gcn, sage]": "`models`",
    "datasets: demo\nsweep: {lr: []}": "sweep of lr ... list",
    "datasets: demo\nseeds: [1, 2]": "seeds ... number",
    "datasets: demo\nseeds: 1001": "1,000",
    "datasets: [demo, demo, demo, demo, demo, demo]\nseeds: 1000": "50,000",
    "datasets: demo\ntune: 5": "such as {trials: 10}",
    "datasets: demo\ntune: {trails: 5}": "'tune.trials'",
    "datasets: demo\ntune: {trials: 5}\npreset: paper": "`tune: false` or `preset: false`",
    "datasets: demo\ntune: {trials: 5}\nsweep: {depth: [2, 3]}": "depth ... `tune: false`",
    "datasets: demo\nslurm: {partiton: a}": "'slurm.partition'",
    "datasets: [demo, cora]\noffline: true": "dataset 2 (cora): cora is not in",
}


@pytest.mark.parametrize(("text", "causes"), FAULTS.items())
def test_a_fault_is_named_before_anything_is_written(text, causes, capsys):
    Path("study.yaml").write_text(text)
    assert yoso_bench("study", "study.yaml") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: study.yaml")
    assert re.search(".*".join(map(re.escape, causes.split(" ... "))), line)
    assert list(Path().iterdir()) == [Path("study.yaml")]
