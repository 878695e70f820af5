"""Stacks larger than the allowed memory, through the command line. It needs 8 GiB of disk."""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

import cle_fft
from benchmarks.common import in_words, print_row, start_table
from benchmarks.scenes import MICROSCOPES
from cle_fft._methods.richardson_lucy.method import RichardsonLucyMethod
from cle_fft._methods.richardson_lucy.solver import Settings
from cle_fft._tiled.layout import layout_with_core
from cle_fft.simulation import simulate

SMALL, LARGE = (64, 1296, 1296), (64, 4096, 4096)
ITERATIONS = 10


def write_stack(path, shape, psf):
    pattern = simulate((shape[0], 128, 128), psf).image.astype(np.uint16)
    repeats = [-(-length // 128) for length in shape[1:]]
    planes = (np.tile(plane, repeats)[: shape[1], : shape[2]] for plane in pattern)
    tifffile.imwrite(path, planes, shape=shape, dtype=np.uint16, ome=True, metadata={"axes": "ZYX"})


def seconds_and_peak_bytes(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "cle_fft._cli", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def main():
    psf = MICROSCOPES["widefield"]()
    columns = (
        "Stack",
        "Input",
        "Output",
        "Tiles",
        "Halo adds",
        "Time",
        "Per voxel",
        "Peak resident",
    )
    start_table(f"{ITERATIONS} iterations with --memory 1GiB", *columns)
    for suffix in (".ome.tif", ".ome.zarr"):
        for shape in (SMALL, LARGE):
            with tempfile.TemporaryDirectory() as folder:
                image, point, output = (Path(folder, n) for n in ("a.tif", "b.tif", "c" + suffix))
                write_stack(image, shape, psf)
                cle_fft.io.write(point, cle_fft.io.Stack(psf, "ZYX"))
                options = ("--iterations", ITERATIONS, "--memory", "1GiB")
                seconds, peak = seconds_and_peak_bytes(
                    "deconvolve", image, "--psf", point, "-o", output, *options
                )
                core = cle_fft.io.read(output, lazy=True).record["tile_shape"]
            layout = layout_with_core(shape, RichardsonLucyMethod.of(psf, *Settings()), core)
            print_row(
                in_words(shape),
                f"{2 * math.prod(shape) / 2**30:.1f} GiB",
                suffix,
                f"{layout.tiles} of {in_words(core)}",
                f"{layout.overhead:.0%}",
                f"{seconds:.0f} s",
                f"{1e9 * seconds / math.prod(shape):.0f} ns",
                f"{peak / 2**30:.2f} GiB",
            )


if __name__ == "__main__":
    main()
