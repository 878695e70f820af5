"""From an image to the data that a method fits: checked, masked, free of its offset, and scaled."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._blur.blur import Blur
from cle_fft._blur.passes import SOURCES, copy_into, first_voxels, over_frames
from cle_fft._device import views
from cle_fft._device.inputs import AnyArray, as_array, packed
from cle_fft._device.memory import empty
from cle_fft._device.programs import load_program, longs
from cle_fft._device.summary import Totals
from cle_fft._engines.interface import as_triple
from cle_fft._methods.background import above_the_image, levels_of, sample_stride
from cle_fft._model.tile import valid_voxels
from cle_fft.notes import Note, invalid

# Formulas that read the data have this in front of them.
MARKS = "_methods/marks.cl"
_LEVELS_FIELDS = 3
_HELD_OUT_SHARE = 0.05
# The transforms round to 1e-7 of the peak, and the methods take no prediction below 1e-6 of it.
_MAX_DYNAMIC_RANGE = 1e5
_TOO_WIDE_A_RANGE = Note(
    "dynamic_range",
    "The image's dynamic range is too wide for float32: its peak is over 100,000 times its typical "
    "value, and spoils dim regions even far away. Leave the brightest voxels out with {mask}.",
)


@dataclass
class Data:
    """One image on the device, as marks.cl describes it."""

    values: cl_array.Array
    is_masked: bool
    notes: tuple[Note, ...]
    holds_out: bool = False

    @property
    def counts_all(self) -> bool:
        return not (self.is_masked or self.holds_out)


class Intake:
    """Makes the data for a blur, and holds the few numbers that belong to each of its frames.

    `scratch` is as for `Blur`.
    """

    def __init__(self, blur: Blur) -> None:
        self._blur = blur
        self._lengths = [blur.frames, blur.frames, _LEVELS_FIELDS * blur.frames]

    @property
    def buffer_bytes(self) -> list[int]:
        return [4 * length for length in self._lengths]

    def allocate(self) -> None:
        device = self._blur.device
        self._program = load_program(device, *SOURCES, MARKS, "_methods/data.cl")
        # What is subtracted from each frame, what it is then divided by, and its `levels` struct.
        self._cuts, self.units, self.levels = (empty(device, (n,)) for n in self._lengths)

    def take(
        self,
        image: AnyArray,
        scratch: cl_array.Array,
        *,
        mask: object = None,
        background: float = 0.0,
        sample: np.ndarray | None = None,
        into: cl_array.Array | None = None,
    ) -> Data:
        """Allocate at most the data. `sample` is given if the image is only a tile of its frame."""
        _checks.require_real(image, "image")
        blur, device = self._blur, self._blur.device
        marks = None if mask is None else self._mask_on_device(mask)
        values = packed(device, image)
        notes, cuts = [], None
        if background:
            samples = self._samples(values, marks, scratch) if sample is None else [sample]
            notes, cuts = self._load_levels(samples, background), self._cuts

        totals = blur.summariser.update(values, blur.frames, marks, cuts).totals()
        if not totals.counted:
            raise invalid("{mask} leaves out every voxel. Make it true where a voxel counts.")
        if totals.non_finite:
            raise invalid(
                "The image has {count:.0f} voxels that are NaN or infinite as float32. Leave "
                "them out with {mask}; in Python, cle_fft.deconvolve(image, psf, "
                "mask=numpy.isfinite(image)).",
                count=totals.non_finite,
            )
        if totals.dynamic_range > _MAX_DYNAMIC_RANGE:
            notes.append(_TOO_WIDE_A_RANGE)

        if into is None:
            into = empty(device, blur.shape) if values is image else values
        per_frame = (np.int32(cuts is not None), blur.summariser.frames, self.levels, self.units)
        over_frames(self._program, "find_units", 1, blur.frames, *per_frame)
        arguments = (cuts, self.units, marks, values, into)
        over_frames(self._program, "normalise", blur.frames, into.size, *arguments)
        return Data(into, mask is not None, tuple(notes))

    def light(self, image: AnyArray, mask: object, scratch: cl_array.Array) -> Totals:
        """Summarise the voxels that count, without making data of them."""
        blur = self._blur
        marks = None if mask is None else self._mask_on_device(mask)
        values = copy_into(blur.device, first_voxels(scratch, blur.shape), image)
        return blur.summariser.update(values, blur.frames, marks).totals()

    def hold_out(self, data: Data, scratch: cl_array.Array) -> None:
        """Let a fixed random share of the voxels only judge the fit, and leave out spikes."""
        values, blur = data.values, self._blur
        share, sharpness = np.float32(_HELD_OUT_SHARE), np.float32(blur.traits.sharpness)
        arguments = (share, sharpness, self.levels, values, scratch)
        over_frames(self._program, "hold_out", blur.frames, values.size, *arguments)
        copy_into(blur.device, values, first_voxels(scratch, values.shape))
        data.holds_out = True

    def held_out_error(self, data: Data) -> float:
        """Return the mean of the `held_out_error` that the last cycle summed."""
        return self._blur.total() / (_HELD_OUT_SHARE * data.values.size)

    def readmit(self, data: Data) -> None:
        """Undo `hold_out`."""
        over_frames(self._program, "readmit_held_out", 1, data.values.size, data.values)
        data.holds_out = False

    def _mask_on_device(self, value: object) -> cl_array.Array:
        blur = self._blur
        mask = as_array(blur.device, value, "mask")
        if isinstance(mask, np.ndarray):
            mask = np.asarray(valid_voxels(mask))  # A tiny value must not vanish in float32.
        _checks.require_fitting_mask(mask.shape, blur.shape)
        # A mask needs new weights in any case.
        marks = first_voxels(blur.borrow_weights(), blur.shape)
        return copy_into(blur.device, marks, views.broadcast(mask, blur.shape))

    def _samples(
        self, image: cl_array.Array, mask: cl_array.Array | None, scratch: cl_array.Array
    ) -> np.ndarray:
        frame_shape = self._blur.frame_shape
        stride = sample_stride(frame_shape)
        sampled = as_triple([-(-length // stride) for length in frame_shape])
        samples = first_voxels(scratch, (self._blur.frames, *sampled))
        self._program.over_rows(
            "take_sample",
            math.prod(samples.shape[:-1]),
            sampled[2],
            longs(*frame_shape),
            longs(*sampled),
            np.int64(stride),
            image,
            mask,
            samples,
        )
        return samples.get()

    def _load_levels(self, samples: Iterable[np.ndarray], background: float) -> list[Note]:
        frames, device = [levels_of(sample, background) for sample in samples], self._blur.device
        copy_into(device, self._cuts, np.array([background - frame.shift for frame in frames]))
        copy_into(
            device, self.levels, np.array([(frame.shift, frame.start, 0) for frame in frames])
        )
        is_too_high = any(frame.is_below_background for frame in frames)
        return [above_the_image(background)] if is_too_high else []
