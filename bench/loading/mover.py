"""What a method moves outside the loader's batches, charged to Mem2GPU and counted as theirs is."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import get_ident
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.graph.batch import Rows
from bench.graph.features import Matrix, dense
from bench.graph.graph import Graph
from bench.kernels.tensors import as_tensor, on_host
from bench.loading.device import Device
from bench.loading.disk import DiskFeatures
from bench.loading.smoothing import FactoredP, smooth_on_disk, smooth_on_host

Context = Callable[[], AbstractContextManager[Any]]


class Mover:
    """Moves and smooths tables for a method, and keeps the run's accounts of that.

    `charging()` turns the clock to Mem2GPU, and yields whether what is moved then counts. What the
    device holds inside `borrowing()` is the harness's work space, and no method's memory.
    `smoothed_on` is `host` or `device`, once a table has been smoothed.
    """

    def __init__(
        self, device: Device, charging: Context = nullcontext, borrowing: Context = nullcontext
    ) -> None:
        self.device, self._charging, self._borrowing = device, charging, borrowing
        self._trainer = get_ident()
        self.smoothed_on: str | None = None
        self._graphs: dict[Graph, FactoredP] | None = {}  # kept until preparation ends

    def end_preparation(self) -> None:
        with self._borrowing():
            self._graphs = None

    @contextmanager
    def moving(self) -> Iterator[Device]:
        """Yield a device whose copies count as Mem2GPU. A worker's count in its own stage."""
        with self._charging() if get_ident() == self._trainer else nullcontext() as counts:
            yield self.device if counts else Device(str(self.device.torch), evaluates=True)

    def put(self, item: np.ndarray | Rows) -> Tensor:
        if isinstance(item, np.ndarray) and not self.device.is_cuda:
            return as_tensor(item)
        with self.moving() as device:
            return device.move(item, resident=True)

    def store(self, rows: Rows, values: Tensor) -> None:
        with self.moving() as device:
            device.write_back(rows, values, resident=True)

    def smooth(self, graph: Graph, values: Matrix | Tensor, hops: int) -> Any:
        """P^hops `values`, on the device; or on disk, if they are."""
        if isinstance(values, DiskFeatures):
            return self.smooth_to_host(graph, values, hops)
        if not self._smooths_on_device(graph):
            return self.put(self.smooth_to_host(graph, values, hops))
        with self._borrowing():
            out = torch.empty(values.shape, device=self.device.torch)
            for columns, panel in self._panels(graph, values, hops):
                out[:, columns] = panel
            panel = out  # frees the last one
        return out

    def smooth_to_host(self, graph: Graph, values: Matrix | Tensor, hops: int) -> Matrix:
        if isinstance(values, DiskFeatures):
            self.smoothed_on = "host"
            return smooth_on_disk(graph, values, hops)
        if not self._smooths_on_device(graph):
            if isinstance(values, Tensor) and not values.is_cpu:
                with self.moving() as device:
                    device.traffic["bytes"] += values.nbytes
                    values = values.cpu()
            return smooth_on_host(graph, on_host(values), hops)
        out = np.empty(values.shape, np.float32)
        with self._borrowing():
            for columns, panel in self._panels(graph, values, hops):
                with self.moving() as device:
                    device.traffic["bytes"] += panel.nbytes
                    torch.from_numpy(out)[:, columns].copy_(panel)
            del panel
        return out

    def _smooths_on_device(self, graph: Graph) -> bool:
        fits = self.device.is_cuda and FactoredP.fits(graph, self.device.torch)
        self.smoothed_on = self.smoothed_on or ("device" if fits else "host")
        return fits

    def _panels(self, graph: Graph, values: Any, hops: int) -> Iterator[tuple[slice, Tensor]]:
        graphs = {} if self._graphs is None else self._graphs
        if graph not in graphs:
            graphs[graph] = FactoredP.of(graph, self.put)
        parts = graphs[graph].panels(values.shape[1])
        for columns in parts:
            panel = values if len(parts) == 1 else values[:, columns]
            if not isinstance(panel, Tensor) or panel.is_cpu:
                panel = self.put(np.asarray(dense(on_host(panel)), np.float32))
            yield columns, graphs[graph].power_times(hops, panel)
