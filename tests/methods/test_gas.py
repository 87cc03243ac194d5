import numpy as np
import pytest
import torch

import bench
from bench.methods.gas import Gas
from support.graphs import communities, dense_block, dense_p, forward, trainer_for
from support.models import Jumping, WithPyg
from support.plugins import needs

SIZES = {"parts": 6, "parts_per_batch": 2}


def sweep(trainer, seed):
    """An epoch without a step. Gives the output of every node."""
    outputs = torch.full((240, trainer.task.output_width), torch.nan)
    for batch in trainer.method.subgraphs(np.random.default_rng(seed)):
        output = forward(trainer, batch)
        outputs[batch.outputs.copy()] = output.rows.detach()
        for rows, values in output.write_back:
            trainer.device.write_back(rows, values)
    return outputs


def test_an_epoch_holds_each_node_once_with_its_whole_row_of_p():
    method, seen = trainer_for(Gas, communities(), SIZES).method, []
    for batch in method.subgraphs(np.random.default_rng(0)):
        seen.append(batch.outputs)
        for block in batch.blocks:
            np.testing.assert_allclose(
                dense_block(block, 240), dense_p(method.graph)[batch.outputs], 1e-6
            )
    assert len(seen) == 3 and sorted(np.concatenate(seen)) == list(range(240))


@pytest.mark.parametrize(
    "settings",
    [
        {"depth": 1},
        {"precompute": "off"},
        {"depth": 4, "model": "sage", "precompute": "on"},
        {"depth": 3, "model": "gin", "precompute": "off"},
        {"depth": 3, "model": "gat", "norm": "layer", "residual": True},
        {"depth": 2, "task": "link"},
        {"depth": 3, "model": "with-pyg", "plugin": WithPyg},
    ],
    ids=lambda settings: " ".join(str(v) for k, v in settings.items() if k != "plugin"),
)
def test_each_sweep_makes_one_more_layer_exact(settings):
    if "plugin" in settings:
        needs("torch_geometric")
    trainer = trainer_for(Gas, communities(), SIZES, dropout=0, **settings)
    exact = trainer.method.predict(np.arange(240))
    outputs = [sweep(trainer, seed) for seed in range(trainer.task.settings.depth)]
    torch.testing.assert_close(outputs[-1], exact, rtol=1e-4, atol=1e-4)
    assert len(outputs) == 1 or not torch.allclose(outputs[0], exact, atol=1e-3)


def test_outside_neighbours_give_their_history_and_take_no_gradient():
    trainer = trainer_for(Gas, communities(), SIZES, dropout=0)
    method, nodes = trainer.method, np.arange(0, 240, 3)
    sweep(trainer, 0)
    (history,) = method.histories.values()
    history[:] = np.random.default_rng(1).standard_normal(history.shape)
    (first, second), p = method.model.layers, torch.tensor(dense_p(method.graph)).float()
    hidden = torch.tensor(history)
    hidden[nodes] = (p @ torch.tensor(method.graph.features) @ first.weight).relu()[nodes]
    results = [
        (rows, torch.autograd.grad(rows.square().sum(), [first.weight, second.weight]))
        for rows in (
            forward(trainer, method.subgraph_on(nodes)).rows,
            p[nodes] @ hidden @ second.weight,
        )
    ]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_evaluation_leaves_the_histories_as_they_were():
    trainer = trainer_for(Gas, communities(), SIZES)
    trainer.train_epoch()
    before = {name: table.copy() for name, table in trainer.method.histories.items()}
    trainer.method.predict(np.arange(240))
    np.testing.assert_equal(trainer.method.histories, before)
    assert before["history1"].any(axis=1).all()


def test_a_model_that_is_more_than_its_layers_is_refused():
    with pytest.raises(bench.BadInput, match="model=jumping has a `forward` of its own"):
        trainer_for(Gas, communities(), model="jumping", plugin=Jumping)


def test_with_px_it_gathers_its_own_nodes_rows_alone():
    trainer = trainer_for(Gas, communities(), precompute="on")
    batch, _ = next(trainer.loader.sample(1))
    assert (
        len(trainer.loader.load(batch).features)
        == len(batch.outputs)
        < len(batch.blocks[0].sources)
    )
