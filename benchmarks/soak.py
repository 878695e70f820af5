"""Memory over 10,000 calls from 8 threads, and one image of 4 GiB. Exits with 1 if either fails."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyclesperanto_prototype as cle
from scipy import signal

import cle_fft
from benchmarks.common import gaussian, in_words, noise, print_row, start_table

SHAPES = [(n % 5 + 1, 40 + n, 240 - n) for n in range(200)]
ROUNDS, CALLS_PER_ROUND, THREADS = 5, 2000, 8
# After the first round, which fills the caches.
MAX_GROWTH = 0.05
# Its byte offsets pass 2**32.
HUGE = (32_800, 32_800)


def one_call(number):
    image, kernel = noise(SHAPES[number * 7 % len(SHAPES)]), gaussian((3, 7, 7))
    if number % 3 == 0:
        return (
            cle.deconvolve_richardson_lucy(image, kernel, num_iterations=2).get().mean()
            / image.mean()
        )
    if number % 3 == 1:
        return cle.convolve_fft(image, kernel, extend_edges=True).get().mean() / image.mean()
    return cle.inverse_fft(cle.forward_fft(image)).get().mean() / image.mean()


def stays_flat():
    start_table(f"{len(SHAPES)} shapes, {THREADS} threads", "Calls", "Resident", "Cached plans")
    resident = []
    with ThreadPoolExecutor(THREADS) as pool:
        for first in range(0, ROUNDS * CALLS_PER_ROUND, CALLS_PER_ROUND):
            ratios = list(pool.map(one_call, range(first, first + CALLS_PER_ROUND)))
            np.testing.assert_allclose(ratios, 1, atol=0.02)
            resident.append(psutil.Process().memory_info().rss)
            plans = cle_fft.cache_info().plans
            print_row(first + CALLS_PER_ROUND, f"{resident[-1] / 2**20:.0f} MiB", plans)
    return resident[-1] <= (1 + MAX_GROWTH) * max(resident[:2])


def indices_do_not_wrap():
    start_table("The far corner of a large image", "Image", "Error of the peak")
    image, kernel, corner = np.zeros(HUGE, np.float32), noise((15, 15)), np.s_[-100:, -100:]
    image[corner] = noise((100, 100))
    result = cle_fft.convolve_fft(image, kernel, np.empty_like(image))
    expected = signal.convolve(image[corner].astype(float), kernel, "same")
    error = (
        max(np.abs(result[corner] - expected).max(), np.abs(result[:-200]).max()) / expected.max()
    )
    print_row(in_words(HUGE), f"{error:.0e}")
    return error < 1e-5


if __name__ == "__main__":
    sys.exit(int(not all([stays_flat(), indices_do_not_wrap()])))
