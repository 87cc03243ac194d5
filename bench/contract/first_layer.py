"""Work that the loader can skip for a built-in first layer, whose input needs no gradient."""

from bench.contract.method import Method
from bench.graph.batch import Batch
from bench.graph.features import Features
from bench.models.attention import GatLayer
from bench.models.gnn import GNN
from bench.models.inference import is_layered, is_linear
from bench.models.relational import RgcnLayer

# Up to this many entries a source, summing rows takes about as long as reading them.
_MOST_READS = 4


def needs_transpose(method: Method, batch: Batch, index: int) -> bool:
    """Whether the backward pass multiplies by that block's transpose."""
    if not _starts_from_features(method, batch):
        return True
    # Attention's backward pass scatters, and a relational layer transposes a form of its own.
    if isinstance(method.model.layers[index], GatLayer | RgcnLayer):
        return method._capabilities.own_forward
    return index > 0 or not _aggregates_first(method, batch)


def sums_while_reading(method: Method, batch: Batch) -> bool | None:
    """How the first layer can be applied while features are read, or None if it cannot.

    True means that it has a self term, and so needs the targets' rows beside the sums.
    """
    if method._capabilities.own_forward or not _starts_from_features(method, batch):
        return None
    model, block = method.model, batch.blocks[0]
    if model._residual or not is_layered(model) or not _aggregates_first(method, batch):
        return None
    is_mostly_reading = len(block.indices) <= _MOST_READS * len(block.sources)
    return model.layers[0].has_self_term if is_mostly_reading else None


def _starts_from_features(method: Method, batch: Batch) -> bool:
    """Whether the model is a built-in one whose first block reads raw features."""
    model = getattr(method, "model", None)
    is_whole = type(model) is GNN and len(batch.blocks) == len(model.layers)
    return is_whole and method.setup.settings.precompute != "on"


def _aggregates_first(method: Method, batch: Batch) -> bool:
    """Whether the first layer computes (PX)W, and not P(XW), whose gradient goes through P."""
    if not is_linear(method.model, 0) or Features.of(method.setup.compact_inputs).is_sparse:
        return False
    block = (batch._layers or batch.blocks)[0]
    shape = len(block.targets), len(block.sources), len(block.indices)
    return not method.model.layers[0].transforms_first(*shape, deep=False)
