"""Running `cle-fft`, and a file to run it on."""

import os
import shlex
import subprocess
import sys
import time

import numpy as np

import cle_fft
import files
import reference
from cle_fft._cli import main
from cle_fft._tiled.tasks import Task

OPTICS = {"na": 1.2, "immersion_index": 1.333, "voxel_size_um": (0.4, 0.15, 0.15)}
CHANNELS = ['Name="DAPI &lt;1&gt;" EmissionWavelength="460"', 'Name="Cy5" EmissionWavelength="670"']
PSF = reference.gaussian(1.5, (11, 11)).astype(np.float32)


def run(line):
    return main(shlex.split(line))


def start(line, **options):
    command = [sys.executable, "-m", "cle_fft._cli", *shlex.split(line)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes, **options)


def wait_for(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def finished_tiles(output):
    journal = f"{output}.partial/tiles.jsonl"
    if not os.path.exists(journal):
        return 0
    with open(journal) as lines:
        return lines.read().count("}")


def computed_tiles(monkeypatch):
    """List the computed tiles. Before number `stop_at`, call `event` or raise `error`."""

    class Tiles(list):
        stop_at, error, event = None, KeyboardInterrupt, None

    def compute(task, *arguments):
        if len(seen) == seen.stop_at:
            seen.stop_at = None
            if not seen.event:
                raise seen.error
            seen.event()
        seen.append((task.part, *task.index))
        return original(task, *arguments)

    seen, original = Tiles(), Task.compute
    monkeypatch.setattr(Task, "compute", compute)
    return seen


def errors(text):
    assert "Traceback" not in text
    return [line for line in text.splitlines() if line.startswith("cle-fft: error")]


def acquisition(path, random, channels=CHANNELS, times=2):
    """Write an OME-TIFF with all its optics. The last time point is twice the first."""
    scene = np.kron(random.random((len(channels), 3, 6, 7)), np.full((1, 2, 5, 5), 400.0))
    frame = random.poisson(reference.convolve(scene, reference.gaussian(1, (3, 5, 5)), "nearest"))
    data = np.stack([frame * factor for factor in range(1, times + 1)]).astype(np.uint16)
    files.ome_tiff(path, data, channels)
    return data


def plane(random, side=240):
    """Write image.npy and psf.npy."""
    scene = np.kron(random.random((side // 8,) * 2), np.full((8, 8), 900.0))
    image = random.poisson(reference.convolve(scene, PSF, "nearest")).astype(np.uint16)
    np.save("image.npy", image)
    np.save("psf.npy", PSF)
    return image


def restored(image, psf, count):
    return cle_fft.deconvolve(image, psf, num_iterations=count).image
