"""The selected device beside CuPy, if that is installed. Arguments replace the image's shape."""

import functools
import importlib.util
import sys

import numpy as np
import pyclesperanto_prototype as cle

import cle_fft
from benchmarks import peers
from benchmarks.common import (
    fastest_seconds,
    gaussian,
    in_words,
    noise,
    print_row,
    seconds_per_iteration,
    start_table,
)
from cle_fft._cli.measuring import measure_restore

SHAPE, PSF_SHAPE = (128, 1024, 1024), (33, 33, 33)
RESTORED, HAZY_PSF_SHAPE = (40, 512, 512), (57, 133, 133)
AIM = 1.5


def deconvolutions(image, psf, has_cupy):
    def ours(count):
        return cle_fft.deconvolve_richardson_lucy(image, psf, num_iterations=count).get()

    runs = [ours, *[functools.partial(peers.cupy_richardson_lucy, image, psf)] * has_cupy]
    for run in runs:
        np.testing.assert_allclose(run(3), ours(3), rtol=1e-4)
    return seconds_per_iteration([(run, 50) for run in runs], rounds=3)


def convolutions(image, kernel, has_cupy):
    calls = [functools.partial(cle_fft.convolve_fft, cle.push(image), cle.push(kernel))]
    if has_cupy:
        import cupy
        from cupyx.scipy.signal import fftconvolve

        arrays = cupy.asarray(image), cupy.asarray(kernel)

        def theirs():
            result = fftconvolve(*arrays, "same")
            cupy.cuda.get_current_stream().synchronize()
            return result

        np.testing.assert_allclose(calls[0]().get(), theirs().get(), atol=1e-4)
        calls.append(theirs)
    return fastest_seconds(calls, rounds=7)


def main():
    shape = tuple(map(int, sys.argv[1:])) or SHAPE
    has_cupy = importlib.util.find_spec("cupy") is not None
    title = f"{in_words(shape)} with {in_words(PSF_SHAPE)}"
    start_table(title, "Work", "cle-fft", "CuPy", "Ratio", "Aim")
    for work, measure in [
        ("Richardson-Lucy, per iteration", deconvolutions),
        ("Convolution on the device", convolutions),
    ]:
        ours, *theirs = measure(noise(shape), gaussian(PSF_SHAPE), has_cupy)
        peer = (
            [f"{1000 * theirs[0]:.1f} ms", f"{theirs[0] / ours:.2f}x"]
            if theirs
            else ["not installed", ""]
        )
        print_row(work, f"{1000 * ours:.1f} ms", *peer, f"{AIM}x")
        cle_fft.clear_cache()
    measured = measure_restore(RESTORED, HAZY_PSF_SHAPE)
    title = f"`restore` of {in_words(RESTORED)} with {in_words(HAZY_PSF_SHAPE)}"
    start_table(title, "An iteration", "A call with 20")
    print_row(f"{1000 * measured['restore_iteration']:.1f} ms", f"{measured['restore_call']:.2f} s")


if __name__ == "__main__":
    main()
