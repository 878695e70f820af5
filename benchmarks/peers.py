"""Other programs' Richardson-Lucy. Each function takes an image, a PSF and a count."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyopencl

from benchmarks.common import gaussian, noise, seconds_per_iteration


def scikit_image(image, psf, count):
    from skimage.restoration import richardson_lucy

    return richardson_lucy(image, psf, count, clip=False)


def red_lionfish(image, psf, count, method="cpu"):
    from RedLionfishDeconv import doRLDeconvolutionFromNpArrays

    return doRLDeconvolutionFromNpArrays(image, psf, niter=count, method=method)


def cupy_richardson_lucy(image, psf, count):
    """The same non-circulant problem as ours, with real transforms and fused element-wise steps."""
    import cupy
    from cupyx.scipy import fft

    extended = [n + k - 1 for n, k in zip(image.shape, psf.shape, strict=True)]
    grid = [fft.next_fast_len(length, real=True) for length in extended]
    seen = tuple(slice(k - 1, k - 1 + n) for n, k in zip(image.shape, psf.shape, strict=True))
    data, counted = cupy.full(grid, -1, "f"), cupy.zeros(grid, "f")
    data[seen], counted[seen] = cupy.asarray(image), 1
    # The transforms run unnormalised, and the response carries their factor.
    response = fft.rfftn(cupy.asarray(psf / psf.sum(), "f"), grid, norm="forward")
    adjoint = response.conj()

    def convolve(values, factors):
        spectrum = fft.rfftn(values)
        spectrum *= factors
        return fft.irfftn(spectrum, grid, norm="forward", overwrite_x=True)

    divide = cupy.ElementwiseKernel(
        "T y", "T p", "p = y < 0 ? T(0) : y / max(p, T(1e-6)) - 1", "divide"
    )
    update = cupy.ElementwiseKernel("T c, T w", "T x", "x *= max(1 + c * w, T(0))", "update")
    weights = convolve(counted, adjoint)
    # Barely seen voxels are damped, as ours are. Zeroing them moves the edges by 0.5%.
    inverse_weights = 1 / cupy.maximum(weights, 1e-3 * weights.max())
    estimate = cupy.full(grid, image.mean(), "f")
    for _ in range(count):
        ratio = divide(data, convolve(estimate, response))
        update(convolve(ratio, adjoint), inverse_weights, estimate)
    starts = [k - 1 - k // 2 for k in psf.shape]
    return estimate[tuple(slice(s, s + n) for s, n in zip(starts, image.shape, strict=True))].get()


def clij2_fft_seconds(shape, psf_shape):
    """Time an iteration in another process, which has to be told where its libraries are."""
    bundled = Path(pyopencl.__file__).with_name(".libs")
    with tempfile.TemporaryDirectory() as folder:
        environment = dict(os.environ)
        if not Path("/etc/OpenCL/vendors").is_dir():
            Path(folder, "libOpenCL.so.1").symlink_to(next(bundled.glob("libOpenCL*")))
            environment["OCL_ICD_VENDORS"] = str(bundled)
        searched = [folder, f"{sys.prefix}/lib", str(bundled), os.environ.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, searched))
        answer = Path(folder, "seconds")
        command = [sys.executable, "-m", "benchmarks.peers", answer, *map(str, shape + psf_shape)]
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        return float(answer.read_text())


def main(answer, *lengths):
    from clij2fft.richardson_lucy import getlib, richardson_lucy

    image, psf = noise(tuple(map(int, lengths[:3]))), gaussian(tuple(map(int, lengths[3:])))
    library = getlib()

    # Its circulant variant, which is the faster one.
    def restore(count):
        return richardson_lucy(image, psf, count, lib=library)

    assert np.isclose(restore(2).mean(), image.mean(), rtol=0.05)
    Path(answer).write_text(str(seconds_per_iteration([(restore, 5)], rounds=2)[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
