"""The operations of the napari Assistant, which its scripts and saved workflows call.

The Assistant ignores defaults. It starts the first two numbers at 1, further ones at 0 and all
switches off, keeps two decimals, and runs at once. The parameters are ordered and scaled so that
this first run is quick and sensible.

Lengths are in pixels. Axes before the last three, or before the kernel's, are frames. Results are
float32 NumPy arrays; convolution and deconvolution of a dask array stay lazy.
"""

# No `from __future__ import annotations` here: the Assistant recognises `ImageData` by identity.

import inspect
import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

import cle_fft
from cle_fft import _checks, fft, tiled
from cle_fft._device.context import current_device
from cle_fft._device.inputs import readable
from cle_fft._operators.spectra import butterworth
from cle_fft.notes import tell_of
from cle_fft.psf import gaussian

try:
    from napari.types import ImageData
except ImportError:  # The scripts run without napari too.
    ImageData = np.ndarray

__all__ = [
    "align",
    "band_pass",
    "convolve",
    "gaussian_band_pass",
    "match_template",
    "power_spectrum",
    "restore",
    "richardson_lucy",
    "richardson_lucy_gaussian",
]


def convolve(
    image: ImageData,
    kernel: ImageData,
    normalize_kernel: bool = False,
    correlate: bool = False,
    extend_edges: bool = False,
) -> ImageData:
    """Convolve an image with a kernel of any size, centred at K // 2.

    Choose the kernel as the second image. Until then the first is passed on unchanged, unless
    `correlate` asks for its autocorrelation.

    >>> from cle_fft import assistant
    >>> assistant.convolve([0, 8, 0], [1, 2, 1], normalize_kernel=True).round(3)
    array([2., 4., 2.], dtype=float32)
    """
    if kernel is image and not correlate:
        return _unchanged(image, "kernel")
    weights = np.asarray(kernel, np.float32)
    if normalize_kernel:
        if abs(weights.sum()) <= 1e-6 * np.abs(weights).sum():
            raise ValueError(
                "The kernel sums to zero, so it cannot be scaled to one. Turn that off."
            )
        weights = weights / weights.sum()
    result = tiled.convolve(image, weights, correlate=correlate, extend_edges=extend_edges)
    return result if isinstance(image, da.Array) else result.compute()


def restore(
    image: ImageData,
    psf: ImageData,
    smoothness: float = 1.0,
    keep_bad_pixels: bool = False,
) -> ImageData:
    """Restore a raw image with a PSF of the same voxel size, or with a bead's image.

    Choose the PSF as the second image. Until then the first is passed on unchanged.
    The camera's background and gain, bad pixels and when to stop are worked out.
    A smoothness of 2 is calmer, and 0.5 sharper.
    """
    if psf is image:
        return _unchanged(image, "PSF")
    options: dict[str, Any] = {
        "smoothness": smoothness,
        "mask": None if keep_bad_pixels else "auto",
    }
    if isinstance(image, da.Array):
        return tiled.restore(image, psf, **options)
    return np.asarray(cle_fft.restore(image, psf, **options).image)


def richardson_lucy(
    image: ImageData,
    psf: ImageData,
    num_iterations: int = 0,
    regularization_per_mille: float = 0.0,
    background: float = 0.0,
) -> ImageData:
    """Deconvolve an image with a PSF of the same voxel size, by accelerated Richardson-Lucy.

    Choose the PSF as the second image. Until then the first is passed on unchanged.
    With num_iterations at 0 it stops by itself.
    A regularization_per_mille near 2 smooths noise and keeps edges.
    The background is the camera's offset.
    """
    if psf is image:
        return _unchanged(image, "PSF")
    options: dict[str, Any] = {
        "num_iterations": _checks.iteration_count(num_iterations, least=0) or None,
        "regularization": regularization_per_mille / 1000,
        "background": background,
    }
    if isinstance(image, da.Array):
        return tiled.deconvolve(image, psf, **options)
    return np.asarray(cle_fft.deconvolve(image, psf, **options).image)


def richardson_lucy_gaussian(
    image: ImageData,
    num_iterations: int = 0,
    sigma_xy: float = 1.0,
    sigma_z: float = 0.0,
    regularization_per_mille: float = 0.0,
    background: float = 0.0,
) -> ImageData:
    """Deconvolve an image with a Gaussian PSF, by accelerated Richardson-Lucy.

    With num_iterations at 0 it stops by itself.
    With sigma_z at 0 each slice is restored on its own.
    A regularization_per_mille near 2 smooths noise and keeps edges.
    The background is the camera's offset.
    """
    if not sigma_xy > 0:
        raise ValueError(f"sigma_xy must be above zero, got {sigma_xy}.")
    is_volume = _checks.non_negative(sigma_z, "sigma_z") > 0 and np.ndim(image) > 2
    sigmas = (sigma_z, sigma_xy, sigma_xy)[not is_volume :]
    psf = gaussian(sigma_um=sigmas, voxel_size_um=(1,) * len(sigmas))
    return richardson_lucy(image, psf, num_iterations, regularization_per_mille, background)


