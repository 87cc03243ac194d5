"""GraphSAINT's samplers, and the counts that normalise them."""

from .method import GraphSaint, GraphSaintEdge, GraphSaintWalk

__all__ = ["GraphSaint", "GraphSaintEdge", "GraphSaintWalk"]
