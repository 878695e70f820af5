"""Where tiles run: in this process, or on a dask.distributed cluster."""

import contextlib
import functools
import logging
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import dask

from cle_fft._device.selection import select_device, working_devices
from cle_fft._tiled.work import default_budget

# dask pauses a worker at 80% of its limit, and Python itself takes some.
_SHARE_OF_WORKER_LIMIT = 0.6


class Runner(Protocol):
    @property
    def is_local(self) -> bool: ...

    @property
    def scheduler(self) -> Any:
        """What `dask.compute` takes as such."""

    @property
    def budget(self) -> int:
        """The bytes that a tile may take unless the user says otherwise."""

    def each(self, tasks: Sequence[Any], on_result: Callable[[Any], None]) -> None:
        """Compute delayed tasks, and pass on each result as it arrives."""


class LocalRunner:
    is_local = True
    # In this thread, Ctrl-C takes effect within an iteration.
    scheduler = "synchronous"

    @functools.cached_property
    def budget(self) -> int:
        return default_budget()

    def each(self, tasks: Sequence[Any], on_result: Callable[[Any], None]) -> None:
        keys = {task.key for task in tasks}

        def after_task(key: Any, result: Any, *_state: Any) -> None:
            if key in keys:
                on_result(result)

        hooks = [(None, None, None, after_task, None)]
        dask.compute(*tasks, scheduler=self.scheduler, optimize_graph=False, callbacks=hooks)


class ClusterRunner:
    """Starts `workers` processes on first use, or joins the scheduler at `address`."""

    is_local = False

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

    @functools.cached_property
    def scheduler(self) -> Any:
        distributed, enter = self._distributed, self._stack.enter_context
        if self._address:
            try:
                return enter(distributed.Client(self._address, set_as_default=False))
            except (OSError, ValueError) as error:
                raise ConnectionError(
                    f"No dask scheduler answers at {self._address} ({error}). Start one with "
                    "`dask scheduler`, and give the address that it prints."
                ) from error
        with _inherited_deafness():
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

    @functools.cached_property
    def budget(self) -> int:
        if not self._address:
            return default_budget() // -(-self._workers // len(self._devices))
        self.scheduler.wait_for_workers(1)
        return min(self.scheduler.run(_worker_budget).values())

    def each(self, tasks: Sequence[Any], on_result: Callable[[Any], None]) -> None:
        futures = self.scheduler.compute(list(tasks), optimize_graph=False)
        try:
            for future in self._distributed.as_completed(futures, loop=self.scheduler.loop):
                on_result(future.result())
                # Else the tile would be redone if the worker that holds its result died.
                future.release()
        finally:
            self.scheduler.cancel(futures)


@contextlib.contextmanager
def runner_for(workers: int | None, address: str | None, device: str | None) -> Iterator[Runner]:
    if address and (workers or device):
        raise ValueError(
            "The workers of --scheduler are already running, each on its own device. "
            "Drop --workers and --device."
        )
    if workers is not None and workers < 1:
        raise ValueError(f"--workers must be at least 1, got {workers}.")
    chosen = [] if device is None else [select_device(device)]
    if not (workers or address):
        yield LocalRunner()
        return
    with contextlib.ExitStack() as stack:
        devices = [] if address else chosen or working_devices()
        yield ClusterRunner(stack, workers or 0, address, devices)


@contextlib.contextmanager
def _inherited_deafness() -> Iterator[None]:
    """Ctrl-C reaches the workers too. Those started here ignore it, and wait to be closed."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _device_plugin(distributed: Any, devices: list[int]) -> Any:
    class OwnDevice(distributed.WorkerPlugin):
        """Local workers are named by number, and keep it when they are restarted."""

        def setup(self, worker: Any) -> None:
            select_device(str(devices[int(worker.name) % len(devices)]))

    return OwnDevice()


def _worker_budget(dask_worker: Any) -> int:
    limit = dask_worker.memory_manager.memory_limit
    return min(default_budget(), int(_SHARE_OF_WORKER_LIMIT * limit)) if limit else default_budget()
