"""Matching another graph to the one that a model was trained on: features by name, nodes by id."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, issparse

from bench.errors import BadInput, quote
from bench.graph.features import Matrix


def places_among(ids: Sequence[object], others: Sequence[object]) -> np.ndarray:
    """The index of each id in `others`, or -1. Ids are compared as text, so 7 matches "7"."""
    return pd.Index(others).astype(str).get_indexer(pd.Index(ids).astype(str))


def in_trained_order(
    features: Matrix, names: list[str] | None, trained: list[str] | None
) -> Matrix:
    """Select and reorder the feature columns, called `names`, to match the names in `trained`.

    Columns that share a name, or have none, keep their order. So do all if one side has none.
    """
    if not names or not trained or names == trained:
        return features
    if (count := names.count("")) != (expected := trained.count("")):
        raise BadInput(
            f"the graph has {count:,} features without a name, "
            f"and the model was trained on {expected:,}"
        )
    places = {key: place for place, key in enumerate(_with_occurrence(names))}
    # A column of words may lack some word here, and its feature is then 0.
    word_columns = {name.partition("=")[0] for name in names if "=" in name}
    for name, number in _with_occurrence(trained):
        is_word = "=" in name and name.partition("=")[0] in word_columns
        if (name, number) not in places and not is_word:
            raise BadInput(
                f"the graph lacks the feature {quote(name)}, which the model was trained on"
            )
    order = [places.get(key, len(names)) for key in _with_occurrence(trained)]
    if issparse(features):
        zeros = csr_array((features.shape[0], 1), dtype=np.float32)
        return hstack([features, zeros], "csr")[:, order]
    return np.pad(features, [(0, 0), (0, 1)])[:, order]


def with_trained_fills(features: Matrix, gaps: Matrix, fills: Sequence[float | None]) -> Matrix:
    """The features with the training graph's `fills` in the cells that `gaps` marks as empty."""
    rows, columns = gaps.nonzero()
    change = np.array(fills, np.float32)[columns] - features[rows, columns]
    return features + csr_array((np.nan_to_num(change), (rows, columns)), features.shape)


def _with_occurrence(names: list[str]) -> list[tuple[str, int]]:
    """Pair each name with the number of times that it has appeared before."""
    seen, numbered = Counter[str](), []
    for name in names:
        numbered.append((name, seen[name]))
        seen[name] += 1
    return numbered
