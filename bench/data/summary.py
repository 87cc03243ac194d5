"""What `inspect` says about a dataset."""

import numpy as np

from bench.data.cache import open_dataset
from bench.data.dataset import UNLABELLED, Dataset
from bench.data.load import StoredDataset


def summarise(stored: StoredDataset) -> list[tuple[str, str]]:
    dataset = open_dataset(stored.folder)
    degree = np.diff(dataset.indptr)
    lines = [("dataset", stored.name + (" (synthetic)" if stored.synthetic else ""))]
    if stored.card:
        lines.append(("card", stored.card.description))
    if files := stored.files:
        names = (path.relative_to(files.folder).as_posix() for path in files.paths.values())
        lines += [("folder", str(files.folder)), ("read", f"{files.format}: {', '.join(names)}")]
    listed = "" if dataset.listed_edges is None else f", from {dataset.listed_edges:,} listed"
    features = dataset.features
    lines += [
        ("nodes", f"{dataset.num_nodes:,} ({np.count_nonzero(degree == 0):,} without an edge)"),
        ("edges", f"{dataset.num_edges:,} undirected{listed}"),
        ("degree", f"mean {degree.mean():.1f}, median {np.median(degree):g}, max {degree.max():,}"),
        (
            "features",
            "none; runs use random ones" if features is None else f"{features.shape[1]:,}",
        ),
        *_targets(dataset, stored.metric),
        *(("note", note) for note in dataset.notes),
    ]
    return [*lines, ("fingerprint", stored.fingerprint), ("converted", str(stored.folder))]


def _targets(dataset: Dataset, metric: str) -> list[tuple[str, str]]:
    lines = []
    if dataset.labels is not None:
        unlabelled = np.count_nonzero(dataset.labels.astype(np.int64) == UNLABELLED)
        kind = "several a node" if dataset.labels.ndim == 2 else f"{unlabelled:,} unlabelled nodes"
        lines.append(("classes", f"{dataset.num_classes:,} ({kind})"))
    for name, split in dataset.node_splits.items():
        sizes = (f"{len(nodes):,} {part}" for part, nodes in split._asdict().items())
        lines.append(("split", f"{name}: {', '.join(sizes)}"))
    if held := dataset.edge_split:
        negatives = f"{len(held.test_negatives):,} test negatives"
        if dataset.metric == "mrr":
            negatives = f"{held.test_negatives.shape[1]:,} negatives each"
        sizes_text = f"{len(held.valid):,} valid, {len(held.test):,} test edges; {negatives}"
        lines.append(("split", f"official: {sizes_text}"))
    if not lines:
        return [("split", "no labels, so runs predict links on a seeded split of the edges")]
    return [*lines, ("metric", metric)]
