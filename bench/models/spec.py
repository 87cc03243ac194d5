"""What the rest of a run must know of its model before it is built."""

from typing import NamedTuple

from bench.config.settings import Settings
from bench.errors import BadInput
from bench.models.gnn import GNN
from bench.models.model import Model


class ModelSpec(NamedTuple):
    kind: type[Model] = GNN
    aggregation: str = "gcn"  # whose P the blocks hold
    can_precompute: bool = True  # whether its first layer can start from PX
    reads_targets: bool = False  # whether a block's targets must be its first sources

    @property
    def reads_types(self) -> bool:
        """Whether it is given the types and the attributes of a block."""
        return self.kind is not GNN or self.aggregation == "rgcn"


def model_spec(settings: Settings, plugin: type[Model] | None = None) -> ModelSpec:
    """Describe the model of `settings`. `plugin` is its class, unless it is built in."""
    if plugin is not None:
        return ModelSpec(plugin, plugin.aggregation, can_precompute=False, reads_targets=True)
    if settings.model == "gat" and settings.hidden % settings.heads:
        raise BadInput(
            f"hidden={settings.hidden} is shared among the heads, "
            f"so it should be a multiple of heads={settings.heads}"
        )
    return ModelSpec(
        GNN,
        "gin" if settings.model == "gat" else settings.model,  # attention weighs a plain sum
        can_precompute=settings.model not in ("gat", "rgcn") and not settings.residual,
        reads_targets=settings.model != "gcn" or settings.residual,
    )
