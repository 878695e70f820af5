"""With inputs on the device, images stay there."""

import dataclasses
import itertools

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl.array as cl_array
import pytest

from cle_fft import RichardsonLucy, clear_cache, deconvolve
from cle_fft._device.context import current_device
from cle_fft._device.inputs import packed_copy
from traffic import Traffic

SHAPE, PSF_SHAPE = (8, 64, 64), (33, 31, 31)
IMAGE_BYTES = 4 * np.prod(SHAPE)


@pytest.fixture
def arrays(random, queue):
    image = cl_array.to_device(queue, random.poisson(30, SHAPE).astype(np.uint16))
    return image, cle.push(random.random(PSF_SHAPE))


def test_the_counter_sees_both_directions(engine, random, monkeypatch):
    image, psf = random.random(SHAPE), cle.push(random.random(PSF_SHAPE))
    traffic = Traffic(monkeypatch)
    result = cle.convolve_fft(image, psf)
    assert IMAGE_BYTES <= traffic.bytes_crossed < 1.1 * IMAGE_BYTES
    result.get()
    assert 2 * IMAGE_BYTES <= traffic.bytes_crossed < 2.1 * IMAGE_BYTES
    assert IMAGE_BYTES in traffic.allocations


@pytest.mark.parametrize("operation", [cle.convolve_fft, cle.deconvolve_richardson_lucy])
def test_no_image_crosses_even_while_planning(engine, arrays, monkeypatch, operation):
    clear_cache()
    traffic = Traffic(monkeypatch)
    operation(*arrays)
    assert traffic.bytes_crossed < IMAGE_BYTES / 20


def test_stopping_by_itself_reads_back_only_scalars(engine, arrays, monkeypatch):
    deconvolve(*arrays)
    traffic = Traffic(monkeypatch)
    result = deconvolve(*arrays)
    assert len(traffic.copies) >= len(result.history) > 0
    assert max(traffic.copies + traffic.mappings) <= 16


def test_transforms_and_spectrum_arithmetic_copy_nothing(engine, random, monkeypatch):
    image = cle.push(random.random((1, 32, 32)))
    cle.forward_fft(image)  # A new plan uploads its tables.
    traffic = Traffic(monkeypatch)
    spectrum = cle.forward_fft(image)
    cle.inverse_fft(spectrum * spectrum.conj() / (abs(spectrum) + 1) + spectrum[:, ::-1].imag)
    assert sum(traffic.copies) < 100
    # The CPU engine lends SciPy the buffer, which is in the host's memory already.
    assert len(traffic.mappings) == (2 if engine == "cpu" else 0)


@pytest.mark.parametrize("options", [{}, {"accelerate": True, "regularization": 0.002}])
def test_the_loop_neither_allocates_nor_reads_back(engine, arrays, monkeypatch, options):
    image, psf = arrays
    steps = RichardsonLucy(psf, SHAPE, **options).steps(image)
    traffic = Traffic(monkeypatch)
    assert len(list(itertools.islice(steps, 10))) == 10
    assert (traffic.copies, traffic.mappings, traffic.allocations) == ([], [], [])


@pytest.mark.parametrize("options", [{}, {"accelerate": True, "regularization": 0.002}])
def test_nbytes_is_what_a_plan_and_its_run_allocate(engine, arrays, monkeypatch, options):
    image, psf = cle.push(arrays[0].get()), arrays[1]
    traffic = Traffic(monkeypatch)
    plan = RichardsonLucy(psf, SHAPE, **options)
    plan(image)
    assert sum(traffic.allocations) == pytest.approx(plan.nbytes + IMAGE_BYTES, rel=0.01)


@pytest.mark.parametrize(
    ("dtype", "wide"), [("u2", "f4"), (">i2", "f4"), ("u1", "f4"), ("?", "f4"), ("u2", "c8")]
)
def test_a_card_gets_integers_as_they_are_and_no_second_buffer(random, monkeypatch, dtype, wide):
    card = dataclasses.replace(current_device(), is_cpu=False)
    image = random.integers(0, 2 if dtype == "?" else 1 << 16, (7, 331, 101)).astype(dtype).T
    traffic = Traffic(monkeypatch)
    copy = packed_copy(card, image, wide)
    assert image.nbytes <= traffic.bytes_crossed < 1.02 * image.nbytes
    assert traffic.allocations == [copy.nbytes]
    assert np.array_equal(copy.get(), image.astype(wide))
