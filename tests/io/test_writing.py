"""What we write, as other programs read it."""

import dataclasses
import os

import dask.array as da
import numpy as np
import ome_types
import pyopencl.array as cl_array
import pytest
import tifffile
import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from ome_zarr_models.v05 import Image

from cle_fft import io
from cle_fft._io.formats import writer_for

NAMES = ("a.ome.tif", "a.tif", "a.ome.zarr")
HOSTILE = 'GFP"/><Evil a="&amp; <b> µ 核'


@pytest.fixture
def stack(random):
    return io.Stack(
        random.random((2, 2, 3, 531, 270), np.float32),
        "TCZYX",
        voxel_size_um=(0.3, 0.125, 0.1),
        origin_um=(-2.0, 10.0, 20.5),
        time_step_s=1.5,
        channels=(
            io.Channel(name=HOSTILE, wavelength_nm=np.int64(520), mode="WideField"),
            io.Channel(),
        ),
        na=np.float64(1.4),
        immersion_index=1.515,
        name="</Image> & co",
        record={"iterations": [12, 30], "psf": "<µ>.tif"},
    )


def metadata(stack):
    return {key: value for key, value in vars(stack).items() if key != "data"}


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr"])
def test_everything_survives_in_ome_formats(tmp_path, stack, name):
    io.write(tmp_path / name, stack)
    again = io.read(tmp_path / name)
    assert metadata(again) == metadata(stack)
    assert np.array_equal(again.data, stack.data)
    assert os.listdir(tmp_path) == [name]


def test_ome_tiff_follows_the_schema_and_names_stay_text(tmp_path, stack):
    io.write(tmp_path / "a.ome.tif", dataclasses.replace(stack, name="bell\x07"))
    (image,) = ome_types.from_tiff(tmp_path / "a.ome.tif", validate=True).images
    assert (image.name, image.pixels.channels[0].name) == ("bell\ufffd", HOSTILE)
    assert image.pixels.physical_size_y == 0.125
    assert np.array_equal(tifffile.imread(tmp_path / "a.ome.tif"), stack.data)


def test_imagej_tiff(tmp_path, stack):
    io.write(tmp_path / "a.tif", stack)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert np.array_equal(file.asarray(), stack.data.swapaxes(1, 2))
        assert (file.series[0].axes, file.imagej_metadata["spacing"]) == ("TZCYX", 0.3)
        assert file.pages.first.resolution == (10, 8)
    again = io.read(tmp_path / "a.tif")
    assert [channel.name for channel in again.channels] == [HOSTILE, None]
    assert (again.time_step_s, again.record) == (1.5, stack.record)


def test_ome_zarr_is_valid_and_has_an_aligned_pyramid(tmp_path, stack):
    io.write(tmp_path / "a.ome.zarr", stack)
    Image.from_zarr(zarr.open_group(tmp_path / "a.ome.zarr"))
    (node,) = Reader(parse_url(tmp_path / "a.ome.zarr"))()
    assert [level.shape[-2:] for level in node.data] == [(531, 270), (265, 135), (132, 67)]
    halved = stack.data[..., :530, :].reshape(2, 2, 3, 265, 2, 135, 2).mean((4, 6))
    np.testing.assert_allclose(node.data[1], halved, atol=1e-6)
    scale, shift = node.metadata["coordinateTransformations"][1]
    assert scale["scale"] == [1.5, 1, 0.3, 0.25, 0.2]
    assert shift["translation"] == pytest.approx([0, 0, -2, 10.0625, 20.55])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("axes", "shape", "sizes"),
    [
        ("YX", (5, 3), (None, None)),
        ("YX", (1, 1), (0.1, 0.1)),
        ("ZYX", (3, 4, 1), (0.5, None, None)),
        ("TYX", (4, 1, 3), (30.0, 30.0)),
        ("CYX", (3, 7, 4), (0.002, 0.002)),
    ],
)
def test_small_and_partly_calibrated_stacks(tmp_path, random, name, axes, shape, sizes):
    values = random.integers(0, 255, shape, np.uint8)
    io.write(tmp_path / name, io.Stack(values, axes, voxel_size_um=sizes))
    again = io.read(tmp_path / name)
    assert (again.axes, again.data.dtype) == (axes, np.uint8)
    assert again.voxel_size_um == pytest.approx(sizes)
    assert np.array_equal(again.data, values)


