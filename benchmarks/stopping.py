"""How close the automatic count comes to the best fixed one, and what it costs."""

import collections
import itertools
import warnings

import numpy as np
import pyclesperanto_prototype as cle

import cle_fft
from benchmarks.common import fastest_seconds, in_words, print_row, start_table
from benchmarks.scenes import MICROSCOPES, SPECIMENS, simulation
from cle_fft.simulation import relative_error

PHOTONS = (10, 100, 1000)
# The rule was fitted with other seeds.
SEED = 2
STACK = (32, 96, 96)


def least_error(image, truth, psf):
    """Return the error at the best fixed count."""
    errors = []
    plan = cle_fft.RichardsonLucy(psf, image.shape, accelerate=True)
    for step in itertools.islice(plan.steps(image), 400):
        errors.append(relative_error(step.estimate().get(), truth))
        if errors[-1] > 1.1 * min(errors):
            break
    return min(errors)


def compare_errors():
    excesses = collections.defaultdict(list)
    for name, psf, specimen, shape in (*stack_cases(), *further_cases()):
        kind = "Beads and points" if specimen in ("beads", "points") else "Extended"
        for photons in PHOTONS:
            image, truth = simulation(specimen, psf, photons, shape, seed=SEED)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The fit was still improving")
                error = relative_error(cle_fft.deconvolve(image, psf).image, truth)
            where = name if len(shape) == 2 else "stacks"
            excesses[kind, where].append(error / least_error(image, truth, psf) - 1)
    start_table("Error above the best count's", "Specimen", "Images", "Scenes", "Median", "Worst")
    for group, values in excesses.items():
        print_row(*group, len(values), f"{np.median(values):.0%}", f"{max(values):.0%}")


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
        rounds=5,
    )
    times = (f"{1000 * seconds:.0f} ms" for seconds in (automatic, fixed))
    print_row(in_words(shape), count, *times, f"{automatic / fixed - 1:+.0%}")


def main():
    compare_errors()
    start_table("Cost of stopping", "Image", "Iterations", "Automatic", "Fixed", "Excess")
    for shape in ((32, 96, 96), (64, 256, 256), (32, 1024, 512)):
        compare_cost(shape)


if __name__ == "__main__":
    main()
