"""`conv1d` against float64 references: SciPy's for values, and torch's for gradients."""

import itertools
import warnings

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl.array as cl_array
import pytest
from scipy import signal
from scipy.io import wavfile

import reference
from cle_fft import conv1d
from cle_fft._conv1d import methods
from cle_fft._conv1d.geometry import checked_geometry
from cle_fft._device.context import current_device
from reference import assert_close, wide


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="torch is not installed; `make test` installs it")


def force(monkeypatch, method):
    monkeypatch.setattr(methods, "method_costs", lambda *_: {getattr(methods, method): 0})


@pytest.mark.parametrize(("length", "taps"), list(itertools.product((4096, 14400), (9, 1000))))
@pytest.mark.parametrize(("inputs", "outputs"), list(itertools.product((2, 8), (4, 2))))
@pytest.mark.parametrize("groups", [1, 2])
def test_the_grid_of_sizes(cpu_engine, random, length, taps, inputs, outputs, groups):
    shapes = (20, inputs, length), (outputs, inputs // groups, taps), outputs
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    widest = reference.conv1d(*arrays, padding=500, groups=groups)
    for padding in (0, taps // 2, 100):
        expected = widest[..., 500 - padding : widest.shape[-1] - 500 + padding]
        result = conv1d(*arrays, padding=padding, groups=groups)
        assert (type(result), result.dtype) == (np.ndarray, np.float32)
        assert_close(result, expected)


@pytest.mark.parametrize(
    ("method", "inputs"), [("_directly", 3), ("_in_blocks", 3), ("_channel_by_channel", 1)]
)
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (3, 2)])
def test_every_method_with_every_option(
    engine, monkeypatch, random, method, inputs, stride, dilation
):
    force(monkeypatch, method)
    shapes = (2, 2 * inputs, 3000), (4, inputs, 10), 4
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    options = (stride, 5, dilation, 2)
    assert_close(conv1d(*arrays, *options), reference.conv1d(*arrays, *options))


@pytest.mark.parametrize(("taps", "method"), [(9, "_directly"), (1000, "_in_blocks")])
def test_the_kernels_length_picks_the_method(taps, method):
    geometry = checked_geometry([(20, 8, 14400), (4, 8, taps)], 1, 0, 1, 1)
    costs = methods.method_costs(current_device(), geometry, np.dtype(np.float32))
    assert min(costs, key=costs.get).__name__ == method


def test_device_arrays_and_no_batch_axis(random):
    signals, weight = random.random((3, 50), np.float32), random.random((2, 3, 5), np.float32)
    result = conv1d(cle.push(signals), weight)
    assert isinstance(result, cl_array.Array)
    assert_close(result, reference.conv1d(signals[None], weight)[0])


def test_speech_in_a_real_room(engine, data):
    speech, response = (
        wavfile.read(data / "audio" / name)[1].astype(np.float32)
        for name in ("xmas.wav", "rir_clap.wav")
    )
    result = conv1d(speech[None], response[None, None, ::-1], padding=len(response) - 1)
    assert_close(result[0], signal.convolve(wide(speech), wide(response)))


@pytest.mark.parametrize("method", ["_directly", "_in_blocks"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 3, "padding": 7, "dilation": 2, "groups": 2},
        {"padding": "same"},
        {"stride": (4,)},
    ],
)
def test_gradients_match_torch(torch, monkeypatch, method, options):
    force(monkeypatch, method)
    torch.manual_seed(0)
    shapes = (3, 4, 101), (6, 4 // options.get("groups", 1), 6), (6,)
    singles = [torch.randn(shape, requires_grad=True) for shape in shapes]
    doubles = [tensor.detach().double().requires_grad_() for tensor in singles]
    result = conv1d(*singles, **options)
    with warnings.catch_warnings(action="ignore"):
        expected = torch.nn.functional.conv1d(*doubles, **options)
    assert result.dtype == torch.float32
    upstream = torch.randn(result.shape)
    ours = torch.autograd.grad(result, singles, upstream)
    theirs = torch.autograd.grad(expected, doubles, upstream.double())
    for one, other in zip((result, *ours), (expected, *theirs), strict=True):
        assert_close(one.detach(), other.detach())


def test_second_derivatives_in_double_precision(torch):
    tensors = [torch.randn(shape).double().requires_grad_() for shape in ((2, 9), (2, 1, 3))]
    assert torch.autograd.gradgradcheck(lambda *both: conv1d(*both, None, 2, 1, 1, 2), tensors)


def test_the_cle_operations_take_tensors(torch):
    image = torch.rand(9, 9, requires_grad=True).bfloat16()
    assert_close(cle.convolve_fft(image, [[2]]), 2 * image.detach().float())


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        (((9,), (1, 1, 3)), {}, r"input has shape \(9,\)"),
        (((1, 4, 9), (4, 3)), {}, r"weight has shape \(4, 3\)"),
        (((1, 4, 9), (3, 2, 3)), {"groups": 2}, "groups is 2.*4 input.*3 output"),
        (((1, 4, 9), (2, 3, 3)), {}, r"4 input channels in 1 groups need \(2, 4, 3\)"),
        (((1, 4, 9), (2, 4, 3), (3,)), {}, r"bias has shape \(3,\).*\(2,\)"),
        (((1, 4, 9), (2, 4, 6)), {"dilation": 2}, "spans 11 samples, more than the 9"),
        (((1, 4, 9), (2, 4, 3)), {"stride": 0}, "stride.*got 0"),
        (((1, 4, 9), (2, 4, 3)), {"padding": "same", "stride": 2}, "stride of 1, got 2"),
    ],
)
def test_errors_name_the_values(shapes, options, message):
    with pytest.raises(ValueError, match=message):
        conv1d(*map(np.ones, shapes), **options)
