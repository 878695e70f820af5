"""The command line on real microscope stacks."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage.registration import phase_cross_correlation

import cle_fft
import reference
from cle_fft._cli import main

STACKS = [("dapi_001", "dapi_psf", 30, 0), ("confocal_lines", "confocal_psf", 20, 1)]


def sharpness(image):
    """Gradient energy above the scale of the noise."""
    return np.mean(ndimage.gaussian_gradient_magnitude(image, 1.5) ** 2)


@pytest.mark.parametrize(("name", "psf_name", "iterations", "offset"), STACKS)
def test_sharper_unshifted_and_explains_the_data(
    engine, data, tmp_path, name, psf_name, iterations, offset
):
    image_path, psf_path = (data / "microscopy" / f"{stem}.tif" for stem in (name, psf_name))
    output = tmp_path / "restored.tif"
    options = f"--iterations {iterations} --background {offset}".split()
    assert (
        main(["deconvolve", str(image_path), "--psf", str(psf_path), "-o", str(output), *options])
        == 0
    )
    raw, psf, restored = (
        reference.wide(tifffile.imread(p)) for p in (image_path, psf_path, output)
    )
    raw, psf = raw - offset, psf / psf.sum()

    assert sharpness(restored) > 2 * sharpness(raw)

    # Away from the edges, because the light from beyond them is not in the file.
    inner = tuple(slice(n // 4, -(n // 4)) for n in raw.shape)
    predicted = reference.convolve(restored, psf, "nearest")
    blurred_again = reference.convolve(raw, psf, "nearest")
    misfit, misfit_of_raw = (
        np.linalg.norm(ndimage.gaussian_filter(model - raw, 1.5)[inner])
        for model in (predicted, blurred_again)
    )
    assert misfit < 0.35 * misfit_of_raw

    smooth = [ndimage.gaussian_filter(image, 1) for image in (raw, predicted)]
    shift, _, _ = phase_cross_correlation(*smooth, upsample_factor=20, normalization=None)
    assert np.abs(shift).max() <= 0.25


@pytest.mark.parametrize(("name", "psf_name", "_iterations", "_offset"), STACKS)
def test_restore_sharpens_and_shifts_nothing(
    cpu_engine, data, name, psf_name, _iterations, _offset
):
    image_path, psf_path = (data / "microscopy" / f"{stem}.tif" for stem in (name, psf_name))
    with cle_fft.notes.collecting():
        raw = cle_fft.io.read(image_path)
        result = cle_fft.restore(raw, psf_path)
    light = reference.wide(raw.data) - result.background
    assert result.stop_reason == "plateau"
    assert (
        sharpness(result.image) / result.image.mean() ** 2
        > 1.5 * sharpness(light) / light.mean() ** 2
    )
    predicted = reference.convolve(result.image, tifffile.imread(psf_path), "nearest")
    smooth = [ndimage.gaussian_filter(image, 1) for image in (light, predicted)]
    shift, _, _ = phase_cross_correlation(*smooth, upsample_factor=20, normalization=None)
    assert np.abs(shift).max() <= 0.25
