"""The refusal of work that would not fit in memory."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from knnbayes.support.errors import InputError

_USABLE_SHARE = 0.75
_ASSUMED_BYTES = 8e9
"""Where the system does not say, as on Windows."""
_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def usable_memory() -> float:
    """In bytes: a share of the least that the machine, `ulimit`, a container or SLURM allows."""
    return _USABLE_SHARE * min([*_system_limits(), *_cgroup_limits(_MEMBERSHIPS, _CGROUPS), *_slurm_limits()])


def check_memory(needed_bytes: float, work: str, remedy: str) -> None:
    usable = usable_memory()
    if needed_bytes > usable:
        raise InputError(
            f"{work} would need about {needed_bytes / 2**30:,.1f} GiB of memory, and {usable / 2**30:,.1f} GiB "
            f"can be used here: {remedy}"
        )


def _system_limits() -> list[float]:
    """The machine's memory, and what `ulimit` allows."""
    if not hasattr(os, "sysconf"):
        return [_ASSUMED_BYTES]
    import resource

    allowed = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(limit for limit in allowed if limit > 0)]


@cache
def _cgroup_limits(memberships: Path, root: Path) -> list[int]:
    """Containers and batch systems limit a control group, which may be this process's own or any above it."""
    limits = []
    for line in memberships.read_text().splitlines() if memberships.is_file() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            # Version 1 of control groups names its controllers, and version 2 does not.
            mount = root / "memory" if controllers else root
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # No such file, or "max".
                    limits.append(int((mount / folder / name).read_text()))
    return limits


def _slurm_limits() -> list[int]:
    """SLURM states a job's megabytes even where it keeps no control groups."""

    def stated(*names: str) -> int:
        return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), 0)

    cores = stated("SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK") or 1
    megabytes = stated("SLURM_MEM_PER_NODE") or stated("SLURM_MEM_PER_CPU") * cores
    return [megabytes * 2**20] if megabytes else []
