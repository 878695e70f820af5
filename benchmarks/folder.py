"""The cost of a file in folders of several sizes, which should not grow with the folder."""

import tempfile
import time
from pathlib import Path

import numpy as np

import cle_fft
from benchmarks.common import gaussian, in_words, print_row, start_table

SHAPE, COUNTS, ITERATIONS = (8, 64, 64), (30, 300), 5


def seconds_per_file(count):
    """Return the time on the clock, and that of the CPU."""
    image = np.random.default_rng(0).poisson(90, SHAPE).astype(np.uint16)
    with tempfile.TemporaryDirectory() as name:
        for number in range(count):
            cle_fft.io.write(Path(name, f"{number}.tif"), cle_fft.io.Stack(image, "ZYX"))
        started = np.array([time.perf_counter(), time.process_time()])
        outcomes = cle_fft.batch.deconvolve(
            name, Path(name, "results"), psf=gaussian((5, 9, 9)), iterations=ITERATIONS
        )
        spent = [time.perf_counter(), time.process_time()] - started
    if [outcome.status for outcome in outcomes] != ["written"] * count:
        raise SystemExit(f"Some files were not written: {outcomes}")
    return spent / count


def main():
    seconds_per_file(2)  # It compiles the kernels.
    title = f"Stacks of {in_words(SHAPE)}, {ITERATIONS} iterations"
    start_table(title, "Files", "Time per file", "CPU time per file")
    for count in COUNTS:
        print_row(count, *(f"{1000 * seconds:.1f} ms" for seconds in seconds_per_file(count)))


if __name__ == "__main__":
    main()
