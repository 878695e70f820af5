"""Files ten times the memory budget, through the command line. It needs 8 GiB of disk."""

import argparse
import math
import tempfile
from pathlib import Path

import h5py
import mrc
import numpy as np
import tifffile
from pylibCZIrw import czi

from benchmarks.common import gaussian, print_row, start_table
from benchmarks.large import seconds_and_peak_bytes

SIDE = 1024


def write_czi(path, stack):
    with czi.create_czi(str(path), compression_options="zstd1:ExplicitLevel=1") as file:
        for z, plane in enumerate(stack):
            file.write(plane, plane={"Z": z})


def write_deltavision(path, stack):
    file = mrc.Mrc2(str(path), mode="w")
    file.initHdrForArr(stack)
    file.writeHeader()
    for plane in stack:
        file.writeSec(plane)
    file.close()


def write_imaris(path, stack):
    name = "DataSet/ResolutionLevel 0/TimePoint 0/Channel 0/Data"
    with h5py.File(path, "w") as file:
        data = file.create_dataset(name, stack.shape, stack.dtype, chunks=(4, 128, 128))
        for z in range(0, len(stack), 4):
            data[z : z + 4] = stack[z : z + 4]


def write_numbered(path, stack):
    path.mkdir()
    for z, plane in enumerate(stack):
        tifffile.imwrite(path / f"z{z}.tif", plane)


WRITERS = {"a.czi": write_czi, "a.dv": write_deltavision, "a.ims": write_imaris}
WRITERS["numbered"] = write_numbered


def peak_mib(name, shape, budget_mib):
    plane = np.random.default_rng(0).poisson(200, shape[1:]).astype(np.uint16)
    with tempfile.TemporaryDirectory() as folder:
        image, psf, output = (Path(folder, one) for one in (name, "psf.npy", "out.ome.tif"))
        WRITERS[name](image, np.broadcast_to(plane, shape))
        np.save(psf, gaussian((3, 5, 5)))
        options = ["--memory", f"{budget_mib}MiB", *["--sequence", "Z"] * image.is_dir()]
        _, peak = seconds_and_peak_bytes("convolve", image, "--kernel", psf, "-o", output, *options)
    return peak / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=256, help="in MiB")
    parser.add_argument("names", nargs="*", default=list(WRITERS))
    arguments = parser.parse_args()
    budget = arguments.budget
    shape = (math.ceil(10 * budget * 2**20 / (2 * SIDE**2)), SIDE, SIDE)
    title = f"Convolving {10 * budget} MiB with --memory {budget}MiB"
    start_table(title, "Input", "Peak of the whole process, at most")
    for name in arguments.names:
        # A child's peak starts from its parent's, so this errs high.
        print_row(name, f"{peak_mib(name, shape, budget):.0f} MiB")


if __name__ == "__main__":
    main()
