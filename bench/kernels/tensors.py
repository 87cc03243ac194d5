"""Between NumPy's arrays and torch's tensors, and whether a device has room for them."""

import mmap
import weakref
from types import SimpleNamespace

import numpy as np
import psutil
import torch
from torch import Tensor

# What making all of P on a device takes at its peak, for each entry.
P_ENTRY_BYTES = 64
_FOR_ANY_GPU = 1  # cudaHostRegisterPortable
_USABLE = 0.8  # of the free memory, as the allocator rounds up and fragments


def as_tensor(array: np.ndarray) -> Tensor:
    """Share an array's memory, even if it is read-only; the tensor is then only read."""
    if not array.flags.writeable:
        # torch would warn, and silencing that is not safe among threads.
        interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, base=array))
    return torch.from_numpy(array)


def on_host(values: np.ndarray | Tensor) -> np.ndarray:
    return values.cpu().numpy() if isinstance(values, Tensor) else values


def is_gpu(device: torch.device) -> bool:
    return device.type == "cuda"


def total_bytes(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).total_memory


def pinned_bytes(count: int) -> Tensor:
    """Locked memory of that size. torch's own allocator would round it up to a power of two."""
    page, runtime = mmap.PAGESIZE, torch.cuda.cudart()
    block = np.empty(count + 2 * page, np.uint8)  # so that no two buffers share a page
    lease = np.frombuffer(block.data, np.uint8, count, -block.ctypes.data % page)
    torch.cuda.check_error(runtime.cudaHostRegister(lease.ctypes.data, count, _FOR_ANY_GPU))

    def unlock(address: int, block: np.ndarray) -> None:
        runtime.cudaHostUnregister(address)

    weakref.finalize(lease, unlock, lease.ctypes.data, block).atexit = False
    return torch.from_numpy(lease)


def has_free_memory(size: int) -> bool:
    """Whether the host can spare so many bytes for something that it could do without."""
    return 2 * size <= psutil.virtual_memory().available


def has_room(device: torch.device, size: float) -> bool:
    """Whether it is a GPU on which so many bytes are free, or are held by torch and unused."""
    if not is_gpu(device):
        return False
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return size <= _USABLE * (torch.cuda.mem_get_info(device)[0] + unused)
