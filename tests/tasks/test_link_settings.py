"""Hidden targets, the decoder and learned embeddings."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import bench
from bench.data.cache import open_dataset
from bench.data.holdout import hold_out_edges
from bench.data.load import load_dataset
from bench.data.scaling import with_embeddings
from bench.graph.batch import map_arrays
from bench.methods.graphsage import GraphSage
from bench.plugins.registry import discover
from bench.tasks.link_metrics import link_score
from bench.training.gpu_meter import GpuMeter
from support.graphs import communities, dense_adjacency, trainer_for

METHODS = {
    name: found.cls
    for name, found in discover().methods.items()
    if found.cls.by_default and "link" in found.cls.tasks
}


@pytest.mark.parametrize("name", METHODS)
def test_a_hidden_target_carries_no_message_until_prediction(name):
    settings = {"link_targets": "hidden", "link_decoder": "mlp", "epochs": 1, "max_steps": 3}
    trainer = trainer_for(METHODS[name], communities(), task="link", **settings)
    messages, known = map(dense_adjacency, (trainer.method.graph, trainer.task.whole_graph))
    assert np.all(messages <= known) and messages.sum() / known.sum() == pytest.approx(0.7, 0.01)
    steps = 0
    for batch, targets in trainer.loader.sample(1):
        source, target, other = batch.outputs[targets.ends]
        assert known[source, target].all() and not messages[source, target].any()
        assert not known[source, other][targets.shares[1] > 0].any()
        steps += 1
    assert steps and trainer.fit(GpuMeter(None), lambda row: None)["valid_score"] > 0


def test_an_epoch_takes_each_hidden_target_once():
    trainer = trainer_for(GraphSage, communities(), task="link", link_targets="hidden")
    seen = np.zeros((240, 240))
    for batch, targets in trainer.loader.sample(1):
        np.add.at(seen, tuple(batch.outputs[targets.ends[:2]]), 1)
    hidden = dense_adjacency(trainer.task.whole_graph) - dense_adjacency(trainer.task.graph)
    np.testing.assert_array_equal(seen + seen.T, hidden)


def test_one_hot_columns_are_an_embedding_table():
    dataset = communities()
    embedded = replace(dataset, features=with_embeddings(dataset.features, 240))
    method = trainer_for(GraphSage, embedded, depth=1).method
    layer, width = method.model.layers[0], dataset.features.shape[1]
    weight = layer.weight.detach().numpy()
    expected = bench.propagate(method.graph, dataset.features @ weight[:width] + weight[width:])
    np.testing.assert_allclose(method.predict(np.arange(240)), expected, atol=1e-5)


def test_a_saved_decoder_and_embeddings_give_the_runs_score(tmp_path):
    settings = {"task": "link", "link_decoder": "mlp", "embeddings": True, "hidden": 8, "epochs": 2}
    options = {"seeds": 1, "threads": 1, "device": "cpu", "out": tmp_path, "save": True}
    row = bench.run(methods=["cluster-gcn"], settings=settings, **options).iloc[0]
    saved = bench.SavedRun(tmp_path / "saved" / row.run_id)
    split = hold_out_edges(open_dataset(load_dataset("demo").folder)).edge_split
    rows = saved.predictions.filter(like="embedding_").to_numpy()
    score = link_score(
        "hits@100", rows.copy(), split.test, split.test_negatives, decoder=saved.decoder
    )
    assert score == pytest.approx(row.test_score)
    assert saved.weights["_registered.0.weight"].shape == (64 + 4000, 8)
    assert saved.predict("demo").shape == (4000, 8)


def test_the_decoder_is_trained_and_symmetric():
    trainer = trainer_for(GraphSage, communities(), task="link", link_decoder="mlp")
    decoder = trainer.task.decoder
    before = decoder.hidden.weight.detach().clone()
    trainer.train_epoch()
    assert not torch.equal(before, decoder.hidden.weight)
    first, second = torch.randn(2, 5, 16)
    torch.testing.assert_close(decoder(first, second), decoder(second, first))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"embeddings": True, "protocol": "inductive"}, "unseen node"),
        ({"task": "link", "link_decoder": "mlp", "link_loss": "cosine"}, "needs link_loss=bce"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings, cause, tmp_path):
    with pytest.raises(bench.BadInput, match=cause):
        bench.run(settings=settings, out=tmp_path)


@pytest.mark.parametrize("negatives", ["corrupted", "uniform"])
def test_a_negative_starts_at_an_end_of_its_edge_or_at_any_node(negatives):
    task = trainer_for(GraphSage, communities(), task="link", link_negatives=negatives).task
    nodes, targets = task.seeds(np.tile(np.arange(task.num_examples), 20), np.random.default_rng(0))
    ends, degree = nodes[targets.ends], task.graph.degree
    sources = ends[3 if negatives == "uniform" else 0]
    is_edge = dense_adjacency(task.graph)[sources, ends[2]] > 0
    assert not (is_edge | (sources == ends[2]))[targets.shares[1] > 0].any()
    expected = degree.mean() if negatives == "uniform" else (degree**2).sum() / degree.sum()
    assert degree[sources].mean() == pytest.approx(expected, rel=0.1)

    rows = torch.randn(len(nodes), 4, generator=torch.manual_seed(0))
    places = torch.tensor(targets.ends)
    positive = (rows[places[0]] * rows[places[1]]).sum(1)
    negative = (rows[places[3 if negatives == "uniform" else 0]] * rows[places[2]]).sum(1)
    loss = -positive.sigmoid().log().mean() - (-negative).sigmoid().log().mean()
    tensors = map_arrays(targets, torch.tensor)
    assert float(task.loss(rows, tensors)) == pytest.approx(float(loss), rel=1e-3)
