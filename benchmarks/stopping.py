"""How close the automatic count comes to the best fixed one, and what it costs."""

import itertools

import numpy as np
import pyclesperanto_prototype as cle

import cle_fft
from benchmarks.common import fastest_seconds, in_words, print_row, start_table
from benchmarks.scenes import MICROSCOPES, SPECIMENS, simulation
from cle_fft._simulation import relative_error

PHOTONS = (10, 100, 1000)
# The rule was fitted with seeds 0, 1, 3 and 4.
SEED = 2


def best_fixed_count(image, truth, psf):
    """Return the count with the least error, and that error."""
    errors = []
    steps = cle_fft.RichardsonLucy(psf, image.shape, accelerate=True).steps(image)
    for step in itertools.islice(steps, 400):
        errors.append(relative_error(step.estimate().get(), truth))
        if errors[-1] > 1.25 * min(errors):
            break
    return int(np.argmin(errors)) + 1, min(errors)


def compare_errors():
    headings = (f"{photons} photons" for photons in PHOTONS)
    start_table("Excess error (automatic count / best count)", "PSF", "Specimen", *headings)
    for (microscope, make_psf), specimen in itertools.product(MICROSCOPES.items(), SPECIMENS):
        psf, cells = make_psf(), []
        for photons in PHOTONS:
            image, truth = simulation(specimen, psf, photons, seed=SEED)
            count, least = best_fixed_count(image, truth, psf)
            result = cle_fft.deconvolve(image, psf)
            excess = relative_error(result.image, truth) / least - 1
            cells.append(f"{excess:+.1%} ({result.num_iterations}/{count})")
        print_row(microscope, specimen, *cells)


def compare_cost(shape):
    psf = MICROSCOPES["widefield"]()
    image = cle.push(simulation("cells", psf, 100, shape).image)
    count = cle_fft.deconvolve(image, psf).num_iterations
    automatic, fixed = fastest_seconds(
        [lambda n=n: cle_fft.deconvolve(image, psf, num_iterations=n) for n in (None, count)],
        rounds=15,
    )
    times = (f"{1000 * seconds:.0f} ms" for seconds in (automatic, fixed))
    print_row(in_words(shape), count, *times, f"{automatic / fixed - 1:+.0%}")


def main():
    compare_errors()
    start_table("Cost of stopping", "Image", "Iterations", "Automatic", "Fixed", "Excess")
    for shape in ((32, 96, 96), (64, 256, 256)):
        compare_cost(shape)


if __name__ == "__main__":
    main()
