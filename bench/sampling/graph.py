"""numba's caches from version 0.1.0 name the type of `Graph.P` by this module.

That includes those of users' own kernels, and numba fails on a cache whose types it cannot import.
"""

from bench.graph.graph import Propagation

__all__ = ["Propagation"]
