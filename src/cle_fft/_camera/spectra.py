"""The blocks' spectra, sorted into shells, and whether their noise is as a camera gives it."""

import math
from typing import NamedTuple

import numpy as np

from cle_fft._camera import constants
from cle_fft._camera.blocks import basis, passed_by
from cle_fft._camera.filtering import filter_in

# The spectrum is cut into so many shells, by how much of the specimen the PSF lets into them.
SHELLS = 8
# This one shows how much of the specimen a block holds. Noise is measured in those before it.
WITNESS = 6
MIN_BLOCKS = 4
# A variance, in whole counts, that rounding cannot explain.
WELL_ABOVE_ROUNDING = 0.5
_ORDERING_SIGMA = 0.7
# With so many planes in a block, its noise is measured without what they have in common.
_MIN_PLANES = 3
_MIN_SAGGING = 30
_MIN_TERMS = 100
_BEYOND_DOUBT = 5
_MOST = 0.6
_SOME, _SOME_TO_MOST_SIGMAS = 0.1, 2.56
_FILLED = 0.75
_TINY = 1e-100


class Spectra(NamedTuple):
    """Arrays have a row for each block, and a column for each term of the basis."""

    amounts: np.ndarray
    # Their squares, with what a filter took from the noise made up for.
    powers: np.ndarray
    # Of each term: what the PSF passes. The shells list the terms, from the quietest on.
    passed: np.ndarray
    shells: list[np.ndarray]
    # Of each block. Scattered single photons have no even spectrum.
    is_filled: np.ndarray
    # As in `Noise`.
    is_correlated: bool
    has_floor: bool
    # Whether bright points leak into every shell.
    is_leaky: bool


def spectra_of(
    values: np.ndarray, shape: tuple[int, ...], psf: np.ndarray, *, is_whole: bool
) -> Spectra | None:
    """`values` has a row for each block of that shape. Returns None if they hold no noise."""
    means = values.mean(axis=1)
    amounts = (values - means[:, None]) @ basis(shape).T
    powers = amounts**2
    # A measured PSF's own noise passes all frequencies alike, and would leave them in any order.
    passed, smooth = passed_by(psf, shape, _ORDERING_SIGMA)
    shells = np.array_split(1 + np.argsort(smooth[1:], kind="stable"), SHELLS)
    if _is_noiseless(values, powers, shells, is_rounded=is_whole):
        return None
    is_filled = np.mean(values > values.min(axis=1, keepdims=True), axis=1) > _FILLED
    darker = powers[is_filled & (means <= np.median(means))]
    is_correlated = len(darker) >= MIN_BLOCKS and (
        _fades(darker, passed, shells, shape) or _has_no_floor(darker, shells)
    )

    shells = _without_pattern(shells, shape)
    has_floor = not is_correlated and bool(np.median(_rises(powers, shells, 2)) < constants.RISING)
    is_leaky = not has_floor and _is_leaky(powers, shells)
    is_correlated &= not is_leaky
    if not (has_floor or is_leaky) and is_filled.sum() >= MIN_BLOCKS:
        spectrum = _calm_spectrum(powers[is_filled], shells)
        terms = np.concatenate(shells[: WITNESS + 1])
        found = filter_in(spectrum, terms, passed, shape, is_rounded=is_whole)
        is_steep = bool(np.quantile(_rises(powers[is_filled], shells, 2), _SOME) > constants.STEEP)
        is_correlated |= is_steep or found.fall > constants.FILTERED or _sags(darker, shells)
        if is_correlated:
            powers, terms = powers / found.kept, np.concatenate(shells[:WITNESS])
            shells[:WITNESS] = np.array_split(terms[np.argsort(found.impurity[terms])], WITNESS)
    return Spectra(amounts, powers, passed, shells, is_filled, is_correlated, has_floor, is_leaky)


def has_planes(shape: tuple[int, ...]) -> bool:
    """Tell whether a block has enough of them to tell its pixels' pattern from their noise."""
    return len(shape) == 3 and shape[0] >= _MIN_PLANES


def _without_pattern(shells: list[np.ndarray], shape: tuple[int, ...]) -> list[np.ndarray]:
    """Pixels differ in gain and offset, which is the same in every plane, and is no shot noise."""
    if not has_planes(shape):
        return shells
    varying = [shell[shell >= shape[1] * shape[2]] for shell in shells[:WITNESS]]
    return varying + shells[WITNESS:] if min(map(len, varying)) > 1 else shells


