"""Colours, dates, times, exposures and stage positions, from each reader to each writer."""

import dataclasses
import datetime

import numpy as np
import ome_types
import pytest
import tifffile

import files
from cle_fft import batch, io

pytestmark = pytest.mark.usefixtures("in_empty_folder")
NAMES = ["a.ome.tif", "a.tif", "a.ome.zarr"]
DATE = datetime.datetime(2024, 5, 6, 7, 8, 9, tzinfo=datetime.UTC)
TIMES = [0, 2, 4, 60]
RAMP = np.arange(256, dtype=np.uint8)


def lut(red, green, blue):
    return (np.outer([red, green, blue], RAMP) / 255).round().astype(np.uint8)


def timed(unit="µm"):
    """Write four frames of two channels, as another program would."""
    places = list(np.ndindex(4, 2))
    planes = {
        "DeltaT": [1000 * TIMES[t] + 500 * c for t, c in places],
        "DeltaTUnit": ["ms"] * 8,
        "ExposureTime": [0.1 * (c + 1) for _, c in places],
        **{
            f"Position{axis}": [n + t for t, _ in places]
            for axis, n in zip("ZYX", (5, -20, 30), strict=True)
        },
        **{f"Position{axis}Unit": [unit] * 8 for axis in "ZYX"},
    }
    metadata = {"axes": "TCYX", "AcquisitionDate": DATE.isoformat(), "Plane": planes}
    tifffile.imwrite("in.ome.tif", np.ones((4, 2, 8, 8), np.uint8), metadata=metadata)


@pytest.mark.parametrize("unit", ["µm", "reference frame"])
@pytest.mark.parametrize("name", NAMES)
def test_a_chosen_channel_keeps_its_planes_through_a_run(name, unit, cpu_engine):
    timed(unit)
    batch.convolve("in.ome.tif", name, kernel=np.ones((1, 1)), channel=1)
    result = io.read(name)
    assert result.date == DATE
    assert result.channels[0].planes == tuple(
        io.Plane(t, 0, time + 0.5, 0.2, (5 + t, t - 20, 30 + t), unit == "µm")
        for t, time in enumerate(TIMES)
    )
    assert result.origin_um == ((-20, 30) if unit == "µm" else (None, None))
    if name == "a.ome.tif":
        (image,) = ome_types.from_tiff(name, validate=True).images
        last = image.pixels.planes[-1]
        assert (image.acquisition_date, last.delta_t, last.exposure_time) == (DATE, 60.5, 0.2)
        assert (last.position_x, last.position_x_unit.value) == (33, unit)


def test_planes_are_dropped_with_the_axes_or_the_shape_that_they_were_for():
    timed()
    assert io.read("in.ome.tif", axes="TCYX").channels[1].planes
    assert not io.read("in.ome.tif", axes="CTYX").channels[1].planes
    assert not io.read("in.ome.tif", axes="ZCYX").channels[1].planes
    stack = io.read("in.ome.tif")
    for name in NAMES:
        io.write(name, dataclasses.replace(stack, data=stack.data[2:]))
        assert not any(plane.time_s for plane in io.read(name).channels[1].planes)


@pytest.mark.parametrize("name", NAMES)
def test_what_no_format_has_a_place_for(name):
    own = {"skew_degrees": 30, "is_deconvolved": True, "relay_magnification": 1.5}
    channels = (io.Channel(mode="ApoTome", lut=bytes(range(256))[::-1] * 3),)
    io.write(name, io.Stack(np.ones((2, 4, 4), "u1"), "ZYX", channels=channels, **own))
    back = io.read(name)
    assert ({key: getattr(back, key) for key in own}, back.channels) == (own, channels)


def test_imagej_colours_in_and_out():
    luts = [lut(0, 255, 255), lut(255, 126, 0), np.stack([RAMP[::-1]] * 3)]
    metadata = {"axes": "CYX", "mode": "composite", "LUTs": luts}
    tifffile.imwrite("in.tif", np.ones((3, 8, 8), "u2"), imagej=True, metadata=metadata)
    stack = io.read("in.tif")
    assert [channel.colour for channel in stack.channels] == ["#00FFFF", "#FF7E00", None]
    io.write("out.tif", stack)
    with tifffile.TiffFile("out.tif") as file:
        assert file.imagej_metadata["mode"] == "composite"
        np.testing.assert_array_equal(file.imagej_metadata["LUTs"], luts)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_the_colour_of_a_single_imagej_channel(dtype):
    table = lut(255, 0, 255).astype(np.uint16) << 8
    tifffile.imwrite("in.tif", np.ones((8, 8), dtype), imagej=True, colormap=table)
    stack = io.read("in.tif")
    assert stack.channels[0].colour == "#FF00FF"
    io.write("out.tif", stack)
    with tifffile.TiffFile("out.tif") as file:
        np.testing.assert_array_equal(file.pages.first.colormap, table)


