"""The launches and the global memory traffic of one iteration, counted by the oclgrind simulator.

The GPU engine is set beside the vkfft engine of release 0.1.0. No GPU is needed.
"""

import os
import re
import subprocess
import sys
import tempfile

from benchmarks.common import in_words, print_row, release_source

CASES = [
    ((16, 96, 96), (9, 9, 9)),
    ((8, 90, 130), (5, 11, 11)),
    ((200, 200), (21, 21)),
    ((8, 3000), (99,)),
]
MOST_STORES = 0.8
JOB = """
import ast, sys
import numpy as np, cle_fft
shape, psf_shape = ast.literal_eval(sys.argv[1])
random = np.random.default_rng(0)
steps = cle_fft.RichardsonLucy(random.random(psf_shape), shape).steps(random.random(shape))
for _ in range(int(sys.argv[2])):
    step = next(steps)
step.estimate().get()
"""


def totals(case, iterations, environment):
    """Return the launches, and the bytes loaded and stored, of a whole program."""
    command = ["oclgrind", "--inst-counts", sys.executable, "-c", JOB, repr(case), str(iterations)]
    printed = subprocess.check_output(command, env=os.environ | environment, text=True)
    loaded, stored = (
        sum(
            int(n.replace(",", ""))
            for n in re.findall(rf"{access} global \(([\d,]+) bytes", printed)
        )
        for access in ("load", "store")
    )
    return printed.count("Instructions executed for kernel"), loaded, stored


def per_iteration(case, **environment):
    one, two = (totals(case, iterations, environment) for iterations in (1, 2))
    return [more - less for less, more in zip(one, two, strict=True)]


def main():
    columns = ("Image", "PSF", "Launches", "vkfft's", "Stores", "vkfft's", "Ratio", "At most")
    print_row(*columns)
    print("|" + "---|" * len(columns))
    with tempfile.TemporaryDirectory() as folder:
        release = release_source(folder)
        for case in CASES:
            launches, _, stored = per_iteration(case, CLE_FFT_ENGINE="gpu")
            theirs = per_iteration(case, CLE_FFT_ENGINE="vkfft", PYTHONPATH=release)
            sizes = (f"{nbytes / 1e6:.2f} MB" for nbytes in (stored, theirs[2]))
            ratio = f"{stored / theirs[2]:.2f}"
            print_row(*map(in_words, case), launches, theirs[0], *sizes, ratio, MOST_STORES)


if __name__ == "__main__":
    main()
