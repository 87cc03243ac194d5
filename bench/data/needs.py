"""What a graph needs of memory and disk, from its counts alone."""

from typing import NamedTuple

from bench.data.cards import Card, Counts
from bench.data.memory import conversion_bytes

_PROCESS_BYTES = 0.6e9  # Python, torch and numba
_NODE_BYTES = 80  # offsets, degrees, P, labels, places on disk, and the samplers' tables
_BATCH_ROWS = 300_000  # of fan-outs 25 and 10 from 1,024 nodes


class Needs(NamedTuple):
    """Estimates in bytes. Those of a run assume a sampler that derives no table, such as PX."""

    to_convert: float
    features: float
    run_without_features: float
    downloads: float
    cache: float

    def describe(self, cache_share: float) -> list[str]:
        run, download = self.run_without_features, ""
        if self.downloads:
            download = f", and up to {_gb(self.downloads)} to download and unpack"
        from_disk = run + cache_share * self.features
        return [
            f"memory: about {_gb(self.to_convert)} to convert; {_gb(run + self.features)} for a "
            f"run, or {_gb(from_disk)} with features=disk cache_share={cache_share:g}",
            f"disk: about {_gb(self.cache)} in the cache{download}; "
            f"from disk, smoothing takes {_gb(2 * self.features)} more while it runs",
        ]


def needs_of(counts: Counts, is_downloaded: bool = False, entries: int | None = None) -> Needs:
    """Estimate the needs. `entries` is the number of stored values, if the features are sparse."""
    nodes = counts.nodes or 1
    width = (counts.features or 0) if entries is None else 2 * entries / nodes
    listed = counts.listed_edges or counts.edges or 0
    rows, features = 8 * (counts.edges or listed), 4 * nodes * width
    run = _PROCESS_BYTES + rows + _NODE_BYTES * nodes + 4 * width * min(nodes, _BATCH_ROWS)
    files = 2 * (16 * listed + features) if is_downloaded else 0  # the archive, and its content
    cache = rows + 8 * listed + 20 * nodes + 2 * features  # as they were read, and scaled
    return Needs(_PROCESS_BYTES + conversion_bytes(nodes, listed), features, run, files, cache)


def needs_of_card(card: Card) -> Needs:
    counts = card.counts
    if spec := card.generator:
        counts = Counts(nodes=spec.nodes, edges=spec.edges, features=spec.features)
    return needs_of(counts, bool(card.downloads))


def _gb(size: float) -> str:
    return f"{size / 1e9:,.{0 if size >= 1e10 else 1}f} GB"
