"""Reading what other programs wrote."""

import json
import logging
import pickle
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import zarr
from ome_zarr.format import FormatV04, FormatV05
from ome_zarr.writer import write_image

import files
from cle_fft import io
from cle_fft._io import values as spellings

GREY = {"photometric": "minisblack"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.tif"


@pytest.fixture
def values(random):
    return random.integers(0, 60000, (2, 3, 4, 20, 24)).astype(np.uint16)


def read_as_z(path):
    with pytest.warns(RuntimeWarning, match="taken as z"):
        return io.read(path)


@pytest.mark.parametrize(
    ("name", "axes", "voxel_size"),
    [
        ("tiff/imagej_composite_cyx.tif", "CYX", (None, None)),
        ("tiff/bioformats_tzyx.ome.tif", "TZYX", (None, None, None)),
        ("microscopy/confocal_beads.tif", "ZYX", (0.125, 0.0225, 0.0225)),
        ("microscopy/measured_psf_8bit.tif", "ZYX", (0.3, 0.3, 0.3)),
        ("holography/offaxis_usaf_3cm.tif", "YX", (None, None)),
    ],
)
def test_real_files(data, name, axes, voxel_size):
    stack = io.read(data / name)
    assert stack.axes == axes
    assert tuple(size and round(size, 4) for size in stack.voxel_size_um) == voxel_size
    assert np.array_equal(stack.data, tifffile.imread(data / name))


def test_real_colour_channel_names_and_missing_labels(data):
    colour = io.read(data / "tiff/lzw_tiled_rgb.tif")
    assert (colour.axes, colour.voxel_size_um) == ("CYX", (None, None))
    assert [channel.name for channel in colour.channels] == ["red", "green", "blue"]
    assert np.array_equal(colour.data[1], tifffile.imread(data / "tiff/lzw_tiled_rgb.tif")[..., 1])
    assert io.read(data / "tiff/imagej_composite_cyx.tif").channels[1].name.endswith("c2.tif")
    timelapse = data / "tiff/tifffile_timelapse_no_axes.tif"
    assert read_as_z(timelapse).axes == "ZYX"
    assert io.read(timelapse, axes="tyx").axes == "TYX"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "packbits"},
        {"compression": "lzw", "predictor": True},
        {"compression": "deflate", "tile": (16, 16)},
        {"byteorder": ">"},
        {"byteorder": ">", "compression": "zstd"},
        {"bigtiff": True},
    ],
    ids=str,
)
def test_every_encoding_reads_whole_and_in_parts(path, values, options):
    files.ome_tiff(path, values, [""] * 3, **options)
    assert np.array_equal(io.read(path).data, values)
    lazy = pickle.loads(pickle.dumps(io.read(path, lazy=True).data))
    assert np.array_equal(lazy[1, ::-1, 1:3, 5:19, -7].compute(), values[1, ::-1, 1:3, 5:19, -7])


@pytest.mark.parametrize("slices", [3, 4])
@pytest.mark.parametrize("options", [GREY, {"photometric": "rgb", "planarconfig": "separate"}])
def test_three_or_four_slices_are_not_colour(path, values, slices, options):
    tifffile.imwrite(path, values[0, 0, :slices], **options)
    assert read_as_z(path).axes == "ZYX"


def test_planes_appended_one_by_one_are_a_stack(path, values):
    for plane in values[0, 0]:
        tifffile.imwrite(path, plane, append=True)
    assert np.array_equal(read_as_z(path).data, values[0, 0])


@pytest.mark.parametrize(
    ("unit", "size"), [("micron", 1), ("um", 1), ("\\u00B5m", 1), ("nm", 1e3), ("cm", 1e-4)]
)
def test_imagej_units(path, values, unit, size):
    metadata = {
        "axes": "TZCYX",
        "unit": unit,
        "spacing": 0.3 * size,
        "finterval": 2,
        "tunit": "min",
    }
    resolution = (10 / size, 5 / size)
    tifffile.imwrite(
        path, values.swapaxes(1, 2), imagej=True, resolution=resolution, metadata=metadata
    )
    stack = io.read(path)
    assert (stack.axes, stack.time_step_s) == ("TCZYX", 120)
    assert stack.voxel_size_um == pytest.approx((0.3, 0.2, 0.1))
    assert np.array_equal(stack.data, values)


@pytest.mark.parametrize(
    ("pixels", "unit", "size"),
    [(72, "inch", None), (300, "inch", None), (0, "centimeter", None), (1e5, "centimeter", 0.1)],
)
def test_print_resolutions_mean_unknown(path, values, pixels, unit, size):
    tifffile.imwrite(path, values[0, 0, 0], resolution=(pixels, pixels), resolutionunit=unit)
    assert io.read(path).voxel_size_um == (size, size)


