"""The adaptive method in float64, with SciPy's filters. Only the weights' table is shared."""

import numpy as np
from scipy import ndimage, signal


def high_pass(values, prior):
    smooth = values
    for axis, (reach, side) in enumerate(zip(prior.reach, prior.side, strict=True)):
        taps = np.zeros(2 * reach + 1)
        taps[[0, reach, -1]] = side, 1 - 2 * side, side
        smooth = ndimage.correlate1d(smooth, taps, axis, mode="nearest")
    return values - smooth


def weights_for(first, second, prior, seen):
    """Return w1 and w2 for Bv and B²v."""
    margin, blocks = 2 * prior.reach[2], [2 * reach for reach in prior.reach[:2]]
    inside = np.zeros(first.shape[2])
    inside[margin : max(first.shape[2] - margin, 0)] = 1
    octaves = []
    for energy in (inside * first**2, inside * second**2):
        for axis, block in enumerate(blocks):
            pieces = np.split(energy, range(block, energy.shape[axis], block), axis)
            energy = np.stack([piece.mean(axis) for piece in pieces], axis)
            energy = ndimage.correlate1d(energy, [0.25, 0.5, 0.25], axis, mode="nearest")
        window = np.zeros(2 * margin + 1)
        window[:: prior.reach[2]] = 0.2
        octaves.append(np.log2(ndimage.correlate1d(energy, window, 2, mode="constant") + 1e-30))

    in_table = [(octaves[0] + 18) / 1.5, (octaves[0] - octaves[1]) / 0.375]
    z, y, x = np.indices(first.shape)
    in_blocks = [(z + 0.5) / blocks[0] - 0.5, (y + 0.5) / blocks[1] - 0.5, x]
    trust = inside * np.minimum(20 * seen / prior.best_seen, 1)
    for table in np.moveaxis(prior.table.astype(float), -1, 0):
        roots = ndimage.map_coordinates(table, in_table, order=1, mode="nearest")
        yield trust * ndimage.map_coordinates(roots, in_blocks, order=1, mode="nearest") ** 2


def stand_ins(psf, shape, cuts):
    """An even plane, with the light from beyond each cut put into the margin before it."""
    seen, factors = signal.correlate(np.ones(shape), psf, "full", "fft"), []
    for axis, cut in zip((1, 2), cuts, strict=True):
        light, margin = seen.sum(axis=(0, 3 - axis)), psf.shape[axis] // 2 - cut
        factors.append(np.ones(len(light) - 2 * cut))
        for way in (1, -1) if cut else ():
            own, rise = light[::way], (np.arange(margin, 0, -1) / margin) ** 2
            factors[-1][::way][:margin] += rise * own[:cut].sum() / (own[cut:][:margin] @ rise)
    return np.outer(*factors)


def runs_of(depth, taps, margin):
    if taps // 2 <= margin:
        return np.ones(depth + taps - 1, int)
    ends = [n + round((taps // 2 - margin) * (n / margin) ** 4) for n in range(margin + 1)]
    outer = np.sort(np.diff(ends))
    return np.concatenate([outer[::-1], np.ones(depth, int), outer])


def adaptive(photons, psf, prior, iterations, shift=0.0, mask=None, margins=(99, 99, 99)):
    """All arrays have three axes. Returns the field of view, free of `shift`.

    Where the estimate's `margins` fall short of the PSF, that has an odd length.
    """
    cuts = [max(psf.shape[axis] // 2 - margins[axis], 0) for axis in (1, 2)]
    runs = runs_of(len(photons), len(psf), margins[0])

    def blurred(estimate):
        whole = np.pad(np.repeat(estimate, runs, axis=0), [(cut, cut) for cut in (0, *cuts)])
        return signal.fftconvolve(whole, psf, "valid")

    def projected(image):
        whole = np.add.reduceat(signal.correlate(image, psf, "full", "fft"), runs.cumsum() - runs)
        return whole[:, cuts[0] : -cuts[0] or None, cuts[1] : -cuts[1] or None]

    mask = np.ones(photons.shape, bool) if mask is None else mask
    photons, psf = np.where(mask, photons, 0).astype(float), psf / psf.sum(dtype=float)
    weights = projected(1.0 * mask)
    seen = np.maximum(weights, 1e-3 * weights.max())
    floor = np.sqrt(shift + 1e-8 * photons.max())
    level = max(photons[mask].mean() - shift, 0)
    u = v = np.sqrt(floor**2 + level * stand_ins(psf, photons.shape, cuts)) * np.ones(seen.shape)
    pull = stiffness = 0
    for k in range(1, iterations + 1):
        prediction = np.maximum(blurred(v**2 - shift) + shift, 1e-6 * photons.max())
        misfit = projected(mask * (photons / prediction - 1))
        if k > 1:
            first = high_pass(v, prior)
            second = high_pass(first, prior)
            if k in (2, 3, 5, 8) or k % 16 == 0:
                w1, w2 = weights_for(first, second, prior, seen)
                stiffness = 0.95 * np.maximum(w1 + w2, w1 + w2 - high_pass(w1 + w2, prior))
                stiffness = (stiffness - (k >= 16) * prior.free_stiffness * seen).clip(0)
            pull = high_pass(w1 * first + high_pass(w2 * second, prior), prior)
        plain_step = v * (np.sqrt(np.maximum(1 + misfit / seen, 0)) - 1)
        step = 4 * seen * plain_step / (4 * seen + stiffness)
        step -= pull / (4 * seen + stiffness + 0.2 * prior.best_seen)
        u, previous = np.maximum(v + step, floor), u
        momentum = min((k - 1) / (k + 2), 0.98)
        v = np.maximum(u + momentum * (u - previous + 0.7 * (u - v)), floor)
    starts = np.subtract(seen.shape, photons.shape) // 2
    field = tuple(slice(at, at + n) for at, n in zip(starts, photons.shape, strict=True))
    return ((u**2 - shift) * (weights >= seen))[field]