@pytest.mark.parametrize("name", NAMES)
def test_dask_and_device_arrays(tmp_path, stack, name, queue):
    chunks = (1, 1, (1, 2), (100, 300, 131), 97)
    io.write(tmp_path / name, dataclasses.replace(stack, data=da.from_array(stack.data, chunks)))
    assert np.array_equal(io.read(tmp_path / name).data, stack.data)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        io.write(tmp_path / name, stack)
    io.write(
        tmp_path / name,
        io.Stack(cl_array.to_device(queue, stack.data[0, 0]), "ZYX"),
        overwrite=True,
    )
    assert np.array_equal(io.read(tmp_path / name).data, stack.data[0, 0])
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("a.tif", {"channels": ("a", "b")}, "io.Channel"),
        ("a.png", {}, r"\.ome\.tif"),
        ("a.tif", {"axes": "TZCYX"}, "in the order of TCZYX"),
        ("a.tif", {"voxel_size_um": (1, 1)}, "needs 3 entries"),
        ("a.tif", {"voxel_size_um": (0, 1, 1)}, "None for an unknown"),
        ("a.ome.tif", {"channels": (io.Channel(wavelength_nm=0),) * 2}, "wavelength_nm needs"),
        ("a.ome.tif", {"channels": (io.Channel(excitation_nm=-1),) * 2}, "excitation_nm needs"),
        ("a.ome.tif", {"channels": (io.Channel(mode=3),) * 2}, "must be text"),
        ("a.ome.tif", {"na": np.nan}, "na needs a number above zero, got nan"),
        ("a.ome.tif", {"immersion_index": "oil"}, "immersion_index needs"),
        ("a.ome.zarr", {"time_step_s": -1}, "time_step_s needs"),
        ("a.ome.zarr", {"origin_um": (0, 0, np.inf)}, "origin_um needs a finite"),
        ("a.ome.zarr", {"record": {"a": {1}}}, "record must be"),
        ("a.tif", {"data": np.ones((1, 2, 1, 4, 4))}, "cannot hold float64"),
        ("a.tif", {"data": np.ones((1, 2, 1, 4, 4), complex)}, "cannot be written"),
    ],
)
def test_what_cannot_be_written_leaves_nothing(tmp_path, stack, name, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        io.write(tmp_path / name, dataclasses.replace(stack, **change))
    assert not os.listdir(tmp_path)


def test_any_mode_gives_valid_ome_xml(tmp_path):
    official = [mode.value for mode in ome_types.model.Channel_AcquisitionMode]
    typed = {
        "confocal": "LaserScanningConfocalMicroscopy",
        "Spinning disk": "SpinningDiskConfocal",
        "wide-field": "WideField",
        "lattice": "Other",
    }
    channels = tuple(io.Channel(mode=mode) for mode in (*official, *typed))
    stack = io.Stack(np.ones((len(channels), 2, 2), np.uint8), "CYX", channels=channels)
    io.write(tmp_path / "a.ome.tif", stack)
    assert io.read(tmp_path / "a.ome.tif", axes="CYX").channels[-1].mode == "lattice"
    (image,) = ome_types.from_tiff(tmp_path / "a.ome.tif", validate=True).images
    written = [channel.acquisition_mode.value for channel in image.pixels.channels]
    assert written == [*official, *typed.values()]


SMALL = io.Stack(np.ones((4, 4), np.float32), "YX")


def several_positions(path):
    sink = writer_for(path, [SMALL] * 2)
    sink.create([SMALL] * 2, [(4, 4)] * 2)
    sink.finish([SMALL] * 2, [[(0, 0)]] * 2)


def plate(path):
    zarr.create_group(path, attributes={"ome": {"plate": {"wells": [{"path": "A/1"}]}}})
    (path / "A/1").mkdir(parents=True)
    io.write(path / "A/1/field.zarr", SMALL)


def plain_group(path):
    zarr.create_group(path, zarr_format=2).create_array("raw", data=SMALL.data)


def labelled_image(path):
    io.write(path, SMALL)
    zarr.open_group(path).create_array("labels/nuclei/0", data=SMALL.data)


def converted_series(path):
    several_positions(path)
    for name in "01":
        del zarr.open_group(path / name).attrs["cle_fft"]


def image_with_a_users_file(path):
    several_positions(path)
    (path / "1/notes.txt").write_text("mine")


def plain_folder(path):
    path.mkdir()
    (path / "notes.txt").write_text("mine")


@pytest.mark.parametrize(
    "make",
    [plate, plain_group, labelled_image, converted_series, image_with_a_users_file, plain_folder],
)
def test_a_folder_that_is_not_one_image_is_never_replaced(tmp_path, make):
    make(tmp_path / "a.zarr")
    before = set(tmp_path.rglob("*"))
    for overwrite in (False, True):
        with pytest.raises(OSError, match="output another name"):
            io.write(tmp_path / "a.zarr", SMALL, overwrite=overwrite)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("make", [several_positions, lambda path: zarr.save_array(path, np.eye(3))])
def test_an_earlier_output_or_a_plain_array_is_replaced(tmp_path, make):
    make(tmp_path / "a.zarr")
    (tmp_path / "a.zarr/.DS_Store").touch()
    io.write(tmp_path / "a.zarr", SMALL, overwrite=True)
    assert np.array_equal(io.read(tmp_path / "a.zarr").data, SMALL.data)
