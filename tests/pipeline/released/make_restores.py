"""Write restores.zip: what `restore` left on disk at commit 8fe42db. Run it with that commit."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from cle_fft import io
from cle_fft._cli import main

MODIFIED_NS = 10**18
TILED = "in.ome.tif --psf psf.npy --tile-shape 24 48"
# Each output's command, and how many of its four tiles are finished.
RUNS = {
    "unfinished.ome.tif": (f"restore {TILED}", 3),
    "deconvolved.ome.zarr": (f"deconvolve {TILED} --iterations 5 --background 100", 3),
    "out/in_restored.ome.tif": (f"restore {TILED}", None),
}


def write_inputs():
    random = np.random.default_rng(0)
    scene = np.kron(random.random((2, 6, 6)) ** 4, np.full((8, 8), 200))
    counts = 100 + 2 * random.poisson(ndimage.gaussian_filter(scene, (0, 1, 1)))
    io.write("in.ome.tif", io.Stack(counts.astype(np.uint16), "CYX"))
    os.utime("in.ome.tif", ns=(MODIFIED_NS, MODIFIED_NS))
    np.save("psf.npy", np.outer(*[[1, 4, 6, 4, 1]] * 2) / 256)


def run(output, line, finished):
    from cle_fft._batch.tiles import TileTask  # Only that release has it.

    compute, calls = TileTask.compute, []

    def interrupting(*arguments):
        if len(calls) == finished:
            raise KeyboardInterrupt
        calls.append(None)
        return compute(*arguments)

    TileTask.compute = interrupting
    assert main([*line.split(), "-o", output]) == (0 if finished is None else 130)
    TileTask.compute = compute


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("restores")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("out")
        write_inputs()
        for output, (line, finished) in RUNS.items():
            run(output, line, finished)
        shutil.make_archive(str(archive), "zip")
