"""The error of `restore` on scenes that it was not fitted on, and what it costs.

With the argument `quality` or `cost`, only that part runs.
"""

import collections
import itertools
import math
import sys
import warnings

import numpy as np
from scipy import ndimage

import cle_fft
from benchmarks.common import fastest_seconds, in_words, print_row, start_table
from benchmarks.scenes import MICROSCOPES, OTHER_MICROSCOPES, simulation
from benchmarks.stopping import PHOTONS, least_error
from cle_fft._methods.adaptive.frame import Exposure, started
from cle_fft._methods.adaptive.margins import margins_for
from cle_fft._methods.adaptive.solver import AdaptiveSolver
from cle_fft.simulation import relative_error

SEED, STACK = 5, (32, 80, 80)
EXTENDED, POINTS = ("cells", "plateaus", "texture"), ("beads", "points")
GAIN, OFFSET = 2, 100


def scenes(specimens):
    for (name, make_psf), specimen in itertools.product(OTHER_MICROSCOPES.items(), specimens):
        psf = make_psf()
        for photons in PHOTONS:
            yield name, psf, *simulation(specimen, psf, photons, STACK, SEED)


def restorations(image, psf):
    """Return the results in photons: for a camera's counts, with the offset given and estimated."""
    counts = GAIN * image + OFFSET
    return [cle_fft.restore(counts, psf, background=one).image / GAIN for one in (OFFSET, "auto")]


def error_of_points(result, truth, psf):
    """Blur both by half the PSF's width. Sharp points would reward only the luck of a voxel."""
    sigmas = np.array(cle_fft.psf.fwhm(psf, voxel_size_um=(1, 1, 1))) / 2.355 / 2
    return relative_error(*(ndimage.gaussian_filter(one, sigmas) for one in (result, truth)))


def compare_errors():
    ratios = collections.defaultdict(list)
    for name, psf, image, truth in scenes(EXTENDED):
        least = least_error(image, truth, psf)
        errors = [relative_error(one, truth) / least for one in restorations(image, psf)]
        for group in ["Widefield, extended"] * name.startswith("widefield") + ["All extended"]:
            ratios[group].append(errors)
    for _, psf, image, truth in scenes(POINTS):
        plain = cle_fft.deconvolve(image, psf).image
        theirs, *ours = (
            error_of_points(one, truth, psf) for one in (plain, *restorations(image, psf))
        )
        ratios["Beads and points"].append(np.divide(ours, theirs))

    title = "Error over Richardson-Lucy's least, or for points over the automatic `deconvolve`'s"
    start_table(title, "Scenes", "Count", "Offset given", "Worst", "Offset estimated", "Worst")
    for group, values in ratios.items():
        pairs = zip(np.exp(np.log(values).mean(axis=0)), np.max(values, axis=0), strict=True)
        print_row(group, len(values), *(f"{one:.2f}" for pair in pairs for one in pair))


def iterate(run, *, checks):
    run.iterate(keeps_residuals=checks)
    if checks:
        run.check()


def compare_cost(shape):
    psf = MICROSCOPES["widefield"]()
    image = simulation("cells", psf, 100, shape).image
    plain = cle_fft.RichardsonLucy(psf, shape, accelerate=True).steps(image)
    with started(Exposure(image), psf, 1.0) as run:
        # Sixteen iterations hold one choice of the weights, and four checks.
        theirs, ours = fastest_seconds(
            [
                lambda: [next(plain) for _ in range(16)],
                lambda: [iterate(run, checks=n % 4 == 3) for n in range(16)],
            ],
            rounds=4,
        )
    with AdaptiveSolver.cached(psf, shape, margins_for(psf)) as solver:
        grids = solver.nbytes / (4 * math.prod(np.add(shape, psf.shape) - 1))
    calls = [lambda: cle_fft.deconvolve(image, psf), lambda: cle_fft.restore(image, psf)]
    automatic, whole = fastest_seconds(calls, rounds=2)
    tile = (shape[0], shape[1] // 2, shape[2] // 2)
    tiled = cle_fft.tiled.restore(image, psf, tile_shape=tile).compute()
    print_row(
        in_words(shape),
        f"{1000 * ours / 16:.1f} ms, {ours / theirs:.2f}x",
        f"{grids:.1f}",
        f"{relative_error(tiled, cle_fft.restore(image, psf).image):.1%}",
        f"{whole:.1f} s, {whole / automatic:.1f}x",
    )


def main():
    warnings.filterwarnings("ignore", ".*still (changing|improving)")
    if "cost" not in sys.argv:
        compare_errors()
    if "quality" not in sys.argv:
        columns = ("Image", "Iteration", "Padded grids", "Tiles differ by", "Whole run")
        start_table("Cost beside Richardson-Lucy and the automatic `deconvolve`", *columns)
        for shape in ((40, 200, 200), (64, 256, 256)):
            compare_cost(shape)


if __name__ == "__main__":
    main()
