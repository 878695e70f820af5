"""Hot and dead pixels: those that differ from their neighbours more sharply than light can.

All is in photons, with NaN where a voxel does not count.
"""

import numpy as np

from cle_fft._camera import constants

# Twice the root of a count has a deviation of one (Anscombe 1948).
_ANSCOMBE = np.float32(0.375)
_MIN_CONTRAST = 2
_CORNER_POWER = 4
_MIN_PLANES = 3
_REACH = 2
_Y, _X = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1) - _REACH
_AROUND = np.maximum(abs(_Y), abs(_X)) > 0
_NEXT_TO = np.maximum(abs(_Y), abs(_X)) == 1
_ABOVE_BELOW, _LEFT_RIGHT = (_NEXT_TO & (one == 0) for one in (_X, _Y))


def neighbour_share(psf: np.ndarray) -> float:
    """Return what a pixel gets beside one that a point is centred on, along the sharper of y and x.

    The geometric mean of both sides does not depend on where the PSF's own centre lies.
    """
    stack = _as_stack(psf)
    z, y, x = np.unravel_index(stack.argmax(), stack.shape)
    padded = np.pad(stack[z] / stack.max(), 1)
    products = [padded[y + 1, x] * padded[y + 1, x + 2], padded[y, x + 1] * padded[y + 2, x + 1]]
    return float(np.sqrt(min(products[: min(psf.ndim, 2)])))


def find_spikes(photons: np.ndarray, psf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of the hot voxels, and of the dead ones."""
    stack = _as_stack(photons)
    # The true PSF may be sharper than the one given.
    share = max(neighbour_share(psf) ** 1.5 / 2, 1e-12)
    contrast = max((1 - share) / share, _MIN_CONTRAST)
    in_planes = [_in_plane(plane, contrast) for plane in stack]
    # A faint one stands out only in the sum of the planes.
    in_sum = _in_plane(stack.sum(axis=0), contrast) if len(stack) >= _MIN_PLANES else None
    starts, found = stack[0].size * np.arange(len(stack)), []
    for kind, sign in enumerate((1, -1)):
        voxels = [start + plane[kind] for start, plane in zip(starts, in_planes, strict=True)]
        if in_sum:
            pixels = np.unique(np.concatenate([one[kind] for one in (*in_planes, in_sum)]))
            voxels.append(np.add.outer(starts, _lasting(stack, pixels, sign)).ravel())
        indices = np.unique(np.concatenate(voxels))
        found.append(indices[~np.isnan(photons.flat[indices])])
    return found[0], found[1]


def _as_stack(array: np.ndarray) -> np.ndarray:
    return array.reshape((1,) * (3 - array.ndim) + array.shape)


def _stabilised(photons: np.ndarray) -> np.ndarray:
    return 2 * np.sqrt(photons + _ANSCOMBE)


def _in_plane(plane: np.ndarray, contrast: float) -> tuple[np.ndarray, np.ndarray]:
    padded = np.full(np.add(plane.shape, 2 * _REACH), np.nan, plane.dtype)
    padded[_REACH:-_REACH, _REACH:-_REACH] = plane
    roots = _stabilised(padded[1:-1, 1:-1])
    left, right, above, below = roots[1:-1, :-2], roots[1:-1, 2:], roots[:-2, 1:-1], roots[2:, 1:-1]
    # The middle two of the four neighbours rule out nearly all pixels at little cost.
    one = np.fmin(np.fmax(left, right), np.fmax(above, below))
    other = np.fmax(np.fmin(left, right), np.fmin(above, below))
    hot = np.flatnonzero(roots[1:-1, 1:-1] - np.fmax(one, other) > constants.SPIKE)
    dead = np.flatnonzero(np.fmin(one, other) - roots[1:-1, 1:-1] > constants.SPIKE)
    return _confirmed(padded, hot, 1, contrast), _confirmed(padded, dead, -1, contrast)


def _confirmed(padded: np.ndarray, pixels: np.ndarray, sign: int, contrast: float) -> np.ndarray:
    """Keep those that stand out by `contrast` times the range of their surroundings."""
    if not pixels.size:
        return pixels
    y, x = np.divmod(pixels, padded.shape[1] - 2 * _REACH)
    patches = sign * padded[y[:, None] + _REACH + _Y, x[:, None] + _REACH + _X].astype(float)
    near = -np.sort(-patches[:, _NEXT_TO], axis=1)
    # Bad pixels come in pairs too, so the most extreme of eight neighbours has no say.
    rim = np.where(np.isnan(near[:, -1]), near[:, 0], near[:, 1])
    # In a corner, the steep flank of a bead beyond it may be all that is seen.
    sides = (np.isnan(patches[:, one]).any(axis=1) for one in (_ABOVE_BELOW, _LEFT_RIGHT))
    contrasts = contrast ** np.where(np.logical_and(*sides), _CORNER_POWER, 1)
    # Averaging opposite pixels takes away a slope, and leaves a bead a bead.
    level = (patches + patches[:, ::-1]) / 2
    level_rim = np.where(np.isnan(level).any(axis=1), np.nan, level[:, _NEXT_TO].max(axis=1))
    return pixels[np.fmax(_contrast(patches, rim), _contrast(level, level_rim)) > contrasts]


def _contrast(patches: np.ndarray, rim: np.ndarray) -> np.ndarray:
    spread = rim - np.fmin.reduce(patches[:, _AROUND], axis=1)
    noise = 2 * np.sqrt(np.maximum(np.abs(rim), 1))
    return (patches[:, len(_X) // 2] - rim) / np.maximum(spread, noise)


def _lasting(stack: np.ndarray, pixels: np.ndarray, sign: int) -> np.ndarray:
    """Keep those that stand out in most planes. They are as bad where the specimen hides them."""
    y, x = np.divmod(pixels, stack.shape[2])
    is_side = _ABOVE_BELOW | _LEFT_RIGHT
    rows = np.clip(y[:, None] + _Y[is_side], 0, stack.shape[1] - 1)
    columns = np.clip(x[:, None] + _X[is_side], 0, stack.shape[2] - 1)
    excess = _stabilised(stack[:, y, x]) - np.median(_stabilised(stack[:, rows, columns]), axis=2)
    return pixels[np.mean(sign * excess > constants.SPIKE_IN_A_PLANE, axis=0) > 0.5]