def test_the_origin_is_where_imagej_looks_for_it():
    sizes = {"voxel_size_um": (0.5, 0.25), "origin_um": (-20, 30)}
    io.write("a.tif", io.Stack(np.ones((4, 4), "u1"), "YX", **sizes))
    lines = tifffile.tiffcomment("a.tif").splitlines()
    assert {"yorigin=40.0", "xorigin=-120.0"} <= set(lines)
    # ImageJ drops our own entry when it saves.
    tifffile.tiffcomment("a.tif", "\n".join(line for line in lines if "cle_fft" not in line))
    assert io.read("a.tif").origin_um == (-20, 30)


@pytest.mark.parametrize(
    ("name", "date", "frame", "time", "exposure", "x"),
    [
        ("CD_s_1_t_3_c_2_z_5.czi", "2016-02-12T09:41:02", 0, 365.788, 0.1, 16977.153),
        ("cluster.nd2", "2014-06-18T13:55:23", 0, 0.445, None, -26056.951),
        ("example-cerevisiae.nd2", "2025-11-26T00:13:17", 0, 18.112, 0.1, None),
        ("xz-example.lif", "2021-03-04T16:39:17", 1, 0.53, None, None),
        ("imagexpress_plane.tif", "2023-02-21T10:41:56", 0, 0, 0.015, 79813.4),
        ("ndtiff3.2_multichannel", "2022-12-26T16:25:52", 0, 0, 0.01, None),
        ("spectral_mixture.lsm", "2022-03-28T13:29:1", 0, 0, None, None),
        ("PyramidalCell.ims", "2003-03-18T00:00:00", 0, 0, None, None),
    ],
)
def test_what_microscopes_say(data, name, date, frame, time, exposure, x):
    stack = io.read(data / "vendor" / name, position=0, lazy=True)
    plane = next(plane for plane in stack.channels[0].planes if plane.t == frame)
    assert stack.date.isoformat().startswith(date)
    found = (plane.time_s, plane.exposure_s, plane.position[-1])
    assert found == pytest.approx((time, exposure, x), abs=1e-3)


def test_micro_manager_positions_keep_their_own_planes(data):
    path = data / "cases/two_positions_MMStack.ome.tif"
    assert io.read(path, position=1).channels[0].planes[0].position == (None, 7, 600)


def test_micro_managers_colours_and_date(tmp_path):
    summary = {
        "ChNames": ["a", "b"],
        "ChColors": [-16711681, -65536],
        "StartTime": "2024-05-06 07:08:09.000 +0000",
    }
    (path,) = files.micro_manager(tmp_path, np.ones((1, 1, 2, 1, 4, 4), "u2"), **summary)
    stack = io.read(path)
    assert ([one.colour for one in stack.channels], stack.date) == (["#00FFFF", "#FF0000"], DATE)


def test_numbered_files_bring_their_dates_and_places():
    for t, time in enumerate(TIMES):
        own = {"date": DATE + datetime.timedelta(seconds=time), "origin_um": (1, t)}
        io.write(f"t{t}.ome.tif", io.Stack(np.ones((4, 4), "u1"), "YX", **own))
    planes = io.read("t0.ome.tif", sequence="T").channels[0].planes
    assert [(one.t, one.time_s, one.position[-1]) for one in planes] == [
        (t, time, t) for t, time in enumerate(TIMES)
    ]


def test_a_negative_step_is_a_size():
    files.ome_tiff("a.ome.tif", np.ones((1, 1, 2, 4, 4), "u1"), [""], 'PhysicalSizeZ="-0.25"')
    assert io.read("a.ome.tif").voxel_size_um[0] == 0.25


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"date": "today"}, "date must be"),
        ({"channels": (io.Channel(planes=(2.5,)),)}, "planes must be"),
        ({"channels": (io.Channel(lut=b"fire"),)}, "lut needs"),
    ],
)
def test_a_wrong_description_is_named(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        io.write("a.tif", io.Stack(np.ones((4, 4), "u1"), "YX", **fields))
