"""LABOR-0, layer-neighbour sampling (Balın and Çatalyürek 2023).

A layer draws one uniform number r_u for each source node, and v keeps its neighbour u when
r_u ≤ k / d_v. A kept neighbour weighs P_vu / min(1, k / d_v) and the node's own term is always
kept, so each aggregation is unbiased. Each node gets k neighbours on average, as in GraphSAGE, but
targets agree on which to keep, so fewer sources are gathered. The batch size counts output nodes.

DGL's version divides by the number of neighbours that were kept, which trades a bias for less
variance; we divide by the number expected.

With `batch_dependency` κ over 1, r_u drifts from batch to batch, so that a cache hits more (Balın,
LaSalle and Çatalyürek 2023). In an epoch's batch jκ + i it is Φ(cos θ · n_j + sin θ · n_j+1), where
θ = π i / 2κ and u's numbers n are independent and normal. That is uniform at every θ, so each batch
has the distribution that it had. Each epoch starts afresh.
"""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from pydantic import PositiveInt
from scipy.special import ndtri
from torch import Tensor

import bench

_BITS = 14
_QUANTILES = ndtri(np.linspace(0, 1, (1 << _BITS) + 1))
_TAIL = 64  # bins at either end, in which a straight line would not do for the quantile
_batch = threading.local()  # `rng`: that of the batch which the thread is drawing


class _Drift(NamedTuple):
    """A node's number mixes those of two keys."""

    first: np.uint64
    second: np.uint64
    cosine: float
    sine: float


class Labor(bench.SeedMethod):
    name = "labor"
    label = "LABOR-0"
    order = 18
    by_default = False
    unbiased = True
    samples_ahead = samples_on_device = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            fanouts: Each layer's k, input layer first. By default GraphSAGE's.
            batch_dependency: κ, the batches over which a node's random number drifts to a new one,
                so that a cache hits more. Each batch stays unbiased.
        """

        fanouts: tuple[PositiveInt, ...] | None = None
        batch_dependency: PositiveInt = 1

    @classmethod
    def fit_params(cls, params: Any, graph: bench.Graph, settings: bench.Settings) -> Params:
        fitted = params.with_defaults(fanouts=(25,) + (10,) * (settings.depth - 1))
        if len(fitted.fanouts) != settings.depth:
            raise bench.BadInput(
                f"{cls.name}.fanouts should have {settings.depth} values, one a layer"
            )
        return fitted

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"fanouts": [params.fanouts, *((k,) * len(params.fanouts) for k in (5, 10, 25))]}

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> bench.Batch:
        _batch.rng = rng
        return super().sample(seeds, rng)

    def _drift(self, layer: int, rng: Any) -> _Drift:
        """Batch i has its epoch's i-th spawned generator, so no state is kept between batches."""
        seed = rng.bit_generator.seed_seq
        *epoch, place = seed.spawn_key or [0]
        period, step = divmod(place, self.params.batch_dependency)
        seeds = (
            np.random.SeedSequence(seed.entropy, spawn_key=(*epoch, at, layer))
            for at in (period, period + 1)
        )
        first, second = (each.generate_state(1, np.uint64)[0] for each in seeds)
        angle = math.pi / 2 * step / self.params.batch_dependency
        return _Drift(first, second, math.cos(angle), math.sin(angle))

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> bench.Block:
        graph, fanout = self.graph, self.params.fanouts[layer]
        if self.params.batch_dependency == 1:
            key = rng.integers(1 << 64, dtype=np.uint64)
            drift, bars = _Drift(key, key, 1.0, 0.0), np.empty(0)
        else:
            drift = self._drift(layer, rng)
            bars = ndtri(fanout / np.maximum(graph.degree[nodes], fanout))
        edges, threads = (graph.indptr, graph.indices), numba.get_num_threads()
        return bench.make_block(graph, nodes, *_keep(*edges, nodes, fanout, *drift, bars, threads))

    def sample_layer_on_device(
        self, graph: bench.DeviceGraph, nodes: Tensor, layer: int, generator: torch.Generator
    ) -> Any:
        entries = graph.entries(nodes)
        inverse = (graph.degree[nodes] / self.params.fanouts[layer]).clamp(min=1)[entries.rows]
        inverse = torch.where(entries.edge_ids < 0, 1, inverse)
        if self.params.batch_dependency == 1:
            shared = graph.uniform(graph.num_nodes, generator)
        else:
            *keys, cosine, sine = self._drift(layer, _batch.rng)
            uniform = (
                graph.uniform(graph.num_nodes, graph.generator(np.random.default_rng(key)))
                for key in keys
            )
            first, second = map(torch.special.ndtri, uniform)
            shared = torch.special.ndtr(cosine * first + sine * second)
        kept = shared[entries.columns] * inverse < 1
        return graph.block(nodes, entries.times(inverse).where(kept))


