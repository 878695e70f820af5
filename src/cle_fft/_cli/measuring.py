"""What `cle-fft bench` measures. As a program, it measures one engine and prints JSON."""

import json
import math
import sys
import time
import warnings
from collections.abc import Sequence

import numpy as np
from scipy import signal

import cle_fft
from cle_fft import device

# The trips that a plane makes through memory between two products along z. The CPU engine turns
# it round in cache, ours for GPUs joins the two transforms along x, and VkFFT has one for each.
_PLANE_TRIPS = {"cpu": 1, "gpu": 3, "vkfft": 5}
_CHECKED_LENGTH = 24


def bytes_per_iteration(shape: Sequence[int], psf_shape: Sequence[int], engine: str) -> int:
    """Count every trip of a plain iteration on a stack, as if no grid were rounded up.

    The kernel's spectrum and the weights count in full, though an engine may store less of them.
    """
    extended = [n + k - 1 for n, k in zip(shape, psf_shape, strict=True)]
    grid, seen_planes = math.prod(extended), shape[0] * math.prod(extended[1:])
    # Each way along z reads one kind of planes and the kernel's spectrum, and writes the other.
    along_depth = 2 * (grid + seen_planes + grid)
    formulas = math.prod(shape) + 3 * grid
    return 4 * (along_depth + _PLANE_TRIPS[engine] * 2 * (grid + seen_planes) + formulas)


def measure(shape: Sequence[int], psf_shape: Sequence[int]) -> dict[str, float]:
    random = np.random.default_rng(0)
    image, psf = random.integers(100, 4000, shape, np.uint16), random.random(psf_shape) ** 40

    started = time.perf_counter()
    plan = cle_fft.RichardsonLucy(psf, shape)
    result = plan(image, 2).get()
    first_call = time.perf_counter() - started

    # A voxel of the second iterate depends on the image to within three halves of the PSF.
    near = tuple(slice(_CHECKED_LENGTH + 3 * (taps // 2)) for taps in psf_shape)
    corner = (slice(_CHECKED_LENGTH),) * 3
    expected = _in_float64(image[near], psf, 2)[corner]

    whole_call = device.fastest(lambda: plan(image, 20).get(), 1)
    steps = plan.steps(image)
    # Several in a row, since a GPU runs one while the next is being enqueued.
    four_iterations = device.fastest(lambda: [next(steps) for _ in range(4)], 3)
    return {
        "first_call": first_call,
        "iteration": four_iterations / 4,
        "whole_call": whole_call,
        "bytes": bytes_per_iteration(shape, psf_shape, device.engine()),
        "error": float(np.abs(result[corner] - expected).max() / expected.max()),
    }


def _in_float64(image: np.ndarray, psf: np.ndarray, count: int) -> np.ndarray:
    psf = psf / psf.sum()
    weights = signal.correlate(np.ones(image.shape), psf, "full", "fft")
    estimate = np.full(weights.shape, image.mean())
    for _ in range(count):
        misfit = image / signal.fftconvolve(estimate, psf, "valid") - 1
        step = signal.correlate(misfit, psf, "full", "fft")
        estimate *= 1 + step / np.maximum(weights, 1e-3 * weights.max())
    return estimate[tuple(slice(taps // 2, None) for taps in psf.shape)]


if __name__ == "__main__":
    wanted, *shapes = json.loads(sys.argv[1])
    device.select(wanted)
    with warnings.catch_warnings(record=True) as caught:
        measured = measure(*shapes)
    notes = [str(one.message) for one in caught if issubclass(one.category, RuntimeWarning)]
    print(json.dumps({**measured, "notes": notes}))
