"""pyclesperanto's arrays and operations, whether or not its prototype is installed too."""

import importlib.util
import operator
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pyclesperanto as cle
import pyopencl as cl
import pytest
from scipy import ndimage

import cle_fft
import reference
from cle_fft._cle import successor
from cle_fft._device import libraries
from cle_fft._device.context import current_device
from reference import assert_close

HAS_PROTOTYPE = importlib.util.find_spec("pyclesperanto_prototype") is not None
NAMES = ["convolve_fft", "forward_fft", "inverse_fft", "deconvolve_richardson_lucy"]
NAMES += ["bandpass_fft", "power_spectrum", "match_template_fft", "align_fft"]
IMAGE = np.random.default_rng(1).poisson(105, (5, 21, 26)).astype(np.uint16)
KERNEL = np.random.default_rng(2).random((3, 4, 7)).astype(np.float32) / 40
BLURRED = reference.convolve(IMAGE, KERNEL)
RESTORED = reference.richardson_lucy(IMAGE, KERNEL, 20)
CALLS = {
    "convolve": (cle.convolve_fft, BLURRED),
    "through cle_fft": (cle_fft.convolve_fft, BLURRED),
    "deconvolve": (cle.deconvolve_richardson_lucy, RESTORED),
    "inverse": (lambda x, _, **out: cle.inverse_fft(x, **out), np.fft.ifftn(IMAGE).real),
    "bandpass": (
        lambda x, _, **out: cle.bandpass_fft(x, small_size=np.pi, **out),
        ndimage.gaussian_filter(IMAGE.astype(float), np.sqrt(2), truncate=5),
    ),
    "Convolution": (lambda x, k, **out: cle_fft.Convolution(k, x.shape)(x, **out), BLURRED),
    "RichardsonLucy": (lambda x, k, **out: cle_fft.RichardsonLucy(k, x.shape)(x, **out), RESTORED),
}


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


def assert_its(result, expected):
    assert isinstance(result, cle.Array)
    assert_close(result.get(), expected)


def run(script, **environment):
    command = [sys.executable, "-W", "ignore", "-c", script]
    subprocess.run(command, env={**os.environ, **environment}, check=True, timeout=120)


@pytest.mark.parametrize("name", NAMES)
def test_it_lists_the_operations(name):
    operation = getattr(cle, name)
    assert cle.operations(operation.categories)[name] is operation
    assert pickle.loads(pickle.dumps(operation)) is operation


def test_the_toolbox_takes_and_returns_its_arrays():
    image, template = cle.push(IMAGE), IMAGE[1:4, 3:9, 5:10]
    power = np.abs(np.fft.fftshift(np.fft.fftn(IMAGE))) ** 2
    assert_its(cle.power_spectrum(image), power)
    scores = cle.match_template_fft(image, cle.push(template))
    assert isinstance(scores, cle.Array)
    assert scores.get()[2, 6, 7] == pytest.approx(1, abs=1e-5)
    aligned = cle.align_fft(cle.push(np.roll(IMAGE, 3, 2)), image)
    assert isinstance(aligned, cle.Array)
    assert np.abs(aligned.get() - IMAGE)[..., :22].max() < 2
    floats = IMAGE.astype(np.float32)
    assert_its(cle_fft.filters.butterworth(cle.push(floats)), cle_fft.filters.butterworth(floats))
    moved = cle.push(np.roll(floats, 3, 2))
    assert cle_fft.registration.phase_cross_correlation(image, moved)[0].tolist() == [0, 0, -3]


def test_imported_second_it_gets_them_too_and_earlier_plans_live_on():
    run("""
import sys, cle_fft
assert "pyclesperanto" not in sys.modules
plan = cle_fft.Convolution([2], (2,))
earlier = plan([1, 2])
from pyclesperanto import *
assert isinstance(convolve_fft([1, 2], [2]), Array)
assert plan(earlier).get().round().tolist() == [4, 8]
""")


def test_without_a_driver_it_says_so_and_cle_fft_works(tmp_path):
    script = """
import pyclesperanto, cle_fft, pytest
with pytest.raises(RuntimeError, match="install a driver"):
    pyclesperanto.forward_fft([1, 2])
assert cle_fft.forward_fft([1, 2]).get()[0] == 3
"""
    run(script, OCL_ICD_VENDORS=str(tmp_path))


