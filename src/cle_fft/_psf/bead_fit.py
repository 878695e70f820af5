"""Phase retrieval: the pupil that gives all the beads of a stack. Lengths are micrometres.

Each bead is a ball with its own place and brightness, on a level for each plane that takes up its
neighbours' haze. Gauss-Newton steps fit those and the pupil together.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from cle_fft._model.tile import box_around
from cle_fft._psf import gridded, zernike
from cle_fft._psf.beads import sorted_beads
from cle_fft._psf.patterns import HAZY, Model, model_of
from cle_fft.notes import format_shape

# A bead's window reaches so many of the PSF's radii, along z and sideways.
_HAZY_REACH, _COMPACT_REACH = (4.5, 7.0, 7.0), (3.0, 3.0, 3.0)
# In radians: for the derivatives, the longest step, one that ends the fit, and the prior's width.
_DIFFERENCE, _LONGEST, _SETTLED, _LIKELY = 0.01, 0.35, 0.01, 1.0
_MAX_STEPS = 16
# Of the squared residual: a step that gains less ends the fit too.
_NO_GAIN = 4e-4
# The derivatives hold within so many radians.
_NEAR = 0.15
# Of the PSF's radii: a bead's widths are below so many, and its diameter.
_WIDEST = 3
# Of the square of the PSF's radius: a variance that widens it about as much as a radian does.
_BLUR_UNIT = 0.1
# Of a bead's light: no model is better, so the brightest voxels must not decide alone.
_MODEL_ERROR = 0.03
# Of the misfit: a spot with this much more than most is no single bead, nor one with so much.
_OUTLYING, _HARMLESS, _NO_BEAD = 2.5, 0.2, 0.4


class BeadFit(NamedTuple):
    """A pupil, and the beads that it was fitted to."""

    aberrations: zernike.Aberrations
    apodisation: float
    blur_um: np.ndarray
    # A row for each bead: where its PSF's peak lies in the stack.
    places_um: np.ndarray
    dropped: dict[str, int]
    # What the model leaves of a typical bead, beyond the noise, over that bead's light (L2).
    misfit: float
    # The beads' mean, as it was measured and as it was fitted.
    measured: np.ndarray
    fitted: np.ndarray


class _Bead:
    """A window of the stack, and what only this bead has."""

    def __init__(
        self,
        photons: np.ndarray,
        peak: np.ndarray,
        others: np.ndarray,
        sides: np.ndarray,
        voxel: Any,
    ) -> None:
        starts = np.maximum(peak - sides // 2, 0)
        box = tuple(map(slice, starts, np.minimum(peak + sides // 2 + 1, photons.shape)))
        self.values, self.place, self.brightness = photons[box], peak * voxel, 0.0
        self.peak, self._voxel = peak - starts, voxel
        self._axes = [np.arange(at.start, at.stop) * n for at, n in zip(box, voxel, strict=True)]
        counts = np.isfinite(self.values)
        self.values = np.where(counts, self.values, np.float32(0))
        # What is nearer to another spot is mostly that one's light.
        places = np.ix_(*self._axes)

        def squared_distance(spot: np.ndarray) -> Any:
            return sum((axis - at) ** 2 for axis, at in zip(places, spot * voxel, strict=True))

        for other in others:
            counts &= 1.5 * squared_distance(peak) < squared_distance(other)
        level = scipy.ndimage.uniform_filter(self.values, (1, 3, 3)).clip(0.5)
        light = level - np.median(level)
        self.weights = counts / np.sqrt(level + (_MODEL_ERROR * light) ** 2).astype(np.float32)
        self._noise = float(np.sum(level * self.weights**2))

    def sampled(
        self, volumes: np.ndarray, samples: list[np.ndarray], offset: Any = 0
    ) -> np.ndarray:
        z, y, x = (
            gridded.interpolation(along, axis - at, pixel)
            for along, axis, at, pixel in zip(
                samples, self._axes, self.place + offset, (0, *self._voxel[1:]), strict=True
            )
        )
        planes = (z @ volumes.reshape(*volumes.shape[:2], -1)).reshape(-1, *volumes.shape[2:])
        return (y @ planes @ x.T).reshape(len(volumes), *self.values.shape)

    def linearise(self, volumes: np.ndarray, samples: list[np.ndarray]) -> np.ndarray:
        """`volumes` are the model and its derivatives.

        Returns what those derivatives and the residual have that the bead's own cannot explain.
        """
        own = self.sampled(volumes, samples)
        self.model, self._steps = own[0], [(along[1] - along[0]) / 20 for along in samples]
        moved = [self.sampled(volumes[:1], samples, step)[0] for step in np.diag(self._steps)]
        columns = self._without_levels(np.array([*own, *(moved - own[0]), self.values]))
        model, data = columns[0], columns[-1]
        self.brightness = max(float(model @ data / (model @ model)), 1e-9)
        local = np.array([model, *(self.brightness * columns[-4:-1])])
        shared = np.array([*(self.brightness * columns[1:-4]), data - self.brightness * model])
        self._local = np.linalg.lstsq(local @ local.T, local @ shared.T, 1e-12)[0]
        unexplained = max(float(shared[-1] @ shared[-1]) - self._noise, 0)
        self.misfit = (unexplained / max(float(data @ data) - self._noise, 1e-30)) ** 0.5
        return shared - self._local.T @ local

    def move(self, step: np.ndarray) -> float:
        """Follow a step of the pupil. Returns how far, in samples."""
        moves = (self._local @ [*-step, 1])[1:].clip(-10, 10)
        self.place = self.place + moves * self._steps
        return float(np.abs(moves).max()) / 20

    def _without_levels(self, images: np.ndarray) -> np.ndarray:
        squares = self.weights**2
        levels = np.sum(images * squares, (2, 3)) / squares.sum(axis=(1, 2)).clip(1e-30)
        images = (images - levels[..., None, None]) * self.weights
        return images.reshape(len(images), -1).astype(float)


class _Ball:
    """The image of a bead through any pupil, on samples that lose nothing.

    `sizes` are those of the modes, the apodisation, and the variances of a blur along z, y and x.
    """

    def __init__(self, arguments: Mapping[str, Any], diameter: float, reach: np.ndarray) -> None:
        self._arguments, nominal = arguments, model_of(**arguments)
        steps = gridded.finest_steps(nominal.pattern)
        # The bead may lie some way from its brightest voxel.
        reach = reach + diameter / 2 + nominal.radii
        self.samples = list(map(gridded.samples_within, reach, steps))
        self._derived_at, self._derivatives = np.array(np.inf), np.zeros(0)
        self._sign, self._focus = np.sign(nominal.steps[0]), nominal.optics.focus
        shape = list(map(len, self.samples))
        along = [*map(scipy.fft.fftfreq, shape[:2], steps), scipy.fft.rfftfreq(shape[2], steps[2])]
        phase = np.pi * diameter * np.sqrt(sum(axis**2 for axis in np.ix_(*along))) + 1e-9
        self._squares = [(2 * np.pi * axis) ** 2 / 2 for axis in np.ix_(*along)]
        self._variances = _BLUR_UNIT * nominal.radii**2
        self._transfer = (3 * scipy.special.spherical_jn(1, phase) / phase).astype(np.float32)

    def model(self, sizes: np.ndarray) -> Model:
        *radians, apodisation = sizes[:-3].tolist()
        aberrations = zip(zernike.MODES, radians, strict=True)
        return model_of(**self._arguments, aberrations=aberrations, apodisation=apodisation)

    def blur(self, sizes: np.ndarray) -> np.ndarray:
        return np.sqrt(sizes[-3:] * self._variances)

    def with_derivatives(self, sizes: np.ndarray) -> np.ndarray:
        image = self._image(sizes)
        if np.linalg.norm(sizes - self._derived_at) > _NEAR:
            others = [self._image(sizes + _DIFFERENCE * unit) for unit in np.eye(len(sizes))]
            self._derived_at, self._derivatives = sizes, (others - image) / _DIFFERENCE
        return np.concatenate([image[None], self._derivatives]) / image.max()

    def _image(self, sizes: np.ndarray) -> np.ndarray:
        z, samples, _ = self.samples
        point = self.model(sizes).pattern.on_grid(self._focus + self._sign * z, samples)
        blur = np.exp(
            -sum(map(np.multiply, self._squares, self.blur(sizes) ** 2)), dtype=np.float32
        )
        spectrum = scipy.fft.rfftn(point.astype(np.float32)) * self._transfer * blur
        return scipy.fft.irfftn(spectrum, point.shape)

    def peak(self, sizes: np.ndarray) -> np.ndarray:
        """Return the PSF's brightest point, from the samples' origin."""
        return (self.model(sizes).peak - [self._focus, 0, 0]) * [self._sign, 1, 1]


def fit_beads(
    raw: np.ndarray, photons: np.ndarray, arguments: Mapping[str, Any], diameter: float
) -> BeadFit:
    """`photons` is the `raw` stack with its mean as its variance, and NaN at bad voxels.

    `arguments` are those of the nominal model.
    """
    nominal = model_of(**arguments)
    voxel, spots = np.abs(nominal.steps), sorted_beads(raw)
    widths = spots.widths * voxel
    if np.any(widths > _WIDEST * np.maximum(nominal.radii, voxel) + diameter):
        raise ValueError(
            f"No bead is usable: the spots are {format_shape(widths)} um wide, far more than beads "
            f"of {diameter:g} um can be. Check their size, the optics and the voxel size."
        )
    reach = nominal.radii * (_HAZY_REACH if arguments["model"] in HAZY else _COMPACT_REACH)
    sides = 2 * np.ceil((reach + diameter / 2) / voxel).astype(int) + 1
    ball, beads = _Ball(arguments, diameter, sides // 2 * voxel), []
    for peak in spots.usable:
        distances = np.abs(spots.peaks - peak)
        others = spots.peaks[distances.any(axis=1) & (distances < 2 * sides).all(axis=1)]
        beads.append(_Bead(photons, peak, others, sides, voxel))

    sizes = _fitted(ball, beads, np.zeros(len(zernike.MODES) + 4))
    misfits = np.array([bead.misfit for bead in beads])
    is_bead = misfits < min(max(_OUTLYING * np.median(misfits), _HARMLESS), _NO_BEAD)
    if not is_bead.any():
        raise ValueError(
            f"No bead is usable: no pupil explains the {len(beads)} spot(s) as beads of "
            f"{diameter:g} um. Check their size, the optics and the voxel size."
        )
    if not is_bead.all():
        beads = [bead for bead, is_kept in zip(beads, is_bead, strict=True) if is_kept]
        sizes = _fitted(ball, beads, sizes)
    return BeadFit(
        zernike.checked_aberrations(zip(zernike.MODES, sizes[:-4].round(3), strict=True)),
        round(float(sizes[-4]), 3),
        ball.blur(sizes),
        np.array([bead.place for bead in beads]) + ball.peak(sizes),
        spots.dropped | {"misshapen": int(np.sum(~is_bead))},
        float(np.median([bead.misfit for bead in beads])),
        *_means(beads),
    )


def _fitted(ball: _Ball, beads: list[_Bead], sizes: np.ndarray) -> np.ndarray:
    for _ in range(_MAX_STEPS):
        volumes, normal = ball.with_derivatives(sizes), np.zeros((len(sizes) + 1,) * 2)
        for bead in beads:
            columns = bead.linearise(volumes, ball.samples)
            # A clump or a speck of dirt must not bend the pupil.
            normal += columns @ columns.T / (1 + (bead.misfit / _NO_BEAD) ** 2) ** 2
        prior = max(normal[-1, -1] / sum(bead.values.size for bead in beads), 1) / _LIKELY**2
        matrix, pull = (
            normal[:-1, :-1] + prior * np.eye(len(sizes)),
            normal[:-1, -1] - prior * sizes,
        )
        # No blur is negative.
        lowest = np.append(np.full(len(sizes) - 3, -np.inf), -sizes[-3:])
        root = np.linalg.cholesky(matrix)
        step = scipy.optimize.lsq_linear(
            root.T, np.linalg.solve(root, pull), (lowest, np.inf), "bvls"
        ).x
        length = float(np.linalg.norm(step))
        step *= _LONGEST / max(length, _LONGEST)
        sizes = (sizes + step).clip(-3, 3)
        sizes[-3:] = sizes[-3:].clip(0)
        moves = [bead.move(step) for bead in beads]
        is_spent = step @ pull < _NO_GAIN * normal[-1, -1]
        if (length < _SETTLED or is_spent) and np.median(moves) < 5 * _SETTLED:
            break
    return sizes


def _means(beads: list[_Bead]) -> tuple[np.ndarray, np.ndarray]:
    """Average the beads about their brightest voxels, and their models in the same way."""
    before = np.min([bead.peak for bead in beads], axis=0)
    after = np.min([bead.values.shape - bead.peak - 1 for bead in beads], axis=0)
    sides, sums = 2 * np.minimum(before, after) + 1, 0
    for bead in beads:
        box, model = box_around(bead.peak, sides, bead.values.shape), bead.brightness * bead.model
        counts = bead.weights > 0
        level = np.median((bead.values - model)[counts])
        sums += np.array([np.where(counts, bead.values - level, model)[box], model[box]])
    measured, fitted = np.divide(sums, len(beads), dtype=np.float32)
    return measured, fitted