def power_spectrum(
    image: ImageData, linear: bool = False, slice_by_slice: bool = False
) -> ImageData:
    """Show log10(1 + power) at each spatial frequency, or the power itself if `linear`.

    The zero frequency is at N // 2.

    >>> from cle_fft import assistant
    >>> assistant.power_spectrum([3, 1, 3, 1], linear=True).round(3)
    array([16.,  0., 64.,  0.], dtype=float32)
    """
    power = _each_frame(cle_fft.power_spectrum, image, 2 if slice_by_slice else 3)
    return power if linear else np.log10(1 + power, dtype=np.float32)


def band_pass(
    image: ImageData,
    shortest_period: float = 3.0,
    steepness: float = 2.0,
    longest_period: float = 0.0,
    slice_by_slice: bool = False,
) -> ImageData:
    """Keep the detail whose period lies between two lengths in pixels, by a Butterworth filter.

    A period of 0 sets no limit. At a limit, half of the amplitude passes.
    The steepness is the filter's order. Edges are mirrored, so nothing wraps around.
    """
    shortest = _checks.non_negative(shortest_period, "shortest_period")
    longest = _checks.non_negative(longest_period, "longest_period")
    if not steepness > 0:
        raise ValueError(f"steepness must be above zero, got {steepness}. Try 2.")
    if 0 < longest <= shortest:
        raise ValueError(
            f"longest_period ({longest:g}) must exceed shortest_period ({shortest:g}), or be 0."
        )
    values = np.asarray(image, np.float32)
    axes = _spatial_axes(values, slice_by_slice)
    margins = [(0, 0)] * axes[0]
    margins += [_margins(values.shape[axis], steepness * max(shortest, longest)) for axis in axes]
    padded = np.pad(values, margins, "symmetric")
    device = current_device()
    limits: dict[str, Any] = {"shortest_period": shortest, "longest_period": longest}
    filtered = butterworth(device, readable(device, padded), len(axes), steepness, **limits).get()
    box = (slice(before, before + n) for (before, _), n in zip(margins, values.shape, strict=True))
    return filtered[tuple(box)].astype(np.float32)


def gaussian_band_pass(
    image: ImageData, small_size: float = 1.0, large_size: float = 0.0, slice_by_slice: bool = False
) -> ImageData:
    """Keep the structures between two sizes in pixels, as Fiji's Bandpass Filter does.

    A large_size that does not exceed small_size sets no limit. Nothing rings or wraps around.
    """
    sizes = small_size, large_size if large_size > small_size else 0
    ndim = 2 if slice_by_slice else 3
    return _each_frame(lambda frame: cle_fft.bandpass_fft(frame, None, *sizes), image, ndim)


def match_template(image: ImageData, template: ImageData) -> ImageData:
    """Show how well a template, centred at K // 2, matches around each pixel, from -1 to 1.

    Choose the template as the second image. Until then the first is passed on unchanged.
    """
    if template is image:
        return _unchanged(image, "template")
    return _each_frame(lambda frame: cle_fft.match_template_fft(frame, template), image, 3)


def align(image: ImageData, reference: ImageData) -> ImageData:
    """Shift an image, or each of its frames, onto a reference, to a fraction of a pixel.

    Choose the reference as the second image. Until then the first is passed on unchanged.
    """
    if reference is image:
        return _unchanged(image, "reference")
    return _each_frame(lambda frame: cle_fft.align_fft(frame, reference), image, np.ndim(reference))


def _each_frame(operation: Callable[[np.ndarray], Any], image: Any, ndim: int) -> np.ndarray:
    values = np.asarray(image, np.float32)
    result = np.empty(values.shape, np.float32)
    for index in np.ndindex(values.shape[:-ndim]):
        result[index] = operation(values[index]).get()
    return result


def _margins(length: int, reach: float) -> tuple[int, int]:
    """Pad to a fast length. Twice the image's own is periodic, so more is never needed."""
    extra = min(
        fft.next_fast_len(length + 2 * math.ceil(2 * reach + 8), real=True) - length, length
    )
    return extra // 2, extra - extra // 2


def _spatial_axes(values: np.ndarray, slice_by_slice: bool) -> tuple[int, ...]:
    return tuple(range(values.ndim))[-2 if slice_by_slice else -3 :]


def _unchanged(image: Any, role: str) -> Any:
    if _is_premature():
        return None
    tell_of(
        "psf_is_image",
        f"The image is its own {role}, so it is left as it is. Choose the {role} as second image.",
    )
    return image.astype(np.float32) if isinstance(image, da.Array) else np.array(image, np.float32)


def _is_premature() -> bool:
    """Tell whether the Assistant is reloading a step whose true inputs it has yet to make.

    Version 0.6 runs a step that takes both a result and an opened layer twice: first with one layer
    as both images, and later rightly. The first run must give no layer, or that would take the
    step's name, and later steps would read it.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if not frame.f_globals.get("__name__", "").startswith("napari_assistant."):
            continue
        name, values = frame.f_code.co_name, frame.f_locals
        if name == "initialise_root_functions" and {"workflow", "sources"} <= values.keys():
            return any(map(values["workflow"].sources_of, values["sources"]))
        if name in ("load_remaining_workflow", "load_workflow"):
            # At its end, the second runs all steps again, the premature ones too.
            return name == "load_workflow"
    return False
