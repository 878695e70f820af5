"""The sizes of a 1-D convolution."""

from collections.abc import Sequence
from typing import NamedTuple

from cle_fft._checks import integers


class Geometry(NamedTuple):
    """The sizes and options of one call, checked."""

    batch: int
    groups: int
    inputs: int  # Channels in each group, as are the outputs.
    outputs: int
    length: int
    taps: int
    stride: int
    dilation: int
    before: int  # Zeros of padding, as is `after`.
    after: int

    @property
    def reach(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def positions(self) -> int:
        """The number of outputs that a stride of one would give."""
        return self.before + self.length + self.after - self.reach + 1

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return self.batch, self.groups * self.outputs, -(-self.positions // self.stride)


def checked_geometry(
    shapes: Sequence[tuple[int, ...]],
    stride: object,
    padding: object,
    dilation: object,
    groups: object,
) -> Geometry:
    """Check the shapes of input, weight and, if there is one, bias against the options."""
    signal, weight, *bias = shapes
    if len(signal) not in (2, 3) or 0 in signal:
        raise ValueError(
            f"input has shape {signal}. It must be (batch, channels, length) or (channels, length)."
        )
    if len(weight) != 3 or 0 in weight:
        raise ValueError(
            f"weight has shape {weight}. It must be (out_channels, in_channels / groups, taps)."
        )
    stride, dilation = _whole(stride, "stride", 1), _whole(dilation, "dilation", 1)
    groups = _whole(groups, "groups", 1)
    (channels, length), (out_channels, inputs, taps) = signal[-2:], weight
    if channels % groups or out_channels % groups:
        raise ValueError(
            f"groups is {groups}, which must divide both the {channels} input channels and the "
            f"{out_channels} output channels."
        )
    if inputs * groups != channels:
        raise ValueError(
            f"weight has shape {weight}, but {channels} input channels in {groups} groups need "
            f"{(out_channels, channels // groups, taps)}."
        )
    if bias and bias[0] != (out_channels,):
        raise ValueError(
            f"bias has shape {bias[0]}. It must be ({out_channels},), like the outputs."
        )

    zeros = _padding(padding, dilation * (taps - 1), stride)
    batch = signal[0] if len(signal) == 3 else 1
    geometry = Geometry(
        batch, groups, inputs, out_channels // groups, length, taps, stride, dilation, *zeros
    )
    if geometry.positions < 1:
        raise ValueError(
            f"The kernel spans {geometry.reach} samples, more than the {length + sum(zeros)} of "
            "the padded input. Add padding."
        )
    return geometry


def _padding(padding: object, span: int, stride: int) -> tuple[int, int]:
    if not isinstance(padding, str):
        zeros = _whole(padding, "padding", 0)
        return zeros, zeros
    if padding == "valid":
        return 0, 0
    if padding != "same":
        raise ValueError(f"padding must be a number, 'valid' or 'same', got {padding!r}.")
    if stride != 1:
        raise ValueError(f"padding='same' needs a stride of 1, got {stride}. Give a number.")
    return span // 2, span - span // 2


def _whole(value: object, name: str, least: int) -> int:
    numbers = integers(value, name)
    if len(numbers) != 1 or numbers[0] < least:
        raise ValueError(f"{name} must be one whole number of at least {least}, got {value!r}.")
    return numbers[0]
