"""The nodes or links that a loader goes through, and the seeds that a batch of them needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.errors import BadInput
from bench.loaders.sample import Seeds
from bench.loaders.user_graph import UserGraph, checked_ids, is_among, pair_keys, to_numpy

_REDRAWS = 16
# Draws a batch's negatives, given its links, their times and the nodes allowed (None for all).
Negatives = Callable[[np.ndarray, Any, np.ndarray | None, np.random.Generator], np.ndarray]


class Job(NamedTuple):
    """All that one batch depends on, so that any thread or process can make it.

    `examples` are places among the inputs. A subgraph method has chosen its `subgraph` already, as
    nodes or as a whole batch, and `shares` are then factors on the examples' loss weights.
    """

    examples: np.ndarray
    rng: np.random.Generator
    subgraph: Any = None
    loss_factors: np.ndarray | None = None


@dataclass
class NodeInputs:
    """The nodes that a loader goes through, as global ids.

    `input_ids` are what a batch reports as PyG's `input_id`; by default, the nodes' places.
    """

    nodes: np.ndarray
    input_ids: np.ndarray | None = None
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def ends(self) -> np.ndarray:
        """Each node as a link to itself, so that nodes and links can be treated alike."""
        return np.stack([self.nodes, self.nodes])

    def seeds(self, job: Job, among: np.ndarray | None = None) -> Seeds:
        times = None if self.times is None else self.times[job.examples]
        return Seeds(self.nodes[job.examples], times)


@dataclass
class LinkInputs:
    """The links that a loader goes through, as two rows of global ids.

    With `disjoint`, each end of each link is a seed of its own. With `triplets`, negative j of a
    batch of n links shares the source of link `j % n`.
    """

    ends: np.ndarray
    negatives: Negatives | None = None
    input_ids: np.ndarray | None = None
    times: np.ndarray | None = None
    disjoint: bool = False
    triplets: bool = False

    def __len__(self) -> int:
        return self.ends.shape[1]

    @cached_property
    def nodes(self) -> np.ndarray:
        return np.unique(self.ends)

    def seeds(self, job: Job, among: np.ndarray | None = None) -> Seeds:
        """The ends of a job's links and of their negatives, which are drawn `among` some nodes."""
        pairs, count = self.ends[:, job.examples], len(job.examples)
        times = None if self.times is None else self.times[job.examples]
        if self.negatives:
            pairs = np.concatenate([pairs, self.negatives(pairs, times, among, job.rng)], axis=1)
        if not self.disjoint:
            nodes, ends = np.unique(pairs, return_inverse=True)
            return Seeds(nodes, ends=ends.reshape(pairs.shape), positives=count)
        places = np.arange(pairs.shape[1])
        sources = count if self.triplets else len(places)
        examples = np.concatenate([places[:sources], places]) % count
        return Seeds(
            np.concatenate([pairs[0, :sources], pairs[1]]),
            None if times is None else times[examples],
            examples,
            np.stack([places % sources, places + sources]),
            count,
        )


Inputs = NodeInputs | LinkInputs


def batch_input_ids(inputs: Inputs, job: Job) -> torch.Tensor:
    """PyG's `input_id`."""
    input_ids = inputs.input_ids
    return torch.from_numpy(job.examples.copy() if input_ids is None else input_ids[job.examples])


def chosen_ids(what: str, given: Any, count: int, unit: str = "node") -> tuple[np.ndarray, bool]:
    """The ids that a mask or a list names, and whether it was a mask. None names all."""
    if given is None:
        return np.arange(count), False
    values = np.atleast_1d(to_numpy(given))
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise BadInput(f"{what} has shape {values.shape}; give one mask, or one list of ids")
    if values.dtype != bool:
        return checked_ids(what, values, count, unit).astype(np.int64), False
    if len(values) != count:
        raise BadInput(f"the mask {what} has {len(values):,} entries for {count:,} {unit}s")
    return np.flatnonzero(values), True


