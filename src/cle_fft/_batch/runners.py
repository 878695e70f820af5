"""Where tiles run: in this process, or on a dask.distributed cluster.

Only this process writes. So no two hosts share an output, and a tile that is still running when
its batch has ended lands nowhere.
"""

import contextlib
import functools
import itertools
import logging
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from cle_fft._batch.journal import Done
from cle_fft._batch.options import Options
from cle_fft._cle import prototype
from cle_fft._device.host_memory import available_host_bytes
from cle_fft._device.memory import comfortable_bytes_each
from cle_fft._device.selection import all_devices, select_device, working_devices
from cle_fft._io.sources import Box
from cle_fft._methods.interface import Tile, Watcher, unwatched
from cle_fft._tiled.driver import default_budget

# dask pauses a worker at 80% of its limit, and Python itself takes some.
_SHARE_OF_WORKER_LIMIT = 0.6
_SHARE_OF_HOST = 0.7
# One runs, and one is ready. Results wait on the workers until they are written.
_TASKS_PER_WORKER = 2
_Result = TypeVar("_Result")


class Block(NamedTuple):
    """A computed tile, its place in the output, and its line in the journal."""

    position: int
    box: Box
    values: np.ndarray
    done: Done


class Task(Protocol):
    """A tile to read and compute, and the bytes of computing it, of its input and of its block."""

    @property
    def key(self) -> object:
        """Equal for tasks that read the same."""

    @property
    def nbytes(self) -> int: ...

    @property
    def read_bytes(self) -> int: ...

    @property
    def block_bytes(self) -> int: ...

    def sample(self) -> np.ndarray | None:
        """What it needs of its whole frame. Only the frame's first task reads that."""

    def read(self, sample: np.ndarray | None) -> Tile: ...

    def compute(self, tile: Tile, watch: Watcher) -> Block: ...


class LocalRunner:
    """Computes in the calling thread, where Ctrl-C takes effect within an iteration.

    Meanwhile one thread reads the next tile and another writes the last, as far as memory allows.
    Both carry on from one file to the next.
    """

    is_local = True
    scheduler = "synchronous"

    def __init__(self, stack: contextlib.ExitStack, memory: int | None = None) -> None:
        self._memory = memory
        self._reader = stack.enter_context(ThreadPoolExecutor(1, "cle-fft-read"))
        self._writer = stack.enter_context(ThreadPoolExecutor(1, "cle-fft-write"))
        # Called in the reading thread during a run's last tile. It gives the next run's first.
        self.look_ahead: Callable[[], Task | None] = lambda: None
        self._ahead: Future[tuple[object, Tile] | None] | None = None
        self._writing_bytes = 0

    @functools.cached_property
    def budget(self) -> int:
        """The bytes that a tile may take unless the user says otherwise."""
        return default_budget()

    @functools.cached_property
    def limit(self) -> int:
        """The bytes for a tile and its neighbours, which need none of a card's."""
        return self._memory or max(self.budget, int(_SHARE_OF_HOST * available_host_bytes()))

    def run(
        self,
        tasks: Iterable[Task],
        write: Callable[[Block], None],
        watch: Watcher,
        on_computed: Callable[[Done], None],
    ) -> Callable[[], None]:
        """Return once all are computed, with a function that waits until the last is written."""
        written = self.in_background(_nothing)
        try:
            for task, following in itertools.pairwise(itertools.chain(tasks, [None])):
                assert task
                block = self._compute(task, following, watch)
                written.result()
                written = self.in_background(functools.partial(write, block))
                self._writing_bytes = task.block_bytes
                done = block.done
                del block
                on_computed(done)
        except BaseException:
            # The journal gets the last finished tile before its lock is released.
            wait([written])
            raise
        return written.result

    def in_background(self, function: Callable[[], _Result]) -> Future[_Result]:
        """Call it in the writing thread, after all that was passed before."""
        return self._writer.submit(function)

    def _compute(self, task: Task, following: Task | None, watch: Watcher) -> Block:
        room = self.limit - task.nbytes
        if self._writing_bytes > room:
            self.in_background(_nothing).result()
            self._writing_bytes = 0
        tile = self._read(task)
        choose = (lambda: following) if following else self.look_ahead
        self._ahead = self._reader.submit(_read_within, choose, room - self._writing_bytes)
        return task.compute(tile, watch)

    def _read(self, task: Task) -> Tile:
        ahead, self._ahead = self._ahead, None
        # What failed is read again, so that the error reaches the file that it belongs to.
        read = ahead.result() if ahead and not ahead.exception() else None
        return read[1] if read and read[0] == task.key else task.read(task.sample())


