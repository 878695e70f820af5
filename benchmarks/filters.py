"""Template matching, phase correlation and filters beside scikit-image and OpenCV.

Arguments choose among the tables: `python -m benchmarks.filters matching`.
"""

import functools
import math
import sys

import cv2
import numpy as np
import scipy.fft
import skimage.feature
import skimage.filters
import skimage.registration

import cle_fft
from benchmarks.common import fastest_seconds, in_words, print_row, start_table
from cle_fft import filters, registration

PLANE, STACK = (2048, 2048), (64, 256, 256)
AWKWARD_PLANE, AWKWARD_STACK = (2039, 2053), (61, 251, 263)
IMAGES = [
    (PLANE, "float32"),
    (STACK, "float32"),
    (AWKWARD_PLANE, "float32"),
    (AWKWARD_STACK, "float32"),
    ((2016, 2080), "float32"),  # Factors of 7 and 13 suit SciPy, but not our passes.
    (PLANE, "uint16"),
    (STACK, "uint16"),
]
ROUNDS = 5


def counts(shape, dtype):
    return np.random.default_rng(0).integers(100, 400, shape).astype(dtype)


def compare(labels, ours, peers, tolerance, rounds=ROUNDS):
    """Time calls that give the same. `peers` has the call and the least ratio for each name."""
    calls = [ours, *(call for call, _ in peers.values())]
    with scipy.fft.set_workers(-1):
        result, *others = (call() for call in calls)
        for other in others:
            np.testing.assert_allclose(result, other, rtol=0, atol=tolerance)
        seconds, *theirs = fastest_seconds(calls, rounds)
    for (name, (_, target)), peer in zip(peers.items(), theirs, strict=True):
        ratio = f"{peer / seconds:.1f}x" + f" (misses {target}x)" * bool(peer / seconds < target)
        print_row(*labels, name, f"{1000 * seconds:.1f} ms", f"{1000 * peer:.0f} ms", ratio)


def table(title, column):
    start_table(title, "Image", column, "Peer", "cle-fft", "The peer", "Ratio")


def matching():
    table("match_template", "Template")
    for shape, dtype in IMAGES:
        image, taps = counts(shape, dtype), (64, 64) if len(shape) == 2 else (15, 31, 31)
        template = image[tuple(slice(9, 9 + count) for count in taps)].copy()
        peers = {
            "scikit-image": (functools.partial(skimage.feature.match_template, image, template), 5)
        }
        if len(shape) == 2 and dtype == "float32":
            call = functools.partial(cv2.matchTemplate, image, template, cv2.TM_CCOEFF_NORMED)
            peers["OpenCV"] = call, 1
        ours = functools.partial(registration.match_template, image, template)
        compare((f"{in_words(shape)} {dtype}", in_words(taps)), ours, peers, 1e-3)


def compare_shifts(shape, dtype, label, rounds=ROUNDS, **options):
    image = counts(shape, dtype)
    moved = np.roll(image, (3, -7), (0, 1))
    ours, theirs = (
        lambda module=module: module.phase_cross_correlation(image, moved, **options)[0]
        for module in (registration, skimage.registration)
    )
    compare(
        (f"{in_words(shape)} {dtype}", label), ours, {"scikit-image": (theirs, 2)}, 0.011, rounds
    )


def shifts():
    table("phase_cross_correlation", "Precision")
    for shape, dtype in IMAGES:
        compare_shifts(shape, dtype, "1 pixel")
    for shape in (PLANE, STACK):
        compare_shifts(shape, "float32", "0.01 pixel", upsample_factor=100)


def masks():
    table("phase_cross_correlation with masks", "Valid")
    for shape in (PLANE, STACK):
        mask = np.random.default_rng(1).random(shape) < 0.75
        compare_shifts(shape, "float32", "75%", 1, reference_mask=mask)


def filtering():
    table("Filters", "Call")
    for shape, dtype in IMAGES:
        image = counts(shape, dtype)
        ours, theirs = (
            functools.partial(module.butterworth, image) for module in (filters, skimage.filters)
        )
        labels = f"{in_words(shape)} {dtype}", "`butterworth`"
        compare(labels, ours, {"scikit-image": (theirs, 2)}, 1e-3)
    small, large = (math.sqrt(2) / math.pi * size for size in (3, 40))
    for shape in (PLANE, STACK):
        image = counts(shape, "float32")
        theirs = functools.partial(
            skimage.filters.difference_of_gaussians,
            *(image, small, math.hypot(small, large)),
            mode="reflect",
        )
        compare(
            (f"{in_words(shape)} float32", "`bandpass_fft`, 3 to 40"),
            lambda image=image: cle_fft.bandpass_fft(image, None, 3, 40).get(),
            {"scikit-image": (theirs, 2)},
            0.1,
        )


if __name__ == "__main__":
    for part in (matching, shifts, masks, filtering):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
