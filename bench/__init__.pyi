from . import pyg as pyg
from .api import run
from .config.settings import Params, Settings
from .contract.method import (
    Output,
    SeedMethod,
    Setup,
    SubgraphMethod,
    WholeGraphMethod,
    sizes_around,
)
from .errors import BadInput
from .graph.batch import Batch, Block, Rows
from .graph.graph import Graph
from .interop.dgl_samplers import DglBlockMethod, DglSubgraphMethod
from .kernels.clusters import propagate_labels
from .kernels.device_graph import DeviceGraph
from .kernels.draws import WeightedDraws, draw_distinct
from .kernels.neighbours import full_block, make_block, sample_neighbours
from .kernels.products import propagate, row_dots
from .kernels.seed_subgraphs import seed_subgraphs
from .kernels.subgraphs import column_mass, induced_subgraph, restricted_block
from .kernels.walks import random_walks
from .loader import Loader
from .loading.disk import DiskFeatures
from .loading.loader import DeviceBatch
from .models.aggregate import DeviceBlock
from .models.gnn import GNN
from .models.inference import exact_outputs
from .models.model import Model
from .report.bars import figure2
from .report.curves import figure3
from .report.reconstruction import figure5
from .report.sweep import figure4
from .report.tradeoff import figure1
from .results.read import Results, read_results
from .saved_run import SavedRun

__version__: str
__all__ = [
    "GNN",
    "BadInput",
    "Batch",
    "Block",
    "DeviceBatch",
    "DeviceBlock",
    "DeviceGraph",
    "DglBlockMethod",
    "DglSubgraphMethod",
    "DiskFeatures",
    "Graph",
    "Loader",
    "Model",
    "Output",
    "Params",
    "Results",
    "Rows",
    "SavedRun",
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
    "propagate_labels",
    "random_walks",
    "read_results",
    "restricted_block",
    "row_dots",
    "run",
    "sample_neighbours",
    "seed_subgraphs",
    "sizes_around",
]
