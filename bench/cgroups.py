"""What a container or a scheduler allows this process, from Linux's control groups, v1 and v2."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_ROOT = Path("/sys/fs/cgroup")


def cpu_quota() -> float | None:
    """The fewest cores that this process's group or one above it allows, or None."""
    quotas = []
    for folder in _folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no quota is `max` in v2 and -1 in v1
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                quotas.append(int(quota) / int(period))
    return min((quota for quota in quotas if quota > 0), default=None)


def memory_limits() -> Iterator[int]:
    """The limits in bytes of this process's group and of those above it."""
    for folder in _folders("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                yield int((folder / name).read_text())


def oom_kills() -> int:
    """How many processes of this group the kernel has killed for want of memory."""
    for folder in _folders("memory"):
        for name in ("memory.events", "memory.oom_control"):
            with suppress(OSError):
                if found := re.search(r"\boom_kill (\d+)", (folder / name).read_text()):
                    return int(found[1])
    return 0


def _folders(controller: str) -> Iterator[Path]:
    """This process's group and those above it. Some containers see only the root."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text(errors="replace").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                inner = Path(group.lstrip("/"))
                yield from (_ROOT / controllers / level for level in (inner, *inner.parents))
