"""The toolbox's share of simulated_gpu_job.py."""

import numpy as np
import skimage.feature

import cle_fft
from cle_fft._device.inputs import packed_copy
from cle_fft._engines import select_engine
from cle_fft._engines.cpu import periodic
from reference import assert_close


def run(device):
    # The shape of `transform_and_convert`, whose plans are thus at hand.
    random = np.random.default_rng(0)
    image = random.random((3, 5, 6), np.float32)
    assert_close(cle_fft.power_spectrum(image), np.abs(np.fft.fftshift(np.fft.fftn(image))) ** 2)
    assert_close(cle_fft.filters.butterworth(image, 1e-4), image - image.mean())
    moved = np.roll(image, 1, 2)
    shift = cle_fft.registration.phase_cross_correlation(image, moved, upsample_factor=4)[0]
    assert shift.tolist() == [0, 0, -1]
    line, valid = image.ravel()[:8], np.arange(8) != 3
    shift = cle_fft.registration.phase_cross_correlation(
        line, line, reference_mask=valid, overlap_ratio=0.6
    )[0]
    assert shift.tolist() == [0]
    assert_close(cle_fft.align_fft(image[0], image[0]), image[0])
    wide, template = random.random((3, 5, 21)), random.random((2, 2, 3))
    expected = skimage.feature.match_template(wide, template, True, "symmetric")
    assert_close(cle_fft.match_template_fft(wide, template), expected)
    if select_engine(device).name == "cpu":
        for shape, dtype in [((2, 3, 18), "f"), ((53, 14), "d")]:
            values = random.random(shape)
            spectrum = periodic.forward(device, packed_copy(device, values, dtype), len(shape))
            assert_close(periodic.inverse(device, spectrum, shape, is_real=True).get(), values)
