"""The contract of convolution, on every engine."""

import itertools

import numpy as np
import pyclesperanto_prototype as cle
import pytest
from scipy import ndimage, signal

import reference
from cle_fft import Convolution
from cle_fft._device.programs import Program
from reference import assert_close

pytestmark = pytest.mark.usefixtures("engine")

BOUNDARIES = ["constant", "nearest", "reflect", "wrap"]
SMALL = [((37,), (6,)), ((21, 26), (4, 7)), ((7, 12, 14), (4, 3, 5))]


@pytest.mark.parametrize("correlate", [False, True])
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize(("shape", "kernel_shape"), SMALL)
def test_matches_ndimage_and_has_its_adjoint(random, shape, kernel_shape, boundary, correlate):
    x, y, kernel = (random.normal(size=size) for size in (shape, shape, kernel_shape))
    plan = Convolution(kernel, shape, boundary=boundary, correlate=correlate)
    expected = (ndimage.correlate if correlate else ndimage.convolve)(x, kernel, mode=boundary)
    assert_close(plan(x), expected)
    mismatch = np.vdot(expected, y) - np.vdot(x, plan.adjoint(y).get())
    assert abs(mismatch) < 1e-6 * np.linalg.norm(expected) * np.linalg.norm(y)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_adjoint_is_the_transposed_matrix_when_margins_overlap(random, boundary):
    kernel = random.normal(size=12)
    matrix = np.stack([reference.convolve(column, kernel, boundary) for column in np.eye(4)], 1)
    plan = Convolution(kernel, (4, 4), boundary=boundary)
    assert_close(plan(np.eye(4)), matrix.T)
    assert_close(plan.adjoint(np.eye(4)), matrix)


@pytest.mark.parametrize("shape", list(itertools.product((21, 22), (25, 26))))
@pytest.mark.parametrize("kernel_shape", list(itertools.product((4, 5), (6, 7))))
@pytest.mark.parametrize("correlate", [False, True])
def test_an_impulse_kernel_moves_nothing(shape, kernel_shape, correlate):
    image, kernel = np.zeros(shape), np.zeros(kernel_shape)
    image[8, 11] = kernel[kernel_shape[0] // 2, kernel_shape[1] // 2] = 1
    assert_close(cle.convolve_fft(image, kernel, correlate=correlate), image)


def test_both_flags_give_cle_convolve(random):
    image, kernel = random.random((20, 26), np.float32), random.random((5, 7), np.float32)
    result = cle.convolve_fft(image, kernel, correlate=True, extend_edges=True)
    assert_close(result, cle.convolve(image, kernel))


def test_edges_neither_wrap_nor_ring():
    kernel = reference.gaussian(1.5, (4, 7))
    constant = np.full((21, 26), 3.0)
    assert_close(cle.convolve_fft(constant, kernel, extend_edges=True), constant)
    corner = np.zeros((21, 26))
    corner[0, 0] = 1
    result = cle.convolve_fft(corner, kernel).get()
    assert max(np.abs(result[4:]).max(), np.abs(result[:, 4:]).max()) < 1e-6 * result.max()


@pytest.mark.parametrize(
    ("shape", "kernel_shape"),
    [
        ((8, 64, 64), (33, 31, 31)),
        ((11, 101, 103), (3, 5, 5)),
        ((1208, 1208), (9, 9)),
        ((2060,), (31,)),
        ((13090,), (1000,)),
        ((15,), (4,)),
        ((51,), (4,)),
        ((63,), (4,)),
        ((1,), (1,)),
        ((1,), (5,)),
        ((1, 32, 32), (3, 5, 5)),
        ((1, 32, 32), (1, 5, 5)),
        ((21, 1), (4, 1)),
        ((3, 21, 26), (4, 7)),
        ((3, 21, 26), (1, 4, 7)),
        ((21, 26), (4, 1)),
    ],
)
def test_special_shapes(random, shape, kernel_shape):
    image, kernel = random.normal(size=shape), random.normal(size=kernel_shape)
    result = cle.convolve_fft(image, kernel)
    assert result.dtype == np.float32
    assert_close(result, reference.convolve(image, kernel))


def test_a_plan_takes_any_batch_axes(random):
    image, kernel = random.normal(size=(3, 1, 2, 2)), random.normal(size=(2, 2))
    assert_close(Convolution(kernel, image.shape)(image), reference.convolve(image, kernel))


@pytest.mark.parametrize("correlate", [False, True])
@pytest.mark.parametrize(("image_part", "kernel_part"), [(1j, 0), (0, 1j), (1j, 1j)])
def test_complex_values(random, image_part, kernel_part, correlate):
    x, y, kernel = (
        random.normal(size=shape) + part * random.normal(size=shape)
        for shape, part in (((21, 26), image_part), ((21, 26), 1j), ((4, 7), kernel_part))
    )
    expected = reference.convolve(x, kernel, correlate=correlate)
    result = cle.convolve_fft(x, kernel, correlate=correlate)
    assert result.dtype == np.complex64
    assert_close(result, expected)
    adjoint = Convolution(kernel, x.shape, correlate=correlate).adjoint(y).get()
    assert np.vdot(adjoint, x) == pytest.approx(np.vdot(y, expected), rel=1e-4)


def test_a_cached_plan_sees_a_kernel_changed_in_place(random):
    image, kernel = random.random((21, 26)), cle.push(random.random((4, 7)))
    for _ in range(2):
        assert_close(cle.convolve_fft(image, kernel), reference.convolve(image, kernel))
        kernel.set(random.random((4, 7), np.float32))


def test_a_numpy_kernel_is_transformed_again_only_if_its_values_changed(random, monkeypatch):
    image, kernel = random.random((21, 26)), random.random((4, 7))
    cle.convolve_fft(image, kernel)
    launch, launches = Program.launch, []
    monkeypatch.setattr(Program, "launch", lambda *given: launches.append(launch(*given)))
    counts = []
    for change in (0, 1, 0):
        kernel[1, 2] += change
        launches.clear()
        assert_close(cle.convolve_fft(image, kernel), reference.convolve(image, kernel))
        counts.append(len(launches))
    assert counts[0] == counts[2] < counts[1]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_non_finite_value_spoils_its_frame_as_in_scipy(random, bad):
    images, kernel = random.random((2, 100_000)), random.random(9)
    images[0, 70_000] = bad
    with np.errstate(invalid="ignore"):
        assert not np.isfinite(signal.fftconvolve(images[0], kernel, "same")).any()
    result = cle.convolve_fft(images, kernel).get()
    assert not np.isfinite(result[0]).any()
    assert_close(result[1], reference.convolve(images[1], kernel))

    spoiled = kernel.copy()
    spoiled[0] = bad
    assert not np.isfinite(cle.convolve_fft(images, spoiled).get()).any()
    images[0, 70_000] = 0
    assert_close(cle.convolve_fft(images, kernel), reference.convolve(images, kernel))
