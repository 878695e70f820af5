"""Workers of dask.distributed: started here, or joined."""

import contextlib
import functools
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cle_fft._cle import prototype
from cle_fft._device.memory import comfortable_bytes_each
from cle_fft._device.selection import all_devices, select_device
from cle_fft._methods.interface import unwatched
from cle_fft._tiled.driver import default_budget
from cle_fft._tiled.tasks import Block, Task

# dask pauses a worker at 80% of its limit, and Python itself takes some.
_SHARE_OF_WORKER_LIMIT = 0.6
# One task runs, and one is ready.
_SLOTS_PER_WORKER = 2


class Cluster:
    """Starts `workers` processes on first use, or joins the scheduler at `address`."""

    def __init__(
        self, stack: contextlib.ExitStack, workers: int, address: str | None, devices: list[int]
    ) -> None:
        try:
            import distributed
        except ImportError:
            raise RuntimeError(
                "A cluster needs dask.distributed. Install the `cluster` extra: "
                'pip install "dask[distributed]".'
            ) from None
        self._distributed, self._stack = distributed, stack
        self._workers, self._address, self._devices = workers, address, devices
        # With the job that each belongs to.
        self._running: list[tuple[Any, object]] = []
        self._has_news, self._is_closing = threading.Event(), False
        self.slots = _SLOTS_PER_WORKER

    @functools.cached_property
    def client(self) -> Any:
        client = self._join() if self._address else self._start()
        self._stack.callback(setattr, self, "_is_closing", True)
        return client

    def budget(self) -> int:
        """Return the bytes that any worker can spare for a tile."""
        if not self._address:
            return comfortable_bytes_each([all_devices()[n] for n in self._devices], self._workers)
        self.client.wait_for_workers(1)
        return min(self.client.run(_worker_budget).values())

    def submit(self, task: Task, owner: object) -> Callable[[], Block]:
        """Wait for a free slot. Returns the function, for any thread, that waits for the block."""
        import dask  # Slow to import, and a local run does without it.

        while True:
            self._has_news.clear()
            self.slots = _SLOTS_PER_WORKER * max(len(self.client.nthreads()), 1)
            self._running = [pair for pair in self._running if not pair[0].done()]
            if len(self._running) < self.slots:
                break
            self._has_news.wait(1)
        # Each task carries its PSF, so that none is bound to the worker that has a copy.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
            future = self.client.submit(_read_and_compute, task, task.sample(), pure=False)
        future.add_done_callback(lambda _: self._has_news.set())
        self._running.append((future, owner))
        return functools.partial(self._block_of, future)

    def cancel(self, owner: object) -> None:
        """Cancel a job's tasks; or with None all, since the batch is interrupted."""
        self._is_closing |= owner is None
        self.client.cancel([task for task, job in self._running if owner is None or job is owner])

    def _block_of(self, future: Any) -> Block:
        try:
            return future.result()
        except Exception:
            if self._is_closing:  # That cancels the tiles, and is no fault of their file.
                raise KeyboardInterrupt from None
            raise
        finally:
            # Else the tile would be redone if the worker that holds its result died.
            future.release()

    def _join(self) -> Any:
        try:
            client = self._distributed.Client(self._address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"No dask scheduler answers at {self._address} ({error}). Start one with "
                "`dask scheduler`, and give the address that it prints."
            ) from error
        return self._stack.enter_context(client)

    def _start(self) -> Any:
        distributed, enter = self._distributed, self._stack.enter_context
        with _ignore_sigint():
            cluster = distributed.LocalCluster(
                n_workers=self._workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        client = enter(distributed.Client(enter(cluster), set_as_default=False))
        client.register_plugin(_device_plugin(distributed, self._devices))
        return client


def _read_and_compute(task: Task, sample: np.ndarray | None) -> Block:
    return task.compute(task.read(sample), unwatched)


@contextlib.contextmanager
def _ignore_sigint() -> Iterator[None]:
    """Ctrl-C reaches the workers too. Those started here ignore it, and wait to be closed."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGINT, handler)
        yield


def _device_plugin(distributed: Any, devices: list[int]) -> Any:
    class OwnDevice(distributed.WorkerPlugin):
        """Local workers are named by number, and keep it when they are restarted."""

        def setup(self, worker: Any) -> None:
            prototype.bypass()
            select_device(str(devices[int(worker.name) % len(devices)]))

    return OwnDevice()


def _worker_budget(dask_worker: Any) -> int:
    limit = dask_worker.memory_manager.memory_limit
    return min(default_budget(), int(_SHARE_OF_WORKER_LIMIT * limit)) if limit else default_budget()
