"""Comparing what was read with what a card says."""

from bench.data.cards import Card, Counts
from bench.data.dataset import Dataset


def measure(dataset: Dataset) -> Counts:
    sizes = {}
    if dataset.node_splits:
        split = next(iter(dataset.node_splits.values()))
        sizes = {part: len(nodes) for part, nodes in split._asdict().items()}
    elif dataset.edge_split:
        sizes = {"valid": len(dataset.edge_split.valid), "test": len(dataset.edge_split.test)}
    return Counts(
        nodes=dataset.num_nodes,
        edges=dataset.num_edges,
        listed_edges=dataset.listed_edges,
        features=0 if dataset.features is None else dataset.features.shape[1],
        classes=dataset.num_classes,
        **sizes,
    )


def differences(card: Card, dataset: Dataset) -> list[str]:
    found = measure(dataset).model_dump()
    return [
        f"{key.replace('_', ' ')} {found[key] or 0:,} instead of {expected:,}"
        for key, expected in card.counts.model_dump(exclude_none=True).items()
        if found[key] != expected
    ]


def matches(card: Card, dataset: Dataset, fingerprint: str, format: str | None) -> bool:
    """By the fingerprint where the card knows it, else by the format and every count."""
    if card.fingerprint == fingerprint:
        return True
    by_counts = card.formats[1:] if card.fingerprint else card.formats
    return format in by_counts and bool(card.counts.nodes) and not differences(card, dataset)
