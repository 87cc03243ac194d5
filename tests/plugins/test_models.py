"""A user's model, through the commands."""

import shutil
from pathlib import Path

import pytest
import torch

import bench
from bench.plugins.registry import discover
from bench.studies.check import check_plugin
from support.campaigns import read_rows
from support.plugins import needs

MODELS = Path(__file__).parents[1] / "support" / "models.py"


@pytest.mark.parametrize("name", ["with-pyg", "with-dgl", "jumping", "with-norm"])
@pytest.mark.slow
def test_it_passes_the_check(name):
    needs("dgl"), needs("torch_geometric")
    (entry,) = [e for e in discover([MODELS]).defined_in(MODELS) if e.cls.name == name]
    verdicts = {verdict.rule: verdict for verdict in check_plugin(entry.cls)}
    assert [verdict for verdict in verdicts.values() if verdict.status == "fail"] == []
    assert verdicts["evaluation"].status == verdicts["learning"].status == "ok"


@pytest.mark.parametrize(
    ("result", "rule", "words"),
    [
        ("h", "batches", "gave the shape"),
        ("torch.nn.functional.dropout(block @ h, 0.1)", "evaluation", "is it random"),
        (
            "block @ (h / block.indices.bincount(minlength=len(h)).clamp(1)[:, None])",
            "evaluation",
            "count degrees",
        ),
    ],
)
def test_a_wrong_model_fails_the_rule_that_it_breaks(result, rule, words):
    class Wrong(bench.GNN):
        name = "wrong"

        def forward_layer(self, index, h, block):
            return eval(
                result, {"h": h @ self.layers[index].weight, "block": block, "torch": torch}
            )

    [verdict] = check_plugin(Wrong, [rule])
    assert verdict.status == "fail" and words in verdict.text


@pytest.mark.parametrize(
    ("body", "words"),
    [("name = 'gat'", "taken by a built-in model"), ("aggregation = 'max'", "cannot be 'max'")],
)
def test_a_wrong_declaration_is_named(tmp_path, body, words):
    path = tmp_path / "mine.py"
    path.write_text(f"import bench\nclass Mine(bench.Model):\n    name = 'mine'\n    {body}\n")
    with pytest.raises(bench.BadInput, match=words):
        bench.run(settings={"model": "mine"}, plugins=[path], out=tmp_path)


@pytest.mark.slow
def test_every_sampler_trains_it_and_an_edit_repeats_its_runs_alone(tmp_path):
    plugin = Path(shutil.copy(MODELS, tmp_path))

    def run(model, **options):
        settings = {"model": model, "epochs": 4, "hidden": 32}
        settings["random-node.lr"] = 0.03  # an epoch of it has only two steps here
        usual = {"plugins": [plugin], "seeds": 1, "threads": 1, "out": tmp_path}
        return bench.run(settings=settings, **usual | options)

    runs, built_in = run("jumping"), run("sage", methods=["graphsage"])
    samplers = runs[runs["method"] != "mlp"]  # the control has a model of its own
    assert len(samplers) == 11 and samplers["test_score"].min() > 0.6
    plugin.write_text(plugin.read_text() + "EDITED = True\n")
    again = run("jumping", methods=["graphsage"])
    assert again["run_id"][0] not in set(runs["run_id"])
    kept = {row["run_id"] for row in read_rows(tmp_path / "runs.csv")}
    assert kept == {again["run_id"][0], built_in["run_id"][0]}


def test_layers_that_the_optimiser_cannot_see_are_refused():
    class Listed(bench.Model):
        name = "listed"

        def __init__(self, width_in, width_out, settings):
            super().__init__()
            self.layers = [torch.nn.Linear(width_in, width_out)]

    [verdict] = check_plugin(Listed)
    assert verdict.status == "fail" and "ModuleList" in verdict.text