class ClusterRunner:
    """Starts `workers` processes on first use, or joins the scheduler at `address`.

    A file with too few tiles for them is only handed in, and a thread writes it when it is done.
    So the workers get the next files meanwhile.
    """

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
        self._writer = stack.enter_context(ThreadPoolExecutor(1, "cle-fft-write"))
        # Whether another file comes after the present one.
        self.is_followed = False
        # What the writing thread is to do, and how many tiles each waits for.
        self._backlog: deque[tuple[Future[Any], int]] = deque()
        self._handed_in = 0
        self._is_closing = False

    @functools.cached_property
    def scheduler(self) -> Any:
        client = self._connect()
        self._stack.callback(setattr, self, "_is_closing", True)
        return client

    def _connect(self) -> Any:
        distributed, enter = self._distributed, self._stack.enter_context
        if self._address:
            try:
                return enter(distributed.Client(self._address, set_as_default=False))
            except (OSError, ValueError) as error:
                raise ConnectionError(
                    f"No dask scheduler answers at {self._address} ({error}). Start one with "
                    "`dask scheduler`, and give the address that it prints."
                ) from error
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

    @functools.cached_property
    def budget(self) -> int:
        """The bytes that a tile may take unless the user says otherwise."""
        if not self._address:
            return comfortable_bytes_each([all_devices()[n] for n in self._devices], self._workers)
        self.scheduler.wait_for_workers(1)
        return min(self.scheduler.run(_worker_budget).values())

    def run(
        self,
        tasks: Iterable[Task],
        write: Callable[[Block], None],
        _watch: Watcher,
        on_computed: Callable[[Done], None],
    ) -> Callable[[], None]:
        """Return once all are written, so with nothing to wait for."""
        client, waiting = self.scheduler, iter(tasks)
        running: set[object] = set()
        completed = self._distributed.as_completed(loop=client.loop)

        def submit_more() -> None:
            for task in itertools.islice(waiting, max(self._slots() - len(running), 0)):
                future = self._submit(task)
                running.add(future)
                completed.add(future)

        try:
            submit_more()
            for future in completed:
                block = future.result()
                running.remove(future)
                # Else the tile would be redone if the worker that holds its result died.
                future.release()
                submit_more()
                write(block)
                on_computed(block.done)
        finally:
            client.cancel(list(running))
        return _nothing

    def shares_workers(self, tiles: int) -> bool:
        """Tell whether a file with so many tiles is to `hand_in` rather than to `run`."""
        return self.is_followed and tiles < self._slots()

    def hand_in(self, tasks: Iterable[Task], write: Callable[[Block], None]) -> Callable[[], None]:
        """Return at once, with a function for `in_background` that waits for all and writes."""
        futures = list(map(self._submit, tasks))
        self._handed_in = len(futures)

        def write_all() -> None:
            try:
                while futures:
                    write(futures.pop(0).result())
            except Exception:
                if self._is_closing:  # That cancels the tiles, and is no fault of this file.
                    raise KeyboardInterrupt from None
                raise
            finally:
                futures.clear()

        return write_all

    def in_background(self, function: Callable[[], _Result]) -> Future[_Result]:
        """Call it in the writing thread. Returns when the workers have room for another file."""
        future = self._writer.submit(function)
        tiles, self._handed_in = self._handed_in, 0
        if not tiles:
            return future
        self._backlog.append((future, tiles))
        slots = self._slots()
        while sum(count for _, count in self._backlog) >= slots:
            self._backlog.popleft()[0].result()
        return future

    def _slots(self) -> int:
        return _TASKS_PER_WORKER * max(len(self.scheduler.nthreads()), 1)

    def _submit(self, task: Task) -> Any:
        import dask  # Slow to import, and a local run does without it.

        # Each task carries its PSF, so that none is bound to the worker that has a copy.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
            return self.scheduler.submit(_read_and_compute, task, task.sample(), pure=False)


Runner = LocalRunner | ClusterRunner


def runner_for(options: Options, stack: contextlib.ExitStack) -> Runner:
    """Its threads or processes end with `stack`."""
    chosen = [] if options.device is None else [select_device(options.device)]
    if not (options.workers or options.scheduler):
        return LocalRunner(stack, options.memory)
    devices = [] if options.scheduler else chosen or working_devices()
    return ClusterRunner(stack, options.workers or 0, options.scheduler, devices)


def _read_within(choose: Callable[[], Task | None], room: int) -> tuple[object, Tile] | None:
    task = choose()
    return (task.key, task.read(task.sample())) if task and task.read_bytes <= room else None


def _nothing() -> None:
    pass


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
