"""A deconvolution's memory in padded grids. Exits with 1 if it exceeds its bound.

A padded grid is N + K - 1 float32 values along each axis, rounded up to SciPy's next fast length.
"""

import math
import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import psutil
import pyclesperanto_prototype as cle
import scipy.fft
from skimage.restoration import richardson_lucy

import cle_fft
from benchmarks.common import gaussian, in_words, noise, print_row, start_table
from cle_fft._device.context import current_device

CASES = [
    ((64, 256, 256), (33, 33, 33)),
    ((61, 251, 263), (33, 31, 35)),
    ((129, 513, 513), (9, 9, 9)),
    ((2048, 2048), (63, 63)),
]
VARIANTS = {
    "Plain": ({}, 5),
    "Total variation": ({"regularization": 0.002}, 5),
    "Accelerated": ({"accelerate": True}, 6),
    "Both": ({"accelerate": True, "regularization": 0.002}, 6),
}


def resident_growth(call):
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch():
        while not done.wait(0.001):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    result = call()
    samples.append(process.memory_info().rss)
    done.set()
    watcher.join()
    return result, max(samples) - samples[0]


def our_bytes(shape, psf_shape, options):
    """Return the resident bytes beyond input and output; on a GPU, the plan's own count."""
    cle_fft.RichardsonLucy(gaussian((3, 3)), (9, 9), **options)(noise((9, 9))).get()
    image, psf = cle.push(noise(shape)), gaussian(psf_shape)

    def run():
        plan = cle_fft.RichardsonLucy(psf, shape, **options)
        result = plan(image, 3)
        result.queue.finish()
        return plan, result

    (plan, result), growth = resident_growth(run)
    return growth - result.nbytes if current_device().is_cpu else plan.nbytes


def peer_bytes(shape, psf_shape):
    image, psf = noise(shape), gaussian(psf_shape)
    result, growth = resident_growth(lambda: richardson_lucy(image, psf, 2, clip=False))
    return growth - result.nbytes


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    headings = [f"{name} (at most {bound})" for name, (_, bound) in VARIANTS.items()]
    start_table("Padded grids beyond input and output", "Image", "PSF", *headings, "scikit-image")
    exceeded = False
    for shape, psf_shape in CASES:
        sides = (n + k - 1 for n, k in zip(shape, psf_shape, strict=True))
        grid_bytes = 4 * math.prod(scipy.fft.next_fast_len(side, real=True) for side in sides)
        cells = []
        for options, bound in VARIANTS.values():
            grids = in_fresh_process(our_bytes, shape, psf_shape, options) / grid_bytes
            exceeded |= grids > bound
            cells.append(f"{grids:.1f}" + (" EXCEEDED" if grids > bound else ""))
        peer = in_fresh_process(peer_bytes, shape, psf_shape) / grid_bytes
        print_row(in_words(shape), in_words(psf_shape), *cells, f"{peer:.1f}")
    return int(exceeded)


if __name__ == "__main__":
    sys.exit(main())
