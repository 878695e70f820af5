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


def runs_of(depth, taps, count):
    """Where they are merged, the PSF has an odd number of planes."""
    if taps // 2 <= count:
        return np.ones(depth + taps - 1, int)
    ends = [n + round((taps // 2 - count) * (n / count) ** 2.5) for n in range(count + 1)]
    outer = np.sort(np.diff(ends))
    return np.concatenate([outer[::-1], np.ones(depth, int), outer])


def adaptive(photons, psf, prior, margins, iterations, shift=0.0, mask=None):
    """All arrays have three axes. Returns the field of view, free of `shift`."""
    mask = np.ones(photons.shape, bool) if mask is None else mask
    photons, psf = np.where(mask, photons, 0).astype(float), psf / psf.sum(dtype=float)
    runs = runs_of(len(photons), len(psf), margins.planes)

    def projected(image):
        return np.add.reduceat(signal.correlate(image, psf, "full", "fft"), runs.cumsum() - runs)

    weights = projected(1.0 * mask)
    starts = np.subtract(weights.shape, photons.shape) // 2
    box = tuple(slice(cut, -cut or None) for cut in (starts - margins.penalised).clip(0))
    seen = np.maximum(weights, 1e-3 * weights.max())
    floor = np.sqrt(shift + 1e-8 * photons.max())
    u = v = np.full(seen.shape, max(np.sqrt(photons[mask].mean()), floor))
    is_pulled = np.zeros(seen.shape, bool)
    ends = 2 * prior.reach[2] if box[2].start else 0
    is_pulled[box][..., ends : -ends or None] = True
    pull, stiffness = np.zeros((2, *seen.shape))
    for k in range(1, iterations + 1):
        prediction = signal.fftconvolve(np.repeat(v**2, runs, axis=0), psf, "valid")
        misfit = projected(mask * (photons / np.maximum(prediction, 1e-6 * photons.max()) - 1))
        if k > 1:
            first = high_pass(v[box], prior)
            second = high_pass(first, prior)
            if k in (2, 3, 5, 8) or k % 16 == 0:
                w1, w2 = weights_for(first, second, prior, seen[box])
                stiffness[box] = 0.95 * np.maximum(w1 + w2, w1 + w2 - high_pass(w1 + w2, prior))
                stiffness[~is_pulled] = prior.best_seen
                stiffness = (stiffness - (k >= 16) * prior.free_stiffness * seen).clip(0)
            pull[box] = high_pass(w1 * first + high_pass(w2 * second, prior), prior)
        plain_step = v * (np.sqrt(np.maximum(1 + misfit / seen, 0)) - 1)
        step = 4 * seen * plain_step / (4 * seen + stiffness)
        step -= is_pulled * pull / (4 * seen + stiffness + 0.2 * prior.best_seen)
        u, previous = np.maximum(v + step, floor), u
        momentum = min((k - 1) / (k + 2), 0.98)
        v = np.maximum(u + momentum * (u - previous + 0.7 * (u - v)), floor)
    field = tuple(slice(at, at + n) for at, n in zip(starts, photons.shape, strict=True))
    return ((u**2 - shift) * (weights >= seen))[field]
