"""Each mistake raises an error that names it, loses nothing, and leaves the next call working."""

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl as cl
import pytest

import reference
from cle_fft import Convolution, RichardsonLucy, cache_info
from reference import assert_close

IMAGE = np.random.default_rng(1).random((21, 26))
KERNEL = np.random.default_rng(2).random((4, 7))
convolve, deconvolve = cle.convolve_fft, cle.deconvolve_richardson_lucy
ONE_IMAGE_CALLS = {
    "convolve": lambda image, **options: convolve(image, KERNEL, **options),
    "deconvolve": lambda image, **options: deconvolve(image, KERNEL, **options),
    "forward": cle.forward_fft,
    "inverse": cle.inverse_fft,
}


@pytest.fixture(autouse=True)
def next_call_works(engine, monkeypatch):
    yield
    monkeypatch.undo()
    monkeypatch.setenv("CLE_FFT_ENGINE", engine)
    assert_close(convolve(IMAGE, KERNEL), reference.convolve(IMAGE, KERNEL))
    assert_close(deconvolve(IMAGE, KERNEL), reference.richardson_lucy(IMAGE, KERNEL, 20))


@pytest.fixture(params=ONE_IMAGE_CALLS)
def call(request):
    return ONE_IMAGE_CALLS[request.param]


def spoiled(array, value):
    array = array.copy()
    array[2, 3] = value
    return array


def test_bad_sources(call):
    for source, kind, message in [
        (np.empty((0, 5)), ValueError, r"source is empty.*\(0, 5\)"),
        (np.ones((2, 2, 9, 9)), ValueError, "source must have 1 to 3 dimensions, got 4"),
        (3.0, ValueError, "source must have 1 to 3 dimensions, got 0"),
        (None, TypeError, "source must be an array of numbers, got NoneType"),
        ("stack.tif", TypeError, "source must be an array of numbers, got str"),
        ([[1, 2], [3]], ValueError, "source cannot be read as an array"),
        (np.ma.masked_less(IMAGE, 0.5), TypeError, "masked array"),
    ]:
        with pytest.raises(kind, match=message):
            call(source)


def test_bad_destinations(call):
    read_only = np.zeros(IMAGE.shape, complex)
    read_only.flags.writeable = False
    for destination, kind, message in [
        (cle.create((26, 21)), ValueError, r"destination has shape \(26, 21\).*\(21, 26\)"),
        (np.zeros(IMAGE.shape, bool), TypeError, "destination has dtype bool"),
        (IMAGE.tolist(), TypeError, "destination must be a cle, pyopencl or NumPy array"),
        (read_only, ValueError, "destination is read-only"),
    ]:
        with pytest.raises(kind, match=message):
            call(IMAGE, destination=destination)


def test_a_real_destination_for_a_complex_result():
    with pytest.raises(TypeError, match="complex64"):
        cle.forward_fft(IMAGE, cle.create(IMAGE.shape))
    with pytest.raises(TypeError, match="complex64"):
        convolve(IMAGE, 1j * KERNEL, cle.create(IMAGE.shape))


@pytest.mark.parametrize(
    ("operation", "name"), [(convolve, "convolution_kernel"), (deconvolve, "psf")]
)
def test_bad_kernels(operation, name):
    with pytest.raises(ValueError, match=f"{name} is empty"):
        operation(IMAGE, [])
    with pytest.raises(ValueError, match=f"{name} has 3 dimensions.*only 2"):
        operation(IMAGE, np.ones((3, 3, 3)))


@pytest.mark.parametrize("place", [np.asarray, cle.push])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_deconvolution_refuses_non_finite_values(place, value):
    destination = cle.push(IMAGE)
    with pytest.raises(ValueError, match=r"image has 1 voxels that are NaN or infinite.*mask"):
        deconvolve(place(spoiled(IMAGE, value)), KERNEL, destination)
    with pytest.raises(ValueError, match=r"psf has 1 values that are NaN or infinite.*mask"):
        deconvolve(IMAGE, place(spoiled(KERNEL, value)), destination)
    assert np.array_equal(destination.get(), IMAGE.astype(np.float32))


