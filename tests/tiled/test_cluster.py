"""Real clusters of two worker processes, on loopback."""

import itertools
import os
import signal
import threading
import time

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import cle_fft
import reference
from cle_fft import batch, io, tiled
from cle_fft._io.tiff_writer import OmeTiffWriter
from cle_fft._tiled import cluster as workers
from cle_fft._tiled.tasks import Task
from cle_fft.pipeline import Run
from command_line import PSF, errors, finished_tiles, plane, run, start, wait_for

pytestmark = pytest.mark.usefixtures("in_empty_folder")
TILED = "deconvolve image.npy --psf psf.npy --tile-shape 60 60"


def workers_of(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def test_killing_a_worker_changes_nothing(random):
    plane(random, 600)
    process = start(f"{TILED} --iterations 100 --workers 2 -o out.zarr")
    wait_for(lambda: finished_tiles("out.zarr") >= 5, process)
    everyone = [psutil.Process(process.pid), *workers_of(process)]
    listening = [one for p in everyone for one in p.net_connections() if one.status == "LISTEN"]
    assert {one.laddr.ip for one in listening} == {"127.0.0.1"}
    first, _ = workers_of(process)
    first.kill()
    assert finished_tiles("out.zarr") < 100
    assert not errors(process.communicate()[1])
    assert process.returncode == run(f"{TILED} --iterations 100 -o alone.zarr") == 0
    assert np.array_equal(io.read("out.zarr").data, io.read("alone.zarr").data)


def test_restore_goes_on_alone_where_ctrl_c_stopped_its_workers(random):
    np.save("image.npy", 100 + 2 * plane(random, 480))
    line = TILED.replace("deconvolve", "restore")
    process = start(f"{line} --workers 2 -o out.zarr")
    wait_for(lambda: finished_tiles("out.zarr") >= 3, process)
    os.killpg(process.pid, signal.SIGINT)
    assert not errors(process.communicate()[1])
    assert process.returncode == 130
    assert 3 <= finished_tiles("out.zarr") < 64
    assert run(f"{line} -o out.zarr --resume") == run(f"{line} -o alone.zarr") == 0
    resumed, alone = io.read("out.zarr"), io.read("alone.zarr")
    assert np.array_equal(resumed.data, alone.data)
    assert resumed.record == alone.record


def test_ctrl_c_stops_the_workers_quietly(random):
    plane(random, 600)
    process = start(f"{TILED} --iterations 200 --workers 2 -o out.tif")
    wait_for(lambda: finished_tiles("out.tif") >= 2, process)
    workers = workers_of(process)
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate()[1]
    assert (process.returncode, errors(said)) == (130, [])
    assert not psutil.wait_procs(workers, timeout=30)[1]


def test_joining_a_scheduler_from_the_command_line_and_from_python(random, capsys, monkeypatch):
    image = plane(random)
    np.save("nan.npy", np.full((40, 40), np.nan))
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    web = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, scheduler_kwargs=web, **options) as cluster:
        joined = f"--scheduler {cluster.scheduler_address}"
        assert run(f"{TILED} {joined} -o out.ome.tif") == 0
        assert run(f"deconvolve nan.npy image.npy --psf psf.npy {joined} -o results") == 1
        # Only this process has the patch, so it sees a write only if it makes it.
        writes, write = [], OmeTiffWriter.write
        monkeypatch.setattr(OmeTiffWriter, "write", lambda *one: writes.append(write(*one)))
        (outcome,) = batch.deconvolve(
            "image.npy",
            "dark.ome.tif",
            psf=PSF,
            background=5000,
            iterations=1,
            tile_shape=(120, 120),
            scheduler=cluster.scheduler_address,
        )
        with Client(cluster):
            lazy = tiled.deconvolve(image, PSF, tile_shape=(60, 60)).compute()
    assert os.listdir("results") == ["image_deconvolved.ome.tif"]
    assert "nan.npy: The image has 1600 voxels that are NaN" in capsys.readouterr().err
    assert np.array_equal(io.read("out.ome.tif").data, lazy)
    assert len(writes) == 4
    assert len([note for note in outcome.warnings if "background" in note]) == 1


