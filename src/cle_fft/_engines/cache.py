"""The plan cache: least recently used out first, bounded in bytes and in entries."""

import contextlib
import contextvars
import operator
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from cle_fft._device.context import Device
from cle_fft._device.memory import reporting_exhaustion, require_memory

# Plans also hold compiled code, which no byte count covers.
_MAX_ENTRIES = 32
# The memory of a CPU, or of a GPU beside it, is the host's, which the user's program needs too.
_MAX_CPU_DEFAULT = 2 << 30


class _Plan(Protocol):
    @property
    def nbytes(self) -> int: ...


PlanT = TypeVar("PlanT", bound=_Plan)
ResultT = TypeVar("ResultT")


class CacheInfo(NamedTuple):
    plans: int
    nbytes: int


@dataclass
class _Entry:
    """A plan, and the lock of whoever uses it."""

    plan: Any
    nbytes: int
    in_use: threading.Lock = field(default_factory=threading.Lock)


_entries: OrderedDict[tuple[Device, Hashable], _Entry] = OrderedDict()
_lock = threading.RLock()
_limit_bytes: int | None = None
_is_dedicated = contextvars.ContextVar("is_dedicated", default=False)


@contextlib.contextmanager
def dedicated() -> Iterator[None]:
    """Give the cache to one plan at a time, however large, unless the user has set a limit.

    Tiles are sized to fill a memory budget, so no other plan fits beside theirs.
    """
    token = _is_dedicated.set(True)
    try:
        yield
    finally:
        _is_dedicated.reset(token)


@contextlib.contextmanager
def cached_plan(device: Device, key: Hashable, build: Callable[[], PlanT]) -> Iterator[PlanT]:
    """Give sole access to the plan for `key`, which is built if the cache does not hold it."""
    entry = within_memory(device, [], _entry_for, device, key, build)
    try:
        with entry.in_use:
            yield entry.plan
    except MemoryError:
        clear_cache()  # So that the caller's next try has all the memory.
        raise


def _entry_for(device: Device, key: Hashable, build: Callable[[], _Plan]) -> _Entry:
    with _lock:
        entry = _entries.get((device, key))
        if entry and not _is_dedicated.get() and entry.nbytes <= _limit(device):
            _entries.move_to_end((device, key))
            return entry
        _entries.pop((device, key), None)
        if _is_dedicated.get():
            _entries.clear()
        if entry is None:
            plan = build()
            entry = _Entry(plan, plan.nbytes)
        if entry.nbytes <= _limit(device):
            _entries[device, key] = entry
        _trim(device)
        return entry


def within_memory(
    device: Device, buffer_bytes: Sequence[int], work: Callable[..., ResultT], *arguments: Any
) -> ResultT:
    """Do work that needs buffers of these sizes, or raise MemoryError.

    If memory runs out while plans are cached, they are freed and it is tried once more.
    """
    may_retry = bool(_entries)
    while True:
        try:
            if buffer_bytes:
                require_memory(device, buffer_bytes)
            with reporting_exhaustion(device, sum(buffer_bytes)):
                return work(*arguments)
        except MemoryError:
            clear_cache()
            if not may_retry:
                raise
        may_retry = False


def clear_cache() -> None:
    """Free the plans, and their device memory, that the cle operations keep for reuse.

    >>> import cle_fft
    >>> cle_fft.clear_cache()
    >>> cle_fft.cache_info()
    CacheInfo(plans=0, nbytes=0)
    """
    with _lock:
        _entries.clear()


def cache_info() -> CacheInfo:
    """Return the number of cached `plans` and the `nbytes` of device memory that they hold."""
    with _lock:
        return CacheInfo(len(_entries), sum(entry.nbytes for entry in _entries.values()))


def set_cache_limit(nbytes: int | None) -> None:
    """Bound the device memory of cached plans. A plan larger than the limit is not kept.

    None restores the default: a quarter of the device's memory, and at most 2 GiB of the host's.
    """
    global _limit_bytes
    if nbytes is not None and operator.index(nbytes) < 0:
        raise ValueError(f"nbytes must be zero or more, or None for the default, got {nbytes}.")
    with _lock:
        _limit_bytes = nbytes
        if _entries:
            newest_device, _ = next(reversed(_entries))
            _trim(newest_device)


def _limit(device: Device) -> int:
    if _limit_bytes is not None:
        return _limit_bytes
    if _is_dedicated.get():
        return device.memory_bytes
    quarter = device.memory_bytes // 4
    return min(quarter, _MAX_CPU_DEFAULT) if device.shares_host_memory else quarter


def _trim(device: Device) -> None:
    for stale in [key for key in _entries if key[0] is not device]:
        del _entries[stale]
    while len(_entries) > _MAX_ENTRIES or cache_info().nbytes > _limit(device):
        _entries.popitem(last=False)
