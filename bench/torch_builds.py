"""Which build of torch suits a driver and a GPU.

`make setup` runs this before anything is installed, so it needs only the standard library.
"""

import csv
import platform
import subprocess
import sys
from typing import NamedTuple

LATEST = "torch==2.13.0"
_INDEX = " --index-url https://download.pytorch.org/whl/"


class Gpu(NamedTuple):
    name: str
    driver: str
    capability: float | None  # an old nvidia-smi does not tell


class _Build(NamedTuple):
    least_driver: int
    least_capability: float
    most_capability: float
    cuda: str
    version: str
    is_on_pypi: bool  # for Linux on x86
    last_python: tuple[int, int] = (3, 99)


_BUILDS = (
    _Build(580, 7.5, 99, "cu130", LATEST, True),
    _Build(525, 7.0, 99, "cu128", "torch==2.10.0", True),
    _Build(525, 5.0, 9.0, "cu126", "torch==2.7.1", True, (3, 13)),
    _Build(450, 3.7, 9.0, "cu118", "torch==2.7.1", False, (3, 13)),
)


class NoBuild(Exception):
    pass


def find_gpus() -> list[Gpu]:
    """The GPUs that nvidia-smi lists, which needs no torch."""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            continue
        rows = csv.reader(text.strip().splitlines(), skipinitialspace=True)
        return [
            Gpu(name, driver, float(rest[0]) if rest and rest[0][:1].isdigit() else None)
            for name, driver, *rest in rows
        ]
    return []


def pip_arguments(gpus: list[Gpu]) -> str:
    """What to give `pip install` for the newest torch that runs on all the GPUs."""
    if not gpus:
        return LATEST
    builds, system = _builds_for(gpus), (sys.platform, platform.machine())
    if not builds:
        raise NoBuild(_why_none(gpus))
    build = builds[0]
    if sys.version_info[:2] > build.last_python:
        last = ".".join(map(str, build.last_python))
        raise NoBuild(
            f"the {gpus[0].name} needs {build.version}, which has no wheel for this Python; "
            f"remove .venv and name an earlier one, as in make setup PYTHON=python{last}"
        )
    # Elsewhere PyPI's wheels are for the CPU alone, but for CUDA 13's on Arm.
    is_on_pypi = build.is_on_pypi and system == ("linux", "x86_64")
    is_on_pypi |= build.version == LATEST and system == ("linux", "aarch64")
    return build.version + ("" if is_on_pypi else _INDEX + build.cuda)


def _builds_for(gpus: list[Gpu]) -> list[_Build]:
    driver = int(gpus[0].driver.partition(".")[0])
    capabilities = [gpu.capability for gpu in gpus if gpu.capability]
    return [
        build
        for build in _BUILDS
        if driver >= build.least_driver
        and all(build.least_capability <= each <= build.most_capability for each in capabilities)
    ]


def _why_none(gpus: list[Gpu]) -> str:
    if unserved := [gpu for gpu in gpus if not _builds_for([gpu])]:
        return (
            f"no torch from 2.6 on runs on {' and '.join(sorted({gpu.name for gpu in unserved}))} "
            f"with driver {gpus[0].driver}; it needs driver 450 and compute capability 3.7"
        )
    oldest, *_, newest = sorted(gpus, key=lambda gpu: gpu.capability or 0)
    return (
        f"no one torch runs on both the {oldest.name} and the {newest.name}; "
        f'for the {newest.name} alone, make setup TORCH="{pip_arguments([newest])}"'
    )


if __name__ == "__main__":
    try:
        print(pip_arguments(find_gpus()))
    except NoBuild as error:
        sys.exit(f"error: {error}. For the CPU: make setup TORCH={LATEST}, and ARGS='--device cpu'")
