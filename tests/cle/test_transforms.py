"""The contract of forward_fft and inverse_fft, on every engine."""

import numpy as np
import pyclesperanto_prototype as cle
import pytest

from reference import assert_close

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize(
    "shape",
    [
        (1,),
        (15,),
        (51,),
        (63,),
        (2060,),
        (13090,),
        (21, 26),
        (21, 1),
        (1208, 1208),
        (1, 32, 32),
        (3, 1, 2),
        (11, 101, 103),
    ],
)
def test_matches_numpy_and_round_trips(random, shape):
    image = random.normal(size=shape)
    spectrum = cle.forward_fft(image)
    assert spectrum.dtype == np.complex64
    assert_close(spectrum, np.fft.fftn(image))
    back = cle.inverse_fft(spectrum)
    assert back.dtype == np.float32
    assert_close(back, image)
    assert_close(spectrum, np.fft.fftn(image))


def test_complex_input_and_destination_keep_imaginary_parts(random):
    field = random.normal(size=(21, 26)) + 1j * random.normal(size=(21, 26))
    assert_close(cle.forward_fft(field), np.fft.fftn(field))
    assert_close(cle.inverse_fft(field), np.fft.ifftn(field).real)
    on_host = np.empty(field.shape, np.complex128)
    assert cle.inverse_fft(field, on_host) is on_host
    assert_close(on_host, np.fft.ifftn(field))


def test_in_place(random):
    image = random.normal(size=(21, 26))
    values = cle.forward_fft(image)
    assert cle.inverse_fft(values, values) is values
    assert_close(values, image)
    assert cle.forward_fft(values, values) is values
    assert_close(values, np.fft.fftn(image))


def test_filtering_chains_with_cle(random):
    image = random.random((21, 26), np.float32)
    blurred = cle.gaussian_blur(image, sigma_x=1, sigma_y=1)
    passband = cle.greater_constant(random.random((21, 26)), constant=0.3)
    result = cle.add_image_and_scalar(
        cle.inverse_fft(cle.forward_fft(blurred) * passband), scalar=1
    )
    expected = np.fft.ifftn(np.fft.fftn(blurred.get()) * passband.get()).real + 1
    assert_close(result, expected)
