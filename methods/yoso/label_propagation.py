"""Our extension, and not the paper's: the training labels' residuals are spread over the graph.

Once a round, H moves by gain · P^hops r, where r is label − prediction on the round's training rows
and 0 elsewhere. `yoso-smooth` does so by a step on U, and its control `sgc-smooth` by adding to
SGC's outputs. This is label propagation, as in Correct and Smooth (Huang et al. 2021).

r is read from the gradient of the task's loss, so no held-out label can enter it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

import bench

from ..smoothed import Sgc
from .method import ROUND_EPOCHS, Yoso

_RIDGE = 1e-3  # as a share of the mean eigenvalue


class _Params(bench.Params):
    """The parameters of propagating labels.

    Attributes:
        gain: The factor on the propagated residuals.
        hops: The power of P that propagates them.
    """

    gain: NonNegativeFloat = 3.0
    hops: PositiveInt = 3


class _PropagatesLabels(bench.WholeGraphMethod):
    by_default = False  # they use the labels in a way that the samplers do not
    tasks = ("node",)
    takes_batches = takes_sparse = True
    models = ("gcn",)

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {**super().search_space(params, graph), "gain": [0, 1.5, 3, 6, 12]}

    def prepare(self, rng: np.random.Generator) -> None:
        super().prepare(rng)
        shape = self.graph.num_nodes, self.setup.output_width
        self.residuals, self.steps = torch.zeros(shape, device=self.setup.device), 0

    def keep_on_device(self) -> Mapping[str, Any]:
        block = bench.full_block(self.graph, np.arange(self.graph.num_nodes))
        block.symmetric = self.graph.symmetric
        return {"P": block, **super().keep_on_device()}

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        self.output, self.nodes = super().forward(batch), batch.outputs
        if self.output.rows.requires_grad:
            self.output.rows.retain_grad()
        return self.output

    def after_step(self) -> None:
        super().after_step()
        gradient, self.steps = self.output.rows.grad, self.steps + 1
        assert gradient is not None
        self.residuals[self.nodes] = gradient.float() * (-len(gradient) / self.output.task_weight)
        if self.params.gain and self.steps % (ROUND_EPOCHS * self.setup.whole_graph_steps) == 0:
            spread = self.residuals
            for _ in range(self.params.hops):
                spread = self.kept["P"] @ spread
            self.move_outputs(spread.mul_(self.params.gain))
            self.residuals.zero_()

    def move_outputs(self, change: Tensor) -> None:
        raise NotImplementedError

    def predict(self, nodes: np.ndarray) -> Tensor:
        """It has no `predict_unseen`, as what was spread stays with the nodes that were seen."""
        return super().predict(nodes)


class YosoSmooth(_PropagatesLabels, Yoso):
    name = "yoso-smooth"
    label = "YOSO-smooth (propagates labels)"
    role = "variant"
    order = 81
    samples_ahead = True

    class Params(_Params, Yoso.Params):
        pass

    def move_outputs(self, change: Tensor) -> None:
        """The least step on U that moves H = U c so: `change` (cᵀc + εI)⁻¹ cᵀ."""
        assert self.h_hat is not None
        c = self.graph.num_nodes**0.5 * self.h_hat.double()
        normal = c.T @ c
        normal.diagonal().add_(_RIDGE * normal.diagonal().mean() + torch.finfo().tiny)
        self.basis.shift(change, torch.linalg.solve_ex(normal, c.T).result.float())


class SgcSmooth(_PropagatesLabels, Sgc):
    name = "sgc-smooth"
    label = "SGC-smooth (propagates labels)"
    order = 92
    samples_ahead = True
    takes_batches = takes_sparse = True
    models = ("gcn",)

    class Params(_Params, Sgc.Params):
        pass

    def prepare(self, rng: np.random.Generator) -> None:
        super().prepare(rng)
        self.correction = torch.zeros_like(self.residuals)

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        return bench.Output(super().forward(batch).rows + self.correction[batch.outputs])

    def predict(self, nodes: np.ndarray) -> Tensor:
        ids = torch.tensor(nodes, device=self.setup.device)
        return super().predict(nodes) + self.correction[ids].cpu()

    def move_outputs(self, change: Tensor) -> None:
        self.correction += change
