"""Slow float64 references that share no code with the package."""

import numpy as np
from scipy import signal

_PAD_MODES = {"constant": "constant", "nearest": "edge", "reflect": "symmetric", "wrap": "wrap"}


def wide(array):
    array = np.asarray(array)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def convolve(image, kernel, boundary="constant", correlate=False):
    """scipy.ndimage's convention, also for kernels far larger than the image."""
    image, kernel = wide(image), wide(kernel)
    kernel = kernel.reshape((1,) * (image.ndim - kernel.ndim) + kernel.shape)
    margins = [(taps - 1 - taps // 2, taps // 2) for taps in kernel.shape]
    if correlate:
        kernel, margins = np.flip(kernel).conj(), [margin[::-1] for margin in margins]
    return signal.convolve(np.pad(image, margins, _PAD_MODES[boundary]), kernel, "valid")


def conv1d(signals, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    signals = np.pad(wide(signals), [(0, 0), (0, 0), (padding, padding)])
    dilated = np.zeros((*weight.shape[:2], dilation * (weight.shape[2] - 1) + 1))
    dilated[..., ::dilation] = weight
    channels = [
        signal.correlate(group, kernel[None], "valid")
        for group, kernels in zip(
            np.split(signals, groups, 1), np.split(dilated, groups), strict=True
        )
        for kernel in kernels
    ]
    return np.concatenate(channels, 1)[..., ::stride] + (0 if bias is None else bias[:, None])


def curvature(x, softness):
    gradients = [np.diff(x, axis=a, append=x.take([-1], a)) for a in range(x.ndim)]
    norm = np.sqrt(sum(g**2 for g in gradients) + (softness * x) ** 2 + 1e-24)
    return sum(np.diff(g / norm, axis=a, prepend=0) for a, g in enumerate(gradients))


def richardson_lucy(
    image, psf, iterations, accelerate=False, regularization=0.0, background=0.0, mask=None
):
    image, psf = np.maximum(wide(image), 0), np.maximum(wide(psf), 0)
    if image.ndim > psf.ndim:
        options = (iterations, accelerate, regularization, background)
        return np.stack([richardson_lucy(frame, psf, *options, mask) for frame in image])
    mask = np.ones(image.shape, bool) if mask is None else mask
    shift, start = 0, image[mask].mean()
    if background:  # For frames so small that all their voxels are sampled.
        ranked = np.sort(image[mask]) - background
        few = len(ranked) // 1000
        lowest, highest = ranked[few : 2 * few + 1].mean(), ranked[-1 - few]
        shift = np.clip(-2 * lowest, 0, background)
        start = max(ranked.clip(lowest, highest).mean(), 1e-3 * shift)
        image = np.maximum(image - background + shift, 0)
    psf, peak = psf / psf.sum(), image[mask].max()
    weights = signal.convolve(1.0 * mask, np.flip(psf), "full")
    seen = weights > 1e-3 * weights.max()
    x = ahead = np.full(weights.shape, start)
    for k in range(1, iterations + 1):
        prediction = np.maximum(signal.convolve(ahead, psf, "valid") + shift, 1e-6 * peak)
        spread = signal.convolve(mask * image / prediction, np.flip(psf), "full")
        damped = 1 + (spread - weights) / (1e-3 * weights.max())
        factor = np.divide(spread, weights, out=damped, where=seen)
        previous, x = x, np.maximum(ahead * factor, 0)
        if regularization:
            softness = 4 * np.squeeze(x).ndim * regularization
            x = x / np.maximum(1 - regularization * curvature(ahead / peak, softness), 0.1)
        ahead = x
        if accelerate:
            ahead = np.maximum(x + (k - 1) / (k + 2) * (x - previous), 1e-6 * peak)
    starts = [taps - 1 - taps // 2 for taps in psf.shape]
    return (x * seen)[tuple(slice(s, s + n) for s, n in zip(starts, image.shape, strict=True))]


def gaussian(sigma, shape):
    squares = sum((axis - n // 2) ** 2 for axis, n in zip(np.indices(shape), shape, strict=True))
    psf = np.exp(-squares / (2 * sigma**2))
    return psf / psf.sum()


def assert_close(actual, expected, tolerance=1e-5):
    """Assert agreement within `tolerance` of the reference's peak."""
    actual = actual.get() if hasattr(actual, "get") else actual
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    error, peak = np.abs(actual - expected).max(), np.abs(expected).max()
    assert error <= tolerance * peak, f"error is {error:.3g}, and the peak {peak:.3g}"
