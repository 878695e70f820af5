"""A black level that cuts off the dark. A voxel on it holds at most that much light.

Counts of few photons pile up on their lowest value too. But light fades into the true dark as
single photons, and into a black level in steps as large as the noise of all that was cut off.
"""

import numpy as np
import scipy

from cle_fft._blur.traits import core_sigmas
from cle_fft._camera import constants
from cle_fft._camera.noise import Noise, noise_in

_SOME, MOSTLY = 0.01, 0.5
_COMPARED, _PILE = 4, 2
# A block with so few voxels cut off has nearly all its noise.
_FEW = 0.02
# In errors of the slope.
_SURE = 3
_MIN_VOXELS = 12
# Of the bright voxels, over the square of the smallest step. Less is rounding.
_MIN_VARIANCE = 0.5


def black_level_in(blocks: np.ndarray) -> float | None:
    """Return the lowest value, if voxels pile up on it."""
    lowest = float(blocks.min(initial=np.inf))
    is_above = blocks > lowest
    if not is_above.any() or (piled := is_above.size - is_above.sum()) < _SOME * blocks.size:
        return None
    counts = np.unique(blocks[is_above], return_counts=True)[1]
    return lowest if piled > _PILE * counts[:_COMPARED].mean() else None


def noise_before(blocks: np.ndarray, level: float, cut: Noise, psf: np.ndarray) -> Noise | None:
    """Return the noise as it was before `level` made it `cut`, or None if nothing is cut off."""
    light = (blocks - level).astype(float)
    if light.ndim < 3 or min(light.shape[-2:]) < 3:
        return None
    outermost, step = _outermost_light(light), light[light > 0].min()
    if outermost < constants.MANY_STEPS * step:
        return None
    uncut = noise_in(blocks[np.mean(light.reshape(len(light), -1) == 0, axis=1) <= _FEW], psf)
    measured = None
    if uncut and uncut.has_floor and uncut.slope > _SURE * uncut.slope_error:
        # How far the line's zero lies below the level, and how well that is known.
        span = uncut.variance / uncut.slope
        depth, error = span - uncut.level + level, span * uncut.slope_error / uncut.slope
        if depth > error and outermost > constants.MANY_PHOTONS * uncut.slope:
            measured = uncut._replace(darkest=level, darkest_share=0.0)
            if depth > _SURE * error or np.mean(light == 0) < MOSTLY:
                return measured

    bright, variance = _bright_noise(light)
    if variance < _MIN_VARIANCE * step**2 or outermost < constants.MANY_PHOTONS * variance / bright:
        return measured
    before, middle, after = (light[..., n : light.shape[-1] - 2 + n] for n in range(3))
    slopes = np.abs(after - before)[(middle > 0) & (before * after == 0)]
    depth = (
        constants.DEPTH_PER_FALL
        * core_sigmas(psf)[-1]
        * float(np.quantile(slopes, constants.STEEPER_ROWS))
    )
    slope = variance / (bright + depth)
    line = cut._replace(level=level + bright, variance=variance, slope=slope, slope_error=slope)
    return line._replace(darkest=level - depth, is_dark_silent=True)


def _lit_share(light: np.ndarray) -> np.ndarray:
    """Of each voxel's surroundings in its plane, without the blocks' rims."""
    return scipy.ndimage.uniform_filter(1.0 * (light > 0), 3, axes=(-2, -1))[..., 1:-1, 1:-1]


def _outermost_light(light: np.ndarray) -> float:
    inner = light[..., 1:-1, 1:-1]
    values = np.sort(inner[(inner > 0) & (_lit_share(light) < constants.OUTERMOST)])
    values = values[: int(constants.USUAL_SHARE * len(values))]
    return float(values @ values / values.sum()) if len(values) >= _MIN_VOXELS else 0.0


def _bright_noise(light: np.ndarray) -> tuple[float, float]:
    """Return the mean and the variance of the brighter voxels that have no cut-off neighbour."""
    is_lit = _lit_share(light) > 1 - _SOME
    if is_lit.sum() < 2 * _MIN_VOXELS:
        return 0.0, 0.0
    means = scipy.ndimage.uniform_filter(light, 3, axes=(-2, -1))[..., 1:-1, 1:-1][is_lit]
    # Second differences along both axes have 36 times the variance.
    noise = np.diff(np.diff(light, 2, axis=-1), 2, axis=-2)[is_lit] / 6
    is_bright = means >= np.quantile(means, constants.STEEPER_ROWS)
    return float(means[is_bright].mean()), float(np.mean(noise[is_bright] ** 2))
