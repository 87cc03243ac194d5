"""Keeping numba's threads from harming a user's program: its own settings, and its forks."""

import ctypes
import os
import sys
from functools import cache

import numba
import torch

_is_fresh_fork = False


def _note_fork() -> None:
    global _is_fresh_fork
    _is_fresh_fork = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@cache
def start_kernel_threads() -> None:
    """Start numba's threads, as many as torch has, and leave torch's number unchanged.

    Where the two share OpenMP, starting numba's would set torch's number too.
    """
    count = torch.get_num_threads()
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)


def survive_fork() -> None:
    """In a fork, keep torch and the kernels to one thread, as a DataLoader does in its workers.

    More threads would wait for ever on the parent's. To prevent that, numba kills a child of the
    process that started its pool. One thread is safe, so the child takes the pool over.
    """
    global _is_fresh_fork
    if not _is_fresh_fork:
        return
    _is_fresh_fork = False
    torch.set_num_threads(1)
    start_kernel_threads.cache_clear()
    start_kernel_threads()
    if numba.threading_layer() == "omp":
        start = sys.modules["numba.np.ufunc.omppool"].launch_threads
        ctypes.CFUNCTYPE(None, ctypes.c_int)(start)(numba.config.NUMBA_NUM_THREADS)