def global_pairs(graph: UserGraph, what: str, pairs: Any, end_types: tuple[Any, Any]) -> np.ndarray:
    """Two rows of global ids, from a row of sources and a row of targets within their types."""
    rows = [to_numpy(row) for row in pairs] if len(pairs) == 2 else []
    if not rows or rows[0].ndim != 1 or rows[0].shape != rows[1].shape:
        raise BadInput(f"{what} should be a row of sources and a row of targets, of shape (2, n)")
    return np.stack(
        [
            checked_ids(what, row, graph.sizes[node_type]).astype(np.int64)
            + graph.first_id[node_type]
            for row, node_type in zip(rows, end_types, strict=True)
        ]
    )


class Candidates:
    """The nodes that may stand at one end of a negative, with their weights and times if any."""

    def __init__(self, nodes: np.ndarray, weights: Any = None, times: Any = None) -> None:
        order = slice(None) if times is None else np.argsort(times, kind="stable")
        self._nodes, self._times = nodes[order], None if times is None else times[order]
        self._weights = None if weights is None else weights[order].astype(np.float64)
        self._sums = None if self._weights is None else np.append(0, np.cumsum(self._weights))

    def among(self, nodes: np.ndarray | None) -> "Candidates":
        """The candidates that are among `nodes`, or all for None. Not for those with times."""
        if nodes is None:
            return self
        places = nodes - self._nodes[0]
        places = places[(places >= 0) & (places < len(self._nodes))]
        weights = None if self._weights is None else self._weights[places]
        return Candidates(self._nodes[places], weights)

    def draw(self, ends: np.ndarray, times: Any, rng: np.random.Generator) -> np.ndarray:
        """Draw a replacement for each of `ends`, from no later than its time.

        An end for which there is no candidate is kept.
        """
        counts = np.full(len(ends), len(self._nodes))
        if self._times is not None:
            counts = np.searchsorted(self._times, times, "right")
        totals = counts if self._sums is None else self._sums[counts]
        points = rng.random(len(ends)) * totals
        if self._sums is not None:
            points = np.searchsorted(self._sums, points, "right") - 1
        places = np.minimum(points.astype(np.int64), counts - 1)
        return np.where(totals > 0, self._nodes[places], ends)


@dataclass
class RandomPairs:
    """Draws negatives as PyG does: `amount` random pairs for each link, which may be edges.

    Without `sources`, a negative keeps the source of its link.
    """

    amount: float
    sources: Candidates | None
    targets: Candidates

    def __call__(
        self, pairs: np.ndarray, times: Any, among: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        links = np.arange(ceil(pairs.shape[1] * self.amount)) % pairs.shape[1]
        drawn, times = pairs[:, links], None if times is None else times[links]
        for row, candidates in zip(drawn, (self.sources, self.targets), strict=True):
            if candidates:
                row[:] = candidates.among(among).draw(row, times, rng)
        return drawn


class NonEdges:
    """Draws `amount` negatives for each link, which keep its source and are no edge.

    A new target is of the same group as the link's. Redraws are limited, so a source that is joined
    to nearly all of that group may be left with an edge.
    """

    def __init__(self, amount: int, edges: np.ndarray, groups: np.ndarray) -> None:
        self._amount, self._groups = amount, groups
        self._known = np.sort(pair_keys(edges.min(axis=0), edges.max(axis=0)))
        self._all = self._by_group(np.arange(len(groups)))

    def _by_group(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nodes = nodes[np.argsort(self._groups[nodes], kind="stable")]
        return nodes, self._groups[nodes]

    def __call__(
        self, pairs: np.ndarray, times: Any, among: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        drawn = pairs.repeat(self._amount, axis=1)
        nodes, groups = self._all if among is None else self._by_group(among)
        low, high = (groups.searchsorted(self._groups[drawn[1]], s) for s in ("left", "right"))
        pending = np.arange(drawn.shape[1])
        for _ in range(_REDRAWS):
            drawn[1, pending] = nodes[rng.integers(low[pending], high[pending])]
            first, second = np.sort(drawn[:, pending], axis=0)
            pending = pending[(first == second) | is_among(pair_keys(first, second), self._known)]
            if len(pending) == 0:
                break
        return drawn
