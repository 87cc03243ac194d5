"""YOSO's forward pass on M measurements, and the reconstruction of every node from them.

    B = √N ΦU      G = √N ΦPU      R = (BᵀB/M + diag(λw + 1e-4))⁻¹ Bᵀ/M      once an epoch
    T¹ = ReLU(G R (ΦX W¹ + b¹))    Z = G R (dropout(T¹) W² + b²)             `compressed`
    Z = Φ · GCN(P, X)                                                        `exact`
    Ĥ = R Z        H = √N U Ĥ

It has no batch size: every step uses all training labels. U and w move on an epoch's last step.

In an inductive run U starts as P²X A and nothing fills it, so that the map A carries over to nodes
that training never saw. So it does while a link task hides its targets, and for the same reason.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import issparse, vstack
from torch import Tensor

import bench

from .basis import apply_map, feature_basis, initial_basis
from .measurement import as_block, draw_phi, times_p
from .products import times
from .recovery import reconstruction_loss, recovery_operator, reweight
from .stiefel import OrthonormalBasis

_HEATMAP_SIDE = 10


class Operators(NamedTuple):
    """G R stays factored, which is cheaper whenever k ≤ M/2."""

    b: Tensor
    g: Tensor
    r: Tensor
    r_inputs: Tensor  # R ΦX


class Yoso(bench.WholeGraphMethod):
    name = "yoso"
    label = "YOSO"
    role = "proposed"
    order = 80
    models = ("gcn",)
    depths = (2,)
    precompute = ("off",)
    takes_sparse = True

    class Params(bench.Params):
        measurements: int | None = Field(default=None, ge=2)  # M
        rank: PositiveInt | None = None  # k
        forward: Literal["compressed", "exact"] = "compressed"
        alpha: NonNegativeFloat = 1e-3
        beta: PositiveFloat = 1.0
        sparsity: NonNegativeFloat = 1e-3  # λ
        basis_lr: NonNegativeFloat = 1e-3  # η_U
        damping: float = Field(default=1.0, gt=0, le=1)  # η_Ĥ

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        linked = int(np.count_nonzero(graph.degree))
        if linked == 0:
            raise bench.BadInput("yoso measures along edges, and the graph has none")
        m = params.measurements or min(1024, linked)
        if m > linked:
            raise bench.BadInput(
                f"yoso.measurements={m} is out of range; the most is {linked}, "
                "the number of nodes that have an edge"
            )
        if (params.rank or 0) > m // 2:
            raise bench.BadInput(
                f"yoso.rank={params.rank} is out of range; the most is {m // 2}, "
                "half of yoso.measurements"
            )
        return params.with_defaults(measurements=m, rank=min(m // 2, 256))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {
            "measurements": bench.sizes_around(params.measurements)[1:-1],
            "rank": bench.sizes_around(params.rank)[:-1],
            "basis_lr": [1e-4, 1e-3, 1e-2],
        }

    def prepare(self, rng: np.random.Generator) -> None:
        graph = self.graph
        self.phi = phi = draw_phi(graph, self.params.measurements, rng)
        phi_p = times_p(graph, phi)
        px = bench.propagate(graph, graph.compact_features)
        self.resident: dict[str, Any]
        if self.params.forward == "exact":
            field = np.unique(phi_p.indices).astype(np.int64)
            sensors = phi
            self.resident = {
                "inputs": px[field],
                "phi_p": as_block(phi_p[:, field], field),
                "phi_sums": phi.sum(axis=1)[:, None],
            }
        else:
            sensors = vstack([phi, phi_p], format="csr")
            sensed = phi @ graph.compact_features
            self.resident = {"inputs": sensed.toarray() if issparse(sensed) else sensed}
        smoothed = bench.propagate(graph, px)
        del px
        settings = self.setup.settings
        hides_edges = settings.task == "link" and settings.link_targets == "hidden"
        if settings.protocol == "inductive" or hides_edges:
            self.start, self.feature_map = feature_basis(smoothed, self.params.rank, rng)
            if self.start.shape[1] == 0:
                raise ValueError("the training nodes' features are all zero, so they give no basis")
            self.resident["start"] = self.start.numpy().copy()
            self.unseen: np.ndarray | None = None
        else:
            self.resident["start"] = initial_basis(graph, smoothed, self.params.rank, rng)
        self.resident["sensors"] = as_block(sensors, np.arange(graph.num_nodes))
        self.basis: Any = None
        self.h_hat: Tensor | None = None

    def keep_on_device(self) -> Mapping[str, Any]:
        resident, self.resident = self.resident, {}
        return resident

    def start_epoch(self, rng: np.random.Generator) -> None:
        self.steps_left = self.setup.whole_graph_steps

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        params = self.params
        if self.steps_left == self.setup.whole_graph_steps:
            self.sensed = self._sensed().requires_grad_(params.basis_lr > 0)
            self.attached = self._operators(self.sensed)
            self.detached = Operators(*(part.detach() for part in self.attached))
        self.steps_left -= 1
        operators = self.detached if self.steps_left else self.attached
        z, h_hat = self._recover(operators)
        if not batch.repeated:
            self.basis.select(batch.outputs)
        self.rows = self.basis.times(self.graph.num_nodes**0.5 * h_hat)
        if not self.steps_left:
            self.rows.retain_grad()
        self.h_hat = h_hat.detach()
        penalty = params.alpha * reconstruction_loss(z, operators.b, h_hat, params.sparsity)
        return bench.Output(self.rows, penalty, params.beta)

    def after_step(self) -> None:
        if self.steps_left or self.h_hat is None:
            return
        self.row_weights = reweight(self.h_hat)
        if self.params.basis_lr:
            coefficients = self.graph.num_nodes**0.5 * self.h_hat
            self.basis.step(self.params.basis_lr, self.rows.grad, coefficients, self.sensed.grad)

    def predict(self, nodes: np.ndarray) -> Tensor:
        _, h_hat = self._recover(self._operators(self._sensed()))
        ids = torch.tensor(nodes, device=self.setup.device)
        return self.basis.rows_on_host(ids, self.graph.num_nodes**0.5 * h_hat)

    def predict_unseen(self, graph: bench.Graph, nodes: np.ndarray) -> Tensor:
        """H's projection on the first U, which is linear in P²X. The rest fits seen nodes alone."""
        if self.unseen is None:
            self.unseen = bench.propagate(graph, bench.propagate(graph, graph.compact_features))
        coefficients = self.start.T @ self.predict(np.arange(self.graph.num_nodes))
        weights = self.feature_map @ coefficients.double()
        return apply_map(torch.from_numpy(self.unseen[nodes]), weights)

    def details(self) -> Mapping[str, Any]:
        """How far the reconstruction is from the full-graph output of the same weights."""
        everyone = np.arange(self.graph.num_nodes)
        full = bench.exact_outputs(self.model, self.graph, everyone)
        difference = self.predict(everyone).sub_(full).abs_()
        rng = np.random.default_rng(0)  # the same cells for every M
        columns = rng.permutation(full.shape[1])[:_HEATMAP_SIDE]
        nodes = rng.permutation(self.setup.train_nodes)[: _HEATMAP_SIDE**2]
        cells = np.resize(difference.numpy()[np.ix_(nodes, columns)], (_HEATMAP_SIDE,) * 2)
        phi_u = self._sensed()[: self.params.measurements].cpu().double()
        return {
            "relative_error": float(difference.norm() / full.norm()),
            "condition_number": float(torch.linalg.cond(phi_u)),
            "difference": cells.astype(float).round(4).tolist(),
        }

    def _sensed(self) -> Tensor:
        """ΦU, and under it ΦPU if the forward pass needs it."""
        if self.basis is None:
            self.basis = OrthonormalBasis(self.kept["start"], self.kept["sensors"])
            self.row_weights = self.kept["start"].new_ones(self.kept["start"].shape[1])
        return self.basis.sensed()

    def _operators(self, sensed: Tensor) -> Operators:
        b, g = (self.graph.num_nodes**0.5 * sensed).tensor_split([self.params.measurements])
        r = recovery_operator(b, self.params.sparsity * self.row_weights)
        return Operators(b, g, r, r @ self.kept["inputs"] if len(g) else g)

    def _recover(self, operators: Operators) -> tuple[Tensor, Tensor]:
        """Z and Ĥ."""
        (first, second), (_, g, r, r_inputs), kept = self.model.layers, operators, self.kept
        if self.params.forward == "exact":
            hidden = self.model.activate(first(kept["inputs"], None))
            z = kept["phi_p"] @ (hidden @ second.weight) + kept["phi_sums"] * second.bias
        else:
            hidden = g @ torch.addr(r_inputs @ first.weight, r.sum(dim=1), first.bias)
            z = times(g, times(r, second(self.model.activate(hidden), None)))
        h_hat = times(r, z)
        if self.h_hat is not None and self.params.damping < 1:
            h_hat = self.h_hat.lerp(h_hat, self.params.damping)
        return z, h_hat
