"""What is to be done to the stacks of one input. Making a job reads none of their values."""

import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from cle_fft._batch.channels import CopyMethod, chosen_channels, with_only
from cle_fft._batch.mask import ChannelMask
from cle_fft._batch.notes import Notes, message_of
from cle_fft._batch.operations import Operation
from cle_fft._batch.options import Options
from cle_fft._io.stack import Stack, channel_view, channels_of
from cle_fft._methods.adaptive.method import AdaptiveMethod
from cle_fft._methods.interface import Method, Record
from cle_fft._psf.choice import Choice, Kernel, KernelOptions, kernels_for
from cle_fft._psf.direction import better_direction, is_direction_open
from cle_fft._tiled.driver import Part
from cle_fft._tiled.tiles import own_device
from cle_fft._words import Message

_Value = TypeVar("_Value")


@dataclass(frozen=True, eq=False)
class Job:
    """The chosen positions of an input, and a part for each channel of each."""

    operation: Operation
    dtype: np.dtype
    stacks: list[Stack] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    # Of each part.
    channels: list[int] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    # All that decides the result, but for the tiles. A run resumes only with the same.
    parameters: Record = field(default_factory=dict)

    def blank_outputs(self) -> list[Stack]:
        """Return stacks that have the output's metadata, shape and type."""
        zero = np.zeros((), self.dtype)
        return [
            dataclasses.replace(stack, data=np.broadcast_to(zero, stack.data.shape), record={})
            for stack in self.stacks
        ]

    def parts_at(self, position: int) -> range:
        """Return the numbers of a position's parts."""
        first = sum(len(stack.channels) for stack in self.stacks[:position])
        return range(first, first + len(self.stacks[position].channels))


def job_for(
    stacks: Sequence[Stack],
    operation: Operation,
    options: Options,
    source: Mapping[str, object] | None,
    notes: Notes,
) -> Job:
    """`source` describes the input's files, for the record."""
    job, mask = Job(operation, options.dtype), operation.mask
    kernels: list[object] = []
    masks: list[object] = []
    channels: list[object] = []
    direction = None
    for number in _chosen_positions(len(stacks), options.position):
        with _naming_position(number, len(stacks)):
            whole = stacks[number]
            chosen = chosen_channels(whole, options.channel)
            stack, wanted = with_only(whole, chosen), _beside(operation.kernels, whole, chosen)
            if wanted.is_automatic and is_direction_open(stack, wanted):
                # All positions are taken the same way.
                with own_device():
                    direction = direction or better_direction(stack, wanted)
                notes.add(direction.note, is_warning=not direction.is_clear)
                stack = dataclasses.replace(stack, z_direction=direction.name)
            choice = kernels_for(stack, wanted)
            _note_psfs(choice, chosen, notes)
            methods = _methods_for(operation, choice.kernels, notes)
            fitted = mask.fitted(whole, number, len(stacks), options.axes) if mask else None
        _add_stack(job, choice.stack, chosen, methods, fitted)
        _add_if_new(channels, chosen)
        job.kernels.extend(choice.kernels)
        _add_if_new(kernels, [kernel.description for kernel in choice.kernels])
        if mask and fitted:
            _add_if_new(masks, mask.description(fitted))
    job.parameters.update(
        _merged([job.parts[number].method.parameters for number in job.parts_at(0)]),
        input=source,
        axes=options.axes,
        positions=options.position,
        voxel_size_um=operation.kernels.microscope.voxel_size,
        dtype=options.dtype.name,
        psf=kernels,
        **({"zarr_version": "0.4"} if options.zarr_version == "0.4" else {}),
        **({"channels": channels} if options.channel else {}),
        **({"mask": masks} if masks else {}),
    )
    return job


def with_channel(axes: str, values: Sequence[_Value], channel_value: _Value) -> tuple[_Value, ...]:
    """Put the channel axis, if `axes` has one, back among the values for a part's axes."""
    others = iter(values)
    return tuple(channel_value if code == "C" else next(others) for code in axes)


def _beside(options: KernelOptions, stack: Stack, chosen: Sequence[int]) -> KernelOptions:
    """Let a chosen channel get the PSF that it would get beside the others."""
    others = [one for number, one in enumerate(channels_of(stack)) if number not in chosen]
    options = copy.copy(options)
    options.other_channels = [*options.other_channels, *others]
    return options


def _label(stack: Stack, channel: int, in_file: int) -> str:
    return f"{in_file} {stack.channels[channel].name or ''}".strip()


def _note_psfs(choice: Choice, chosen: Sequence[int], notes: Notes) -> None:
    for channel, kernel in enumerate(choice.kernels):
        if "model" in kernel.description:
            label = _label(choice.stack, channel, chosen[channel])
            notes.add(f"Channel {label}: {kernel.origin}.", is_about_psf=True)
    notes.add(*choice.notes, is_about_psf=True)
    notes.add(*choice.warnings, is_warning=True, is_about_psf=True)


def _methods_for(operation: Operation, kernels: Sequence[Kernel], notes: Notes) -> list[Method]:
    # A copied channel keeps its place among the options' values, with a PSF that draws no warning.
    psfs = [_stand_in(one.values.ndim) if one.is_copy else one.psf for one in kernels]
    methods, warnings = operation.methods(psfs)
    notes.add(*warnings, is_warning=True, is_about_psf=True)
    return [
        CopyMethod(kernel.values, method.parameters) if kernel.is_copy else method
        for kernel, method in zip(kernels, methods, strict=True)
    ]


def _stand_in(ndim: int) -> np.ndarray:
    return np.float32(0.5) ** np.abs(np.indices((3,) * ndim) - 1).sum(axis=0, dtype=np.float32)


def _add_stack(
    job: Job, stack: Stack, chosen: Sequence[int], methods: Sequence[Method], mask: Stack | None
) -> None:
    """`chosen` has each channel's number in the file."""
    for channel, method in enumerate(methods):
        if isinstance(method, AdaptiveMethod) and _is_deconvolved(stack):
            method = dataclasses.replace(method, is_deconvolved=True)
        part = Part(
            method,
            channel_view(stack, channel),
            mask=ChannelMask(mask, stack.axes, chosen[channel]) if mask else None,
            group=_label(stack, channel, chosen[channel]),
            stack=len(job.stacks),
        )
        job.parts.append(part)
        job.channels.append(channel)
    job.stacks.append(stack)


def _is_deconvolved(stack: Stack) -> bool:
    parameters = stack.record.get("parameters")
    command = parameters.get("command") if isinstance(parameters, dict) else None
    return stack.is_deconvolved or command in ("restore", "deconvolve")


def _merged(parameters: Sequence[Record]) -> Record:
    """A parameter in which the channels differ becomes a list."""
    columns = {name: [one[name] for one in parameters] for name in parameters[0]}
    return {
        name: values[0] if values.count(values[0]) == len(values) else values
        for name, values in columns.items()
    }


def _add_if_new(values: list[object], value: object) -> None:
    if value not in values:
        values.append(value)


def _chosen_positions(count: int, wanted: Sequence[int] | None) -> Sequence[int]:
    if not all(0 <= number < count for number in wanted or ()):
        raise ValueError(
            Message(
                "It has {count} position(s), so {position} goes from 0 to {last}.",
                count=count,
                last=count - 1,
            )
        )
    return wanted or range(count)


@contextlib.contextmanager
def _naming_position(number: int, count: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if count == 1:
            raise
        raise ValueError(
            Message(
                "Position {number}: {problem} {position} chooses others.",
                number=number,
                problem=message_of(error),
            )
        ) from error
