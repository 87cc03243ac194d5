"""The checks of `yoso-bench doctor`."""

import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numba
import psutil
import torch

from bench.cgroups import cpu_quota
from bench.config.settings import Settings
from bench.data.memory import machine_bytes
from bench.data.needs import Needs
from bench.errors import BadInput, install_command
from bench.interop.dgl_samplers import why_dgl_stays_on_host
from bench.plugins.origins import why_not_importable
from bench.runs.machine import (
    describe_hardware,
    resolve_device,
    resolve_threads,
    torch_advice,
    usable_cores,
)
from bench.torch_builds import find_gpus

_GB = 1e9
_REDDIT_MEMORY_GB, _REDDIT_DISK_GB = 8, 6
_EXTRAS = {
    "pymetis": "cluster-gcn and gas",
    "dgl": "the DGL variants",
    "torch_geometric": "PyG's layers and batches",
    "optuna": "tune",
    "submitit": "Slurm",
}


class Finding(NamedTuple):
    """One line of the report. Its `verdict` is `ok`, `note`, or `fault` if no run would work."""

    topic: str
    verdict: str
    text: str


def examine(device: str, folders: dict[str, Path]) -> Iterator[Finding]:
    """Check the software, the device, threads, memory, folders and optional libraries."""
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    versions = f"Python {platform.python_version()}, torch {torch.__version__} ({build})"
    yield Finding("software", "ok", versions)
    yield from _device(device)
    yield from _threads()
    memory = machine_bytes() / _GB
    yield _enough("memory", f"{memory:.0f} GB", memory, _REDDIT_MEMORY_GB)
    for purpose, folder in folders.items():
        yield _disk(purpose, folder)
    for module, purpose in _EXTRAS.items():
        reason = why_not_importable([module])
        yield Finding("extra", "note" if reason else "ok", f"{purpose}: {reason or module}")
        if module == "dgl" and not reason and find_gpus() and (reason := why_dgl_stays_on_host()):
            yield Finding("extra", "note", f"DGL's layers and batches on a GPU: {reason}")


def examine_needs(name: str, needs: Needs, folders: dict[str, Path]) -> Iterator[Finding]:
    """Check whether this machine has the memory and disk that a dataset needs."""
    share = Settings().cache_share
    memory, disk = needs.describe(share)
    least = max(needs.to_convert, needs.run_without_features)
    free = {key: shutil.disk_usage(_existing(folder)).free for key, folder in folders.items()}
    has_disk = needs.cache <= free["cache"] and needs.downloads <= free["datasets"]
    for text, fits in ((memory, least <= machine_bytes()), (disk, has_disk)):
        lack = "" if fits else "; this machine has too little"
        yield Finding("needs", "ok" if fits else "note", f"{name}, {text}{lack}")


def _existing(folder: Path) -> Path:
    """The folder, or its nearest parent that exists."""
    return next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())


def _device(name: str) -> Iterator[Finding]:
    gpus = find_gpus()
    for gpu in gpus:
        capability = f", compute capability {gpu.capability}" if gpu.capability else ""
        yield Finding("driver", "ok", f"{gpu.driver}, for the {gpu.name}{capability}")
    if not gpus:
        yield Finding("driver", "note", "nvidia-smi lists no GPU")
    try:
        device = resolve_device(name)
    except BadInput as error:
        yield Finding("device", "fault", str(error))
        return
    if device == "cpu" and gpus and name == "auto":
        yield Finding("device", "note", f"cpu, as torch sees no GPU; {torch_advice()}")
    elif device == "cpu":
        yield Finding("device", "ok", f"cpu: {describe_hardware(device)}")
    else:
        free, total = (size / _GB for size in torch.cuda.mem_get_info(device))
        text = f"{device}: {describe_hardware(device)}, {free:.0f} of {total:.0f} GB free"
        yield Finding("device", "ok" if free > total / 2 else "note", text)


def _threads() -> Iterator[Finding]:
    cores, threads = len(usable_cores()), resolve_threads(None)
    quota = f", a quota of {cpu_quota():g}" if cpu_quota() else ""
    yield Finding("threads", "ok", f"{threads} for a run ({cores} logical CPUs{quota})")
    if (busy := psutil.cpu_percent(0.2)) > 25:
        yield Finding("threads", "note", f"other work takes {busy:.0f}% of the CPUs, and is timed")
    numba.get_num_threads()  # starts its pool
    if numba.threading_layer() == "workqueue":
        yield Finding("threads", "note", f"pipeline=overlap needs {install_command('tbb')}")


def _disk(purpose: str, folder: Path) -> Finding:
    existing = _existing(folder)
    if not os.access(existing, os.W_OK):
        verdict = "note" if purpose == "datasets" else "fault"  # they may be there already
        return Finding("disk", verdict, f"{purpose}: {existing} cannot be written to")
    free = shutil.disk_usage(existing).free / _GB
    needed = 0.1 if purpose == "results" else _REDDIT_DISK_GB
    return _enough("disk", f"{purpose}: {free:.0f} GB free in {folder}", free, needed)


def _enough(topic: str, text: str, gb: float, needed: float) -> Finding:
    if gb >= needed:
        return Finding(topic, "ok", text)
    return Finding(topic, "note", f"{text}; a graph of Reddit's size needs about {needed:g}")