def test_a_tile_that_outlives_ctrl_c_lands_nowhere(random, monkeypatch):
    """These workers are threads, so that the test can hold one up."""
    plane(random, 64)
    np.save("other.npy", 2 * PSF)
    held, released, ended = (threading.Event() for _ in range(3))
    compute = Task.compute

    def slow_last(task, *arguments):
        if task.index == (1, 1) and not held.is_set():
            held.set()
            assert released.wait(60)
        return compute(task, *arguments)

    def interrupt(*_arguments):
        held.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(Task, "compute", slow_last)
    web = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=2, processes=False, scheduler_kwargs=web, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        line = "convolve image.npy -o out.tif --tile-shape 32 32"
        line += f" --scheduler {cluster.scheduler_address}"
        with monkeypatch.context() as patch:
            patch.setattr(Run, "_write", interrupt)
            assert run(f"{line} --kernel other.npy") == 130
        write = Run._write

        def write_then_let_the_old_tile_end(self, block):
            write(self, block)
            if len(self._done) == 4:
                released.set()
                while client.run(lambda dask_worker: len(dask_worker.state.executing)).popitem()[1]:
                    time.sleep(0.01)
                ended.set()

        monkeypatch.setattr(Run, "_write", write_then_let_the_old_tile_end)
        assert run(f"{line} --kernel psf.npy") == 0
    assert ended.is_set()
    reference.assert_close(io.read("out.tif").data, reference.convolve(np.load("image.npy"), PSF))


@pytest.fixture
def threads_as_workers():
    """The flag that joins two workers, whose tiles a test can hold up."""
    web = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, scheduler_kwargs=web, **options
    ) as cluster:
        yield f"--scheduler {cluster.scheduler_address}"


def small_files(random, count):
    image = plane(random, 32)
    os.mkdir("in")
    for number in range(count):
        np.save(f"in/{number}.npy", image + number)
    return image


def test_small_files_are_shared_out(random, monkeypatch, threads_as_workers, capsys):
    image = small_files(random, 7)
    np.save("in/3.npy", np.full((32, 32), np.nan))
    both, compute, calls = threading.Barrier(2), Task.compute, itertools.count()

    def first_two_together(*arguments):
        if next(calls) < 2:
            both.wait(30)
        return compute(*arguments)

    monkeypatch.setattr(Task, "compute", first_two_together)
    assert run(f"convolve in -o out --kernel psf.npy {threads_as_workers}") == 1
    assert "3.npy" in errors(capsys.readouterr().err)[0]
    assert len(os.listdir("out")) == 6
    for number in (0, 1, 2, 4, 5, 6):
        result = io.read(f"out/{number}_convolved.ome.tif").data
        reference.assert_close(result, reference.convolve(image + number, PSF))


def test_restore_gives_the_same_on_a_cluster(random, threads_as_workers):
    image = 100 + 2 * plane(random, 96)
    here, there = (
        cle_fft.restore(image, PSF, tile_shape=(48, 48), scheduler=scheduler)
        for scheduler in (None, threads_as_workers.split()[1])
    )
    assert np.array_equal(here.image, there.image)
    assert here.stack.record == there.stack.record


def test_ctrl_c_drops_the_files_that_wait_for_workers(
    random, monkeypatch, threads_as_workers, capsys
):
    small_files(random, 4)
    released, begin, calls = threading.Event(), Run.compute, itertools.count()

    def interrupt_the_third(*arguments):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return begin(*arguments)

    monkeypatch.setattr(Task, "compute", lambda *_: released.wait(60))
    monkeypatch.setattr(Run, "compute", interrupt_the_third)
    status = run(f"convolve in -o out --kernel psf.npy {threads_as_workers}")
    released.set()
    assert (status, errors(capsys.readouterr().err), os.listdir("out")) == (130, [], [])


def test_workers_take_turns_among_the_devices(monkeypatch):
    import distributed

    chosen = []
    monkeypatch.setattr(workers, "select_device", chosen.append)
    for name in range(3):
        workers._device_plugin(distributed, [1, 2]).setup(type("Worker", (), {"name": name}))
    assert chosen == ["1", "2", "1"]


@pytest.mark.parametrize("flags", ["--workers 0", "--workers 2 --scheduler tcp://127.0.0.1:1"])
def test_contradictory_flags(random, capsys, flags):
    plane(random, 32)
    assert run(f"{TILED} -o out.tif {flags}") == 1
    assert "--workers" in errors(capsys.readouterr().err)[0]
