"""How close the automatic count comes to the best fixed one, and what it costs."""

import itertools
import warnings

import numpy as np
import pyclesperanto_prototype as cle

import cle_fft
from benchmarks.common import fastest_seconds, in_words, print_row, start_table
from benchmarks.scenes import MICROSCOPES, SPECIMENS, simulation
from cle_fft._simulation import relative_error

PHOTONS = (10, 100, 1000)
# The rule was fitted with other seeds.
SEED = 2
STACK = (32, 96, 96)


def best_count(image, truth, psf, *, hold_out=False):
    """Return the count with the least error, and that error."""
    errors = []
    plan = cle_fft.RichardsonLucy(psf, image.shape, accelerate=True)
    for step in itertools.islice(plan.steps(image, hold_out=hold_out), 400):
        errors.append(relative_error(step.estimate().get(), truth))
        if errors[-1] > 1.25 * min(errors):
            break
    return int(np.argmin(errors)) + 1, min(errors)


def compare_errors(title, cases, *, with_floor=False):
    """The floor is the least error of any iteration with voxels held out."""
    headings = (f"{photons} photons" for photons in PHOTONS)
    start_table(title, "PSF", "Specimen", *headings)
    for name, psf, specimen, shape in cases:
        cells = []
        for photons in PHOTONS:
            image, truth = simulation(specimen, psf, photons, shape, seed=SEED)
            count, least = best_count(image, truth, psf)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The fit was still improving")
                result = cle_fft.deconvolve(image, psf)
            excess = relative_error(result.image, truth) / least - 1
            cells.append(f"{excess:+.1%} ({result.num_iterations}/{count})")
            if with_floor:
                cells[-1] += f", {best_count(image, truth, psf, hold_out=True)[1] / least - 1:+.0%}"
        print_row(name, specimen, *cells)


def stack_cases():
    for (name, make_psf), specimen in itertools.product(MICROSCOPES.items(), SPECIMENS):
        yield name, make_psf(), specimen, STACK


def further_cases():
    for name in ("widefield", "confocal"):
        psf = MICROSCOPES[name]()
        plane = psf[len(psf) // 2] / psf[len(psf) // 2].sum()
        yield name, psf, "points", STACK
        for specimen in ("plateaus", "texture", "points"):
            yield f"{name}, 2-D", plane, specimen, (512, 512)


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
    compare_errors("Excess error (automatic count / best count)", stack_cases())
    compare_errors("Planes and sharp points, with the floor", further_cases(), with_floor=True)
    start_table("Cost of stopping", "Image", "Iterations", "Automatic", "Fixed", "Excess")
    for shape in ((32, 96, 96), (64, 256, 256)):
        compare_cost(shape)


if __name__ == "__main__":
    main()
