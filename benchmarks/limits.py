"""An iteration against the memory's speed, growth with size, and the time to a first result."""

import math
import os
import subprocess
import sys
import tempfile

import cle_fft
from benchmarks.common import fastest_seconds, gaussian, in_words, noise, print_row, start_table
from cle_fft._cli.measuring import bytes_per_iteration
from cle_fft._device.context import current_device
from cle_fft._engines import select_engine
from cle_fft.device import copy_speed

PSF_SHAPE = (33, 33, 33)
USUAL, TENFOLD = (64, 256, 256), (128, 576, 576)
FIRST_RESULT = """
import time
import numpy as np, pyclesperanto_prototype
started = time.perf_counter()
import cle_fft
imported = time.perf_counter()
cle_fft.deconvolve_richardson_lucy(np.ones((64, 256, 256)), np.ones((33, 33, 33))).get()
print(imported - started, time.perf_counter() - imported)
"""


def main():
    engine, psf = select_engine(current_device()).name, gaussian(PSF_SHAPE)
    columns = (
        "Image",
        "Iteration",
        "Moves",
        "Copying takes",
        "Of the limit",
        "Per n log n",
        "Plan",
    )
    bandwidth = copy_speed()
    start_table(f"PSF {in_words(PSF_SHAPE)}, copying at {bandwidth / 1e9:.0f} GB/s", *columns)
    for shape in (USUAL, TENFOLD):
        plan = cle_fft.RichardsonLucy(psf, shape)
        steps = plan.steps(noise(shape))
        (seconds,) = fastest_seconds([steps.__next__], rounds=20)
        moved = bytes_per_iteration(shape, PSF_SHAPE, engine)
        voxels = math.prod(n + k - 1 for n, k in zip(shape, PSF_SHAPE, strict=True))
        print_row(
            in_words(shape),
            f"{1000 * seconds:.1f} ms",
            f"{moved / 1e6:.0f} MB",
            f"{1000 * moved / bandwidth:.1f} ms",
            f"{moved / bandwidth / seconds:.0%}",
            f"{1e12 * seconds / (voxels * math.log2(voxels)):.0f} ps",
            f"{plan.nbytes / voxels:.1f} bytes a padded voxel",
        )

    start_table("With an empty kernel cache", "The import adds", "First 20 iterations")
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("POCL_CACHE_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH"), folder)
        command = [sys.executable, "-c", FIRST_RESULT]
        printed = subprocess.check_output(command, env=os.environ | caches, text=True)
    print_row(*(f"{float(seconds):.2f} s" for seconds in printed.split()))


if __name__ == "__main__":
    main()
