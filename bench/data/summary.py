"""What `inspect` says about a dataset."""

import numpy as np
from scipy.sparse import issparse

from bench.data.cache import open_dataset
from bench.data.dataset import UNLABELLED, Dataset
from bench.data.load import StoredDataset
from bench.data.read_keys import flag
from bench.data.scaling import MEANINGS, default_scaling


def summarise(stored: StoredDataset) -> list[tuple[str, str]]:
    dataset = open_dataset(stored.folder)
    degree = np.diff(dataset.indptr)
    lines = [("dataset", stored.name + (" (synthetic)" if stored.synthetic else ""))]
    if stored.card:
        lines.append(("card", stored.card.description))
    if files := stored.files:
        names = ", ".join(map(files.name, files.paths.values()))
        lines += [("folder", str(files.folder)), ("read", f"{files.format}: {names}")]
    if stored.unread:
        lines.append(("not read", ", ".join(stored.unread)))
    for index, (file, role, names) in enumerate(dataset.roles):
        if index == 0 or file != dataset.roles[index - 1].file:
            lines.append(("file", file))
        lines.append(("", f"  {role}: {names}"))
    listed = "" if dataset.listed_edges is None else f", from {dataset.listed_edges:,} listed"
    lines += [
        ("nodes", f"{dataset.num_nodes:,} ({np.count_nonzero(degree == 0):,} without an edge)"),
        ("edges", f"{dataset.num_edges:,} undirected{listed}"),
        ("degree", f"mean {degree.mean():.1f}, median {np.median(degree):g}, max {degree.max():,}"),
        *_features(stored, dataset),
        *_targets(stored, dataset),
        *(("note", note) for note in dataset.notes),
    ]
    return [*lines, ("fingerprint", stored.fingerprint), ("converted", str(stored.folder))]


def _features(stored: StoredDataset, dataset: Dataset) -> list[tuple[str, str]]:
    features = dataset.features
    if features is None:
        return [("features", "none; runs use random ones")]
    text = f"{features.shape[1]:,}"
    if issparse(features):
        text += f" (kept sparse: {features.nnz / dataset.num_nodes:,.1f} a node are not zero)"
    recipe = stored.card and stored.card.recipes.get("link" if dataset.labels is None else "node")
    scaling = (recipe and recipe.settings.get("scaling")) or "auto"
    scaling = default_scaling(features) if scaling == "auto" else scaling
    return [("features", text), ("scaling", f"{scaling}: {MEANINGS.get(scaling, 'unknown')}")]


def _targets(stored: StoredDataset, dataset: Dataset) -> list[tuple[str, str]]:
    lines = []
    if dataset.labels is not None:
        kind = "several a node"
        if dataset.labels.ndim == 1:
            unlabelled = np.count_nonzero(dataset.labels == UNLABELLED)
            kind = f"one a node; {unlabelled:,} unlabelled nodes"
        lines.append(("classes", f"{dataset.num_classes:,} ({kind})"))
    for name, split in dataset.node_splits.items():
        sizes = ", ".join(f"{len(nodes):,} {part}" for part, nodes in split._asdict().items())
        rest = dataset.num_nodes - sum(map(len, split))
        lines.append(("split", f"{name}: {sizes}" + f"; {rest:,} in no part" * bool(rest)))
    if held := dataset.edge_split:
        negatives = f"{len(held.test_negatives):,} test negatives"
        if dataset.metric == "mrr":
            negatives = f"{held.test_negatives.shape[1]:,} negatives each"
        sizes = f"{len(held.valid):,} valid, {len(held.test):,} test edges; {negatives}"
        lines.append(("split", f"official: {sizes}"))
    if lines:
        return [*lines, ("metric", stored.metric)]
    text = "no labels, so runs predict links on a seeded split of the edges"
    if stored.unread and stored.files and stored.files.format == "tables":
        text += f"; a file of labels is named with {flag('nodes', 'FILE')}"
    return [("split", text)]
