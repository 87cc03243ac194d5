"""First-use costs that belong to the libraries and the dataset, paid before the clock starts."""

import gc
import mmap

import torch

from bench.graph.graph import Graph
from bench.loading.device import Device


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
