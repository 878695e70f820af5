"""The frames of a batch know nothing of each other, on any engine and with any local memory."""

import numpy as np
import pyclesperanto_prototype as cle
import pytest

import reference
from cle_fft import fft
from reference import assert_close

pytestmark = pytest.mark.usefixtures("engine")


def with_a_bad_and_a_bright_frame(random, shape):
    frames = random.random(shape, np.float32)
    frames[0].flat[5], frames[3] = np.nan, 1e6 * frames[3]
    return frames


@pytest.mark.parametrize(("shape", "taps"), [((4, 97), (10,)), ((4, 21, 26), (1, 7))])
def test_in_a_convolution(random, shape, taps):
    frames, kernel = with_a_bad_and_a_bright_frame(random, shape), random.random(taps)
    result = cle.convolve_fft(frames, kernel).get()
    for frame in (1, 2, 3):
        assert_close(result[frame], reference.convolve(frames[frame], kernel))


@pytest.mark.parametrize("shape", [(4, 108), (4, 3, 8)])
def test_in_real_transforms(random, shape):
    frames, axes = with_a_bad_and_a_bright_frame(random, shape), range(1, len(shape))
    spectra = fft.rfftn(frames, axes=axes)
    again = fft.irfftn(spectra, axes=axes)
    for frame in (1, 2, 3):
        assert_close(spectra[frame], np.fft.rfftn(reference.wide(frames[frame])))
        assert_close(again[frame], frames[frame])
