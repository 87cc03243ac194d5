"""Checks that a method's evaluation computes the same model that its forward pass trains."""

from contextlib import suppress

import numpy as np

from bench.contract.method import Method, WholeGraphMethod
from bench.contract.validate import expect
from bench.errors import describe
from bench.graph.batch import Batch, Block
from bench.kernels.neighbours import full_block
from bench.models.exact_blocks import agree
from bench.models.inference import evaluating
from bench.training.trainer import Trainer

_SPOT_CHECK_NODES = 16


class NotComparable(Exception):
    """The method has no forward pass without sampling to compare with."""


def check_agreement(trainer: Trainer, nodes: np.ndarray) -> None:
    """Raise ContractError unless `predict` gives what `forward` does on whole neighbourhoods."""
    method = trainer.method
    if method._capabilities.own_evaluation_batch:
        _check_fixed_batches(method, nodes)
        return
    is_own = method._capabilities.own_forward
    try:
        trained, again = (_exact_forward(trainer, nodes) for _ in range(2))
    except Exception as error:
        if is_own:
            cause = f"its forward pass needs its own batches ({describe(error)[:80]})"
            raise NotComparable(cause) from None
        raise
    if is_own and not agree(trained, again):
        raise NotComparable("its forward pass is random, or has a state")
    expect(
        agree(trained, again), "the model is random in evaluation; does it heed `self.training`?"
    )
    with evaluating(method.model):
        scored = method.predict(nodes).numpy()
    # A forward pass may end in a log-softmax or a temperature, which change no prediction.
    expect(
        agree(scored, trained) or (is_own and agree(_standardised(scored), _standardised(trained))),
        "`predict` differs from the forward pass on whole neighbourhoods, so the model that is "
        "scored is not the one that was trained; put all the arithmetic in the model, or in both",
    )


def check_own_forward(trainer: Trainer) -> None:
    """Run `check_agreement` on a few nodes, if the method overrides `forward` and not `predict`."""
    supports, nodes = trainer.method._capabilities, trainer.task.train_nodes
    if supports.own_forward and not supports.own_predict:
        with suppress(NotComparable):
            check_agreement(trainer, nodes[:: max(1, len(nodes) // _SPOT_CHECK_NODES)])


def _check_fixed_batches(method: Method, nodes: np.ndarray) -> None:
    """Check that `evaluation_batch` gives a node the same prediction in any company and call."""
    expect(
        agree(method.predict(nodes[::-2].copy()).numpy(), method.predict(nodes).numpy()[::-2]),
        "a node's prediction changes with the call or with the other nodes; `evaluation_batch` "
        "should give a node the same neighbours every time",
    )


def _exact_forward(trainer: Trainer, nodes: np.ndarray) -> np.ndarray:
    method, rng = trainer.method, trainer.rng(0)
    method.start_epoch(rng)
    if isinstance(method, WholeGraphMethod):
        batch = method.sample(nodes, rng)
    else:
        blocks: list[Block] = []
        for _ in range(method._num_blocks()):
            blocks.insert(0, full_block(method.graph, blocks[0].sources if blocks else nodes))
            blocks[0].learned = True  # the model may replace the weights
        batch = Batch(nodes, blocks)
    with evaluating(method.model):
        return method.forward(trainer.loader.load(batch)).rows.cpu().numpy().copy()


def _standardised(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
