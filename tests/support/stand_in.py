"""A GPU made of host memory, on torch's spare backend.

It refuses mixed devices and `.numpy()`, and a tensor that another stream has not finished. It
notices a buffer that is rewritten during its copy, and lists every wait and every operation. It
says nothing of CUDA's kernels or of time.
"""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from bench.kernels import tensors
from bench.kernels.device_graph import DeviceGraph
from bench.loading import device as loading

NAME = "standin:0"
aten = torch.ops.aten
COPIES = (aten._to_copy.default, aten.copy_.default)
# The host needs their result, or their result's size.
WAITING = {"_local_scalar_dense", "nonzero", "_linalg_check_errors", "equal", "masked_select"}
PRODUCTS = {"matmul", "__matmul__", "addmm", "linear", "mm"}

log = SimpleNamespace(waits=[], operations=set(), streams=set(), free_bytes=1 << 34, label=str)
log.total_bytes = 1 << 34
_pinned = {}
_thread = threading.local()


class Stream:
    def __init__(self, device=None):
        self.issued = self.finished = 0
        self.copies = []

    def synchronize(self):
        while self.copies:
            source, sent = self.copies.pop()
            assert source.numpy().tobytes() == sent, "a buffer was rewritten during its copy"
        self.finished = self.issued


DEFAULT = Stream()


def current_stream(device=None):
    return getattr(_thread, "stream", DEFAULT)


@contextmanager
def on_stream(stream):
    before, _thread.stream = current_stream(), stream
    try:
        yield
    finally:
        _thread.stream = before


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data):
        layout = data.shape, data.stride(), data.storage_offset()
        self = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=data.dtype, device=NAME)
        self.numbers, self.stream = data, current_stream()
        self.tick = self.stream.issued
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _dispatch(operation, args, kwargs or {})


def _wait(name):
    log.waits.append((log.label(), name))
    current_stream().synchronize()


def _dispatch(operation, args, kwargs):
    given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_device = [each for each in given if isinstance(each, OnDevice)]
    target = kwargs.get("device")
    stays = bool(on_device) if target is None else target.type != "cpu"
    if not (on_device or stays):
        return operation(*args, **kwargs)
    stream, name = current_stream(), operation.overloadpacket.__name__
    for each in on_device:
        is_ready = each.stream is stream or each.tick <= each.stream.finished
        assert is_ready, f"{name} reads what another stream has not finished"
    stream.issued += 1
    log.streams.add(stream)
    log.operations.add((str(operation), *(each.dtype for each in given[:2])))
    on_host = [each for each in given if not isinstance(each, OnDevice) and each.dim()]
    if operation in COPIES and (on_host or not stays):
        is_pinned = on_host and on_host[0].untyped_storage().data_ptr() in _pinned
        if kwargs.get("non_blocking") and stays and is_pinned:
            stream.copies.append((on_host[0], on_host[0].numpy().tobytes()))
        else:
            _wait("copy")
    elif on_host:
        raise RuntimeError(f"{operation} mixes devices")
    is_masked = name == "index" and any(each.dtype == torch.bool for each in given[1:])
    is_unsized = name == "repeat_interleave" and kwargs.get("output_size") is None
    if name in WAITING or is_masked or is_unsized:
        _wait(name)

    args, kwargs = tree_map_only(OnDevice, lambda each: each.numbers, (args, kwargs))
    result = operation(*args, **(kwargs | {"device": torch.device("cpu")} if target else kwargs))
    owners = {id(getattr(each, "numbers", each)): each for each in given}

    def wrap(data):
        return owners[id(data)] if id(data) in owners else OnDevice(data) if stays else data

    return tree_map_only(torch.Tensor, wrap, result)


class Dispatch(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _dispatch(operation, args, kwargs or {})


class Functions(TorchFunctionMode):
    """Pinning and autocasting, which the spare backend lacks."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if kwargs.pop("pin_memory", False):
            buffer = function(*args, **kwargs)
            _pinned[buffer.untyped_storage().data_ptr()] = buffer
            return buffer
        if function is torch.tensor and (device := kwargs.pop("device", None)):
            return function(*args, **kwargs).to(device)
        if getattr(_thread, "lowers", False) and getattr(function, "__name__", "") in PRODUCTS:
            args = [a.bfloat16() if getattr(a, "dtype", 0) == torch.float32 else a for a in args]
        return function(*args, **kwargs)


@contextmanager
def _autocast(kind, dtype=None, enabled=True):
    if kind == "cpu":
        with _REAL_AUTOCAST(kind, dtype, enabled):
            yield
        return
    before, _thread.lowers = getattr(_thread, "lowers", False), enabled
    try:
        yield
    finally:
        _thread.lowers = before


_REAL_AUTOCAST = torch.autocast


@contextmanager
def running():
    """The device works inside this, and in the threads that start there."""
    with Dispatch(), Functions():
        yield


def install():
    """For the rest of the process."""
    _setup_privateuseone_for_python_backend(NAME.partition(":")[0])
    torch.autograd.set_multithreading_enabled(False)
    tensors.is_gpu = loading.is_gpu = lambda device: device.type != "cpu"
    torch.autocast = _autocast
    cuda = torch.cuda
    cuda.Stream, cuda.stream, cuda.current_stream = Stream, on_stream, current_stream
    cuda.synchronize = lambda device=None: [each.synchronize() for each in list(log.streams)]
    cuda.mem_get_info = lambda device: (log.free_bytes, 1 << 34)
    cuda.memory_reserved = cuda.memory_allocated = cuda.set_device = lambda device: 0
    cuda.get_device_properties = lambda device: SimpleNamespace(total_memory=log.total_bytes)
    cuda.check_error = lambda status: None
    cuda.cudart = lambda: SimpleNamespace(
        cudaHostRegister=lambda address, size, flags: _pinned.update({address: size}),
        cudaHostUnregister=_pinned.pop,
    )
    make = DeviceGraph.generator
    DeviceGraph.generator = lambda self, rng: make(SimpleNamespace(device="cpu"), rng)
    run = threading.Thread.run

    def run_inside(thread):
        with running():
            run(thread)

    threading.Thread.run = run_inside
