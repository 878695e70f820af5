"""Which engine runs, what happens without pyvkfft, and VkFFT's self-check."""

import dataclasses
import math
import warnings

import numpy as np
import pyclesperanto_prototype as cle
import pytest

import cle_fft
import reference
from cle_fft import _engines
from cle_fft._convolution import _describe_job
from cle_fft._device import context
from cle_fft._engines.vkfft.transform import Transform
from reference import assert_close

KERNEL = np.arange(28.0).reshape(4, 7)


@pytest.fixture
def as_gpu(monkeypatch):
    """Have the device pass for a GPU, so that it also runs the kernels' GPU variants."""
    monkeypatch.delenv("CLE_FFT_ENGINE", raising=False)
    device = dataclasses.replace(context.current_device(), is_cpu=False)
    monkeypatch.setattr(context, "_describe", lambda queue: device)
    return device


def assert_all_operations_right(random):
    image, kernel = random.random((21, 26)), random.random((4, 7))
    assert_close(cle.convolve_fft(image, kernel), reference.convolve(image, kernel))
    assert_close(cle.inverse_fft(2 * cle.forward_fft(image)), 2 * image)
    assert_close(
        cle.deconvolve_richardson_lucy(image, kernel, accelerate=True, regularization=0.002),
        reference.richardson_lucy(image, kernel, 20, True, 0.002),
    )


def test_the_device_type_picks_the_engine(vkfft_engine, as_gpu, random):
    assert _engines.select_engine(dataclasses.replace(as_gpu, is_cpu=True)).name == "cpu"
    assert _engines.select_engine(as_gpu).name == "vkfft"
    assert_all_operations_right(random)


@pytest.fixture
def without_pyvkfft(monkeypatch):
    monkeypatch.setattr(_engines, "import_problem", lambda: "No module named 'pyvkfft'")


def test_a_gpu_without_pyvkfft_gets_our_kernels_and_no_warning(as_gpu, without_pyvkfft, random):
    assert _engines.select_engine(as_gpu).name == "gpu"
    assert_all_operations_right(random)


def test_doubles_then_go_through_the_host_with_one_warning(as_gpu, without_pyvkfft, random):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for values in (random.random(30), random.random((4, 7))):
            assert_close(cle_fft.fft.fftn(values), np.fft.fftn(values), 1e-14)
    (warning,) = [one for one in caught if one.category is RuntimeWarning]
    assert "`gpu` extra" in str(warning.message)
    assert warning.filename == __file__


def test_a_gpu_never_gets_the_cpu_kernels(as_gpu, monkeypatch):
    monkeypatch.setenv("CLE_FFT_ENGINE", "cpu")
    with pytest.warns(RuntimeWarning, match="is a GPU, so it gets the 'gpu' engine"):
        assert _engines.select_engine(as_gpu).name == "gpu"


def test_forcing_a_missing_engine_is_an_error(monkeypatch, without_pyvkfft):
    monkeypatch.setenv("CLE_FFT_ENGINE", "vkfft")
    with pytest.raises(RuntimeError, match="cle-fft doctor"):
        cle.forward_fft([1, 2])


@pytest.mark.parametrize("faulty_direction", ["forward", "inverse"])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (cle.forward_fft, np.fft.fftn),
        (lambda x: cle.convolve_fft(x, KERNEL), lambda x: reference.convolve(x, KERNEL)),
    ],
)
def test_after_one_wrong_value_from_vkfft_our_kernels_take_over(
    vkfft_engine, empty_cache, monkeypatch, random, call, expected, faulty_direction
):
    apply = Transform.apply

    def faulty(self, values, *, inverse):
        apply(self, values, inverse=inverse)
        if inverse == (faulty_direction == "inverse"):
            wrong = values.get()
            wrong.flat[9:11] = 0
            values.set(wrong)

    image = random.random((21, 26))
    monkeypatch.setattr(Transform, "apply", faulty)
    with pytest.warns(RuntimeWarning, match=f"wrong answer.*{faulty_direction}.*own kernels"):
        assert_close(call(image), expected(image))
    cle_fft.clear_cache()


def test_a_plan_for_which_vkfft_needs_more_memory_is_ours(vkfft_engine, monkeypatch, random):
    image, kernel = random.random(2_000_000), random.random(9)
    with pytest.warns(RuntimeWarning, match=r"pyvkfft needs \d+ more bytes.*own kernels"):
        plan = cle_fft.Convolution(kernel, image.shape)
    assert_close(plan(image), reference.convolve(image, kernel))
    monkeypatch.setenv("CLE_FFT_ENGINE", "gpu")
    assert plan.nbytes == cle_fft.Convolution(kernel, image.shape).nbytes


def test_padding_is_smooth_and_known_before_anything_is_allocated(engine):
    shape = (129, 513, 513)
    job = _describe_job(shape, (9, 9, 9), "constant", correlate=False)
    convolver = _engines.select_engine(context.current_device()).convolver(job)
    assert math.prod(convolver.grid_shape) < 1.2 * math.prod(shape)
    assert sum(convolver.buffer_bytes) < 2.4 * 4 * math.prod(shape)
