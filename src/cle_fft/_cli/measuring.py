"""What `cle-fft bench` measures. As a program, it measures one engine and prints JSON."""

import json
import math
import sys
import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import signal

import cle_fft
from cle_fft import device

# The trips that a plane makes through memory between two products along z. The CPU engine turns
# it round in cache, ours for GPUs joins the two transforms along x, and VkFFT has one for each.
_PLANE_TRIPS = {"cpu": 1, "gpu": 3, "vkfft": 5}
_CHECKED_LENGTH = 24
_RESTORE_ITERATIONS = 20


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


def measure_restore(shape: Sequence[int], psf_shape: Sequence[int]) -> dict[str, float]:
    """Time calls of a few iterations and of many, on spots in the haze of a widefield lens."""
    optics: dict[str, Any] = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
    psf = cle_fft.psf.widefield(**optics, voxel_size_um=(0.25, 0.1, 0.1), shape=psf_shape)
    random = np.random.default_rng(0)
    spots = 1e5 * (random.random(shape, np.float32) < 1e-3)
    light = signal.fftconvolve(spots.astype(np.float32), np.float32(psf), "same").clip(0)
    image = (100 + 2 * random.poisson(light)).astype(np.uint16)

    def timed(cap: int) -> tuple[float, int]:
        started = time.perf_counter()
        result = cle_fft.restore(image, psf, max_iterations=cap)
        return time.perf_counter() - started, int(np.max(result.num_iterations))

    with cle_fft.notes.collecting():
        # The first compiles.
        _, (short, few), (long, many) = map(timed, (4, 4, _RESTORE_ITERATIONS))
    return {"restore_iteration": (long - short) / max(many - few, 1), "restore_call": long}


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
    wanted, shape, psf_shape, hazy_shape = json.loads(sys.argv[1])
    device.select(wanted)
    measured: dict[str, float] = {}
    with warnings.catch_warnings(record=True) as caught:
        # Each line holds all that is known so far, as the time may run out before the next.
        for step, taps in ((measure, psf_shape), (measure_restore, hazy_shape)):
            measured |= step(shape, taps)
            notes = [str(one.message) for one in caught if issubclass(one.category, RuntimeWarning)]
            print(json.dumps({**measured, "notes": notes}), flush=True)
