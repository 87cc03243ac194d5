"""What happens inside a run's own process."""

import json
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from multiprocessing.connection import wait as wait_for
from typing import Any

import numba
import torch
from numba.core import event

from bench.contract.method import Method
from bench.contract.validate import Validator
from bench.data.memory import machine_bytes
from bench.data.problem import open_problem
from bench.errors import ContractError, describe
from bench.loading.device import Device
from bench.models.model import Model
from bench.plugins.origins import PluginEntry, load_class, why_unavailable
from bench.results.warnings import CHANCE, IMPROVING, MAJORITY, SEPARATOR
from bench.runs.machine import is_out_of_memory
from bench.runs.save import save_run
from bench.runs.seats import Seat
from bench.runs.spec import Placement, Row, RunSpec, split_code
from bench.tasks.create import create_task
from bench.tasks.task import Task
from bench.training.agreement import check_own_forward
from bench.training.cpu_meter import CpuMeter
from bench.training.gpu_meter import GpuMeter
from bench.training.peak_memory import PeakMemory
from bench.training.ranks import LostRank
from bench.training.spinning import spin_only_when_alone
from bench.training.timer import Timer
from bench.training.trainer import Trainer
from bench.training.warm_up import (
    KEPT_BYTES,
    keep_freed_memory,
    touch_pages,
    warm_up,
    warm_up_method,
)


def work(
    spec: RunSpec,
    placement: Placement,
    seat: Seat | None,
    limit_mb: float,
    pipe: Connection,
    parent_pipe: Connection,
) -> None:
    """Train one run, or one rank of it, and send (kind, content) as it goes.

    The kinds are `phase`, `compiling`, `epoch` with each validation's row, and `done`.
    """
    # Arithmetic on denormal numbers is up to 100 times as slow. Threads inherit the mode, so
    # this comes before any of them starts.
    torch.set_flush_denormal(True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    _exit_with_parent(parent_pipe)
    if sys.platform == "linux":  # or numba's start-up lock is a named semaphore, which a kill leaks
        multiprocessing.set_start_method("fork", force=True)
    memory = PeakMemory(min(limit_mb, machine_bytes() / 2**20) / (seat.local_size if seat else 1))
    try:
        with event.install_listener("numba:compiler_lock", _ReportCompiling(pipe)):
            outcome = _train(spec, placement, seat, pipe, memory) | {"status": "ok"}
    except Exception as error:
        outcome = {"status": _status_of(error), "error": _error_text(error)}
        outcome["lost_contact"] = isinstance(error, LostRank)
    if spec.blind:
        outcome.pop("test_score", None)
    pipe.send(("done", outcome | memory.columns | {"peak_rss_mb": memory.process_mb}))


def use_threads(count: int) -> None:
    """Set the thread counts of numba and torch.

    numba's comes first, as starting its pool resets the OpenMP thread count that they share.
    """
    numba.set_num_threads(count)
    torch.set_num_threads(count)


def load_classes(spec: RunSpec) -> tuple[PluginEntry, PluginEntry | None]:
    """Load the run's method, and its model if that is a plug-in's.

    Raises ImportError if one is unavailable, or its source has changed since the run was planned.
    """
    _, method_hash, model_hash = split_code(spec.columns["code"])

    def load(origin: str, base: type, name: str, planned: str) -> PluginEntry:
        entry = load_class(origin, base, name)
        if entry.source_hash() != planned:
            raise ImportError(f"the source of {name} changed after the command started")
        if reason := why_unavailable(entry.cls):
            raise ImportError(reason)
        return entry

    method = load(spec.origin, Method, spec.method, method_hash)
    if spec.model_origin is None:
        return method, None
    return method, load(spec.model_origin, Model, spec.settings.model, model_hash)


def open_task(spec: RunSpec, model: PluginEntry | None, ranks_here: int = 1) -> Task:
    """Open the run's problem, and create its task.

    The `ranks_here` ranks of one machine map the same files, and divide `cache_share` among them.
    """
    share = {"cache_share": spec.settings.cache_share / ranks_here}
    problem = open_problem(spec.dataset_folder, spec.settings.model_copy(update=share))
    return create_task(problem, spec.settings, model.cls if model else None)


def _train(
    spec: RunSpec, placement: Placement, seat: Seat | None, pipe: Connection, memory: PeakMemory
) -> Row:
    if placement.cores is not None and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, placement.cores)
    method, model = load_classes(spec)
    use_threads(placement.threads)
    if placement.threads > 1:
        spin_only_when_alone()
    task = open_task(spec, model, seat.local_size if seat else 1)
    touch_pages(task.graph)
    if spec.settings.features != "disk" and memory.has_room(KEPT_BYTES):
        keep_freed_memory()

    device, uuid = Device(placement.device), None
    params = method.cls.Params.model_validate(spec.params)
    is_built_in = method.is_built_in and model is None
    if device.is_cuda:
        _forbid_tf32()
        # A rehearsal loads the kernels that a run needs. But a plug-in may not expect one, and its
        # graph has no types, so in those cases every kernel is loaded.
        if not is_built_in or task.graph._has_details:
            os.environ["CUDA_MODULE_LOADING"] = "EAGER"  # an older torch has set it to LAZY
        uuid = str(torch.cuda.get_device_properties(device.torch).uuid)
    meter = GpuMeter(uuid)
    warm_up(device)
    if device.is_cuda and is_built_in:
        warm_up_method(method.cls, params, task, placement.device)
    if team := seat.join(device.torch) if seat else None:
        team.meet()  # so that the clocks start together
    memory.device = device.torch
    memory.end(None)
    pipe.send(("phase", "preparing"))
    cpu = CpuMeter(placement.threads)
    meter.start()
    timer = Timer(device.synchronize)
    with timer.ignoring_compilation():
        validator = None if is_built_in else Validator(timer.paused, batches=not method.is_built_in)
        trainer = Trainer(
            method.cls, params, task, spec.seed, device, timer, validator, memory, team
        )
        keep_best = spec.save_in is not None and trainer.leads
        with timer("idle"):
            pipe.send(("phase", "training"))
        outcome = trainer.fit(
            meter, lambda row: pipe.send(("epoch", row)), keep_best, (cpu, memory), spec.seconds
        )
    outcome |= cpu.columns
    if validator and trainer.leads:
        check_own_forward(trainer)
    if keep_best:
        save_run(spec, trainer, outcome, model)
    details = outcome["details"]
    at_chance = MAJORITY if spec.settings.task == "node" else CHANCE
    warnings = {at_chance: outcome["at_chance"], IMPROVING: outcome["improving"]}
    return outcome | {
        "details": json.dumps(details, default=_to_json) if details else None,
        "warnings": SEPARATOR.join(text for text, applies in warnings.items() if applies) or None,
    }


