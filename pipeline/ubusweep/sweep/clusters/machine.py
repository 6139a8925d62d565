"""The cores, memory and network that this process may use, inside a container or a batch job too."""

import math
import os
import resource
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def usable_cores(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups(root, "cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes."""
    limits = [psutil.virtual_memory().available]
    for group in _control_groups(root, "memory"):
        limits += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(limits)


def interface_addresses() -> dict[str, str]:
    """The first IPv4 address of each network interface."""
    return {
        name: entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in reversed(entries)
        if entry.family == socket.AF_INET
    }


def allow_many_connections() -> None:
    """A scheduler holds several sockets for each worker, and the usual soft limit is 1,024 files."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS reports no hard limit, yet has one
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroups (v1 and v2) and their ancestors. Dask reads only the top, missing a job's."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """The limits in these files, leaving out "max" and -1, which stand for none."""
    return [int(word) for file in files for word in _text(group / file).split() if word.isdigit()]


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""
