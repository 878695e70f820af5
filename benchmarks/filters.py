"""Template matching, phase correlation and filters beside scikit-image and OpenCV.

Arguments choose among the tables: `python -m benchmarks.filters matching`.
"""

import functools
import math
import sys

import cv2
import numpy as np
import pyclesperanto_prototype as cle
import scipy.fft
import skimage.data
import skimage.feature
import skimage.filters
import skimage.registration
from scipy import ndimage

import cle_fft
from benchmarks.common import fastest_seconds, in_words, print_row, start_table
from cle_fft import filters, registration
from cle_fft._device.context import current_device
from cle_fft._operators.alignment import find_shift

PLANE, STACK = (2048, 2048), (64, 256, 256)
AWKWARD_PLANE, AWKWARD_STACK = (2039, 2053), (61, 251, 263)
IMAGES = [
    (PLANE, "float32"),
    (STACK, "float32"),
    (AWKWARD_PLANE, "float32"),
    (AWKWARD_STACK, "float32"),
    ((2016, 2080), "float32"),  # With factors of 7 and 13.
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


def accuracy():
    start_table(
        "Largest error of float32 matching on an offset", "Region", "cle-fft", "scikit-image"
    )
    image = 10_000 + np.random.default_rng(0).poisson(25, (512, 512))
    image[:, 256:] = 10_025
    template = image[9:41, 9:41]
    # Small whole numbers have exact sums in double precision.
    truth = skimage.feature.match_template(image - 10_025.0, template - 10_025.0)
    errors = [
        np.abs(module.match_template(np.float32(image), np.float32(template)) - truth)
        for module in (registration, skimage.feature)
    ]
    for name, columns in {"Noisy": np.s_[:256], "Flat": np.s_[256:]}.items():
        print_row(name, *(f"{error[:, columns].max():.1g}" for error in errors))

    start_table("Error of align_fft's shift in pixels", "Scene", "Photons", "Median", "Largest")
    random = np.random.default_rng(0)
    texture = np.exp(8 * ndimage.gaussian_filter(random.normal(size=(24, 300, 300)), 2))
    for name, scene in {"Cell": skimage.data.cell(), "Texture": texture}.items():
        for photons in (1000, 30):
            errors = [shift_error(scene * (photons / scene.mean()), random) for _ in range(12)]
            label = f"{name}, {in_words(n // 2 for n in scene.shape)}"
            print_row(label, photons, f"{np.median(errors):.2f}", f"{max(errors):.2f}")


def shift_error(scene, random):
    """Align two noisy crops of half the scene, up to a third of their size apart."""
    shift = random.uniform(-1, 1, scene.ndim) * scene.shape / 6
    box = tuple(slice(n // 4, n // 4 + n // 2) for n in scene.shape)
    views = ndimage.shift(scene, -shift, mode="mirror"), scene
    source, reference = (cle.push(random.poisson(view[box].clip(0))) for view in views)
    return np.abs(find_shift(current_device(), source, reference) - shift).max()


if __name__ == "__main__":
    for part in (matching, shifts, masks, filtering, accuracy):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
