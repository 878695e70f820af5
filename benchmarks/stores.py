"""The launches and the global memory traffic of one iteration, counted by the oclgrind simulator.

They are those of the `gpu` engine. No GPU is needed.
"""

import os
import re
import subprocess
import sys

from benchmarks.common import in_words, print_row

# The simulator takes seconds for a thousand voxels.
CASES = [((4, 88, 94), (3, 3, 3)), ((8, 28, 44), (3, 5, 5)), ((90, 90), (7, 7)), ((4, 1000), (25,))]
JOB = """
import ast, sys
import numpy as np, cle_fft
shape, psf_shape = ast.literal_eval(sys.argv[1])
random = np.random.default_rng(0)
steps = cle_fft.RichardsonLucy(random.random(psf_shape), shape).steps(random.random(shape))
queue = next(steps).estimate().queue
for mark in ("BEGIN", "END"):
    queue.finish()
    print(mark, flush=True)
    if mark == "BEGIN":
        next(steps)
"""


def per_iteration(case):
    """Return the launches of one iteration, and the bytes that they store."""
    command = ["oclgrind", "--inst-counts", sys.executable, "-c", JOB, repr(case)]
    printed = subprocess.check_output(
        command, env=os.environ | {"CLE_FFT_ENGINE": "gpu"}, text=True
    )
    printed = printed[printed.index("BEGIN") : printed.index("END")]
    stored = re.findall(r"store global \(([\d,]+) bytes", printed)
    launches = printed.count("Instructions executed for kernel")
    return launches, sum(int(nbytes.replace(",", "")) for nbytes in stored)


def main():
    print_row("Image", "PSF", "Launches", "Stores")
    print("|" + "---|" * 4)
    for case in CASES:
        launches, stored = per_iteration(case)
        print_row(*map(in_words, case), launches, f"{stored / 1e3:.0f} kB")


if __name__ == "__main__":
    main()
