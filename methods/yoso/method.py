"""YOSO's forward pass on M measurements, and the reconstruction of every node from them.

    B = √N ΦU      G = √N ΦPU      R = (BᵀB/M + diag(λw + 1e-4))⁻¹ Bᵀ/M      once a round
    T¹ = ReLU(G R (ΦX W¹ + b¹))    Z = G R (T¹ W² + b²)                      `compressed`
    Z = Φ · GCN(P, X)                                                        `exact`
    T¹ = ReLU(A ΦX W¹ + b¹)        Z = A T¹ W² + b²,  A = ΦPΦᵀ               `projected`
    Ĥ = R Z        H = √N U Ĥ

A step takes a batch of the labels. U and w move once a round, which is three epochs.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.sparse import csr_array, issparse
from torch import Tensor

import bench

from .basis import FeatureMap
from .measurement import Sensors, draw_blind_phi, draw_phi, measured_graph, phi_block
from .products import times
from .recovery import reconstruction_loss, recovery_operator, reweight
from .stiefel import OrthonormalBasis
from .tables import Table, chosen_times, chunk_rows

ROUND_EPOCHS = 3  # moving U costs as much as an epoch
_LARGE_GRAPH = 50_000  # nodes
_HEATMAP_SIDE = 10
_COMPARED_NODES = 4096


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
    takes_batches = takes_disk = True
    samples_ahead = True

    class Params(bench.Params):
        """The method's parameters.

        Attributes:
            measurements: M. By default 4k, from 512 to the number of nodes that have an edge.
            rank: k, the most columns of U. By default 256 for the labels of 50,000 nodes or more,
                else 128, and at most M/2.
            powers: The powers of P that U starts from.
            forward: How the layers run on the measurements.
            phi: `uniform` and `random` are controls that know nothing of the graph. One has two
                uniform nodes in a row, and the other every node in one uniform row.
            drops_measurements: Whether the shared `dropout` acts on T¹. The paper has none, and it
                slows training.
            alpha, beta, sparsity: α, β and λ of the loss.
            basis_lr: The rate of U's steps.
            damping: η in Ĥ ← (1 - η) Ĥ + η R Z.
        """

        measurements: int | None = Field(default=None, ge=2)
        rank: PositiveInt | None = None
        powers: tuple[NonNegativeInt, ...] = Field(default=(2, 4), min_length=1)
        forward: Literal["compressed", "exact", "projected"] = "compressed"
        phi: Literal["designed", "uniform", "random"] = "designed"
        drops_measurements: bool = False
        alpha: NonNegativeFloat = 1e-3
        beta: PositiveFloat = 1.0
        sparsity: NonNegativeFloat = 1e-3
        basis_lr: NonNegativeFloat = 1e-3
        damping: float = Field(default=1.0, gt=0, le=1)

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        linked = int(np.count_nonzero(graph.degree))
        if linked == 0:
            raise bench.BadInput("yoso measures along edges, and the graph has none")
        # A smaller graph has too few labels for more columns, and a link's rows are no wider.
        rank = 256 if graph.num_nodes >= _LARGE_GRAPH and settings.task == "node" else 128
        rank = min(rank, 1 + len(set(params.powers)) * graph.compact_features.shape[1])
        # ΦU is well conditioned from about four measurements a column.
        m = params.measurements or min(max(512, 4 * (params.rank or rank)), linked)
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
        return params.with_defaults(measurements=m, rank=min(m // 2, rank))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {
            "measurements": bench.sizes_around(params.measurements)[1:-1],
            "rank": bench.sizes_around(params.rank)[:-1],
            "powers": [(2, 4), (2,), (1, 3)],
            "basis_lr": [1e-4, 1e-3, 1e-2],
        }

    def prepare(self, rng: np.random.Generator) -> None:
        graph, params = self.graph, self.params
        if (kind := getattr(params, "phi", "designed")) == "designed":  # a subclass may lack it
            self.phi = draw_phi(graph, params.measurements, rng)
        else:
            self.phi = draw_blind_phi(graph.num_nodes, params.measurements, kind == "random", rng)
        phi = phi_block(self.phi)
        if params.forward == "projected":
            p = measured_graph(graph, phi)
        else:
            p = bench.full_block(graph, phi.sources)
        inputs: Any
        if params.forward == "exact":
            inputs = bench.propagate(graph, graph.compact_features, p.sources)
        else:
            touched = csr_array((phi.weights, phi.indices, phi.indptr))
            inputs = touched @ graph.compact_features[phi.sources]
        inputs = inputs.toarray() if issparse(inputs) else inputs
        field = p.sources if params.forward == "compressed" else phi.sources
        self.resident = {"phi": phi, "p": p, "field": field, "inputs": inputs}
        self.feature_map = FeatureMap(self.setup, sorted(set(params.powers)))
        self.start = self.feature_map.fit(graph, params.rank, rng)
        self.unseen: Table = None
        self.basis: Any = None
        self.round_steps = ROUND_EPOCHS * self.setup.whole_graph_steps
        self.steps_left = 0  # in the round
        self.h_hat: Tensor | None = None

    def keep_on_device(self) -> Mapping[str, Any]:
        resident, self.resident = self.resident, {}
        return resident

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        params = self.params
        if not self.steps_left:
            self.steps_left = self.round_steps
            with torch.autocast(self.setup.device.type, enabled=False):  # ΦU is inverted
                self.sensed = self._sensed().requires_grad_(params.basis_lr > 0)
                self.attached = self._operators(self.sensed)
            self.detached = Operators(*(part.detach() for part in self.attached))
        self.steps_left -= 1
        operators = self.detached if self.steps_left else self.attached
        z, h_hat = self._recover(operators)
        if not batch.repeated:
            self.basis.select(batch.outputs)
        self.rows = self.basis.times(self.graph.num_nodes**0.5 * h_hat).to(h_hat.dtype)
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
            # U's entries shrink as 1/√N and its gradient grows as √N, so the rate takes a 1/N.
            rate = self.params.basis_lr * self.params.measurements / self.graph.num_nodes
            self.basis.step(rate, self.rows.grad, coefficients, self.sensed.grad)

    def predict(self, nodes: np.ndarray) -> Tensor:
        _, h_hat = self._recover(self._operators(self._sensed()))
        ids = torch.tensor(nodes, device=self.setup.device)
        return self.basis.rows_on_host(ids, self.graph.num_nodes**0.5 * h_hat)

    def predict_unseen(self, graph: bench.Graph, nodes: np.ndarray) -> Tensor:
        """H's projection on the first U, which carries over. The rest fits seen nodes alone."""
        if self.unseen is None:
            self.start, self.unseen = self.feature_map(self.graph), self.feature_map(graph)
        device, step = self.setup.device, 32 * chunk_rows(self.start)
        seen = self.predict(np.arange(self.graph.num_nodes)).to(device)
        parts = torch.arange(len(seen), device=device).split(step)
        right = sum(self.start.index_select(0, ids).T @ seen[ids] for ids in parts)
        ids = torch.tensor(nodes, device=device)
        return chosen_times(self.unseen, ids, lambda rows: rows @ right)

    def details(self) -> Mapping[str, Any]:
        """How far the reconstruction is from the full-graph output of the same weights."""
        rng = np.random.default_rng(0)  # the same nodes and cells for every M
        count = self.graph.num_nodes
        nodes = rng.choice(count, min(count, _COMPARED_NODES), replace=False)
        full = bench.exact_outputs(self.model, self.graph, nodes)
        difference = self.predict(nodes).sub_(full).abs_()
        columns = rng.permutation(full.shape[1])[:_HEATMAP_SIDE]
        cells = np.resize(difference.numpy()[: _HEATMAP_SIDE**2, columns], (_HEATMAP_SIDE,) * 2)
        phi_u = self._sensed()[: self.params.measurements].cpu().double()
        return {
            "rank": phi_u.shape[1],
            "relative_error": float(difference.norm() / full.norm()),
            "condition_number": float(torch.linalg.cond(phi_u)),
            "difference": cells.astype(float).round(4).tolist(),
        }

    def _sensed(self) -> Tensor:
        """ΦU, and under it ΦPU if the forward pass needs it."""
        if self.basis is None:
            p = self.kept["p"] if self.params.forward == "compressed" else None
            self.basis = OrthonormalBasis(
                self.start, Sensors(self.kept["field"], self.kept["phi"], p)
            )
            self.row_weights = torch.ones(self.start.shape[1], device=self.setup.device)
        return self.basis.sensed()

    def _operators(self, sensed: Tensor) -> Operators:
        b, g = (self.graph.num_nodes**0.5 * sensed).tensor_split([self.params.measurements])
        r = recovery_operator(b, self.params.sparsity * self.row_weights)
        return Operators(b, g, r, r @ self.kept["inputs"] if len(g) else g)

    def _activate(self, measured: Tensor) -> Tensor:
        """A row mixes nodes, and dropping its entries only adds noise to Ĥ. The paper has none."""
        drops = getattr(self.params, "drops_measurements", False)
        return self.model.activate(measured) if drops else measured.relu()

    def _recover(self, operators: Operators) -> tuple[Tensor, Tensor]:
        """Z and Ĥ."""
        (first, second), (_, g, r, r_inputs), kept = self.model.layers, operators, self.kept
        if self.params.forward == "exact":
            hidden = self.model.activate(first(kept["inputs"], None))
            z = kept["phi"] @ (kept["p"] @ (hidden @ second.weight) + second.bias)
        elif self.params.forward == "projected":
            z = second(self._activate(first(kept["inputs"], kept["p"], deep=False)), kept["p"])
        else:
            hidden = g @ torch.addr(r_inputs @ first.weight, r.sum(dim=1), first.bias)
            z = times(g, times(r, second(self._activate(hidden), None)))
        h_hat = times(r, z).to(r.dtype)
        if self.h_hat is not None and self.params.damping < 1:
            h_hat = self.h_hat.lerp(h_hat, self.params.damping)
        return z, h_hat
