"""First-use costs that belong to the libraries and the dataset, paid before the clock starts."""

import ctypes
import gc
import mmap
import platform

import torch

from bench.graph.graph import Graph
from bench.loading.device import Device

KEPT_BYTES = 1 << 30
_LARGEST_KEPT = 1 << 28  # bytes of one allocation
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Have glibc keep a step's activations for the next step, as torch does on a GPU.

    It would return large ones to the system, and fresh pages can take a third of such a step.
    """
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        library.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)


def touch_pages(graph: Graph) -> None:
    """Map the dataset's pages now, or the first epoch's gathers would pay for loading it."""
    for array in (graph.indices, *graph._features.arrays()):
        array.reshape(-1)[:: mmap.PAGESIZE // array.itemsize].sum()


def warm_up(device: Device) -> None:
    """Start the thread pools, the BLAS and solver handles, autograd and the optimiser."""
    if device.is_cuda:
        torch.cuda.set_device(device.torch)
    weight = torch.eye(256, device=device.torch, requires_grad=True)
    optimiser = torch.optim.Adam([weight], fused=True)
    ids = torch.arange(256, device=device.torch)
    factor = torch.linalg.cholesky((weight @ weight.T).double())
    solved = torch.cholesky_solve(factor, factor).float()
    bags = torch.nn.functional.embedding_bag(ids, solved, ids, mode="sum")
    torch.nn.functional.cross_entropy(torch.nn.functional.dropout(bags.relu()), ids).backward()
    optimiser.step()
    torch.linalg.eigh(torch.eye(64, dtype=torch.float64))
    device.synchronize()
    # A full collection walks every object that torch imported, inside whichever phase is running.
    gc.freeze()
