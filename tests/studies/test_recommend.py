"""The command on real runs, with seconds to spare, so that no outcome depends on a clock."""

import inspect
import json
import re
import shlex
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import bench
from bench.config.overrides import read_config
from bench.data.load import load_dataset
from bench.runs.execute import TIME_WAS_UP, Executor
from bench.runs.plan import plan_runs
from bench.runs.records import Records
from bench.runs.request import Request
from bench.studies import rounds
from bench.studies.advice import ValidationSet
from bench.studies.direction import choose_direction
from bench.studies.recommend import LOADER_ARGUMENTS, loader_line, why_no_loader
from bench.studies.search import Search
from bench.tasks.node import NodeTask
from support import layouts
from support.campaigns import Campaign, read_rows, yoso_bench


@pytest.fixture
def brief(monkeypatch):
    """One change of settings and one further seed, for models that have barely trained."""
    for name in ("MAX_SEEDS", "MIN_SEEDS", "_MAX_CHANGES"):
        monkeypatch.setattr(rounds, name, 1)
    monkeypatch.setattr(NodeTask, "is_at_chance", lambda task, score: False)


def printed(text, start):
    (line,) = (line.strip() for line in text.splitlines() if line.strip().startswith(start))
    return line


def test_both_lines_run_as_printed(tmp_path, brief, capsys, monkeypatch):
    folder = tmp_path / "Ann's graph"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    layouts.musae(folder, layouts.random_graph(0))
    (folder / "musae_git_edges.csv").rename(folder / "who follows.txt")
    campaign = Campaign(folder)
    campaign.out = Path("my results")
    campaign.settings |= {"read.edges": "who follows.txt", "read.ignore": "name", "model": "sage"}
    campaign.settings |= {"read.nodes": "musae_git_target.csv,musae_git_features.json"}
    assert yoso_bench(*campaign.words("recommend", "--dataset", folder, "--seconds", 1e6)) == 0
    text = capsys.readouterr().out
    assert text == (campaign.out / "recommendation.txt").read_text()
    assert read_config(campaign.out / "recommended.yaml")["methods"] == ["probe"]
    raced = read_rows(campaign.out / "race.csv")
    assert [(row["stage"], row["method"]) for row in raced] == [
        *[("screening", "probe"), ("screening", "mlp")],
        *[("settings", "probe"), ("seeds", "probe")],
    ]
    assert json.loads(raced[2]["changes"]) == {"precompute": "on"}

    monkeypatch.setattr("bench.cli.races._conclude", lambda *_: None)  # no figures
    assert yoso_bench(*shlex.split(printed(text, "yoso-bench"))[1:]) == 0
    runs = read_rows(next(tmp_path.glob("results/*/runs.csv")))
    assert [(run["method"], run["settings_source"]) for run in runs] == [("probe", "tuned")] * 3
    assert runs[1]["valid_score"] == raced[-1]["valid_score"]

    names = {"bench": bench}
    exec(printed(text, "loader = "), names)
    assert len(list(names["loader"])) == len(names["loader"]) > 0
    assert load_dataset(names["loader"].data).fingerprint == runs[0]["fingerprint"]


def test_a_winner_without_a_loader_says_so_and_names_the_best_with_one(tmp_path, brief, capsys):
    campaign = Campaign(tmp_path)
    campaign.settings |= {"probe.lr": 1e-9, "probe.precompute": "off", "max_steps": 5}
    assert yoso_bench(*campaign.words("recommend", "--methods", "probe,sgc", "--seconds", 1e6)) == 0
    text = capsys.readouterr().out
    assert re.search("sgc has no bench.Loader.*whole graph", text)
    assert "probe" in printed(text, "In a loop")
    assert printed(text, "loader = ").startswith("loader = bench.Loader('demo', 'probe', ")


def test_a_race_without_an_answer_leaves_a_finished_one_alone(tmp_path, brief, capsys):
    def files():
        return {path.name: path.read_text() for path in campaign.out.glob("*.*")}

    campaign = Campaign(tmp_path)
    campaign.settings |= {"probe.precompute": "off"}
    assert yoso_bench(*campaign.words("recommend", "--seconds", 1e6)) == 0
    finished = files()
    assert yoso_bench(*campaign.words("recommend", "--seconds", 0.01)) == 1
    assert "too short" in printed(capsys.readouterr().out, "No recommendation")
    assert files() == finished and len(finished) == 3
    assert yoso_bench(*campaign.words("recommend", "--seconds", 1e6)) == 0
    assert {path.read_text() for path in campaign.out.glob("backups/*")} == set(finished.values())
    assert not (campaign.out / "unfinished").exists()


