"""yoso-bench's public API: the names in `__all__`, and nothing else.

They load on first use, so that the command line and the figures start without torch.
"""

from typing import TYPE_CHECKING

from bench.version import VERSION as __version__  # noqa: F401

if TYPE_CHECKING:
    from bench.adapters.dgl import DglBlockMethod, DglSubgraphMethod
    from bench.api import run
    from bench.config.settings import Params, Settings
    from bench.errors import BadInput
    from bench.figures.breakdown import figure2
    from bench.figures.curves import figure3
    from bench.figures.reconstruction import figure5
    from bench.figures.sweep import figure4
    from bench.figures.tradeoff import figure1
    from bench.kernels.draws import WeightedDraws, draw_distinct
    from bench.kernels.neighbours import full_block, make_block, sample_neighbours
    from bench.kernels.products import propagate, row_dots
    from bench.kernels.subgraphs import column_mass, induced_subgraph, restricted_block
    from bench.kernels.walks import random_walks
    from bench.results.read import Results, read_results
    from bench.sampling.batch import Batch, Block, Rows
    from bench.sampling.graph import Graph
    from bench.sampling.method import (
        Output,
        SeedMethod,
        Setup,
        SubgraphMethod,
        WholeGraphMethod,
        sizes_around,
    )
    from bench.training.aggregate import DeviceBlock
    from bench.training.device import DeviceBatch
    from bench.training.inference import exact_outputs
    from bench.training.model import GNN
else:

    def __getattr__(name):
        """Carry out the import above that names it."""
        import ast
        import importlib
        import inspect

        if name in __all__:
            for node in ast.walk(ast.parse(inspect.getsource(importlib.import_module(__name__)))):
                if isinstance(node, ast.ImportFrom) and name in (a.name for a in node.names):
                    globals()[name] = getattr(importlib.import_module(node.module), name)
                    return globals()[name]
        raise AttributeError(f"module 'bench' has no attribute {name!r}")

    def __dir__():
        return list(__all__)


__all__ = [
    "GNN",
    "BadInput",
    "Batch",
    "Block",
    "DeviceBatch",
    "DeviceBlock",
    "DglBlockMethod",
    "DglSubgraphMethod",
    "Graph",
    "Output",
    "Params",
    "Results",
    "Rows",
    "SeedMethod",
    "Settings",
    "Setup",
    "SubgraphMethod",
    "WeightedDraws",
    "WholeGraphMethod",
    "column_mass",
    "draw_distinct",
    "exact_outputs",
    "figure1",
    "figure2",
    "figure3",
    "figure4",
    "figure5",
    "full_block",
    "induced_subgraph",
    "make_block",
    "propagate",
    "random_walks",
    "read_results",
    "restricted_block",
    "row_dots",
    "run",
    "sample_neighbours",
    "sizes_around",
]
