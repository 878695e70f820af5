"""Skew and drift in the window."""

import numpy as np

import cle_fft
from cle_fft import io


def test_a_skewed_series_gives_an_upright_layer_with_its_true_scale(
    user, viewer, random, in_empty_folder
):
    scene = np.kron(random.random((4, 6, 7)), np.full((3, 4, 4), 300))
    frames = np.uint16([scene[..., 2:], scene[..., :-2]])
    optics = {"na": 1, "immersion_index": 1.333, "channels": (io.Channel(wavelength_nm=520),)}
    io.write("in.ome.tif", io.Stack(frames, "TZYX", voxel_size_um=(0.3, 0.1, 0.1), **optics))
    viewer.open("in.ome.tif", plugin="cle-fft")
    widget = user.open("Deconvolve")
    given = {"skew": -30, "sheet_thickness": 1.2, "correct_drift": True, "iterations": 2}
    user.fill(widget, **given)
    layer = user.run(widget)
    with cle_fft.notes.collecting():  # Noiseless blocks are no microscope's image.
        assert np.array_equal(layer.data, cle_fft.deconvolve(io.read("in.ome.tif"), **given).image)
    assert np.allclose(layer.scale[1:], 0.1)
    assert user.run(widget, widget.preview_button).data.shape == (1, *layer.data.shape[1:])
