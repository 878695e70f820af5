"""What `cle-fft bench` measures. As a program, it measures one engine and prints JSON."""

import json
import math
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import cast

import numpy as np
import pyopencl as cl
from scipy import signal

import cle_fft
from cle_fft._device.context import Device, current_device
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.selection import select_device
from cle_fft._engines import select_engine

_COPIED_BYTES = 256 << 20
# The trips that a plane makes through memory between two products along z. The CPU engine turns
# it round in cache, ours for GPUs joins the two transforms along x, and VkFFT has one for each.
_PLANE_TRIPS = {"cpu": 1, "gpu": 3, "vkfft": 5}
_CHECKED_LENGTH = 24


def copy_speed(device: Device) -> float:
    """Return the bytes read and written per second; on a CPU, by all cores."""
    count = min(_COPIED_BYTES, device.memory_bytes // 8) // 4
    if device.is_cpu:
        parts = [np.array_split(np.ones(count, np.float32), device.compute_units) for _ in range(2)]
        with ThreadPoolExecutor(device.compute_units) as pool:
            return 8 * count / _fastest(device, lambda: list(pool.map(np.copyto, *parts)), 8)
    target, source = (
        cast(cl.Buffer, zeroed(device, empty(device, (count,))).data) for _ in range(2)
    )
    return 8 * count / _fastest(device, lambda: cl.enqueue_copy(device.queue, target, source), 8)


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
    device, random = current_device(), np.random.default_rng(0)
    image, psf = random.integers(100, 4000, shape, np.uint16), random.random(psf_shape) ** 40

    started = time.perf_counter()
    plan = cle_fft.RichardsonLucy(psf, shape)
    result = plan(image, 2).get()
    first_call = time.perf_counter() - started

    # A voxel of the second iterate depends on the image to within three halves of the PSF.
    near = tuple(slice(_CHECKED_LENGTH + 3 * (taps // 2)) for taps in psf_shape)
    corner = (slice(_CHECKED_LENGTH),) * 3
    expected = _in_float64(image[near], psf, 2)[corner]

    whole_call = _fastest(device, lambda: plan(image, 20).get(), 1)
    steps = plan.steps(image)
    # Several in a row, since a GPU runs one while the next is being enqueued.
    four_iterations = _fastest(device, lambda: [next(steps) for _ in range(4)], 3)
    return {
        "first_call": first_call,
        "iteration": four_iterations / 4,
        "whole_call": whole_call,
        "bytes": bytes_per_iteration(shape, psf_shape, select_engine(device).name),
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


def _fastest(device: Device, call: Callable[[], object], rounds: int) -> float:
    best = math.inf
    for _ in range(rounds):
        device.queue.finish()
        started = time.perf_counter()
        call()
        device.queue.finish()
        best = min(best, time.perf_counter() - started)
    return best


if __name__ == "__main__":
    wanted, *shapes = json.loads(sys.argv[1])
    select_device(wanted)
    with warnings.catch_warnings(record=True) as caught:
        measured = measure(*shapes)
    notes = [str(one.message) for one in caught if one.category is RuntimeWarning]
    print(json.dumps({**measured, "notes": notes}))
