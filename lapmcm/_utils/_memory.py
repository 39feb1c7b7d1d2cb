"""Refuse work that cannot fit in memory, before it allocates.

Only the largest arrays are checked. A sparse factorisation, an external solver, a user's term or
parallel workers can still run out of memory.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
#: For cgroups of version 2 and 1: the limit's file, the usage's file, and the keys in memory.stat
#: of what the kernel reclaims before it kills a process. The file lists exclude tmpfs pages.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("inactive_file", "active_file", "slab_reclaimable")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_inactive_file", "total_active_file"),
    ),
}
#: Looking at the limits takes longer than work on this many bytes.
_NEGLIGIBLE = 2**23


def available_bytes() -> int:
    """Return the least room that the machine, the process's cgroups and its own limits leave."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_room(), *_process_room()]))


def has_room(n_floats: float) -> bool:
    """Whether this many floats fit."""
    return 8 * n_floats <= _NEGLIGIBLE or 8 * n_floats <= available_bytes()


def require_memory(n_floats: float, what: str, remedy: str) -> None:
    """Raise :class:`MemoryError` unless this many floats fit."""
    if not has_room(n_floats):
        raise MemoryError(
            f"{what} needs about {8 * n_floats / 1e9:.3g} GB, and {available_bytes() / 1e9:.3g} GB "
            f"are free. {remedy}"
        )


def _cgroup_room() -> Iterator[int]:
    """A limit may be set on any ancestor, and a container sees its own group as the root."""
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        for name in _CGROUP_FILES.keys() & controllers.split(","):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # No such group, or a limit of "max".
                    yield _read_available_bytes(_CGROUPS / name / folder, *_CGROUP_FILES[name])


def _read_available_bytes(
    directory: Path, limit_file: str, usage_file: str, reclaimable_keys: tuple[str, ...]
) -> int:
    byte_count = int((directory / limit_file).read_text())
    with suppress(OSError):
        byte_count -= int((directory / usage_file).read_text())
        statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
        byte_count += sum(int(statistics.get(key, 0)) for key in reclaimable_keys)
    return byte_count


def _process_room() -> Iterator[int]:
    if not hasattr(psutil, "RLIMIT_AS"):  # Only some systems enforce these.
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - size
