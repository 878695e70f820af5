"""A PSF that varies with depth: the operator, both methods on it, and tiles."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from scipy import signal

import cle_fft
import reference
from cle_fft import psf, tiled
from cle_fft._blur.blur import Blur
from cle_fft._device.context import current_device
from cle_fft._methods.richardson_lucy.solver import FORMULAS
from reference import assert_close


def blurred(estimate, varying):
    """Give each plane of sources its own PSF, in float64."""
    taps = varying.shape[0]
    image = 0
    for plane in range(len(estimate)):
        place = plane - (taps - 1 - taps // 2)
        weights = [np.interp(place, varying.planes, one) for one in np.eye(len(varying.planes))]
        own = np.tensordot(weights, varying.psfs, 1)
        alone = np.zeros((2, *estimate.shape))
        alone[0, plane], alone[1, plane] = estimate[plane], 1
        image += signal.fftconvolve(alone, own[None], "valid", axes=(1, 2, 3))
    return image[0] / image[1]


def check_operator(shape, taps, planes, random):
    device = current_device()
    varying = psf.DepthVaryingPsf(random.random((len(planes), *taps)) ** 4, planes)
    blur = Blur(device, shape, taps, FORMULAS, varying.planes)
    blur.allocate()
    x = random.normal(size=(blur.frames, *blur.extended_shape)).astype(np.float32)
    y = random.normal(size=(blur.frames, *blur.frame_shape)).astype(np.float32)
    state, image = (cl_array.to_device(device.queue, one) for one in (x, y))
    back = cl_array.empty_like(state)
    blur.load_psf(varying, back)
    forward = np.stack([blurred(frame, varying) for frame in x])

    blur.adjoint(image, back)
    scale = np.linalg.norm(forward) * np.linalg.norm(y)
    assert np.vdot(x, back.get()) == pytest.approx(np.vdot(forward, y), abs=1e-6 * scale)
    blur.adjoint(cl_array.to_device(device.queue, forward.astype(np.float32)), back)
    blur.start_cycles(state)
    blur.cycle(state, FORMULAS.idle_arguments, FORMULAS.idle_arguments)
    assert_close(state, back.get())


def test_the_operator_and_its_adjoint(engine, random):
    check_operator((2, 8, 9, 11), (5, 4, 3), [0, 7], random)


@pytest.mark.usefixtures("cpu_engine")
@pytest.mark.parametrize(
    ("shape", "taps", "planes"),
    [
        ((20, 6, 19), (4, 3, 5), [0, 2.5, 11, 19]),
        ((5, 1, 12), (11, 1, 3), [-30, -20, 2, 3, 40]),
        ((1, 7, 7), (3, 3, 3), [5]),
    ],
)
def test_any_planes_and_shapes(shape, taps, planes, random):
    check_operator(shape, taps, planes, random)


def test_with_merged_planes(engine, random):
    device, shape, taps = current_device(), (8, 6, 7), (11, 7, 9)
    varying = psf.DepthVaryingPsf(random.random((3, *taps)) ** 4, [0, 4, 7])
    blur = Blur(device, shape, taps, FORMULAS, varying.planes, outer_planes=2)
    blur.allocate()
    blur.load_psf(varying, cl_array.empty(device.queue, blur.scratch_size, np.float32))
    x, y = (random.random(lengths, np.float32) for lengths in (blur.extended_shape, shape))
    whole = np.repeat(x, [3, 2, *[1] * 8, 2, 3], axis=0)
    forward = blurred(whole, varying).astype(np.float32)
    state, back = (cl_array.to_device(device.queue, x) for _ in range(2))

    blur.adjoint(cl_array.to_device(device.queue, y), back)
    assert np.vdot(x, back.get()) == pytest.approx(np.vdot(forward, y), rel=1e-5)
    blur.adjoint(cl_array.to_device(device.queue, forward), back)
    blur.cycle(state, FORMULAS.idle_arguments, FORMULAS.idle_arguments)
    assert_close(state, back.get())


def test_no_fill_is_longer_than_nvidia_takes(cpu_engine, random, monkeypatch):
    lengths, fill = [], cl.enqueue_fill_buffer
    monkeypatch.setattr("cle_fft._device.memory._MAX_FILL_BYTES", 1024)
    monkeypatch.setattr(
        cl, "enqueue_fill_buffer", lambda *given: (lengths.append(given[-1]), fill(*given))
    )
    check_operator((2, 8, 9, 11), (5, 4, 3), [0, 7], random)
    assert max(lengths) == 1024


@pytest.fixture
def stack(random):
    psfs = [reference.gaussian(sigma, (7, 9, 9)) for sigma in (0.8, 1.2, 1.8)]
    varying = psf.DepthVaryingPsf(psfs, [0, 30, 63])
    scene = np.kron(random.random((18, 6, 6)) > 0.85, np.full((4, 4, 4), 300.0))[:70] + 2
    return 100 + random.poisson(blurred(scene, varying)), scene[3:-3, 4:-4, 4:-4], varying


@pytest.mark.usefixtures("cpu_engine")
@pytest.mark.parametrize(
    ("name", "options"), [("deconvolve", {"num_iterations": 15}), ("restore", {"gain": 1})]
)
def test_both_methods_beat_each_single_psf_and_agree_with_their_tiles(name, options, stack):
    image, truth, varying = stack
    options = options | {"background": 100}
    whole, *singles = (
        getattr(cle_fft, name)(image, one, **options).image for one in (varying, *varying.psfs)
    )
    assert all(np.std(whole - truth) < 0.97 * np.std(single - truth) for single in singles)
    assert whole.sum() == pytest.approx(truth.sum(), rel=0.03)
    tiles = getattr(tiled, name)(image, varying, tile_shape=(16, 16, 16), **options).compute()
    assert np.linalg.norm(tiles - whole) < 0.03 * np.linalg.norm(whole)


@pytest.mark.usefixtures("cpu_engine")
def test_equal_psfs_stop_where_one_does_and_give_its_result(stack):
    image, _, varying = stack
    same = psf.DepthVaryingPsf([varying.psfs[1]] * 3, varying.planes)
    blended, single = (cle_fft.deconvolve(image, one) for one in (same, same.psfs[0]))
    assert blended.history == pytest.approx(single.history, rel=1e-3)
    assert_close(blended.image, single.image, 1e-3)


def test_a_stack_starts_at_the_coverslip_at_the_end_that_the_direction_names():
    optics = {"na": 1.2, "wavelength_nm": 520, "immersion_index": 1.515, "sample_index": 1.333}
    optics |= {"voxel_size_um": (0.25, 0.1, 0.1), "shape": (9, 9, 9)}
    toward, away = (
        psf.depth_varying(psf.widefield, image_shape=(81, 9, 9), z_direction=one, **optics)
        for one in ("toward", "away")
    )
    assert len(away.planes) > 2
    assert away.planes == pytest.approx(80 - np.array(toward.planes[::-1]), abs=0.02)
    assert_close(away.psfs, toward.psfs[::-1, ::-1], 1e-4)
    assert_close(away.psfs[0], psf.widefield(**optics), 5e-3)


@pytest.mark.parametrize(
    ("psfs", "planes", "message"),
    [
        (np.ones((2, 3, 3)), [0, 1], "z stacks of one shape"),
        ([], [], "z stacks of one shape"),
        (np.ones((2, 3, 3, 3)), [1, 1], "2 rising z indices"),
        (np.ones((2, 3, 3, 3)), [1], "2 rising z indices"),
        (np.full((1, 3, 3, 3), np.nan), [1], "NaN"),
    ],
)
def test_bad_psfs_are_refused(psfs, planes, message):
    with pytest.raises(ValueError, match=message):
        psf.DepthVaryingPsf(psfs, planes)
