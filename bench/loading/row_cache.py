"""The rows of a table on disk that stay in memory: those that were used most, and lately.

Each use of a row counts, and the counts fade. A row that was read from the disk takes the place of
a kept one only if it is clearly ahead, so a sampler that sweeps the graph does not churn the cache.
benchmarks/cache_policies.py compares this with other policies.
"""

import threading

import numpy as np

from bench.kernels.jit import serial

_HALF_LIFE = 16.0  # of a count, in rows read for each row that is kept
_RIVALS = 8  # kept rows that a new one is compared with
_LEAD = 1.5  # uses, by which a new row must be ahead
_LARGEST = 1e30


class RowCache:
    """Keeps up to `size` of `count` rows. Several threads may use it."""

    def __init__(self, count: int, size: int, width: int) -> None:
        self._rows, self._owners = np.empty((size, width), np.float32), np.full(size, -1, np.int32)
        self._slots, self._uses = np.full(count, -1, np.int32), np.zeros(count, np.float32)
        # Counts fade as the weight of a new use grows.
        self._weight, self._hand, self._lock = 1.0, 0, threading.Lock()

    def fetch(self, ids: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill in the rows that are kept, and give the positions of the others."""
        with self._lock:
            self._weight *= 2 ** min(1, len(ids) / (_HALF_LIFE * len(self._owners)))
            if self._weight > _LARGEST:
                self._uses /= self._weight
                self._weight = 1.0
            self._uses[ids] += self._weight
            slots = self._slots[ids]
            hits = np.flatnonzero(slots >= 0)
            _copy_rows(self._rows, slots[hits].astype(np.int64), out, hits)
        return np.flatnonzero(slots < 0)

    def offer(self, ids: np.ndarray, rows: np.ndarray, misses: np.ndarray) -> None:
        """Admit those of `fetch`'s misses that deserve a place, once `rows` hold them."""
        with self._lock:
            tables = self._slots, self._owners, self._uses
            taken, self._hand = _admit(ids[misses], *tables, _LEAD * self._weight, self._hand)
            self._store(ids, rows, misses[taken])

    def refresh(self, ids: np.ndarray, rows: np.ndarray) -> None:
        """Overwrite the cached copies of rows that have changed."""
        with self._lock:
            self._store(ids, rows, np.arange(len(ids)))

    def _store(self, ids: np.ndarray, rows: np.ndarray, positions: np.ndarray) -> None:
        """Copy the rows at `positions` that have a slot. Of a repeated id, the later row stays."""
        slots, last = np.unique(self._slots[ids[positions]][::-1], return_index=True)
        kept = positions[::-1][last[slots >= 0]]
        _copy_rows(rows, kept, self._rows, slots[slots >= 0].astype(np.int64))


@serial
def _copy_rows(table: np.ndarray, sources: np.ndarray, out: np.ndarray, slots: np.ndarray) -> None:
    for i in range(len(sources)):
        row, target = table[sources[i]], out[slots[i]]
        for j in range(len(row)):
            target[j] = row[j]


@serial
def _admit(
    ids: np.ndarray, slots: np.ndarray, owners: np.ndarray, uses: np.ndarray, lead: float, hand: int
) -> tuple[np.ndarray, int]:
    """Give slots to `ids` by a clock sweep. Returns which got one, and the hand's new position."""
    taken = np.zeros(len(ids), np.bool_)
    for i, new in enumerate(ids):
        if slots[new] >= 0:
            continue
        weakest, least = -1, uses[new] - lead
        for _ in range(_RIVALS):
            hand = hand + 1 if hand + 1 < len(owners) else 0
            if owners[hand] < 0:
                weakest = hand
                break
            if uses[owners[hand]] < least:
                weakest, least = hand, uses[owners[hand]]
        if weakest >= 0:
            if owners[weakest] >= 0:
                slots[owners[weakest]] = -1
            owners[weakest], slots[new], taken[i] = new, weakest, True
    return taken, hand