def _is_noiseless(
    values: np.ndarray, powers: np.ndarray, shells: list[np.ndarray], *, is_rounded: bool
) -> bool:
    """Noise puts a floor under the spectrum. Without it, the quietest shell is all but empty."""
    floor, loud = (powers[:, shells[n]].mean(axis=1) for n in (0, -1))
    is_rounding = floor < np.square(1e-6 * np.abs(values).max(axis=1))
    return bool(np.mean(is_rounding | ((floor < 1e-6 * loud) & (not is_rounded))) > 0.75)


def _rises(powers: np.ndarray, shells: list[np.ndarray], shell: int) -> np.ndarray:
    """Return each block's power in that shell over its power in the first."""
    return powers[:, shells[shell]].mean(axis=1) / (powers[:, shells[0]].mean(axis=1) + _TINY)


def _is_leaky(powers: np.ndarray, shells: list[np.ndarray]) -> bool:
    """Tell whether bright points tilt most spectra. A filter would tilt all alike."""
    calm, tilted = np.quantile(_rises(powers, shells, 2), [_SOME, 1 - _SOME])
    # Noise alone sets these quantiles so far apart, which is far in a plane's short shells.
    by_chance = math.exp(_SOME_TO_MOST_SIGMAS * math.sqrt(2 / len(shells[0]) + 2 / len(shells[2])))
    uneven = max(constants.UNEVEN, constants.OVER_CHANCE * by_chance)
    return bool(
        calm < min(constants.TILTED, tilted / uneven)
        and np.median(_rises(powers, shells, WITNESS)) > constants.LOUD
        and np.median(powers[:, shells[0]].mean(axis=1)) > WELL_ABOVE_ROUNDING
    )


def _calm_spectrum(powers: np.ndarray, shells: list[np.ndarray]) -> np.ndarray:
    """Average the half of the blocks that hold the least of the specimen, each with one say."""
    loud, quiet, most = (
        powers[:, np.concatenate(some)].mean(axis=1) + _TINY
        for some in (shells[WITNESS:][:1], shells[:3], shells[: WITNESS - 1])
    )
    return np.average(powers, 0, (loud / quiet <= np.median(loud / quiet)) / most) + _TINY


def _sags(darker: np.ndarray, shells: list[np.ndarray]) -> bool:
    """Tell whether the spectrum droops at its end. A specimen's leak rises ever more steeply."""
    if len(darker) < _MIN_SAGGING:
        return False
    first, third, fourth = (darker[:, shells[n]].mean(axis=1) + _TINY for n in (0, 2, 3))
    return bool(
        np.median(fourth / third) < constants.LEVELLING
        and np.median(third / first) > constants.RISING
    )


def _has_no_floor(darker: np.ndarray, shells: list[np.ndarray]) -> bool:
    """Tell whether the spectrum falls to its very end, as after a filter or a deconvolution."""
    floor, *above = (darker[:, shell].mean(axis=1) for shell in shells[:3])
    return bool(np.mean(np.mean(above, axis=0) > constants.STEEP * floor) > _MOST)


def _fades(
    darker: np.ndarray, passed: np.ndarray, shells: list[np.ndarray], shape: tuple[int, ...]
) -> bool:
    """Tell whether the noise fades towards the highest frequency of an axis."""
    # Each block has the same say, whatever it holds.
    weights = 1 / darker.mean(axis=1)
    spectrum = np.average(darker, axis=0, weights=weights)
    # A specimen has no more power at high frequencies than at lower ones.
    specimen = min(spectrum[shell].mean() / passed[shell].mean() for shell in shells[WITNESS:])
    is_noise = spectrum > _BEYOND_DOUBT * passed * specimen
    is_noise[np.concatenate(shells[SHELLS // 2 :])] = False
    for axis, side in enumerate(shape):
        terms = np.moveaxis(darker.reshape(-1, *shape), axis + 1, 1)
        # Degree zero has the camera's stripes, and its pattern that repeats in every plane.
        low = slice(1, min(math.ceil(0.6 * side), side - 1))
        counted = np.moveaxis(is_noise.reshape(shape), axis, 0)[low]
        within = tuple(range(1, terms.ndim))
        lows, highs = (np.sum(counted * one, axis=within) for one in (terms[:, low], terms[:, -1:]))
        margins = weights * (constants.WHITE * lows - highs)
        error = margins.std() / math.sqrt(len(margins))
        if len(darker) * counted.any(axis=0).sum() < _MIN_TERMS or margins.mean() < 2 * error:
            continue
        # A specimen that the PSF does not explain shows in a few terms, and filtering in most.
        typical = np.moveaxis(spectrum.reshape(shape), axis, 0)
        if np.mean((typical[-1] < constants.WHITE * typical[low])[counted]) > _MOST:
            return True
    return False
