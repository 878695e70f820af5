"""Real clusters of two worker processes, on loopback."""

import os
import signal

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from cle_fft import io, tiled
from cle_fft._batch import runners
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


def test_ctrl_c_stops_the_workers_quietly(random):
    plane(random, 600)
    process = start(f"{TILED} --iterations 200 --workers 2 -o out.tif")
    wait_for(lambda: finished_tiles("out.tif") >= 2, process)
    workers = workers_of(process)
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate()[1]
    assert (process.returncode, errors(said)) == (130, [])
    assert not psutil.wait_procs(workers, timeout=30)[1]


def test_joining_a_scheduler_from_the_command_line_and_from_python(random, capsys):
    image = plane(random)
    np.save("nan.npy", np.full((40, 40), np.nan))
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    web = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, scheduler_kwargs=web, **options) as cluster:
        joined = f"--scheduler {cluster.scheduler_address}"
        assert run(f"{TILED} {joined} -o out.ome.tif") == 0
        assert run(f"deconvolve nan.npy image.npy --psf psf.npy {joined} -o results") == 1
        with Client(cluster):
            lazy = tiled.deconvolve(image, PSF, tile_shape=(60, 60)).compute()
    assert os.listdir("results") == ["image_deconvolved.ome.tif"]
    assert "nan.npy: The image has 1600 voxels that are NaN" in capsys.readouterr().err
    assert np.array_equal(io.read("out.ome.tif").data, lazy)


def test_workers_take_turns_among_the_devices(monkeypatch):
    import distributed

    chosen = []
    monkeypatch.setattr(runners, "select_device", chosen.append)
    for name in range(3):
        runners._device_plugin(distributed, [1, 2]).setup(type("Worker", (), {"name": name}))
    assert chosen == ["1", "2", "1"]


@pytest.mark.parametrize("flags", ["--workers 0", "--workers 2 --scheduler tcp://127.0.0.1:1"])
def test_contradictory_flags(random, capsys, flags):
    plane(random, 32)
    assert run(f"{TILED} -o out.tif {flags}") == 1
    assert "--workers" in errors(capsys.readouterr().err)[0]
