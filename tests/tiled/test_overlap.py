"""Reading and writing go on while a tile is computed. Threads wait for each other, not for time."""

import os
import threading
from collections import defaultdict

import numpy as np
import pytest

import reference
from cle_fft import batch, io
from cle_fft._tiled.tasks import Task
from cle_fft.pipeline import Run
from command_line import PSF, finished_tiles, plane

pytestmark = pytest.mark.usefixtures("in_empty_folder")
PATIENCE_S = 30


@pytest.fixture
def steps(monkeypatch):
    """Logs the start and end of each step, and calls `before` with its name and number."""

    class Steps(list):
        def before(self, step, number):
            pass

    def follow(owner, name, step):
        original = getattr(owner, name)

        def followed(*arguments):
            number = log.count(("start", step))
            log.append(("start", step))
            log.before(step, number)
            result = original(*arguments)
            log.append(("end", step))
            return result

        monkeypatch.setattr(owner, name, followed)

    log = Steps()
    follow(Task, "read", "read")
    follow(Task, "compute", "compute")
    follow(Run, "_write", "write")
    return log


def four_files(random):
    os.mkdir("night")
    for name in "abcd":
        np.save(f"night/{name}.npy", random.poisson(90, (16, 16)))


@pytest.mark.parametrize("inputs", ["image.npy", "night"])
def test_the_next_is_read_and_the_last_written_while_one_is_computed(random, steps, inputs):
    plane(random, 32)
    four_files(random)
    # Each can be passed only while the read after a tile and the write before it are under way.
    meetings = {number: threading.Barrier(3, timeout=PATIENCE_S) for number in (1, 2)}
    shift, threads = {"read": -1, "compute": 0, "write": 1}, defaultdict(set)

    def meet(step, number):
        if meeting := meetings.get(number + shift[step]):
            meeting.wait()
            threads[step].add(threading.current_thread())

    steps.before = meet
    outcomes = batch.convolve(inputs, "results", kernel=PSF, tile_shape=(16, 16))
    assert threads["compute"] == {threading.current_thread()}
    assert steps.count(("start", "read")) == 4
    for outcome in outcomes:
        expected = reference.convolve(np.load(outcome.input), PSF)
        reference.assert_close(io.read(outcome.output).data, expected)


def test_the_steps_take_turns_where_the_memory_holds_only_one_tile(random, steps):
    np.save("image.npy", random.poisson(90, (4, 32, 32)))
    options = {"kernel": PSF, "axes": "TYX"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Task, "nbytes", 10**6 - 100)
        (outcome,) = batch.convolve("image.npy", "out.tif", memory=10**6, **options)
    assert outcome.status == "written"
    turn = [(edge, step) for step in ("read", "compute", "write") for edge in ("start", "end")]
    assert steps == 4 * turn


def test_tiles_leave_room_for_their_neighbours(random, monkeypatch):
    plane(random, 800)
    needs, compute = [], Task.compute

    def measured(task, tile, watch):
        block = compute(task, tile, watch)
        held = block.values if block.values.base is None else block.values.base
        needs.append(task.nbytes + tile.image.nbytes + held.nbytes)
        return block

    monkeypatch.setattr(Task, "compute", measured)
    for memory in range(2_000_000, 6_000_000, 500_000):
        needs.clear()
        batch.convolve("image.npy", "out.tif", kernel=PSF, memory=memory, overwrite=True)
        assert len(needs) > 1
        assert max(needs) <= memory


@pytest.mark.parametrize("failing", [1, 3])
def test_a_failed_write_is_not_journalled_and_stops_only_its_own_file(random, steps, failing):
    np.save("other.npy", plane(random, 32))

    def fail(step, number):
        if (step, number) == ("write", failing):
            raise OSError(28, "No space left on device")

    steps.before = fail
    options = {"kernel": PSF, "tile_shape": (16, 16), "resume": True}
    first, second = batch.convolve(["image.npy", "other.npy"], "results", **options)
    assert (first.status, second.status) == ("failed", "written")
    assert "no room" in str(first.error)
    assert finished_tiles("results/image_convolved.ome.tif") == failing
    first, second = batch.convolve(["image.npy", "other.npy"], "results", **options)
    assert (first.status, second.status) == ("written", "finished")
    assert np.array_equal(io.read(first.output).data, io.read(second.output).data)


def test_an_error_in_reading_ahead_belongs_to_the_file_that_was_read(random):
    four_files(random)
    io.write("night/b.zarr", io.Stack(np.load("night/b.npy").astype(np.uint16), "YX"))
    os.remove("night/b.npy")
    with open("night/b.zarr/0/c/0/0", "w") as chunk:
        chunk.write("rubbish")
    outcomes = batch.convolve("night", "results", kernel=PSF)
    assert [one.status for one in outcomes] == ["written", "failed", "written", "written"]