def test_its_arrays_in_and_out_without_the_host(call, monkeypatch):
    function, expected = call
    image, kernel = cle.push(IMAGE), cle.push(KERNEL)
    crossed, copy = [0], cl.enqueue_copy

    def counted_copy(queue, *ends, **options):
        crossed.extend(end.nbytes for end in ends if isinstance(end, np.ndarray))
        return copy(queue, *ends, **options)

    with monkeypatch.context() as patch:
        patch.setattr(cl, "enqueue_copy", counted_copy)
        for transfer in ("get", "set"):
            patch.setattr(type(image), transfer, lambda *_: pytest.fail("a copy through the host"))
        result = function(image, kernel)
    assert max(crossed) < IMAGE.nbytes
    assert_its(result, expected)
    assert np.array_equal(image.get(), IMAGE)


def test_destinations(call):
    function, expected = call
    kernel, both = cle.push(KERNEL), cle.push(IMAGE.astype(np.float32))
    for image, destination in [
        (IMAGE, cle.create(IMAGE.shape)),
        (cle.push(IMAGE), np.empty(IMAGE.shape)),
        (both, both),
    ]:
        assert function(image, kernel, destination=destination) is destination
        assert_close(np.asarray(destination), expected)
    with pytest.raises(ValueError, match="destination has shape"):
        function(both, kernel, destination=cle.create((3, 3)))


def test_an_integer_destination_rounds():
    destination = cle.convolve_fft([1.2, 1.4], [2], cle.create((2,), np.uint8))
    assert destination.get().tolist() == [2, 3]


def test_its_operations_return_its_arrays_for_any_input():
    assert_its(cle.convolve_fft(IMAGE, KERNEL), BLURRED)
    assert_its(cle.convolve_fft(IMAGE, KERNEL, device=cle.get_device()), BLURRED)


def test_deconvolve_and_steps():
    image, kernel = cle.push(IMAGE), cle.push(KERNEL)
    for count in (None, 4):
        expected = cle_fft.deconvolve(IMAGE, KERNEL, num_iterations=count).image
        assert_its(cle_fft.deconvolve(image, KERNEL, num_iterations=count).image, expected)
    on_host = cle_fft.deconvolve(IMAGE, kernel, num_iterations=4, mask=image > 0).image
    assert isinstance(on_host, np.ndarray)
    assert_close(on_host, expected)
    step = next(cle_fft.RichardsonLucy(kernel, IMAGE.shape).steps(image))
    assert step.iteration == 1
    assert_its(step.estimate(), reference.richardson_lucy(IMAGE, KERNEL, 1))


def test_the_other_modules():
    values = IMAGE.astype(np.float32)
    image = cle.push(values)
    assert_its(cle_fft.fft.irfftn(cle_fft.fft.rfftn(image)), values)
    assert_its(cle_fft.fft.fftshift(image), np.fft.fftshift(values))
    assert_its(cle_fft.conv1d(image, np.ones((1, 21, 1), "f4")), values.sum(1, keepdims=True))
    assert_its(cle_fft.signal.fftconvolve(image, np.full((1, 1, 1), 2, "f4")), 2 * values)
    assert_close(cle_fft.tiled.convolve(image, cle.push(KERNEL)).compute(), BLURRED)


def test_spectra_stay_on_its_context_and_their_parts_are_its_arrays():
    image, expected = cle.push(IMAGE), np.fft.fftn(IMAGE)
    spectrum = cle.forward_fft(image)
    assert_close(np.asarray(spectrum), expected)
    assert_its(abs(spectrum), abs(expected))
    assert_its(spectrum[1:, ::2].imag, expected[1:, ::2].imag)
    spectrum *= image
    assert_its(cle_fft.inverse_fft(spectrum / image + 0), IMAGE)
    with pytest.raises(TypeError, match="complex64"):
        cle.forward_fft(image, cle.create(IMAGE.shape))


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_its_array_on_the_left_never_drops_the_imaginary_part(operation):
    image = cle.push(IMAGE)
    with pytest.raises((TypeError, ValueError)):
        operation(image, cle.forward_fft(image))


