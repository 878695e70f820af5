"""The command, the widget and Python give one file the same result."""

import json

import numpy as np
import pytest

from cle_fft import batch, io
from command_line import acquisition, run

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def deconvolved(user, widget, layer):
    widget.inputs.image.value = layer
    result = user.run(widget)
    return result.data, json.loads(json.dumps(result.metadata["cle_fft"].record))


def test_a_confocal_file_gives_the_same_array_and_record_three_ways(user, viewer, random):
    channel = io.Channel(wavelength_nm=560.25, excitation_nm=488, mode="SpinningDiskConfocal")
    optics = {"na": 1.406, "immersion_index": 1.518, "voxel_size_um": (0.15, 0.05125, 0.05125)}
    scene = np.kron(random.random((4, 8, 8)), np.full((3, 5, 5), 30))
    image = (100 + random.poisson(scene)).astype(np.uint16)
    io.write("cell.ome.tif", io.Stack(image, "ZYX", channels=(channel,), **optics))

    assert run("deconvolve cell.ome.tif -o command.ome.tif --pinhole 0.8 --background 100") == 0
    command = io.read("command.ome.tif")
    ((psf,),) = command.record["parameters"]["psf"]
    assert (psf["model"], psf["excitation_nm"], psf["na"]) == ("spinning_disk", 488, 1.406)

    (outcome,) = batch.deconvolve("cell.ome.tif", "python.ome.tif", pinhole=0.8, background=100)
    python = io.read("python.ome.tif")
    assert np.array_equal(python.data, command.data)
    assert python.record == outcome.record == command.record

    (layer,) = viewer.open("cell.ome.tif", plugin="cle-fft")
    widget = user.open("Deconvolve")
    user.fill(widget, pinhole=0.8, background=100)
    array, record = deconvolved(user, widget, layer)
    assert np.array_equal(array, command.data)
    assert record == command.record

    user.fill(widget, mode="widefield", pinhole="", iterations=1)
    assert deconvolved(user, widget, layer)[1]["parameters"]["psf"][0][0]["model"] == "widefield"


def test_a_files_channels_get_the_commands_psfs_one_layer_at_a_time(user, viewer, random):
    channels = (io.Channel(wavelength_nm=450), io.Channel(wavelength_nm=670))
    optics = {"na": 1.4, "immersion_index": 1.515, "voxel_size_um": (0.3, 0.13, 0.13)}
    image = random.poisson(50, (2, 20, 12, 12)).astype(np.uint16)
    io.write("two.ome.tif", io.Stack(image, "CZYX", channels=channels, **optics))
    assert run("deconvolve two.ome.tif -o out.ome.tif --iterations 3") == 0
    layers = viewer.open("two.ome.tif", plugin="cle-fft")
    widget = user.open("Deconvolve")
    user.fill(widget, iterations=3)
    for layer, expected in zip(layers, io.read("out.ome.tif").data, strict=True):
        for box, other in zip(widget.inputs.channels.boxes, layers, strict=True):
            box.setChecked(other is layer)
        result = user.run(widget)
        assert result.name == f"{layer.name} deconvolved"
        assert np.array_equal(result.data, expected)


def test_the_widget_refuses_and_warns_as_the_command_does(user, viewer, random):
    acquisition("sheet.ome.tif", random, ['EmissionWavelength="500" AcquisitionMode="STED"'], 1)
    viewer.open("sheet.ome.tif", plugin="cle-fft")
    widget = user.open("Deconvolve")
    user.fails(widget, "STED, for which there is no model. Give a PSF layer.")
    viewer.add_image(np.diag([1.0, 0.1, 0]), name="PSF")
    user.fill(widget, iterations=1)
    user.run(widget)
    assert "not at its centre" in user.heard("warning")
