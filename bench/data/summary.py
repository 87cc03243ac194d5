"""What `inspect` says about a dataset."""

import numpy as np
from scipy.sparse import issparse

from bench.data.cache import open_dataset, read_names
from bench.data.dataset import UNLABELLED, Dataset, NodeType
from bench.data.edge_lists import describe_direction
from bench.data.holdout import link_metric, link_split_name, node_groups
from bench.data.load import StoredDataset
from bench.data.scaling import SCALING_MEANINGS, default_scaling
from bench.errors import shorten

_LISTED = 8


def summarise(stored: StoredDataset) -> list[tuple[str, str]]:
    """The lines that `inspect` prints, each as a heading and its text."""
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
        *(("node type", _describe_type(node_type)) for node_type in dataset.node_types),
        ("edges", f"{dataset.num_edges:,} pairs{listed}"),
        *_edges(stored, dataset),
        ("degree", f"mean {degree.mean():.1f}, median {np.median(degree):g}, max {degree.max():,}"),
        *_features(stored, dataset),
        *_targets(stored, dataset),
        *(("note", note) for note in dataset.notes),
    ]
    return [*lines, ("fingerprint", stored.fingerprint), ("converted", str(stored.folder))]


def _describe_type(node_type: NodeType) -> str:
    features = f"{node_type.width:,} features" if node_type.width else "learned embeddings"
    return f"{node_type.name}: {node_type.size:,} nodes, with {features}"


def _edges(stored: StoredDataset, dataset: Dataset) -> list[tuple[str, str]]:
    direction = describe_direction(dataset, dataset.direction_for(stored.direction))
    lines, edges = [("direction", direction.removeprefix("direction="))], dataset.edges
    if edges is None:
        return lines
    if edges.types is not None:
        counts = np.bincount(edges.types, minlength=len(dataset.relations))
        named = [
            f"{name}: {count:,} edges"
            for name, count in zip(dataset.relations, counts, strict=True)
        ]
        lines += [("relation", text) for text in _abridged(named)]
    if edges.weights is not None:
        low, median, high = np.quantile(edges.weights, [0, 0.5, 1])
        lines.append(("weights", f"from {low:g} to {high:g}, median {median:g}"))
    if edges.attributes is not None:
        lines.append(
            ("attributes", f"{edges.attributes.shape[1]:,} an edge, for a model of your own")
        )
    return lines


def _abridged(texts: list[str]) -> list[str]:
    if len(texts) <= _LISTED:
        return texts
    return [*texts[: _LISTED - 1], f"and {len(texts) - _LISTED + 1:,} more"]


def _balance(stored: StoredDataset, labels: np.ndarray) -> str:
    """Each class's share of the labelled nodes, the largest first."""
    if labels.ndim == 1:
        counts, total = np.bincount(labels[labels != UNLABELLED]), np.sum(labels != UNLABELLED)
    else:
        counts, total = labels.sum(axis=0, dtype=np.int64), labels.any(axis=1).sum()
    names = read_names(stored.folder).classes or range(len(counts))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return ", ".join(
        _abridged([f"{shorten(str(names[c]))}: {counts[c] / total:.1%}" for c in order])
    )


def _features(stored: StoredDataset, dataset: Dataset) -> list[tuple[str, str]]:
    features = dataset.features
    if features is None:
        return [] if dataset.node_types else [("features", "none; runs use random ones")]
    text = f"{features.shape[1]:,}"
    if issparse(features):
        text += f" (kept sparse: {features.nnz / dataset.num_nodes:,.1f} a node are not zero)"
    recipe = stored.card and stored.card.recipes.get("link" if dataset.labels is None else "node")
    scaling = (recipe and recipe.settings.get("scaling")) or "auto"
    scaling = default_scaling(features) if scaling == "auto" and not dataset.node_types else scaling
    return [
        ("features", text),
        ("scaling", f"{scaling}: {SCALING_MEANINGS.get(scaling, 'unknown')}"),
    ]


def _targets(stored: StoredDataset, dataset: Dataset) -> list[tuple[str, str]]:
    lines = []
    if dataset.labels is not None:
        kind = "several a node"
        if dataset.labels.ndim == 1:
            unlabelled = np.count_nonzero(dataset.labels == UNLABELLED)
            kind = f"one a node; {unlabelled:,} unlabelled nodes"
        lines.append(("classes", f"{dataset.num_classes:,} ({kind})"))
        lines.append(("balance", _balance(stored, dataset.labels)))
    for name, split in dataset.node_splits.items():
        sizes = ", ".join(f"{len(nodes):,} {part}" for part, nodes in split._asdict().items())
        if rest := dataset.num_nodes - sum(map(len, split)):
            sizes += f"; {rest:,} in no part"
        lines.append(("split", f"{name}: {sizes}"))
    if held := dataset.edge_split:
        negatives = f"{len(held.test_negatives):,} test negatives"
        if dataset.metric == "mrr":
            negatives = f"{held.test_negatives.shape[1]:,} negatives each"
        sizes = f"{len(held.valid):,} valid, {len(held.test):,} test edges; {negatives}"
        lines.append(("split", f"official: {sizes}"))
    if lines:
        return [*lines, ("metric", stored.metric)]
    which = "the given" if link_split_name(dataset) == "given" else "a seeded"
    text = f"no labels, so runs predict links on {which} split of the edges"
    if stored.unread and stored.files and stored.files.format == "tables":
        text += "; read.nodes can name a file of labels"
    lines = [("split", text), ("metric", link_metric(dataset))]
    if node_groups(dataset) is not None:
        lines.append(("negatives", "pairs of the same kinds of node as an edge joins"))
    return lines