def test_ome_optics(path, values):
    channels = [
        'Name="DAPI" EmissionWavelength="0.46" EmissionWavelengthUnit="µm"',
        'Fluor="GFP"',
        "",
    ]
    files.ome_tiff(path, values, channels)
    stack = io.read(path)
    assert (stack.na, stack.immersion_index, stack.voxel_size_um) == (1.2, 1.333, (0.4, 0.15, 0.15))
    expected = (io.Channel(name="DAPI", wavelength_nm=460), io.Channel(name="GFP"), io.Channel())
    assert stack.channels == expected
    files.ome_tiff(path, values, channels, objective='ID="Objective:1" RefractiveIndex="1.34"')
    assert io.read(path).immersion_index == 1.34


def test_ome_metadata_in_a_companion_file(path, values):
    files.ome_tiff(path, values, ['Name="a"', "", ""])
    companion = path.with_name("image.companion.ome")
    companion.write_text(tifffile.tiffcomment(path))
    pointer = f'<OME xmlns="x"><BinaryOnly MetadataFile="{companion.name}" UUID="u"/></OME>'
    tifffile.tiffcomment(path, pointer)
    assert np.array_equal(io.read(path).data, values)
    companion.unlink()
    with pytest.raises(ValueError, match=r"companion\.ome, which is missing"):
        io.read(path)