def _forbid_tf32() -> None:
    """Keep `fp32` matrix products at full precision.

    The environment could otherwise cut them to TF32's 10 bits, and no row would say so.
    """
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    os.environ.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)
    torch.set_float32_matmul_precision("highest")


class _ReportCompiling(event.Listener):
    """Tells the parent when numba starts and stops compiling.

    Compilations nest, as a kernel compiles those that it calls. Only the outermost is reported.
    """

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._depth, self._lock = pipe, 0, threading.Lock()

    def on_start(self, _: Any) -> None:
        self._nest(1)

    def on_end(self, _: Any) -> None:
        self._nest(-1)

    def _nest(self, step: int) -> None:
        with self._lock:
            before, self._depth = self._depth, self._depth + step
            if before == 0 or self._depth == 0:
                self._pipe.send(("compiling", before == 0))


def _to_json(value: Any) -> Any:
    """Convert NumPy's and torch's numbers and arrays for JSON."""
    return value.tolist()


def _exit_with_parent(parent_pipe: Connection) -> None:
    """Make this process end when its parent dies, however it dies, which closes the pipe."""
    if sys.platform != "win32":
        os.setsid()  # a process group, so that what the method starts is ended with it
    if sys.platform == "linux":
        import fcntl

        # The kernel sends the signal, as no thread can act while a compiled loop holds the GIL.
        fcntl.fcntl(parent_pipe, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent_pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent_pipe, fcntl.F_SETFL, os.O_ASYNC)

    def wait() -> None:
        wait_for([parent_pipe])
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _status_of(error: Exception) -> str:
    if isinstance(error, FloatingPointError):
        return "diverged"
    out_of_memory = isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)
    return "oom" if out_of_memory or is_out_of_memory(str(error)) else "failed"


def _error_text(error: Exception) -> str:
    """The text of the `error` column.

    For an unexpected error, it names the last line outside any installed library that led to it.
    """
    if isinstance(error, ContractError):
        return f"broke the contract: {error}"
    if isinstance(error, LostRank):
        return str(error)
    if _status_of(error) != "failed":
        return describe(error)
    frames = traceback.extract_tb(error.__traceback__)
    frame = ([f for f in frames if "site-packages" not in f.filename] or frames)[-1]
    return f"{describe(error)} ({os.path.basename(frame.filename)}, line {frame.lineno})"  # noqa: PTH119
