"""The test of `unbiased = True`: given that a node is a target, its row's mean is its row of P."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from bench.errors import ContractError
from bench.graph.batch import Block
from bench.graph.graph import Graph
from bench.kernels.neighbours import full_block

# Thousands of means are tested, and a right sampler must not fail by chance.
_STANDARD_ERRORS = 6
_ENOUGH_SIGHTINGS = 10
_ROUNDING = 1e-4


def _by_node(block: Block, num_nodes: int) -> csr_array:
    """The block with node ids for columns, and an entry's repeats added up."""
    parts = (block.weights.astype(np.float64), block.sources[block.indices], block.indptr.copy())
    matrix = csr_array(parts, shape=(len(block.targets), num_nodes))
    matrix.sum_duplicates()
    return matrix


def check_unbiased(draws: Sequence[Block], graph: Graph, what: str) -> None:
    """Entries, then rows, then whole blocks: what is seldom drawn shows only in the sums."""
    n = graph.num_nodes
    exact = _by_node(full_block(graph, np.arange(n)), n).toarray()  # the graph is small
    exact_sums = exact.sum(axis=1)
    matrix = vstack([_by_node(block, n) for block in draws], format="csr")
    targets, sums = np.concatenate([block.targets for block in draws]), matrix.sum(axis=1)
    chances = np.bincount(targets, minlength=n)
    advice = "; weigh a draw by the inverse of its probability, or set unbiased = False"

    places = np.repeat(targets, np.diff(matrix.indptr)) * n + matrix.indices
    if worst := _worst(places, matrix.data, np.repeat(chances, n), exact.ravel()):
        v, u = divmod(worst[0], n)
        entry = f"node {v}'s own term" if u == v else f"the edge from {u} to {v}"
        raise ContractError(
            f"in {what}, {entry} weighs {worst[1]:.3g} times P's on average{advice}"
        )
    if worst := _worst(targets, sums, chances, exact_sums):
        raise ContractError(
            f"in {what}, node {worst[0]}'s row sums to {worst[1]:.3g} times P's{advice}"
        )
    drawn = np.array([block.weights.sum(dtype=np.float64) for block in draws])
    due = np.array([exact_sums[block.targets].sum() for block in draws])
    error = np.std(drawn - due) / np.sqrt(len(draws))
    if abs(np.mean(drawn - due)) > _STANDARD_ERRORS * error + _ROUNDING * due.mean():
        ratio = drawn.sum() / due.sum()
        raise ContractError(
            f"in {what}, the weights sum to {ratio:.3g} times P's on average{advice}"
        )


def _worst(
    places: np.ndarray, values: np.ndarray, chances: np.ndarray, exact: np.ndarray
) -> tuple[int, float] | None:
    """The place whose mean is furthest out of line, if any is, and that mean's ratio to `exact`."""
    sightings, total, squares = (
        np.bincount(places, moment, len(exact)) for moment in (values != 0, values, values**2)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = total / chances
        # A rare draw that came up too seldom understates its variance: take the one it should have.
        variance = np.maximum(squares / chances - mean**2, exact * squares / total - exact**2)
        allowed = _STANDARD_ERRORS * np.sqrt(variance.clip(0) / chances) + _ROUNDING * exact
        excess = np.where(sightings >= _ENOUGH_SIGHTINGS, abs(mean - exact) / allowed, 0)
        place = int(excess.argmax())
        return (place, mean[place] / exact[place]) if excess[place] > 1 else None