def test_micro_manager_positions_in_several_files(tmp_path, values):
    data = np.stack([values, values // 2])
    summary = {"ChNames": ["DAPI", "FITC", "Cy5"], "z-step_um": -0.4, "Interval_ms": 500}
    first, second = files.micro_manager(tmp_path, data, **summary)
    stack = io.read(first, position=1)
    assert np.array_equal(stack.data, data[1])
    assert (stack.voxel_size_um, stack.time_step_s) == ((0.4, 0.15, 0.15), 0.5)
    assert [channel.name for channel in stack.channels] == summary["ChNames"]
    with pytest.raises(ValueError, match="2 position"):
        io.read(first)
    second.write_bytes(second.read_bytes()[:-5000])
    with pytest.raises(ValueError, match="missing"):
        io.read(first, position=0)


@pytest.mark.parametrize("version", [FormatV04(), FormatV05()], ids=lambda one: one.version)
def test_ome_zarr_by_the_reference_library(tmp_path, values, version):
    path = tmp_path / "image.zarr"
    display = {"color": "FF0000", "window": {"min": 0, "max": 1, "start": 0, "end": 1}}
    write_image(
        values[:1],
        zarr.open_group(path, zarr_format=version.zarr_format),
        fmt=version,
        axes="tczyx",
        axes_units={"z": "nanometer", "y": "micrometer", "x": "micrometer"},
        scale={"t": 1, "c": 1, "z": 300, "y": 0.1, "x": 0.1},
        scale_factors=[2],
        omero={"channels": [{"label": name, **display} for name in "abc"]},
    )
    stack = io.read(path)
    assert (stack.axes, stack.voxel_size_um) == ("CZYX", (0.3, 0.1, 0.1))
    assert stack.channels[2].name == "c"
    assert np.array_equal(stack.data, values[0])


@pytest.mark.parametrize("order", "CF")
def test_npy_and_plain_zarr(tmp_path, values, order):
    np.save(tmp_path / "a.npy", values[0].astype(">f8", order))
    zarr.save_array(tmp_path / "a.zarr", values[0])
    for name in ("a.npy", "a.zarr"):
        with pytest.raises(ValueError, match=r"axes \?\?YX.*Give axes"):
            io.read(tmp_path / name)
        assert np.array_equal(io.read(tmp_path / name, axes="ZCYX").data, values[0].swapaxes(0, 1))


@pytest.mark.parametrize(("axes", "message"), [("ZYX", "takes 5 letters"), ("TZZYX", "each once")])
def test_wrong_axes(path, values, axes, message):
    files.ome_tiff(path, values, [""] * 3)
    with pytest.raises(ValueError, match=message):
        io.read(path, axes=axes)


def test_pages_under_broken_xml_are_not_taken_for_z(path, values):
    files.ome_tiff(path, values, ['Name="a < b"', "", ""])
    with pytest.raises(ValueError, match=r"cannot be read|Give axes"):
        io.read(path)


@pytest.mark.parametrize("kind", ["plain", "lzw", "imagej", "ome", "npy"])
def test_a_file_cut_anywhere_is_refused_or_read_right(tmp_path, values, kind):
    path, stack = tmp_path / ("a.npy" if kind == "npy" else "a.tif"), values[0, 0]
    if kind == "npy":
        np.save(path, stack)
    else:
        options = {
            "plain": {"metadata": None},
            "lzw": {"metadata": None, "compression": "lzw"},
            "imagej": {"imagej": True, "metadata": {"axes": "ZYX"}},
            "ome": {"ome": True, "metadata": {"axes": "ZYX"}},
        }
        tifffile.imwrite(path, stack, **GREY, **options[kind])
    whole, refusals = path.read_bytes(), []
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        try:
            assert np.array_equal(io.read(path, axes="ZYX").data, stack), length
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > stack.nbytes // 37
    assert all(path.name in message and "\n" not in message for message in refusals)


def test_absurd_sizes_are_refused_with_the_limit(path, tmp_path, values):
    files.ome_tiff(path, values, [""] * 3)
    tifffile.tiffcomment(
        path, tifffile.tiffcomment(path).replace('SizeZ="4"', 'SizeZ="2000000000"')
    )
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        io.read(path)

    tifffile.imwrite(path, values[0, 0], imagej=True, metadata={"axes": "ZYX"})
    tifffile.tiffcomment(path, "ImageJ=1.53\nimages=2000000000\nslices=2000000000\n")
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        io.read(path)

    for compression, side, message in [
        (None, 2**31 - 1, "limit is 16 TiB"),
        (None, 30000, "claims 1,800,000,000 bytes"),
        ("zstd", 30000, "limit for compression"),
    ]:
        tifffile.imwrite(path, values[0, 0, 0], compression=compression, metadata=None)
        with tifffile.TiffFile(path, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                file.pages.first.tags[tag].overwrite(side)
        with pytest.raises(ValueError, match=message):
            io.read(path)

    zarr.save_array(tmp_path / "a.zarr", values[0, 0])
    header = tmp_path / "a.zarr" / "zarr.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"shape": [10**6] * 3}))
    with pytest.raises(ValueError, match="limit is 16 TiB"):
        io.read(tmp_path / "a.zarr")


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_lazy_stack_notices_that_its_file_was_replaced(path, values, compression):
    tifffile.imwrite(path, values[0, 0], **GREY, compression=compression)
    stack = io.read(path, axes="ZYX", lazy=True)
    io.write(path, stack, overwrite=True)
    with pytest.raises(ValueError, match="changed since it was opened"):
        io.write(path, stack, overwrite=True)
    assert np.array_equal(io.read(path).data, values[0, 0])


def test_a_set_of_files_and_a_stranger_among_them(tmp_path, values):
    blocks = "".join(
        f'<TiffData FirstC="{n}" PlaneCount="1">'
        f'<UUID FileName="{n}.ome.tif">id{n}</UUID></TiffData>'
        for n in range(2)
    )

    def write(number, identity):
        xml = f"""<OME UUID="{identity}"><Image><Pixels DimensionOrder="XYZCT" SizeX="24"
        SizeY="20" SizeZ="1" SizeC="2" SizeT="1">{blocks}</Pixels></Image></OME>"""
        plane = values[0, number, 0]
        tifffile.imwrite(tmp_path / f"{number}.ome.tif", plane, description=xml, metadata=None)

    write(0, "id0")
    write(1, "id1")
    assert np.array_equal(io.read(tmp_path / "1.ome.tif").data, values[0, :2, 0])
    write(1, "another")
    with pytest.raises(ValueError, match=r"1\.ome\.tif belongs to another data set"):
        io.read(tmp_path / "0.ome.tif")


def test_appended_images_are_slices_only_if_they_are_alike(path, values):
    with tifffile.TiffWriter(path) as file:
        for plane in values[0, 0]:
            file.write(plane[None])
    assert np.array_equal(read_as_z(path).data, values[0, 0])
    with tifffile.TiffWriter(path) as file:
        file.write(values[0, 0, 0])
        file.write(values[0, 0, 0, ::2, ::2])
    assert io.read(path, position=1).data.shape == (10, 12)


def test_sizes_follow_the_tags_unit_and_renamed_axes(path, values):
    metadata = {"axes": "ZYX", "spacing": 0.3, "unit": "um"}
    tags = {"resolution": (1e5, 5e4), "resolutionunit": "centimeter"}
    tifffile.imwrite(path, values[0, 0], **GREY, metadata=metadata, **tags)
    assert io.read(path).voxel_size_um == (0.3, 0.2, 0.1)
    assert io.read(path, axes="ZXY").voxel_size_um == (0.3, 0.1, 0.2)


@pytest.mark.parametrize(("times", "step"), [([1, 3, 5, 7], 2), ([0, 1, 2, 9], None)])
def test_evenly_timed_planes_give_the_time_step(path, values, times, step):
    metadata = {"axes": "TYX", "Plane": {"DeltaT": times}}
    tifffile.imwrite(path, values[0, 0], **GREY, ome=True, metadata=metadata)
    assert io.read(path).time_step_s == step


def test_bioformats2raws_layout_brings_its_ome_metadata(path, tmp_path, values):
    root = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    root.attrs["bioformats2raw.layout"] = 3
    write_image(values, root.create_group("0"), fmt=FormatV04(), axes="tczyx", scale_factors=[2])
    files.ome_tiff(path, values, ['Name="a" EmissionWavelength="500"'] * 3)
    (tmp_path / "a.zarr/OME").mkdir()
    (tmp_path / "a.zarr/OME/METADATA.ome.xml").write_text(tifffile.tiffcomment(path))
    stack = io.read(tmp_path / "a.zarr")
    assert (stack.na, stack.channels[2].wavelength_nm) == (1.2, 500)
    assert stack.voxel_size_um == (0.4, 0.15, 0.15)
    assert np.array_equal(stack.data, values)


def test_axes_named_fastest_first_get_a_warning(path, tmp_path, values):
    for metadata in ({"axes": "ZYX"}, None):
        tifffile.imwrite(path, values[0, 0], **GREY, metadata=metadata)
        with pytest.warns(RuntimeWarning, match="axes XYZ turns it on its side.*slowest first"):
            assert io.read(path, axes="XYZ").data.shape == (24, 20, 4)
        assert io.read(path, axes="TYX").axes == "TYX"
    # A bare array may well be stored that way.
    np.save(tmp_path / "a.npy", values[0, 0].T)
    assert np.array_equal(io.read(tmp_path / "a.npy", axes="XYZ").data, values[0, 0])


@pytest.mark.parametrize("member", [0, 5])
def test_a_prairie_set_is_read_silently_from_any_of_its_files(tmp_path, values, caplog, member):
    paths = files.prairie(tmp_path, values[0])
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        assert np.array_equal(io.read(paths[member]).data, values[0])
        assert not caplog.records
        tifffile.TiffFile(paths[0]).close()
    assert "julianday" in caplog.text, "other users of tifffile keep its log"

    paths[1].rename(tmp_path / "stray.ome.tif")
    with pytest.raises(ValueError, match="does not list it"):
        io.read(tmp_path / "stray.ome.tif")
    with pytest.raises(ValueError, match=r"missing|failed to read"):
        io.read(paths[member])


@pytest.mark.parametrize("name", ["a.ome.tif", "a.tif", "a.ome.zarr"])
@pytest.mark.parametrize("error", [AttributeError, KeyError, ValueError])
def test_our_own_bug_is_not_put_down_to_the_file(tmp_path, values, monkeypatch, name, error):
    io.write(tmp_path / name, io.Stack(values[0, 0], "ZYX"))

    def broken(*_):
        raise error("oops")

    monkeypatch.setattr(spellings, "size_um", broken)
    with pytest.raises(RuntimeError, match=f"cle-fft has a bug.*{name}.*{error.__name__}.*oops"):
        io.read(tmp_path / name)


def test_spoilt_zarr_metadata_is_put_down_to_the_file(tmp_path, values):
    path = tmp_path / "a.ome.zarr"
    io.write(path, io.Stack(values[0, 0], "ZYX", voxel_size_um=(1, 1, 1)))
    text, refusals = (path / "zarr.json").read_text(), []

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    header = json.loads(text)
    for holder, key in list(places(header["attributes"])):
        sound = holder[key]
        for holder[key] in (None, "x", [[]]):
            (path / "zarr.json").write_text(json.dumps(header))
            try:
                assert np.array_equal(io.read(path, axes="ZYX").data, values[0, 0])
            except ValueError as error:
                refusals.append(str(error))
        holder[key] = sound
    assert refusals
    assert all(message.startswith(f"{path} cannot be read") for message in refusals)


def test_a_format_without_a_reader_is_named(tmp_path):
    (tmp_path / "cells.oib").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(500))
    with pytest.raises(ValueError, match=r"no reader for Olympus OIB\. Export it as OME-TIFF"):
        io.read(tmp_path / "cells.oib")


def test_an_uncompressed_tiff_needs_neither_dask_nor_zarr(path):
    program = f"""
import sys, numpy
from cle_fft import io
io.write({str(path)!r}, io.Stack(numpy.ones((4, 4), "f4"), "YX"))
io.read({str(path)!r})
print(sorted({{"dask", "zarr", "ome_zarr"}} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize("counts", ["images=9\nslices=9", "images=4\nchannels=2\nslices=4"])
def test_an_imagej_stack_with_fewer_planes_than_it_describes(path, values, counts):
    tifffile.imwrite(
        path, values[0, 0], **GREY, description=f"ImageJ=1.53\n{counts}\n", metadata=None
    )
    with pytest.raises(ValueError, match="cannot be read"):
        io.read(path)
