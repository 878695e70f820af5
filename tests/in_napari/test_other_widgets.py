import numpy as np
import pytest
import tifffile

import cle_fft
import reference


def test_make_psf_from_the_optics_for_the_open_image(user, viewer, random):
    widget = user.open("Make PSF")
    user.fails(widget, "the voxel size")
    viewer.add_image(random.random((5, 9, 9)), scale=(0.1, 0.04, 0.04))
    assert widget.fields["voxel_size"].hint == "0.1, 0.04, 0.04"
    user.fill(widget, na=1.4, wavelength=520, immersion="oil", pinhole=0.5)
    layer = user.run(widget)
    optics = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515, "pinhole_au": 0.5}
    expected = cle_fft.psf.confocal(
        **optics, excitation_nm=481, vectorial=True, voxel_size_um=(0.1, 0.04, 0.04)
    )
    assert np.array_equal(layer.data, expected)
    assert list(layer.scale) == [0.1, 0.04, 0.04]
    depth = cle_fft.psf.fwhm(expected, voxel_size_um=layer.scale)[0]
    assert f"FWHM z {depth:.3g}" in widget.status.text()


def test_make_psf_for_two_photons_needs_only_the_laser(user):
    widget = user.open("Make PSF")
    user.fill(
        widget, mode="two_photon", excitation=920, na=1, immersion="water", voxel_size=".1 .1"
    )
    assert user.run(widget).name == "PSF 920 nm"


def test_make_psf_from_real_beads(user, viewer, data, random):
    widget = user.open("Make PSF")
    widget.beads.value = viewer.add_image(random.poisson(100, (20, 60, 60)))
    user.fails(widget, "No beads")
    beads = tifffile.imread(data / "microscopy/confocal_beads.tif")
    widget.beads.value = viewer.add_image(beads, scale=(0.125, 0.0225, 0.0225))
    assert user.run(widget).data.sum() == pytest.approx(1, abs=1e-5)
    assert " um\nBeads averaged: 4" in widget.status.text()


def test_convolve(user, viewer, random):
    kernel = viewer.add_image(random.random((4, 7)))
    image = viewer.add_image(random.random((3, 40, 50)), scale=(2, 1, 1), colormap="green")
    widget = user.open("Convolve")
    user.fails(widget, "Choose the layer")
    widget.axes.value = "TYX"
    widget.kernel.value = kernel
    result = user.run(widget)
    expected = reference.convolve(image.data, kernel.data / kernel.data.sum(), "nearest")
    reference.assert_close(result.data, expected)
    assert (list(result.scale), result.colormap.name) == ([2, 1, 1], "green")


def test_painting_on_a_spectrum_removes_or_keeps_stripes(user, viewer, random):
    y, x = np.indices((63, 80))
    stripes = np.cos(2 * np.pi * (5 * y / 63 + 12 * x / 80))
    smooth = 3 + np.sin(2 * np.pi * x / 80)
    frames = np.stack([smooth + stripes, 2 * smooth + stripes])
    viewer.add_image(frames, scale=(1, 0.2, 0.2), colormap="cyan")
    inverse, forward = user.open("Inverse FFT"), user.open("Forward FFT")
    user.fails(inverse, "Make one with Forward FFT")
    forward.axes.value = "TYX"
    shown = user.run(forward).data
    assert shown[0, 31, 40] == shown[0].max() == pytest.approx(np.log10(3 * 63 * 80))
    reference.assert_close(user.run(inverse).data, frames)

    inverse.new_mask_button.click()
    viewer.layers[-1].brush_size = 3
    viewer.layers[-1].paint((31 + 5, 40 + 12), 1)
    result = user.run(inverse)
    reference.assert_close(result.data, np.stack([smooth, 2 * smooth]))
    assert (list(result.scale), result.colormap.name) == ([1, 0.2, 0.2], "cyan")
    inverse.painted.value = True
    reference.assert_close(user.run(inverse).data, np.stack([stripes, stripes]))
    inverse.mask.value = viewer.add_labels(np.zeros((5, 5), int))
    user.fails(inverse, "The mask has shape")


def test_restore_takes_what_calibrate_has_measured(user, viewer, random, tmp_path):
    scale, optics = (0.4, 0.15, 0.15), {"na": 0.8, "wavelength_nm": 520, "immersion_index": 1}
    point = cle_fft.psf.widefield(
        **optics,
        voxel_size_um=scale,
        shape=(15, 31, 31),
        vectorial=True,
        aberrations={"coma_x": 0.3},
    )
    beads = viewer.add_image(100 + random.poisson(1e6 * point), scale=scale)
    widget = user.open("Calibrate")
    widget.axes.value = "ZYX"
    user.fails(widget, "the NA")
    user.fill(widget, na=0.8, wavelength=520, immersion="air", bead_size="50nm")
    assert user.run(widget).name == "Bead, fitted, 520 nm"
    assert "0.30 rad of coma" in widget.status.text()
    widget.use_button.click()
    restore = user.open("Restore")
    restore.inputs.image.value = beads
    restore.inputs.axes.value = "ZYX"
    user.run(restore)
    restore.save_result(tmp_path / "restored.ome.tif")
    user.wait_until(lambda: not restore.is_running)
    assert "0.30 rad of coma" in cle_fft.io.read(tmp_path / "restored.ome.tif").record["pupil"][0]
    widget.save(tmp_path / "scope.json")
    assert cle_fft.Calibration.load(tmp_path / "scope.json") == widget.result
    assert "Strehl ratio" in (tmp_path / "scope.html").read_text()
