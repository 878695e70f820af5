"""Finding out which way a stack was taken, by trying the PSFs of both directions on a crop."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import scipy

from cle_fft._blur.varying import for_window
from cle_fft._device.context import current_device
from cle_fft._io.sources import Box, Source
from cle_fft._io.stack import Stack, channel_view, lengths_of
from cle_fft._methods.richardson_lucy.solver import Run, Settings, cached_solver
from cle_fft._psf.choice import Kernel, KernelOptions, kernels_for
from cle_fft._psf.modes import direction_in_words, modes_of
from cle_fft._words import Message

_CROP = (128, 64, 64)
_PSF_SHAPE = (49, 41, 41)
_WIDEST_SEARCH = 1024
_MOST_CHANNELS = 3
_ITERATIONS = 25
# Of the held-out error. Below this, noise may have decided.
_CLEAR_LEAD = 0.02


class Direction(NamedTuple):
    """The better direction, and by what share the other predicted held-out voxels worse."""

    name: str
    lead: float

    @property
    def is_clear(self) -> bool:
        return self.lead >= _CLEAR_LEAD

    @property
    def note(self) -> Message:
        return Message(
            "The file does not say which way z runs, so both were tried on a crop. Rising {way} "
            "fits {lead:.1%} better, and is used{doubt}. {z_direction} sets it.",
            way=direction_in_words(self.name),
            lead=self.lead,
            doubt="" if self.is_clear else ", but that is too little to be sure",
        )


def is_direction_open(stack: Stack, options: KernelOptions) -> bool:
    """Tell whether it matters, and neither the file nor the user has said."""
    microscope, known = options.microscope, options.microscope.applied_to(stack)
    is_lopsided = microscope.sample_index not in (None, known.immersion_index)
    is_lit = set(modes_of(stack, microscope)) != {"transmitted"}
    return known.z_direction is None and is_lopsided and is_lit and lengths_of(stack)["Z"] > 1


def better_direction(stack: Stack, options: KernelOptions) -> Direction:
    """Judge by the first frame of the first few channels."""
    shape = np.minimum(_PSF_SHAPE, 2 * np.array([lengths_of(stack)[one] for one in "ZYX"]) - 1)
    away, toward = (
        kernels_for(dataclasses.replace(stack, z_direction=name), options, shape.tolist()).kernels
        for name in ("away", "toward")
    )
    numbers = [n for n, kernel in enumerate(away) if not kernel.is_copy][:_MOST_CHANNELS]
    logs = []
    for number in numbers:
        channel = channel_view(stack, number)
        frame = (0,) * (channel.ndim - 3)
        box = _liveliest_box(channel, frame)
        crop = channel[frame + box].astype(np.float32)
        errors = [_least_error(crop, box, kernels[number]) for kernels in (toward, away)]
        logs.append(math.log(errors[0] / errors[1]))
    mean = float(np.mean(logs))
    # Most stacks are taken into the specimen, so a tie goes to that.
    return Direction("away" if mean >= 0 else "toward", math.expm1(abs(mean)))


def _liveliest_box(channel: Source, frame: tuple[int, ...]) -> Box:
    depth, *sides = channel.shape[-3:]
    planes = _around(depth // 2, _CROP[0], depth)
    area = [_around(side // 2, _WIDEST_SEARCH, side) for side in sides]
    energy = np.zeros([part.stop - part.start for part in area])
    for plane in np.linspace(planes.start, planes.stop - 1, 5).round().astype(int).tolist():
        values = np.nan_to_num(channel[(*frame, plane, *area)].astype(float), posinf=0, neginf=0)
        # An opening takes hot pixels away.
        values = scipy.ndimage.grey_opening(values, 2)
        energy += (values - scipy.ndimage.uniform_filter(values, 9)) ** 2
    energy = scipy.ndimage.uniform_filter(energy, _CROP[1] // 2)
    peak = np.unravel_index(energy.argmax(), energy.shape)
    centres = [int(at) + part.start for at, part in zip(peak, area, strict=True)]
    return (planes, *map(_around, centres, _CROP[1:], sides))


def _around(centre: int, size: int, length: int) -> slice:
    start = max(min(centre - size // 2, length - size), 0)
    return slice(start, min(start + size, length))


def _least_error(crop: np.ndarray, box: Box, kernel: Kernel) -> float:
    """Return the best held-out error that Richardson-Lucy reaches."""
    counts = np.isfinite(crop)
    if not counts.any():
        return 1.0
    image = np.where(counts, crop - np.quantile(crop[counts], 0.001), 0).astype(np.float32)
    psf, settings = for_window(kernel.values, kernel.varying, box), Settings()
    with cached_solver(current_device(), psf, crop.shape, settings, accelerate=True) as solver:
        run = Run(solver, solver.take(image, settings, counts), settings, hold_out=True)
        errors = []
        for _ in range(_ITERATIONS):
            run.iterate()
            errors.append(run.held_out_error())
    # A blank crop is predicted perfectly.
    return max(min(errors), 1e-12)
