"""Write runs.zip: what version 0.1.0 leaves on disk. Run it with that version, commit f6b8ae9."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

from cle_fft import io
from cle_fft._cli import main

MODIFIED_NS = 10**18
OPTICS = "--na 1.2 --wavelength 460 670 --immersion water --voxel-size 0.1 0.1"
TILED = "deconvolve in.ome.tif --tile-shape 8 16"
# Each output's command, and how many of its tiles are finished. Two channels have two frames each.
RUNS = {
    "plain.ome.tif": (f"{TILED} --psf psf.npy", 3),
    "plain.tif": (f"{TILED} --psf psf.npy --iterations 5 --regularization 0.002", 3),
    "plain.ome.zarr": (f"{TILED} --psf psf.npy --iterations 5 --dtype uint16", 3),
    "memory.tif": ("deconvolve in.ome.tif --psf psf.npy --iterations 100 --memory 1GiB", 3),
    "halo.tif": (f"{TILED} --psf psf.npy --iterations 100", 3),
    "convolved.tif": ("convolve in.ome.tif --tile-shape 8 16 --kernel psf.npy", 3),
    "background.ome.tif": (f"{TILED} --psf psf.npy --background 100", 3),
    "optics.ome.zarr": (f"{TILED} {OPTICS} --iterations 5", 6),
    "done.ome.tif": (f"{TILED} {OPTICS.replace('670', '460')} --iterations 5", None),
    "done.ome.zarr": (f"{TILED} --psf psf.npy", None),
    "done_background.tif": (f"{TILED} --psf psf.npy --background 100", None),
}


def write_inputs():
    random = np.random.default_rng(0)
    scene = np.kron(random.random((2, 2, 4, 4)) ** 4, np.full((4, 4), 60))
    io.write("in.ome.tif", io.Stack((100 + random.poisson(scene)).astype(np.uint16), "TCYX"))
    os.utime("in.ome.tif", ns=(MODIFIED_NS, MODIFIED_NS))
    np.save("psf.npy", np.outer(*[[1, 4, 6, 4, 1]] * 2) / 256)


def run(output, line, finished):
    from cle_fft._batch import tiles  # Only that release has it.

    process, calls = tiles._process_tile, []

    def interrupting(*arguments):
        if len(calls) == finished:
            raise KeyboardInterrupt
        calls.append(None)
        return process(*arguments)

    tiles._process_tile = interrupting
    assert main([*line.split(), "-o", output]) == (0 if finished is None else 130)
    tiles._process_tile = process


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("runs")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs()
        for output, (line, finished) in RUNS.items():
            run(output, line, finished)
        shutil.make_archive(str(archive), "zip")
