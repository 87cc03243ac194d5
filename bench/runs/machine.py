"""This machine's devices, cores and software."""

import os
import platform
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil
import torch

from bench.errors import BadInput, unknown
from bench.version import VERSION


def resolve_device(name: str) -> str:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "auto":
        return gpus[0] if gpus else "cpu"
    if re.fullmatch(r"cuda(:\d+)?", name) and not gpus:
        raise BadInput(f"device {name!r} needs a GPU and torch finds none; the nearest is 'cpu'")
    name = "cuda:0" if name == "cuda" else name
    if name not in ("cpu", *gpus):
        raise unknown("device", name, ["auto", "cpu", *gpus])
    return name


def usable_cores() -> list[int]:
    """The logical CPUs that this process may use, which a scheduler may have narrowed."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def resolve_threads(threads: int | None) -> int:
    cores = len(usable_cores())
    if threads is None:
        return min(cores, psutil.cpu_count(logical=False) or cores)
    if not 1 <= threads <= cores:
        raise BadInput(f"--threads {threads} is out of range; this machine allows 1 to {cores}")
    return threads


@cache
def describe_hardware(device: str) -> str:
    cpu = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            cpu = " ".join(found[1].split())
    return cpu if device == "cpu" else f"{torch.cuda.get_device_name(device)} + {cpu}"


@cache
def package_versions() -> dict[str, str]:
    versions = {"yoso-bench": VERSION, "python": platform.python_version()}
    for package in ("torch", "numba", "numpy", "scipy", "pymetis", "ogb", "dgl"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