@numba.njit(cache=True, inline="always")
def _shared_number(key: np.uint64, node: int) -> np.uint64:
    """r_u · 2^32, from a hash of the layer's key and u: a table of them would cost N a layer."""
    half, odd = np.uint64(32), np.uint64(0xD6E8FEB86659FD93)
    bits = (key + np.uint64(node)) * odd
    bits = (bits ^ (bits >> half)) * odd
    return ((bits ^ (bits >> half)) * odd) >> half


@numba.njit(cache=True, error_model="numpy")
def _normal(number: np.uint64) -> float:
    """The normal quantile of `number` / 2^32, from a table; in the tails, by Newton's method."""
    place = (number + 0.5) / 2.0 ** (32 - _BITS)
    low = int(place)
    if _TAIL <= low < len(_QUANTILES) - 1 - _TAIL:
        return _QUANTILES[low] + (place - low) * (_QUANTILES[low + 1] - _QUANTILES[low])
    share = place / 2.0**_BITS
    tail = min(share, 1 - share)
    x = math.sqrt(-2 * math.log(tail))
    for _ in range(4):
        beyond = math.erfc(x / math.sqrt(2)) / 2
        x += math.log(beyond / tail) * beyond * math.sqrt(2 * math.pi) * math.exp(x * x / 2)
    return x if share > 0.5 else -x


@numba.njit(cache=True, nogil=True, parallel=not numba.config.BOUNDSCHECK, error_model="numpy")
def _keep(
    indptr: np.ndarray,
    indices: np.ndarray,
    nodes: np.ndarray,
    fanout: int,
    key: np.uint64,
    next_key: np.uint64,
    cosine: float,
    sine: float,
    bars: np.ndarray,
    threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kept neighbours of `nodes` as CSR rows, and their inverse inclusion probabilities.

    With `bars`, the normal quantiles of k / d, the numbers drift.
    """
    room = np.zeros(len(nodes) + 1, np.int64)
    for i, v in enumerate(nodes):
        room[i + 1] = room[i] + indptr[v + 1] - indptr[v]
    # Each thread scans as many edges, and packs what it keeps at the front of its share of `found`.
    bounds = np.full(threads + 1, len(nodes))
    for thread in range(threads):
        bounds[thread] = np.searchsorted(room, thread * room[-1] // threads)
    found = np.empty(room[-1], np.int32)
    offsets = np.zeros(len(nodes) + 1, np.int64)
    for thread in numba.prange(threads):
        end = np.uint64(room[bounds[thread]])
        for i in range(bounds[thread], bounds[thread + 1]):
            degree, begin, origin = room[i + 1] - room[i], end, indptr[nodes[i]]
            limit = np.uint64(min(1.0, fanout / max(degree, 1)) * 2.0**32)
            if len(bars) and degree > fanout:
                for u in indices[origin : origin + degree]:
                    found[end] = u
                    mixed = cosine * _normal(_shared_number(key, u))
                    mixed += sine * _normal(_shared_number(next_key, u))
                    end += np.uint64(mixed < bars[i])
            else:
                for e in range(np.uint64(origin), np.uint64(origin + degree)):
                    found[end] = u = indices[e]
                    end += np.uint64(_shared_number(key, u) < limit)  # no branch: it is a coin toss
            offsets[i + 1] = end - begin

    offsets = np.cumsum(offsets)
    neighbours, boost = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for thread in numba.prange(threads):
        shift = room[bounds[thread]] - offsets[bounds[thread]]
        for i in range(bounds[thread], bounds[thread + 1]):
            inverse = max(1.0, (room[i + 1] - room[i]) / fanout)
            for slot in range(offsets[i], offsets[i + 1]):
                neighbours[slot], boost[slot] = found[slot + shift], inverse
    return offsets, neighbours, boost
