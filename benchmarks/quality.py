"""Error against the truth, and the time to reach it, beside scikit-image and RedLionfish.

Every method runs at each of several counts and is credited with its best, which only the truth can
tell. The automatic count gets no such help.
"""

import time

import numpy as np
import scipy.fft
from RedLionfishDeconv import doRLDeconvolutionFromNpArrays
from skimage.restoration import richardson_lucy

import cle_fft
from benchmarks.common import in_words, print_row, start_table
from benchmarks.scenes import MICROSCOPES, simulation
from cle_fft.simulation import relative_error

SHAPE = (48, 160, 160)
COUNTS = (1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 90)
# The error to reach, in the interior, where every method can.
GOAL = 0.55

METHODS = {
    "cle-fft, accelerated": lambda image, psf, count: (
        cle_fft.deconvolve(image, psf, num_iterations=count).image
    ),
    "cle-fft, plain": lambda image, psf, count: cle_fft.deconvolve_richardson_lucy(
        image, psf, num_iterations=count
    ).get(),
    "scikit-image": lambda image, psf, count: richardson_lucy(image, psf, count, clip=False),
    "RedLionfish, CPU path": lambda image, psf, count: doRLDeconvolutionFromNpArrays(
        image, psf, niter=count, method="cpu"
    ),
}


def timed(call, *arguments):
    started = time.perf_counter()
    return call(*arguments), time.perf_counter() - started


def main():
    psf = MICROSCOPES["widefield"]()
    image, truth = simulation("cells", psf, 100, SHAPE, seed=2)
    # The rim is what lies within half a PSF of an edge.
    inside = np.zeros(SHAPE, bool)
    inside[tuple(slice(taps // 2, -(taps // 2)) for taps in psf.shape)] = True

    def errors(estimate):
        return [relative_error(estimate[part], truth[part]) for part in (..., inside, ~inside)]

    def report(name, count, errors, goal_seconds):
        reached = "never" if goal_seconds is None else f"{goal_seconds:.2f} s"
        print_row(name, count, *(f"{error:.2f}" for error in errors), reached)

    start_table(
        f"Relative L2 error, {in_words(SHAPE)}, PSF {in_words(psf.shape)}",
        *("Method", "Iterations", "Whole", "Interior", "Rim", f"Time to {GOAL} in the interior"),
    )
    report("Raw", 0, errors(image), None)
    cle_fft.deconvolve(image, psf)
    result, seconds = timed(cle_fft.deconvolve, image, psf)
    found = errors(result.image)
    report(
        "cle-fft, automatic", result.num_iterations, found, seconds if found[1] <= GOAL else None
    )
    for name, method in METHODS.items():
        method(image, psf, 1)
        runs = []
        for count in COUNTS:
            estimate, seconds = timed(method, image, psf, count)
            runs.append((errors(estimate), count, seconds))
        # Each region at its own best count, which favours methods whose rim suffers.
        least = np.min([found for found, _, _ in runs], axis=0)
        goal_seconds = next((seconds for found, _, seconds in runs if found[1] <= GOAL), None)
        report(name, min(runs)[1], least, goal_seconds)


if __name__ == "__main__":
    with scipy.fft.set_workers(-1):
        main()
