"""conv1d for torch tensors. Only this module imports torch, and only once the user has."""

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from cle_fft._conv1d.geometry import Geometry, checked_geometry
from cle_fft._conv1d.methods import correlate_channels
from cle_fft._device.context import current_device
from cle_fft._device.inputs import on_host


def conv1d_of_tensors(
    signals: object, weight: object, bias: object, options: tuple[object, ...]
) -> Tensor:
    given = [value for value in (signals, weight, bias) if value is not None]
    like = next(value for value in given if isinstance(value, Tensor))
    tensors = [
        value if isinstance(value, Tensor) else torch.tensor(np.asarray(value)).to(like)
        for value in given
    ]
    if {tensor.dtype for tensor in tensors} != {like.dtype} or not like.is_floating_point():
        raise TypeError(
            "input, weight and bias must have one real floating-point dtype, got "
            f"{[tensor.dtype for tensor in tensors]}. Cast them with .float()."
        )
    batch, filters, *biases = tensors
    geometry = checked_geometry([tuple(tensor.shape) for tensor in tensors], *options)
    output = _Correlation.apply(batch.reshape(-1, *batch.shape[-2:]), filters, geometry)
    if biases:
        output = output + biases[0][:, None]
    return output if batch.ndim == 3 else output[0]


class _Correlation(torch.autograd.Function):
    """Both gradients are correlations too, so they are as fast and can be differentiated again."""

    @staticmethod
    def forward(
        context: FunctionCtx, signals: Tensor, weight: Tensor, geometry: Geometry
    ) -> Tensor:
        context.save_for_backward(signals, weight)
        context.geometry = geometry
        dtype = np.dtype(np.float64 if signals.dtype == torch.float64 else np.float32)
        arrays = on_host(signals, "input"), on_host(weight, "weight")
        output = correlate_channels(current_device(), geometry, dtype, *arrays)
        return torch.from_numpy(output.get()).to(signals)

    @staticmethod
    def backward(
        context: FunctionCtx, gradient: Tensor
    ) -> tuple[Tensor | None, Tensor | None, None]:
        signals, weight = context.saved_tensors
        g, (for_signals, for_weight, _) = context.geometry, context.needs_input_grad
        return (
            _signal_gradient(g, gradient, weight) if for_signals else None,
            _weight_gradient(g, gradient, signals) if for_weight else None,
            None,
        )


def _signal_gradient(g: Geometry, gradient: Tensor, weight: Tensor) -> Tensor:
    dense = gradient.new_zeros((*gradient.shape[:2], g.positions))
    dense[..., :: g.stride] = gradient
    transposed = weight.reshape(g.groups, g.outputs, g.inputs, g.taps).transpose(1, 2).flip(-1)
    adjoint = g._replace(
        inputs=g.outputs,
        outputs=g.inputs,
        length=g.positions,
        stride=1,
        before=g.reach - 1,
        after=g.reach - 1,
    )
    spread = _Correlation.apply(dense, transposed.reshape(-1, g.outputs, g.taps), adjoint)
    return spread[..., g.before : g.before + g.length]


def _weight_gradient(g: Geometry, gradient: Tensor, signals: Tensor) -> Tensor:
    """The batch and the input channels change roles, and so do stride and dilation."""
    by_input = signals.reshape(g.batch, g.groups, g.inputs, g.length).transpose(0, 2)
    exchanged = g._replace(
        batch=g.inputs, inputs=g.batch, taps=gradient.shape[2], stride=g.dilation, dilation=g.stride
    )
    lags = _Correlation.apply(
        by_input.reshape(g.inputs, -1, g.length), gradient.transpose(0, 1), exchanged
    )
    return lags[..., : g.taps].transpose(0, 1)