def slowly_filled(shape, value):
    """Return at once an array that a kernel of its own has yet to fill."""
    source = """
    __kernel void slow(__global float *values, float value) {
        float x = 0;
        for (int i = 0; i < 100000000; i++) x = x * 0.5f + value / 2;
        for (int i = 0; i < 64; i++) values[i] = x;
    }"""
    array = cle.push(np.zeros(shape, np.float32))
    cle.native_execute(
        kernel_source=source,
        kernel_name="slow",
        parameters={"values": array, "value": float(value)},
        global_size=(1, 1, 1),
    )
    return array


def test_ours_wait_for_its_queued_kernels():
    cle.convolve_fft(np.ones((8, 8)), [[2]])
    assert_its(cle.convolve_fft(slowly_filled((8, 8), 3), [[2]]), np.full((8, 8), 6))
    destination = cle.convolve_fft(np.ones((8, 8)), [[2]], slowly_filled((8, 8), 3))
    assert_its(destination, np.full((8, 8), 2))


@pytest.mark.parametrize("has_destination", [False, True])
def test_its_kernels_wait_for_ours(has_destination):
    image, kernel = cle.push(IMAGE), cle.push(KERNEL)
    expected = cle.deconvolve_richardson_lucy(image, kernel, num_iterations=2000).get()
    destination = cle.push(np.zeros(IMAGE.shape, np.float32)) if has_destination else None
    result = cle.deconvolve_richardson_lucy(image, kernel, destination, num_iterations=2000)
    assert_its(cle.copy(result), expected)


def test_it_may_overwrite_an_input_as_soon_as_a_call_returns():
    image = cle.push(np.ones((8, 8), np.float32))
    spectrum = cle.forward_fft(image)
    gate = cl.UserEvent(spectrum.context)
    cl.enqueue_barrier(spectrum.queue, [gate])
    opener = threading.Timer(0.3, gate.set_status, [cl.command_execution_status.COMPLETE])
    opener.start()
    product = spectrum * image
    image.fill(0)
    opener.join()
    assert product.get()[0, 0] == 64


def test_no_buffer_is_kept():
    image = cle.push(IMAGE)
    result = cle.convolve_fft(image, KERNEL)
    buffers = [successor._buffer(image), successor._buffer(result)]
    del image, result
    assert [buffer.reference_count for buffer in buffers] == [1, 1]


def test_other_back_ends_go_through_the_host_with_a_warning(call, monkeypatch):
    function, expected = call
    image, destination = cle.push(IMAGE), cle.create(IMAGE.shape)
    monkeypatch.setattr(type(image), "__dlpack_device__", lambda _: (2, 0))  # CUDA
    monkeypatch.setattr(libraries, "guest", successor.Successor(cle))
    if not HAS_PROTOTYPE:
        monkeypatch.setattr(libraries, "owner", libraries.OwnQueue())
    with pytest.warns(RuntimeWarning, match="through the host.*select_backend") as caught:
        results = function(image, KERNEL), function(image, KERNEL, destination=destination)
    assert {warning.filename for warning in caught} == {__file__}
    assert results[1] is destination
    for result in results:
        assert_its(result, expected)


def test_a_plan_from_a_numpy_kernel():
    plan = cle_fft.Convolution(KERNEL, IMAGE.shape)
    if HAS_PROTOTYPE:
        with pytest.warns(RuntimeWarning, match="make a plan from a kernel that is one of them"):
            assert_its(plan(cle.push(IMAGE)), BLURRED)
    else:
        assert_its(plan(cle.push(IMAGE)), BLURRED)
        assert current_device().queue == libraries.guest.queue()


if HAS_PROTOTYPE:

    def test_the_prototype_keeps_its_own_arrays():
        import pyclesperanto_prototype as prototype

        its_type = type(prototype.push(IMAGE))
        assert type(prototype.convolve_fft(IMAGE, KERNEL)) is its_type
        with pytest.warns(RuntimeWarning, match="another OpenCL context"):
            mixed = prototype.convolve_fft(prototype.push(IMAGE), cle.push(KERNEL))
        assert type(mixed) is its_type
        assert_close(mixed, BLURRED)
        with pytest.warns(RuntimeWarning, match="through the host"):
            assert_its(cle.convolve_fft(prototype.push(IMAGE), KERNEL), BLURRED)
