"""yoso-bench's public API: the names in `__all__`, and nothing else.

They load on first use, so that the command line and the figures start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.version import VERSION as __version__  # noqa: F401

if TYPE_CHECKING:
    from bench.api import run as run
    from bench.config.settings import Params as Params
    from bench.config.settings import Settings as Settings
    from bench.errors import BadInput as BadInput
    from bench.kernels.draws import WeightedDraws as WeightedDraws
    from bench.kernels.draws import draw_distinct as draw_distinct
    from bench.kernels.neighbours import full_block as full_block
    from bench.kernels.neighbours import make_block as make_block
    from bench.kernels.neighbours import sample_neighbours as sample_neighbours
    from bench.kernels.products import propagate as propagate
    from bench.kernels.products import row_dots as row_dots
    from bench.kernels.subgraphs import column_mass as column_mass
    from bench.kernels.subgraphs import induced_subgraph as induced_subgraph
    from bench.kernels.subgraphs import restricted_block as restricted_block
    from bench.kernels.walks import random_walks as random_walks
    from bench.sampling.batch import Batch as Batch
    from bench.sampling.batch import Block as Block
    from bench.sampling.batch import Rows as Rows
    from bench.sampling.graph import Graph as Graph
    from bench.sampling.method import Output as Output
    from bench.sampling.method import SeedMethod as SeedMethod
    from bench.sampling.method import Setup as Setup
    from bench.sampling.method import SubgraphMethod as SubgraphMethod
    from bench.sampling.method import WholeGraphMethod as WholeGraphMethod
    from bench.training.aggregate import DeviceBlock as DeviceBlock
    from bench.training.device import DeviceBatch as DeviceBatch
    from bench.training.inference import exact_outputs as exact_outputs
    from bench.training.model import GNN as GNN

_EXPORTS = {
    "api": ["run"],
    "config.settings": ["Params", "Settings"],
    "errors": ["BadInput"],
    "kernels.draws": ["WeightedDraws", "draw_distinct"],
    "kernels.neighbours": ["full_block", "make_block", "sample_neighbours"],
    "kernels.products": ["propagate", "row_dots"],
    "kernels.subgraphs": ["column_mass", "induced_subgraph", "restricted_block"],
    "kernels.walks": ["random_walks"],
    "sampling.batch": ["Batch", "Block", "Rows"],
    "sampling.graph": ["Graph"],
    "sampling.method": ["Output", "SeedMethod", "Setup", "SubgraphMethod", "WholeGraphMethod"],
    "training.aggregate": ["DeviceBlock"],
    "training.device": ["DeviceBatch"],
    "training.inference": ["exact_outputs"],
    "training.model": ["GNN"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'bench' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"bench.{_HOMES[name]}"), name)
        return globals()[name]
