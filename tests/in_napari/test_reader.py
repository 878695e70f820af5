"""Our reader, and the axes of layers that other readers open."""

from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
import yaml

import cle_fft
from cle_fft import io
from cle_fft._io.readers import READERS
from cle_fft.simulation import relative_error
from command_line import PSF, acquisition, restored

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def hyperstack(random, shape=(3, 3, 20, 24)):
    data = random.poisson(90, shape).astype(np.uint16)
    metadata = {"axes": "ZCYX", "spacing": 0.5, "unit": "um"}
    tifffile.imwrite("fiji.tif", data, imagej=True, resolution=(5, 5), metadata=metadata)
    return data


def test_the_manifest_lists_the_suffix_of_every_reader():
    manifest = yaml.safe_load(Path(cle_fft.__file__).with_name("napari.yaml").read_text())
    (reader,) = manifest["contributions"]["readers"]
    patterns = {f"*{suffix}" for one in READERS for suffix in one.suffixes}
    assert set(reader["filename_patterns"]) == patterns


def test_each_channel_is_a_lazy_layer_and_they_are_saved_as_one(viewer, random):
    data = acquisition("run.ome.tif", random)
    layers = viewer.open("run.ome.tif", plugin="cle-fft")
    assert [(one.name, one.colormap.name) for one in layers] == [
        ("run DAPI <1>", "blue"),
        ("run Cy5", "magenta"),
    ]
    for number, layer in enumerate(layers):
        assert isinstance(layer.data, da.Array)
        assert np.array_equal(layer.data.compute(), data[:, number])
        assert layer.axis_labels == tuple("tzyx")
    viewer.layers.reverse()
    viewer.layers.save("again.ome.tif", plugin="cle-fft")
    saved, original = io.read("again.ome.tif"), io.read("run.ome.tif")
    assert np.array_equal(saved.data, data)
    assert (saved.channels, saved.na) == (original.channels, original.na)


@pytest.mark.parametrize("name", ["CD_s_1_t_3_c_2_z_5.czi", "ndtiff3.2_multichannel"])
def test_a_microscopes_file_or_folder_opens_as_io_reads_it(viewer, data, name):
    stack = io.read(data / "vendor" / name, lazy=True)
    layers = viewer.open(data / "vendor" / name, plugin="cle-fft")
    assert len(layers) == len(stack.channels) > 1
    assert np.array_equal(layers[1].data[0, 0].compute(), stack.data[0, 1, 0].compute())
    assert layers[1].metadata["cle_fft"].channels == stack.channels[1:2]


def test_a_dark_first_plane_does_not_set_the_contrast(viewer):
    data = np.zeros((9, 8, 8), np.uint16)
    data[4, 2, 2] = 700
    io.write("dark.ome.tif", io.Stack(data, "ZYX"))
    assert viewer.open("dark.ome.tif", plugin="cle-fft")[0].contrast_limits == [0, 700]


def test_a_hyperstack_that_napari_opened_has_the_files_axes(user, viewer, random):
    data = hyperstack(random)
    viewer.add_image(PSF, name="PSF")
    widget = user.open("Deconvolve")
    viewer.open("fiji.tif", plugin="napari")
    assert widget.inputs.axes.value == "ZCYX"
    assert widget.fields["voxel_size"].hint == "0.5, 0.2, 0.2"
    user.fill(widget, iterations=3)
    result = user.run(widget)
    assert relative_error(result.data[1, 2], restored(data[1, 2], PSF, 3)) < 1e-4
    assert (result.axis_labels, list(result.scale)) == (tuple("zcyx"), [1] * 4)
    widget.save_result(Path("out.ome.tif"))
    user.wait_until(lambda: not widget.is_running)
    saved = io.read("out.ome.tif")
    assert (saved.axes, saved.voxel_size_um) == ("CZYX", (0.5, 0.2, 0.2))
    assert np.array_equal(saved.data, result.data.swapaxes(0, 1))


@pytest.mark.parametrize(
    ("in_file", "in_layer", "axes"),
    [
        ((5, 2), (1, 2, 5), "TCZYX"),
        ((5, 2), (5,), "ZYX"),
        ((3, 3), (3, 3), None),
        ((5, 2), (4, 2), None),
    ],
)
def test_a_reader_that_may_reorder_is_followed_only_where_the_shape_tells(
    screen, random, in_file, in_layer, axes
):
    from napari.layers import Image

    from cle_fft._napari.snapshot import Snapshot

    hyperstack(random, (*in_file, 20, 24))
    data, state, _ = Image(np.zeros((*in_layer, 20, 24))).as_layer_data_tuple()
    assert Snapshot(data, state, Path("fiji.tif").absolute(), "another").known_axes == axes


@pytest.mark.parametrize(
    ("plugin", "shape"), [("napari", (6,)), ("cle-fft", (6,)), ("cle-fft", (2, 6))]
)
def test_the_widget_asks_where_the_file_does_not_say(user, viewer, random, plugin, shape):
    data = random.poisson(90, (*shape, 20, 24)).astype(np.uint16)
    tifffile.imwrite("plain.tif", data, photometric="minisblack")
    (layer,) = viewer.open("plain.tif", plugin=plugin)
    assert np.array_equal(np.asarray(layer.data), data)
    user.fails(user.open("Restore"), "nothing says what is z, time or channel")
