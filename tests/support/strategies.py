"""Hypothesis strategies for small graphs, with loops, repeats and isolated nodes."""

import numpy as np
from hypothesis import strategies as st

from support.graphs import graph_of


@st.composite
def edge_lists(draw):
    n = draw(st.integers(1, 14))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    return rng.integers(n, size=(draw(st.integers(0, 70)), 2)), n


def graphs():
    models = st.sampled_from(["gcn", "sage", "gin"])
    return st.builds(lambda case, model: graph_of(*case, model), edge_lists(), models)


def subsets(graph):
    nodes = st.lists(st.integers(0, graph.num_nodes - 1), unique=True)
    return nodes.map(lambda ids: np.array(ids, np.int64))
