"""Finding out which way a stack was taken, by trying the PSFs of both directions on a crop."""

import dataclasses
import math

import numpy as np
import scipy

from cle_fft._blur.varying import for_window
from cle_fft._methods.richardson_lucy.solver import Settings
from cle_fft._methods.richardson_lucy.trials import held_out_errors
from cle_fft._model.lazy import Box, Source
from cle_fft._model.stack import Stack
from cle_fft._model.tile import box_around
from cle_fft._psf.choice import PsfSource, kernels_for
from cle_fft._psf.modes import applied_to, direction_in_words, modes_of
from cle_fft._psf.supplied import Kernel
from cle_fft.notes import Note, collecting, tell
from cle_fft.options import Microscope

_CROP = (128, 64, 64)
_PSF_SHAPE = (49, 41, 41)
_MAX_SEARCH = 1024
_MAX_CHANNELS = 3
_ITERATIONS = 25
# Of the held-out error. Below this, noise may have decided.
_CLEAR_LEAD = 0.02


def is_direction_open(stack: Stack, microscope: Microscope) -> bool:
    """Tell whether it matters, and neither the file nor the user has said."""
    known = applied_to(stack, microscope)
    is_asymmetric = microscope.sample_index not in (None, known.immersion_index)
    is_lit = set(modes_of(stack, microscope)) != {"transmitted"}
    return known.z_direction is None and is_asymmetric and is_lit and stack.lengths["Z"] > 1


def better_direction(stack: Stack, source: PsfSource) -> str:
    """Judge by the first frame of the first few channels."""
    shape = np.minimum(_PSF_SHAPE, 2 * np.array(stack.data.shape[-3:]) - 1).tolist()
    with collecting():
        away, toward = (
            kernels_for(dataclasses.replace(stack, z_direction=name), source, shape=shape)[1]
            for name in ("away", "toward")
        )
    numbers = [n for n, kernel in enumerate(away) if not kernel.is_copy][:_MAX_CHANNELS]
    logs = []
    for number in numbers:
        channel = stack.channel(number).data
        frame = (0,) * (len(channel.shape) - 3)
        box = _highest_variance_crop(channel, frame)
        crop = np.asarray(channel[frame + box], np.float32)
        errors = [_least_error(crop, box, kernels[number]) for kernels in (toward, away)]
        logs.append(math.log(errors[0] / errors[1]))
    mean = float(np.mean(logs))
    # Most stacks are taken into the specimen, so a tie goes to that.
    name, lead = "away" if mean >= 0 else "toward", math.expm1(abs(mean))
    tell(
        Note(
            "direction_found" if lead >= _CLEAR_LEAD else "direction_unsure",
            "The file does not say which way z runs, so both were tried on a crop. Rising {way} "
            "fits {lead:.1%} better, and is used{doubt}. {z_direction} sets it.",
            way=direction_in_words(name),
            lead=lead,
            doubt=", but that is too little to be sure" * (lead < _CLEAR_LEAD),
        )
    )
    return name


def _highest_variance_crop(channel: Source, frame: tuple[int, ...]) -> Box:
    shape = channel.shape[-3:]
    planes, *area = box_around([n // 2 for n in shape], (_CROP[0], _MAX_SEARCH, _MAX_SEARCH), shape)
    energy = np.zeros([part.stop - part.start for part in area])
    for plane in np.linspace(planes.start, planes.stop - 1, 5).round().astype(int).tolist():
        values = np.nan_to_num(
            np.asarray(channel[(*frame, plane, *area)], float), posinf=0, neginf=0
        )
        # An opening takes hot pixels away.
        values = scipy.ndimage.grey_opening(values, 2)
        energy += (values - scipy.ndimage.uniform_filter(values, 9)) ** 2
    energy = scipy.ndimage.uniform_filter(energy, _CROP[1] // 2)
    peak = np.unravel_index(energy.argmax(), energy.shape)
    centres = [int(at) + part.start for at, part in zip(peak, area, strict=True)]
    return (planes, *box_around(centres, _CROP[1:], shape[1:]))


def _least_error(crop: np.ndarray, box: Box, kernel: Kernel) -> float:
    """Return the best held-out error that Richardson-Lucy reaches."""
    counts = np.isfinite(crop)
    if not counts.any():
        return 1.0
    image = np.where(counts, crop - np.quantile(crop[counts], 0.001), 0).astype(np.float32)
    psf = for_window(kernel.values, kernel.varying, box)
    # A blank crop is predicted perfectly.
    return max(min(held_out_errors(image, psf, counts, Settings(_ITERATIONS))), 1e-12)
