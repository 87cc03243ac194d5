"""Recovering a row-sparse Ĥ from its measurements Z ≈ B Ĥ."""

import torch
from torch import Tensor

from .products import times

_RIDGE = 1e-4
_SMOOTHING = 0.01


def recovery_operator(b: Tensor, penalties: Tensor) -> Tensor:
    """R, for which R Z is one reweighted least-squares step on the ℓ2,1 problem."""
    wide = b.double()  # BᵀB can have a condition number beyond float32
    normal = wide.T @ wide / len(b) + torch.diag(penalties.double() + _RIDGE)
    factor = torch.linalg.cholesky_ex(normal).L
    identity = torch.eye(len(normal), dtype=normal.dtype, device=normal.device)
    half = torch.linalg.solve_triangular(factor, identity, upper=False)
    return (half.T @ half @ wide.T / len(b)).to(b.dtype)


def reweight(h_hat: Tensor) -> Tensor:
    return 1 / (h_hat.norm(dim=1) + _SMOOTHING)


def reconstruction_loss(z: Tensor, b: Tensor, h_hat: Tensor, sparsity: float) -> Tensor:
    return (z - times(b, h_hat)).square().sum() / (2 * len(z)) + sparsity * h_hat.norm(dim=1).sum()
