"""The host's free memory, within the limits that a container, Slurm or `ulimit -v` sets."""

import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_OWN_PROCESS = Path("/proc/self")


class _Files(NamedTuple):
    """What one version of control groups calls its figures."""

    limits: tuple[str, ...]
    usage: str
    page_cache: tuple[str, str]


_VERSION_1 = _Files(
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_VERSION_2 = _Files(
    ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")
)


def available_host_bytes() -> int:
    """Return how much more memory this process can take without being swapped or killed."""
    bounds = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        bounds += [room for group in _control_groups() for room in _room_in(*group)]
        process = psutil.Process()
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            bounds.append(address_space - process.memory_info().vms)
    return max(min(bounds), 0)


def _control_groups() -> Iterator[tuple[Path, _Files]]:
    """Yield the folder of each group that holds this process, since any may have a limit."""
    own_group = {}
    for line in _text(_OWN_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own_group["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(_OWN_PROCESS / "mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind = filesystem.split()[0]
        if kind not in own_group:
            continue
        # A container mounts only its own part of the hierarchy.
        root, folder = mount.split()[3:5]
        group = own_group[kind]
        inside = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
        for level in (inside, *inside.parents):
            yield Path(folder, level), _VERSION_1 if kind == "cgroup" else _VERSION_2


def _room_in(folder: Path, files: _Files) -> list[int]:
    limits = [int(text) for name in files.limits if (text := _text(folder / name)).isdecimal()]
    if not limits:
        return []
    figures = dict(line.split() for line in _text(folder / "memory.stat").splitlines())
    # Files that were read count as used, but the kernel drops them before it kills.
    page_cache = sum(int(figures.get(name, 0)) for name in files.page_cache)
    used = max(int(_text(folder / files.usage) or 0) - page_cache, 0)
    return [limit - used for limit in limits]


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
