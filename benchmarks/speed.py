"""Speed beside scikit-image and SciPy. Exits with 1 if a ratio misses its target."""

import sys

import numpy as np
import pyclesperanto_prototype as cle
import scipy.fft
from scipy import signal
from skimage.restoration import richardson_lucy

import cle_fft
from benchmarks.common import fastest_seconds, gaussian, in_words, noise, print_row, start_table

ITERATIONS = 20
DECONVOLUTION_TARGET = 4.0
DECONVOLUTIONS = [
    ((64, 256, 256), (33, 33, 33)),
    ((61, 251, 263), (33, 31, 35)),
    ((65, 257, 257), (33, 33, 33)),
]
CONVOLUTION_TARGET = 2.5
CONVOLUTIONS = [
    ((2048, 2048), (63, 63)),
    ((2039, 2053), (61, 67)),
    ((64, 512, 512), (31, 31, 31)),
    ((67, 509, 521), (29, 31, 33)),
]


def time_deconvolution(image, psf):
    def ours():
        return cle_fft.deconvolve_richardson_lucy(image, psf, num_iterations=ITERATIONS).get()

    def peer():
        return richardson_lucy(image, psf, ITERATIONS, clip=False)

    ours()
    return fastest_seconds([ours, peer], rounds=3)


def time_convolution(image, kernel):
    on_device = cle.push(image), cle.push(kernel)
    expected = signal.fftconvolve(image, kernel, "same")
    np.testing.assert_allclose(cle_fft.convolve_fft(*on_device).get(), expected, atol=1e-5)
    ours, *peers = fastest_seconds(
        [
            lambda: cle_fft.convolve_fft(*on_device),
            lambda: signal.fftconvolve(image, kernel, "same"),
            lambda: signal.oaconvolve(image, kernel, "same"),
        ],
        rounds=7,
    )
    return ours, min(peers)


def compare(title, peer_name, cases, measure, target):
    start_table(title, "Image", "Kernel", "cle-fft", peer_name, "Ratio", "Target")
    met = []
    for shape, kernel_shape in cases:
        ours, peer = measure(noise(shape), gaussian(kernel_shape))
        met.append(peer / ours >= target)
        times = (f"{1000 * seconds:.0f} ms" for seconds in (ours, peer))
        verdict = f"{target:g}x" + ("" if met[-1] else " MISSED")
        print_row(in_words(shape), in_words(kernel_shape), *times, f"{peer / ours:.1f}x", verdict)
    return all(met)


def main():
    with scipy.fft.set_workers(-1):
        met = [
            compare(
                f"{ITERATIONS} iterations, NumPy in and out",
                "scikit-image",
                DECONVOLUTIONS,
                time_deconvolution,
                DECONVOLUTION_TARGET,
            ),
            compare(
                "Convolution, arrays on the device",
                "SciPy's best",
                CONVOLUTIONS,
                time_convolution,
                CONVOLUTION_TARGET,
            ),
        ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
