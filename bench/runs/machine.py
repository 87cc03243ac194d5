"""This machine's devices and cores, and whether torch can really use its GPU."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import torch

from bench.cgroups import cpu_quota
from bench.errors import BadInput, unknown
from bench.interop.dgl_samplers import why_dgl_stays_on_host
from bench.runs.spec import Placement, RunSpec
from bench.torch_builds import NoBuild, find_gpus, pip_arguments

_TRIAL = "import sys, torch; x = torch.ones(2, 2, device=sys.argv[1]); (x @ x + 1).sum().item()"


def resolve_device(name: str) -> str:
    """The device that `name` stands for, as `cpu` or `cuda:N`.

    A GPU is tried out at once, so that a broken one is refused before any download.
    """
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "auto":
        name = gpus[0] if gpus else "cpu"
    if re.fullmatch(r"cuda(:\d+)?", name) and not gpus:
        raise BadInput(f"device {name!r} needs a GPU and torch finds none; the nearest is 'cpu'")
    name = "cuda:0" if name == "cuda" else name
    if name not in ("cpu", *gpus):
        raise unknown("device", name, ["auto", "cpu", *gpus])
    if name != "cpu":
        check_gpu(name)
    return name


def check_suits(spec: RunSpec, device: str) -> None:
    """Raise BadInput for a run that this device would fail, or time wrongly."""
    if device == "cpu":
        return
    if spec.settings.precision == "bf16" and torch.cuda.get_device_capability(device) < (8, 0):
        name = torch.cuda.get_device_name(device)
        raise BadInput(f"the {name} can only emulate precision=bf16; use precision=fp32")
    if spec.model_uses_dgl and (reason := why_dgl_stays_on_host()):
        raise BadInput(f"model={spec.settings.model} uses DGL, and {reason}, or give --device cpu")


def gpus_from(device: str) -> int:
    """How many GPUs there are from this one on."""
    return torch.cuda.device_count() - int(device.partition(":")[2])


def usable_cores() -> list[int]:
    """The logical CPUs that this process may use, which a scheduler may have narrowed."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def resolve_threads(threads: int | None) -> int:
    """A run's threads: the number given, or else the physical cores that it may use."""
    cores = len(usable_cores())
    if threads is None:
        # Rounded down, as a process that passes its quota is paused, and the pause is timed.
        quota = max(1, int(cpu_quota() or cores))
        return min(cores, psutil.cpu_count(logical=False) or cores, quota)
    if not 1 <= threads <= cores:
        raise BadInput(f"--threads {threads} is out of range; this machine allows 1 to {cores}")
    return threads


def place_runs(devices: Sequence[str], threads: int | None) -> list[Placement]:
    """A placement for each device. Several devices each get their own share of the cores."""
    devices = [resolve_device(name) for name in devices]
    count = len(devices)
    if count == 1:
        return [Placement(devices[0], resolve_threads(threads))]
    if any(device != "cpu" and devices.count(device) > 1 for device in devices):
        raise BadInput("--devices names a GPU twice, and runs that share one time each other")
    if len(models := {describe_hardware(device) for device in devices}) > 1:
        raise BadInput(
            f"--devices mixes {' and '.join(sorted(models))}, whose times cannot be compared; "
            "give each kind a command of its own"
        )
    shares = cores_in_shares(count)
    if (share := len(shares[0])) == 0:
        cores = len(usable_cores())
        raise BadInput(f"--devices names {count} devices and this machine has {cores} cores")
    if threads is None:
        threads = max(1, resolve_threads(None) // count)
    if not 1 <= threads <= share:
        raise BadInput(f"--threads {threads} is out of range; {count} devices allow 1 to {share}")
    return [
        Placement(device, threads, cores, count)
        for device, cores in zip(devices, shares, strict=True)
    ]


def cores_in_shares(count: int) -> list[tuple[int, ...]]:
    """Split the usable cores into `count` equal shares, which are empty if there are too few."""
    cores = sorted(usable_cores(), key=_physical_core)
    share = len(cores) // count
    return [tuple(cores[index * share : (index + 1) * share]) for index in range(count)]


def _physical_core(cpu: int) -> tuple[int, ...]:
    """A logical CPU's socket and core, as a key that sorts neighbours together.

    Shares that are cut from that order keep runs off each other's cores and sockets.
    """
    topology = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
    if not topology.is_dir():
        return (0, cpu)
    return tuple(int((topology / name).read_text()) for name in ("physical_package_id", "core_id"))


@cache
def describe_hardware(device: str) -> str:
    cpu = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            cpu = " ".join(found[1].split())
    return cpu if device == "cpu" else f"{torch.cuda.get_device_name(device)} + {cpu}"


@cache
def check_gpu(device: str) -> None:
    """Raise BadInput, with advice, if torch cannot compute on the device.

    The trial has a process of its own, as this one would hold memory on the card during every run.
    """
    trial = subprocess.run([sys.executable, "-c", _TRIAL, device], capture_output=True, text=True)
    if trial.returncode == 0:
        return
    lines = trial.stderr.strip().splitlines() or [f"exit status {trial.returncode}"]
    cause = next((line for line in reversed(lines) if "Error: " in line), lines[-1])
    advice = "free the card" if is_out_of_memory(cause) else torch_advice()
    raise BadInput(
        f"torch {torch.__version__} cannot use {device} ({cause[:200]}); "
        f"{advice}, or give --device cpu"
    )


def is_out_of_memory(message: str) -> bool:
    signs = ("out of memory", "_ALLOC_FAILED", "can't allocate memory")
    return any(sign in message for sign in signs)


def torch_advice() -> str:
    """What to do when torch cannot use the GPU: usually, which build to install."""
    if not (gpus := find_gpus()):
        return "check the driver with nvidia-smi"
    try:
        build = pip_arguments(gpus)
    except NoBuild as error:
        return str(error)
    return (
        f"for the {gpus[0].name} with driver {gpus[0].driver}, run "
        f'`make setup TORCH="{build}"` or `pip install --force-reinstall {build}`'
    )
