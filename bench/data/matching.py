"""Matching another graph to the one that a model was trained on: features by name, nodes by id."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, issparse

from bench.errors import BadInput, quote
from bench.graph.features import Matrix


def places_among(ids: Sequence[object], others: Sequence[object]) -> np.ndarray:
    """Each id's place among the others, or -1. The number 7 is the id `7`."""
    return pd.Index(others).astype(str).get_indexer(pd.Index(ids).astype(str))


def in_trained_order(features: Matrix, names: list[str], trained: list[str]) -> Matrix:
    """The columns called `trained`. Those without a name, and namesakes, keep their order."""
    if names == trained:
        return features
    if (count := names.count("")) != (due := trained.count("")):
        raise BadInput(
            f"the graph has {count:,} features without a name, and the model was trained on {due:,}"
        )
    places = {key: place for place, key in enumerate(_numbered(names))}
    # A column of words may lack some word here, and its feature is then 0.
    of_words = {name.partition("=")[0] for name in names if "=" in name}
    for name, number in _numbered(trained):
        if (name, number) not in places and not (
            "=" in name and name.partition("=")[0] in of_words
        ):
            raise BadInput(
                f"the graph lacks the feature {quote(name)}, which the model was trained on"
            )
    order = [places.get(key, len(names)) for key in _numbered(trained)]
    if issparse(features):
        return hstack([features, csr_array((features.shape[0], 1), dtype=np.float32)], "csr")[
            :, order
        ]
    return np.pad(features, [(0, 0), (0, 1)])[:, order]


def _numbered(names: list[str]) -> list[tuple[str, int]]:
    seen, numbered = Counter[str](), []
    for name in names:
        numbered.append((name, seen[name]))
        seen[name] += 1
    return numbered
