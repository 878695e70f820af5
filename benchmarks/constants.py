"""Checks the fitted constants that matter: each is moved down and up, and the error is measured.

Exits with 1 if a neighbouring value does clearly better. Arguments may name constants.
"""

import itertools
import sys
import warnings
from unittest import mock

import numpy as np

import cle_fft
from benchmarks.common import print_row, start_table
from benchmarks.judging import nominal_psf
from benchmarks.simulator.acquisition import acquire, error_of
from cle_fft._camera import constants as camera
from cle_fft._methods.adaptive import constants as adaptive
from cle_fft._methods.adaptive import evidence
from cle_fft._methods.richardson_lucy import constants as richardson_lucy

# Nothing was fitted on it.
SEED = 31
FACTORS = (0.7, 1.4)
CLEARLY_BETTER = 0.98
SCENES = [("widefield, water", "organelles"), ("confocal, water", "spots")]
# The module, the constant, and the flaws on which it has a say.
CHECKED = [
    (adaptive, "CAUTION", ("none", "spherical")),
    (adaptive, "MAX_WEIGHT_IN_A_STACK", ("none",)),
    (adaptive, "TOLERANCE_AT_100_PHOTONS", ("none", "spherical")),
    (adaptive, "OVERSHOOT", ("none",)),
    (adaptive, "PENALISED_PER_SIGMA", ("none",)),
    (adaptive, "PLANES_PER_SIGMA", ("none",)),
    (adaptive, "HAZY_SLOPE", ("more haze", "less haze")),
    (adaptive, "FINE_SLOPE_AT_12", ("spherical", "NA understated")),
    (adaptive, "DISPERSION_EXPONENT", ("spherical", "NA understated")),
    (camera, "FILTERED", ("none", "registered")),
    (camera, "SPIKE", ("none",)),
    (camera, "SURELY_SHARED", ("none", "flicker", "jitter")),
    (camera, "MANY_PHOTONS", ("clipped dark level",)),
    (richardson_lucy, "FLAT_GAIN", ("none",)),
    (richardson_lucy, "NARROW_GAIN", ("none",)),
]


def errors_of(acquisitions, module):
    evidence._prior_for.cache_clear()
    errors = []
    for taken in acquisitions:
        if module is richardson_lucy:
            result = cle_fft.deconvolve(taken.image, nominal_psf(taken), background=taken.offset)
        else:
            result = cle_fft.restore(taken.image, nominal_psf(taken))
        errors.append(error_of(result.image, taken.truth))
    return np.array(errors)


def main():
    warnings.simplefilter("ignore", RuntimeWarning)
    headings = [f"Times {factor}" for factor in FACTORS]
    start_table("Error over that at the fitted value: mean, worst", "Constant", "Value", *headings)
    usual, is_beaten = {}, False
    for module, name, flaws in (row for row in CHECKED if row[1] in sys.argv or not sys.argv[1:]):
        cases = itertools.product(SCENES, flaws, (30, 30_000))
        acquisitions = [acquire(*scene, flaw, photons, SEED) for scene, flaw, photons in cases]
        if (key := (module is richardson_lucy, flaws)) not in usual:
            usual[key] = errors_of(acquisitions, module)
        value, cells = getattr(module, name), []
        for factor in FACTORS:
            with mock.patch.object(module, name, np.multiply(value, factor).tolist()):
                ratios = errors_of(acquisitions, module) / usual[key]
            mean = np.exp(np.log(ratios).mean())
            # A gain that another scene pays for is a trade, which the fit has already made.
            is_better = mean < CLEARLY_BETTER and ratios.max() < 1 / CLEARLY_BETTER
            is_beaten |= is_better
            cells.append(f"{mean:.3f}, {ratios.max():.2f}" + " BETTER" * int(is_better))
        print_row(name, value, *cells)
    return int(is_beaten)


if __name__ == "__main__":
    sys.exit(main())