def test_deconvolution_refuses_meaningless_arguments():
    for arguments, options, kind, message in [
        ((IMAGE, 0 * KERNEL), {}, ValueError, "psf is empty"),
        ((IMAGE, -KERNEL), {}, ValueError, "psf is empty"),
        ((1j * IMAGE, KERNEL), {}, TypeError, "image is complex"),
        ((IMAGE, 1j * KERNEL), {}, TypeError, "psf is complex"),
        ((IMAGE, KERNEL), {"num_iterations": 0}, ValueError, "num_iterations.*got 0"),
        ((IMAGE, KERNEL), {"num_iterations": 2.5}, ValueError, "whole number"),
        ((IMAGE, KERNEL), {"num_iterations": "9"}, TypeError, "num_iterations must be a number"),
        ((IMAGE, KERNEL), {"regularization": -1}, ValueError, "regularization.*got -1"),
        ((IMAGE, KERNEL), {"regularization": 1}, ValueError, "near 0.002"),
    ]:
        with pytest.raises(kind, match=message):
            deconvolve(*arguments, **options)


def test_plans_refuse_what_they_were_not_made_for():
    with pytest.raises(ValueError, match=r"boundary must be one of.*'mirror'"):
        Convolution(KERNEL, IMAGE.shape, boundary="mirror")
    with pytest.raises(ValueError, match="background"):
        RichardsonLucy(KERNEL, IMAGE.shape, background=np.nan)
    with pytest.raises(TypeError, match="made for a real one"):
        Convolution(KERNEL, IMAGE.shape).replace_kernel(1j * KERNEL)
    for plan in (Convolution, RichardsonLucy):
        with pytest.raises(ValueError, match=r"\(26, 21\).*made for \(21, 26\)"):
            plan(KERNEL, IMAGE.shape)(IMAGE.T)
        with pytest.raises(TypeError, match="shape must be a sequence of integers"):
            plan(KERNEL, IMAGE)
        with pytest.raises(ValueError, match="at least one element"):
            plan(KERNEL, (0, 9))


def test_arrays_of_another_context(call, switch_context):
    old, old_spectrum = cle.push(IMAGE), cle.forward_fft(IMAGE)
    switch_context()
    with pytest.raises(ValueError, match="source belongs to another OpenCL context"):
        call(old)
    with pytest.raises(ValueError, match="destination belongs to another OpenCL context"):
        call(IMAGE, destination=old_spectrum)
    with pytest.raises(ValueError, match="another OpenCL context"):
        abs(old_spectrum)


@pytest.mark.parametrize("kind", [Convolution, RichardsonLucy])
def test_a_plan_of_another_context(kind, switch_context):
    plan = kind(KERNEL, IMAGE.shape)
    switch_context()
    with pytest.raises(RuntimeError, match="Make the plan again"):
        plan(IMAGE)


def test_a_job_too_large_for_the_device(call):
    with pytest.raises(MemoryError, match=r"needs \d+ bytes.*\d+ bytes.*available.*tiles"):
        call(np.broadcast_to(np.uint8(1), (9000, 9000, 9000)))


def test_a_small_memory_budget(call, monkeypatch, empty_cache):
    monkeypatch.setenv("CLE_FFT_MEMORY_LIMIT", "5000")
    with pytest.raises(MemoryError, match=r"needs \d+ bytes.* 5000 bytes.*available.*tiles"):
        call(IMAGE)


def failing_allocations(monkeypatch, fails):
    allocate = cl.Buffer

    def maybe_failing(context, flags, size=0, hostbuf=None):
        if fails():  # The driver's own refusal of an absurd size.
            return allocate(context, cl.mem_flags.READ_WRITE, 1 << 62)
        return allocate(context, flags, size, hostbuf)

    monkeypatch.setattr("cle_fft._device.memory.cl.Buffer", maybe_failing)


def test_a_failed_allocation(call, monkeypatch):
    call(IMAGE)
    failing_allocations(monkeypatch, lambda: True)
    with pytest.raises(MemoryError, match=r"needs \d+ bytes.*available.*tiles"):
        call(IMAGE)


def test_cached_plans_give_way_when_memory_runs_out(call, monkeypatch):
    expected = call(IMAGE).get()
    convolve(IMAGE[0], KERNEL[0])
    attempts = iter([True])
    failing_allocations(monkeypatch, lambda: next(attempts, False))
    plans_before = cache_info().plans
    assert np.array_equal(call(IMAGE).get(), expected)
    assert cache_info().plans < plans_before


@pytest.mark.parametrize("variable", ["CLE_FFT_ENGINE", "CLE_FFT_MEMORY_LIMIT"])
def test_a_misspelt_setting(monkeypatch, empty_cache, variable):
    monkeypatch.setenv(variable, "lots")
    with pytest.raises(ValueError, match=f"{variable} is 'lots'"):
        convolve(IMAGE, KERNEL)
