"""Gradient steps on an orthonormal U, retracted by Cholesky QR without an N × k × k product."""

import torch
from torch import Tensor

from .measurement import Sensors
from .products import times
from .tables import Table, chosen_times, mapped

# V drifts from orthonormal by about the sum of the rates, and rounding grows with that drift.
_DRIFT_BEFORE_FOLDING = 0.01
_DRIFT_OF_A_SHIFT = 0.001


class OrthonormalBasis:
    """U = V T, where T is the inverse of the Cholesky factor of VᵀV.

    U's gradient is a low-rank term plus a sparse one, so a step changes V and VᵀV cheaply, and the
    retraction changes the k × k matrix T alone. `sensors` is the sparse S through which U is seen.
    """

    def __init__(self, start: Table, sensors: Sensors) -> None:
        self._v, self._sensors = start, sensors
        self._sensed = sensors.read(start)
        self._ids: Tensor | None = None
        self._drift = 0.0
        self._retract(torch.eye(start.shape[1], dtype=torch.float64, device=start.device))

    def sensed(self) -> Tensor:
        """S U."""
        return self._sensed @ self._t

    def select(self, ids: Tensor) -> None:
        """Choose the distinct rows that `times` and `step` speak of."""
        self._ids, self._rows = ids.clone(), self._v.index_select(0, ids)

    def times(self, coefficients: Tensor) -> Tensor:
        """U[ids] @ coefficients."""
        return times(self._rows, times(self._t, coefficients))

    @torch.no_grad()
    def rows_on_host(self, ids: Tensor, coefficients: Tensor) -> Tensor:
        right = self._t @ coefficients
        return chosen_times(self._v, ids, lambda rows: times(rows, right)).contiguous()

    @torch.no_grad()
    def step(self, rate: float, to_rows: Tensor, coefficients: Tensor, to_sensed: Tensor) -> None:
        """U ← Q(U − rate ∇U), from the gradients of `times(coefficients)` and of `sensed()`."""
        assert self._ids is not None
        # V changes by Δ = scatter(to_rows) @ thin + Sᵀ wide.
        thin, wide = -rate * coefficients.T @ self._t_inverse, -rate * to_sensed @ self._t_inverse
        before = times(self._rows.T, to_rows) @ thin + self._sensed.T @ wide  # Vᵀ Δ

        self._v.index_copy_(0, self._ids, self._rows.addmm_(to_rows, thin))
        self._sensors.add_transposed(self._v, wide)
        self._drift += rate
        folding = self._drift > _DRIFT_BEFORE_FOLDING
        if folding:
            gram, self._drift = self._fold(), 0.0
        self._rows = self._v.index_select(0, self._ids)
        self._sensed = self._sensors.read(self._v)
        if not folding:
            after = thin.T @ (to_rows.T @ self._rows) + wide.T @ self._sensed  # Δᵀ (V + Δ)
            gram = self._gram + before + after
        self._retract(gram)

    @torch.no_grad()
    def shift(self, left: Tensor, right: Tensor) -> None:
        """U ← Q(U + `left` @ `right`), for a `left` with a row for every node."""
        thin = right @ self._t_inverse
        cross = times(self._v.T, left) @ thin
        self._v.addmm_(left, thin)
        gram = self._gram + cross + cross.T + thin.T @ (left.T @ left) @ thin
        self._drift += _DRIFT_OF_A_SHIFT
        if self._drift > _DRIFT_BEFORE_FOLDING:
            self._retract(gram)
            gram, self._drift = self._fold(), 0.0
        assert self._ids is not None
        torch.index_select(self._v, 0, self._ids, out=self._rows)
        self._sensed = self._sensors.read(self._v)
        self._retract(gram)

    def _fold(self) -> Tensor:
        """V ← V T, which leaves its Q factor as it is, and VᵀV computed afresh."""
        gram = torch.zeros_like(self._gram)

        def folded(rows: Tensor) -> Tensor:
            rows = rows @ self._t
            gram.add_(rows.T @ rows)
            return rows

        mapped(folded, self._v, width=len(gram), out=self._v)
        return gram

    def _retract(self, gram: Tensor) -> None:
        self._gram = gram
        factor = torch.linalg.cholesky_ex(gram, upper=True).L
        identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
        self._t = torch.linalg.solve_triangular(factor, identity, upper=True).to(self._sensed.dtype)
        self._t_inverse = factor.to(self._sensed.dtype)
