"""The one way from a stack to a stack, for arrays, files, dask and napari."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._device.context import current_device
from cle_fft._device.inputs import as_array, lazy_array
from cle_fft._device.outputs import placed_like
from cle_fft._io.changes import described
from cle_fft._io.outputs import Protected
from cle_fft._io.saving import checked_stack
from cle_fft._methods.adaptive.method import AdaptiveMethod
from cle_fft._methods.convolution import ConvolutionMethod
from cle_fft._methods.interface import Method
from cle_fft._methods.richardson_lucy.method import RichardsonLucyMethod
from cle_fft._model.records import InputRecord
from cle_fft._model.stack import Stack
from cle_fft._pipeline.calibration import CALIBRATION, Setup
from cle_fft._pipeline.job import Job, Transform
from cle_fft._pipeline.mask import Mask, channel_mask
from cle_fft._pipeline.progress import Progress, ProgressBar
from cle_fft._pipeline.results import Result
from cle_fft._pipeline.run import Run
from cle_fft._pipeline.sinks import FileSink, Sink
from cle_fft._psf.choice import PsfSource
from cle_fft._psf.supplied import Kernel, read_kernels
from cle_fft._tiled.executor import Executor
from cle_fft._tiled.tiles import Part
from cle_fft.notes import Message, Note, collecting, invalid, list_options, message_of, tell
from cle_fft.options import (
    CommandOptions,
    ConvolveOptions,
    DeconvolveOptions,
    Files,
    Microscope,
    RestoreOptions,
)

METHODS: dict[type[CommandOptions], type[Method]] = {
    RestoreOptions: AdaptiveMethod,
    DeconvolveOptions: RichardsonLucyMethod,
    ConvolveOptions: ConvolutionMethod,
}
# The docs state these rules for every call, so in Python they are notes and no warnings.
_STATED = ("psf_off_centre", "negative_values", "input_blank")
PathInput = str | os.PathLike[str]


class Pipeline:
    """A command with its options, for any number of stacks. Making one reads its PSFs.

    Parameters
    ----------
    options : options.RestoreOptions, DeconvolveOptions or ConvolveOptions
    transforms : sequence of functions, optional
        Each takes the result as an `io.Stack`, and returns another of any shape. If its data is
        lazy, it is read slab by slab.

    Examples
    --------
    >>> import dataclasses
    >>> import numpy as np
    >>> from cle_fft import io, options, pipeline
    >>> def cropped(stack):
    ...     return dataclasses.replace(stack, data=stack.data[:2])
    >>> blur = pipeline.Pipeline(options.ConvolveOptions(kernel=np.ones((3, 3))), [cropped])
    >>> blur(io.Stack(np.ones((4, 3)), "YX")).image.round()
    array([[4., 6., 4.],
           [6., 9., 6.]], dtype=float32)
    """

    def __init__(self, options: CommandOptions, transforms: Sequence[Transform] = ()) -> None:
        self.options, self._transforms = options, tuple(transforms)
        self._method = method = METHODS[type(options)]
        values = vars(options)
        role = "kernel" if "kernel" in values else "psf"
        supplied = (
            [] if values[role] is None else read_kernels(values[role], role, method.prepares_psf)
        )
        optics = (
            options
            if isinstance(options, Microscope)
            else Microscope(voxel_size=values["voxel_size"])
        )
        self._psfs = PsfSource(optics, supplied, role, method.psf_depth, method.prepares_psf)
        self._mask = Mask(options.mask) if "mask" in options.given() else None  # type: ignore[attr-defined]

    @property
    def paths(self) -> list[Path]:
        """The files that it reads beside the image."""
        return [
            source.path for source in (*self._psfs.supplied, self._mask) if source and source.path
        ]

    def __call__(
        self,
        image: Any,
        *,
        progress: bool | Progress = False,
        output: PathInput | None = None,
        source: PathInput | None = None,
    ) -> Result:
        """Process a stack or an array. The keywords are as for `cle_fft.restore`."""
        options = self.options
        if misplaced := [name for name in options.given() if name in Files.declared()]:
            text = "{names} is for files. Use cle_fft.batch, or leave it out."
            raise TypeError(Message(text, names=list_options(*misplaced)))
        if not isinstance(progress, Progress):
            progress = ProgressBar() if progress else Progress()
        sink, files = Sink(), [Path(source)] if source else []
        with collecting() as notes, Executor(options) as executor:
            if output:
                sink = FileSink(Path(output), options, Protected(self.paths + files), files)
                sink.check()
            is_plain = not (output or self._transforms or options.workers or options.scheduler)
            is_plain &= not (options.memory or options.tile_shape or options.dtype != "float32")
            stack = self.stack_of(image, may_stay=is_plain and self._method.takes_batches)
            if output:
                checked_stack(stack)
            record = described(files[0], files) if files else None
            job = self.plan([stack], record, is_array=is_plain and not isinstance(image, Stack))
            run = Run(job, sink, executor, progress)
            run.compute()
            run.finish()
        tell(*(note for note in notes if note.code not in _STATED))
        (stack,) = sink.read()
        data = stack.lazy().data if output else stack.data
        if isinstance(image, cl_array.Array) and not output:
            data = placed_like(current_device(), data, image)
        return Result(data, dataclasses.replace(stack, data=None), tuple(notes), tuple(run.found))

    def stack_of(self, image: Any, *, may_stay: bool = False) -> Stack:
        """Check a user's stack, or label an array, whose axes beyond the PSF's are frames.

        An array on the device is brought to the host, unless it `may_stay`.
        """
        if isinstance(image, Stack):
            stack = checked_stack(image)
        else:
            stays = may_stay and isinstance(image, cl_array.Array)
            data = (
                as_array(current_device(), image, "image") if stays else lazy_array(image, "image")
            )
            if not (ndim := len(data.shape)):
                raise ValueError("image must have 1 or more dimensions, got 0. Pass an array.")
            supplied = self._psfs.supplied
            axes = len(self._psfs.microscope.voxel_size or ()) or (
                supplied[0].values.ndim if supplied else 3
            )
            stack = Stack(data, ("T" * ndim + "ZYX"[-axes:])[-ndim:])
        _checks.require_real(stack.data, "image")
        return stack

    def plan(
        self, stacks: Sequence[Stack], source: InputRecord | None = None, *, is_array: bool = False
    ) -> Job:
        """Calibrate the positions of one input, which `source` describes for the record."""
        options, setups, parts, masks = self.options, list[Setup](), [], []
        for number in _chosen_positions(len(stacks), options.position):
            with _naming_position(number, len(stacks)):
                setup = Setup(
                    whole := stacks[number], options, self._psfs, next(iter(setups), None)
                )
                for step in CALIBRATION:
                    step(setup)
                mask = self._mask and self._mask.fitted(whole, number, len(stacks), options.axes)
                for channel, in_file in enumerate(setup.chosen):
                    image, valid = setup.stack.channel(channel).data, None
                    if mask:
                        valid = channel_mask(mask, whole, in_file)
                    place = (setup.label(channel), len(setups), channel, is_array)
                    parts.append(Part(self._method_for(setup, channel), image, valid, *place))
            setups.append(setup)
            masks += [mask] if mask else []

        def describe_masks() -> list[dict[str, str]]:
            return list(map(self._mask.description, masks)) if self._mask else []

        return Job(options, setups, parts, self._transforms, source, describe_masks)

    def _method_for(self, setup: Setup, channel: int) -> Method:
        kernel = setup.kernels[channel]
        values = self.options.of_channel(self._method.option_names, channel, len(setup.kernels))
        method, notes = _studied(Method if kernel.is_copy else self._method, kernel, *values)
        tell(*notes)
        return method.for_stack(setup.stack)


@functools.lru_cache(8)
def _studied(method: type[Method], kernel: Kernel, *options: object) -> tuple[Method, list[Note]]:
    """A run of calls or files with one PSF studies it once."""
    with collecting() as notes:
        return method.of(kernel.psf, *options), notes


def _chosen_positions(count: int, wanted: Sequence[int] | None) -> Sequence[int]:
    if max(wanted or [0]) >= count:
        text = "It has {count} position(s), so {position} goes from 0 to {last}."
        raise invalid(text, count=count, last=count - 1)
    return wanted or range(count)


@contextlib.contextmanager
def _naming_position(number: int, count: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if count == 1:
            raise
        text = "Position {number}: {problem} {position} chooses others."
        raise invalid(text, number=number, problem=message_of(error)) from error