def test_runs_are_blind_and_the_deadline_ends_one_that_hangs_in_preparation(tmp_path, monkeypatch):
    campaign = Campaign(tmp_path)
    request = Request.read(seeds=3, settings=campaign.settings, plugins=[campaign.plugin])
    (tmp_path / "hang2").touch()
    monkeypatch.setattr(Executor, "left", property(lambda _: 1 - (tmp_path / "hanging").exists()))
    executor = Executor.configure(request.options.updated(device="cpu", threads=1))
    search = Search(request, "probe", executor, Records(tmp_path / "runs", blind=True), 0)
    specs = search.add({}).specs
    finished = search.run(specs[0], 1e6)
    assert (finished.run["status"], finished.run["test_score"]) == ("ok", None)
    assert 0 < finished.compiling_s < finished.wall_s
    assert search.run(specs[1], 1e6, 0).run["status"] == "timeout"
    assert search.add({"fanout": 99}) is None
    hung = search.run(specs[2], 1e6)
    assert (hung.run["error"], hung.epochs) == (TIME_WAS_UP, [])
    assert search.run(specs[0], 1e-3) is None


def test_the_line_gives_a_loader_for_just_the_methods_that_are_said_to_have_one():
    request = Request.read()
    for spec in plan_runs(request).specs:
        line = loader_line("demo", spec, {})
        if why_no_loader(request.registry.methods[spec.method].cls):
            with pytest.raises(bench.BadInput):
                eval(line)
        else:
            assert eval(line)._method.params.model_dump(mode="json") == spec.params
    # A method that has a parameter of one of these names gets it.
    passed_on = (
        "edges negatives hide_targets drop_last direction workers num_workers use_ddp params"
    )
    arguments = set(inspect.signature(bench.Loader).parameters)
    assert {*LOADER_ARGUMENTS, *passed_on.split()} == arguments


def trained_score(loader):
    torch.manual_seed(0)
    everything = bench.Loader(loader.data, nodes=None, format="pyg", shuffle=False, batch_size=600)
    (whole,) = everything
    model = bench.GNN(whole.x.shape[1], 3, loader.settings)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for batch in (batch for _ in range(10) for batch in loader):
        optimiser.zero_grad()
        rows = model(batch.features, batch.blocks)
        torch.nn.functional.cross_entropy(rows, whole.y[batch.outputs]).backward()
        optimiser.step()
    nodes = whole.val_mask.nonzero().ravel()
    rows = bench.exact_outputs(model.eval(), loader.graph, nodes.numpy())
    return float((torch.as_tensor(rows).argmax(1) == whole.y[nodes]).float().mean())


def test_the_line_reaches_the_races_score_on_features_that_need_scaling(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    ends = rng.integers(200, size=(2000, 2)) * 3 + rng.integers(3, size=(2000, 1))
    pd.DataFrame(ends, columns=["source", "target"]).to_csv(tmp_path / "edges.csv", index=False)
    nodes = pd.DataFrame(np.eye(3)[labels] + rng.normal(0, 0.5, (600, 3)), columns=list("abc"))
    nodes = nodes.assign(id=range(600), label=labels, income=rng.integers(10**4, 10**5, 600))
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    settings = {"epochs": 10, "batch_size": 64, "lr": 0.01, "hidden": 16}
    (spec,) = plan_runs(Request.read(tmp_path, "graphsage", seeds=1, settings=settings)).specs
    out = tmp_path / "results"
    runs = bench.run(tmp_path, methods=["graphsage"], seeds=1, settings=settings, out=out)
    (raced,) = runs.valid_score
    line = loader_line(tmp_path, spec, {})
    assert raced > 0.9 and trained_score(eval(line)) == pytest.approx(raced, abs=0.05)
    assert trained_score(eval(re.sub(r"scaling='\w+'", "scaling='none'", line))) < 0.6


@pytest.mark.parametrize("targets", ["kept", "hidden"])
def test_the_line_of_a_link_race_gives_its_training_links_alone(targets):
    settings = {"task": "link", "link_targets": targets}
    (spec,) = plan_runs(Request.read("demo", "graphsage", seeds=1, settings=settings)).specs
    loader = eval(loader_line("demo", spec, {}))
    held_out = {frozenset(pair) for pair in bench.Loader("demo", edges="test").dataset.tolist()}
    assert held_out and not held_out & set(map(frozenset, loader.dataset.tolist()))
    assert not held_out & set(map(frozenset, loader.graph.edges().tolist()))
    assert len(next(iter(loader)).extras["edge_label"]) == 2 * spec.settings.batch_size


@pytest.mark.parametrize("matters", [True, False])
def test_an_edge_lists_direction_is_kept_if_it_helps(tmp_path, matters):
    """A node's class is whether it sends or receives; or else it shows in its features."""
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    edges = 2 * rng.integers(300, size=(3000, 2)) + [0, 1]
    features = np.ones((600, 2)) if matters else np.eye(2)[labels]
    graph = {"edges": edges, "labels": labels, "features": features}
    settings = {"epochs": 3, "scaling": "none", "hidden": 16}
    request = Request.read(graph, "graphsage", settings=settings, threads=1, device="cpu")
    valid = ValidationSet("accuracy", 120, "nodes", lambda score: False)
    executor = replace(Executor.configure(request.options), deadline=time.monotonic() + 1e6)
    chosen, _ = choose_direction(request, executor, Records(tmp_path, blind=True), valid)
    assert chosen.fixed.get("direction") == ("both" if matters else None)
