"""Imported once by the fork server, so that no run waits seconds for its imports.

Nothing here may start a thread pool or touch CUDA: neither survives a fork.
"""

import numba
import torch._dynamo  # noqa: F401  (the first optimiser imports it)

import bench.runs.worker  # noqa: F401

numba.njit(lambda: 0)()  # loads numba's tables of types and functions
