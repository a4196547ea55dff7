"""The cores and the memory that this process may really have. Free of JAX, so that reading data can ask too."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Of versions 2 and 1: the folder, the file of the limit, and the statistic of what cannot be reclaimed.
_MEMORY_FILES = (("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss"))


@cache
def cores() -> int:
    """The least of the host's cores, the process's affinity and a container's quota."""
    import joblib

    return joblib.cpu_count()


def free_memory() -> int:
    """In bytes, within the limits that Docker and Slurm set."""
    import psutil

    return min([psutil.virtual_memory().available, *_room_in_control_groups()])


def _room_in_control_groups() -> Iterator[int]:
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for ancestor in (group, *group.parents):
            for controller, limit_name, used_name in _MEMORY_FILES:
                limit_file = _CGROUPS / controller / ancestor / limit_name
                if limit_file.exists() and (limit := limit_file.read_text().strip()).isdigit():
                    statistics = limit_file.with_name("memory.stat")
                    rows = statistics.read_text().splitlines() if statistics.exists() else []
                    yield int(limit) - int(dict(map(str.split, rows)).get(used_name, 0))
