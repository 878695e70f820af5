"""The one loop over tiles: reading each, computing it here or on a cluster, and writing it.

Only this process writes. So no two hosts share an output, and a tile that is still running when
its batch has ended lands nowhere.
"""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from cle_fft._device.host_memory import available_host_bytes
from cle_fft._device.selection import select_device, working_devices
from cle_fft._methods.interface import Watcher
from cle_fft._model.tile import Tile
from cle_fft._tiled.cluster import Cluster
from cle_fft._tiled.driver import default_budget
from cle_fft._tiled.tasks import Block, Task
from cle_fft.options import Hardware

_SHARE_OF_HOST = 0.7
# Results wait on a cluster's workers until they are written: so many for each of its slots.
_BACKLOG_PER_SLOT = 4
_Result = TypeVar("_Result")


class Executor(contextlib.AbstractContextManager["Executor"]):
    """Runs tiles on the hardware that the options name. Its threads and workers end with it.

    Without a cluster it computes in the calling thread, where Ctrl-C takes effect within an
    iteration. Meanwhile one thread reads the next tile and another writes the last, as far as
    memory allows. Both carry on from one job to the next.
    """

    # Gives the first task of the job that follows, if one does. It is called in another thread.
    look_ahead: Callable[[], Task | None] | None = None

    def __init__(self, options: Hardware) -> None:
        self._memory, self._stack = options.memory, contextlib.ExitStack()
        self._reader = self._stack.enter_context(ThreadPoolExecutor(1, "cle-fft-read"))
        self._writer = self._stack.enter_context(ThreadPoolExecutor(1, "cle-fft-write"))
        self._ahead: Future[tuple[object, Tile] | None] | None = None
        self._backlog: deque[Future[Any]] = deque()
        self._writing_bytes = 0
        chosen = [] if options.device is None else [select_device(options.device)]
        self._cluster = None
        if options.workers or options.scheduler:
            devices = [] if options.scheduler else chosen or working_devices()
            self._cluster = Cluster(self._stack, options.workers or 0, options.scheduler, devices)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._stack.close()

    @property
    def is_local(self) -> bool:
        return self._cluster is None

    @property
    def scheduler(self) -> object:
        """As for `dask.compute`."""
        return self._cluster.client if self._cluster else "synchronous"

    @functools.cached_property
    def budget(self) -> int:
        """The bytes that a tile may take."""
        return self._memory or (self._cluster.budget() if self._cluster else default_budget())

    @functools.cached_property
    def limit(self) -> int:
        """The bytes for a tile and its neighbours here, which need none of a card's."""
        return self._memory or max(self.budget, int(_SHARE_OF_HOST * available_host_bytes()))

    def run(
        self,
        tasks: Iterable[Task],
        write: Callable[[Block], None],
        watch: Watcher,
        on_computed: Callable[[Task], None],
    ) -> Callable[[], None]:
        """Return once the next job can start, with a function that waits until all is written."""
        writes: deque[Future[None]] = deque()
        cluster, count = self._cluster, 0

        def wait_for_writes(unless_at_most: int = 0) -> None:
            while writes and (len(writes) > unless_at_most or writes[0].done()):
                writes.popleft().result()

        def deliver(task: Task, fetch: Callable[[], Block]) -> None:
            write(fetch())
            if cluster:
                on_computed(task)

        try:
            for task, following in itertools.pairwise(itertools.chain(tasks, [None])):
                assert task
                if cluster:
                    fetch, count = cluster.submit(task, owner=writes), count + 1
                else:
                    fetch = [task.compute(self._read(task, following), watch)].pop
                wait_for_writes(_BACKLOG_PER_SLOT * cluster.slots if cluster else 0)
                if following or self.look_ahead or cluster:
                    writes.append(self.in_background(functools.partial(deliver, task, fetch)))
                else:  # Nothing is left to do meanwhile.
                    write(fetch())
                if not cluster:
                    self._writing_bytes = task.block_bytes
                    on_computed(task)
            # A job with too few tiles for a cluster shares it with the next.
            if cluster and not (self.look_ahead and count < cluster.slots):
                wait_for_writes()
        except BaseException as error:
            if cluster:
                cluster.cancel(writes if isinstance(error, Exception) else None)
            wait(writes)  # The journal gets the last finished tile before its lock is released.
            raise
        return wait_for_writes

    def in_background(self, function: Callable[[], _Result]) -> Future[_Result]:
        """Call it in the writing thread, after all that was passed before."""
        future = self._writer.submit(function)
        if self._cluster:
            self._backlog.append(future)
            while len(self._backlog) > 2 * _BACKLOG_PER_SLOT * self._cluster.slots:
                wait([self._backlog.popleft()])
        return future

    def _read(self, task: Task, following: Task | None) -> Tile:
        """Return the task's tile, and start on the one that follows."""
        choose = (lambda: following) if following else self.look_ahead
        room = self.limit - task.nbytes if choose or self._writing_bytes else 0
        if self._writing_bytes > room:
            self.in_background(lambda: None).result()
            self._writing_bytes = 0
        ahead, self._ahead = self._ahead, None
        # What failed is read again, so that the error reaches the job that it belongs to.
        read = ahead.result() if ahead and not ahead.exception() else None
        tile = read[1] if read and read[0] == task.key else task.read(task.sample())
        if choose:
            self._ahead = self._reader.submit(_read_within, choose, room - self._writing_bytes)
        return tile


def _read_within(choose: Callable[[], Task | None], room: int) -> tuple[object, Tile] | None:
    task = choose()
    return (task.key, task.read(task.sample())) if task and task.read_bytes <= room else None
