"""Files as microscopes write them. The truth is from each format's own reader."""

import dataclasses
import json
import pickle
import shutil
import sys
from pathlib import Path

import mrc
import numpy as np
import ome_types
import pytest
import tifffile
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from pylibCZIrw import czi

import files
from cle_fft import batch, io
from cle_fft._io import values
from cle_fft._io.formats import open_file
from command_line import errors, run

CONFOCAL, WIDE = "LaserScanningConfocalMicroscopy", "WideField"
CZI = "CD_s_1_t_3_c_2_z_5.czi"
# Position, axes, shape, sum and voxel size.
IMAGES = {
    "cluster.nd2": (0, "TCZYX", (3, 2, 10, 31, 38), 4832891, (0.5, 0.1678, 0.1678)),
    CZI: (0, "TCZYX", (3, 2, 5, 170, 240), 1308355531, (0.32, 0.0906, 0.0906)),
    "xyz__multiple_images.czi": (1, "ZYX", (2, 251, 251), None, (0.3, 0.1956, 0.1956)),
    "xz-example.lif": (1, "CZYX", (2, 128, 23, 128), 4624148, (0.1403, 0.2291, 0.1403)),
    "toxo.dv": (0, "CZYX", (2, 17, 128, 128), 150923438, (0.3, 0.1326, 0.1326)),
    "PyramidalCell.ims": (0, "ZYX", (69, 254, 255), None, (0.3012, 0.2282, 0.2273)),
    "spectral_mixture.lsm": (0, "CYX", (28, 256, 256), 15242607, (0.1318, 0.1318)),
    "imagexpress_plane.tif": (0, "YX", (512, 512), None, (1.3668, 1.3668)),
    "ndtiff3.2_multichannel": (0, "TCZYX", (8, 2, 16, 64, 64), None, (0.4, 1, 1)),
}
# NA, immersion and magnification; the last channel's emission, mode, and pinhole in um and AU.
OPTICS = {
    "cluster.nd2": (0.95, 1, 60, 700, CONFOCAL, 38.3, None),
    "example-cerevisiae.nd2": (0.95, 1, 40, 512, "SpinningDiskConfocal", 50, None),
    CZI: (1.2, 1.33, 50, 517, WIDE, None, None),
    "xyz__multiple_images.czi": (1.4, 1.518, 40, 578.6, CONFOCAL, None, 8.7),
    "xz-example.lif": (1.3, 1.46, 63, 659, CONFOCAL, None, 0.805),
    "toxo.dv": (1.35, 1.515, 100, 632, WIDE, None, None),
    "PyramidalCell.ims": (None,) * 7,
}
SAME = np.ones((1, 1), np.float32)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", IMAGES)
def test_values_axes_and_sizes(data, name):
    position, axes, shape, total, sizes = IMAGES[name]
    stack = open_file(data / "vendor" / name).stacks[position]
    whole = stack.data[()]
    assert (stack.axes, whole.shape) == (axes, shape)
    assert total in (None, whole.sum())
    assert stack.voxel_size_um == pytest.approx(sizes, abs=1e-4)
    part = (*[slice(1, 2)] * (len(axes) - 2), slice(3, 20, 2), slice(-25, None))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(stack.data))[part], whole[part])


@pytest.mark.parametrize("name", OPTICS)
def test_optics(data, name):
    stack = io.read(data / "vendor" / name, position=0, lazy=True)
    last = stack.channels[-1]
    found = (stack.na, stack.immersion_index, stack.magnification, last.wavelength_nm, last.mode)
    wanted = [pytest.approx(x, 1e-3) if isinstance(x, int | float) else x for x in OPTICS[name]]
    assert [*found, last.pinhole_um, last.pinhole_au] == wanted


def test_what_nd2_gets_wrong_is_not_trusted(data):
    dic, fitc = io.read(data / "vendor/example-cerevisiae.nd2").channels
    assert (dic.mode, fitc.excitation_nm) == ("BrightField", None)


def test_ndtiff_planes_are_where_their_own_tags_say(data):
    (path,) = (data / "vendor/ndtiff3.2_multichannel").glob("*.tif")
    stack = io.read(path)
    with tifffile.TiffFile(path) as file:
        for page in (file.pages[n].aspage() for n in (1, 37, 250)):
            place = page.tags["MicroManagerMetadata"].value["Axes"]
            channel = [one.name for one in stack.channels].index(place["channel"])
            assert (stack.data[place["time"], channel, place["z"]] == page.asarray()).all()


def test_czi_with_zstd_scenes_and_mosaics(random):
    scenes = [random.integers(1, 999, (z, 20, 50), np.uint16) for z in (3, 2)]
    with czi.create_czi("a.czi", compression_options="zstd1:ExplicitLevel=1") as file:
        for number, scene in enumerate(scenes):
            for z, x in np.ndindex(len(scene), 2):
                tile = scene[z, :, 20 * x : 20 * x + 30].copy()
                file.write(tile, (20 * x - 7 * number, 5), {"Z": z}, scene=number)
        file.write_metadata(scale_x=1e-7, scale_y=1e-7)
    for number, scene in enumerate(scenes):
        stack = io.read("a.czi", position=number)
        np.testing.assert_array_equal(stack.data, scene)
        assert stack.voxel_size_um == (None, 0.1, 0.1)


@pytest.mark.parametrize(
    ("tiles", "finding"),
    [([(0, {}), (9, {})], "gaps"), ([(0, {}), (0, {"Z": 1}), (0, {"C": 1})], "lacks 1 of the 4")],
)
def test_zeros_that_a_czi_never_held_are_named(tiles, finding):
    with czi.create_czi("a.czi") as file:
        for x, plane in tiles:
            file.write(np.ones((8, 8), np.uint8), (x, 0), plane)
    with pytest.warns(RuntimeWarning, match=finding):
        io.read("a.czi")


def test_an_uncalibrated_deltavision_file_has_no_sizes(random):
    image = random.integers(0, 999, (4, 8, 9), np.uint16)
    mrc.save(image, "a.dv", zAxisOrder="z")
    stack = io.read("a.dv")
    np.testing.assert_array_equal(stack.data, image[:, ::-1])
    assert (stack.voxel_size_um, stack.na) == ((None,) * 3, None)


@pytest.mark.parametrize(
    ("name", "axes", "pages"),
    [("scanimage_volumes.tif", "TCZYX", (3, 6, 2)), ("scanimage_3_8.tif", "CZYX", (6, 2))],
)
def test_scanimage(data, name, axes, pages):
    stack = io.read(data / "cases" / name)
    stored = tifffile.imread(data / "cases" / name).reshape(*pages, 32, 32)
    assert (stack.axes, stack.voxel_size_um[0]) == (axes, 0.5)
    np.testing.assert_array_equal(stack.data, stored.swapaxes(-3, -4))


def test_scanimage_flyback_frames_are_left_out():
    settings = (
        "SI.hChannels.channelSave = 1\nSI.hStackManager.numSlices = 3\nSI.hFastZ.enable = true\n"
        "SI.hFastZ.numDiscardFlybackFrames = 1"
    )
    pages = np.arange(9, dtype=np.int16)[:, None, None].repeat(8, 1).repeat(8, 2)
    tifffile.imwrite("a.tif", pages, software=settings, metadata=None)
    with pytest.warns(RuntimeWarning, match="lacks 2 of its 9 planes"):
        stack = io.read("a.tif")
    assert stack.data[..., 0, 0].tolist() == [[0, 1, 2], [4, 5, 6], [8, 0, 0]]
    assert stack.valid[2, :, 0, 0].tolist() == [True, False, False]


def test_micro_manager_positions_have_their_own_names_and_places(data):
    stacks = open_file(data / "cases/two_positions_MMStack.ome.tif").stacks
    assert [(one.name, one.origin_um[-1]) for one in stacks] == [("Pos0", 100), ("Pos1", 600)]


def test_imagej_calibration_is_applied(data):
    path = data / "cases/imagej_signed.tif"
    np.testing.assert_array_equal(io.read(path).data, tifffile.imread(path).astype(int) - 32768)


def test_every_ome_length_unit(data):
    assert io.read(data / "cases/decimetres.ome.tif").voxel_size_um[0] == 1
    units = {unit.value for unit in ome_types.model.UnitsLength} - {"pixel", "reference frame"}
    assert all(values.size_um(1, unit) for unit in units)
    sizes = [values.size_um(1, unit) for unit in ("Mm", "mm", "thou", "Microns", "pixel")]
    assert sizes == [1e12, 1e3, 25.4, 1, None]


def test_zarr_series_come_in_the_listed_order():
    Path("a.zarr/OME").mkdir(parents=True)
    for name in "01":
        image = io.Stack(np.full((4, 4), int(name), np.uint8), "YX")
        io.write("one.zarr", image, zarr_version="0.4")
        shutil.move("one.zarr", f"a.zarr/{name}")
    for folder, entries in {
        ".": {"bioformats2raw.layout": 3},
        "OME": {"series": ["1", "0"]},
    }.items():
        Path("a.zarr", folder, ".zgroup").write_text('{"zarr_format": 2}')
        Path("a.zarr", folder, ".zattrs").write_text(json.dumps(entries))
    xml = '<OME><Image Name="one"/><Image Name="zero"/></OME>'
    Path("a.zarr/OME/METADATA.ome.xml").write_text(xml)
    first = io.read("a.zarr", position=0)
    assert (first.name, first.data[0, 0]) == ("one", 1)


def test_without_the_extra_the_error_gives_the_command(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "nd2", None)
    monkeypatch.delitem(sys.modules, "cle_fft._io.readers.nd2", raising=False)
    with pytest.raises(ValueError, match=r'Nikon ND2.*pip install "cle-fft\[formats\]"'):
        io.read(data / "vendor/cluster.nd2")


def test_truncated_files_get_a_line_each_and_the_batch_goes_on(data, capfd):
    names = [CZI, "PyramidalCell.ims", "cluster.nd2", "spectral_mixture.lsm", "toxo.dv"]
    names.append("xz-example.lif")
    Path("in").mkdir()
    for name in names:
        content = (data / "vendor" / name).read_bytes()
        Path("in", name).write_bytes(content[: len(content) // 2])
    shutil.copy(data / "vendor/example-cerevisiae.nd2", "in/z.nd2")
    np.save("in/z.npy", np.ones((8, 8)))
    np.save("psf.npy", SAME)
    assert run("convolve in --kernel psf.npy -o out") == 1
    lines = errors(capfd.readouterr().err)[:-1]
    assert all(f"{name} cannot be read" in one for name, one in zip(names, lines, strict=True))
    written = sorted(path.name for path in Path("out").glob("*.tif"))
    assert written == ["z_convolved.ome.tif", "z_nd2_convolved.ome.tif"]


def test_an_ndtiff_folder_is_one_input(data):
    folder = data / "vendor/ndtiff3.2_multichannel"
    (outcome,) = batch.convolve(folder, "out", kernel=SAME, dry_run=True)
    assert outcome.output.name == "ndtiff3.2_multichannel_convolved.ome.tif"


def numbered_files(random, pattern, shape):
    Path("in").mkdir()
    image = random.integers(1, 99, (*shape, 8, 8), np.uint8)
    for place in np.ndindex(shape):
        tifffile.imwrite(Path("in", pattern.format(*place)), image[place])
    np.save("psf.npy", SAME)
    return image


def test_numbered_planes_get_a_note_that_names_the_way(random, capsys):
    image = numbered_files(random, "z{}.tif", (11,))
    assert run("convolve in --kernel psf.npy -o out --dry-run") == 0
    assert capsys.readouterr().err.count("give --sequence Z") == 1
    assert run("convolve in --kernel psf.npy -o out.ome.tif --sequence z --dtype uint8") == 0
    np.testing.assert_array_equal(io.read("out.ome.tif").data, image)
    Path("in/z4.tif").unlink()
    with pytest.raises(ValueError, match="10 of 11"):
        io.read("in/z0.tif", sequence="Z")


def test_earlier_numbers_tell_stacks_apart(random):
    image = numbered_files(random, "cell{}_40x_z{:02}_ch{}.tif", (2, 3, 2))
    outcomes = batch.convolve("in", "out", kernel=SAME, sequence="ZC", dtype="uint8")
    names = [f"cell{number}_40x_convolved.ome.tif" for number in (0, 1)]
    assert [one.output.name for one in outcomes] == names
    np.testing.assert_array_equal(io.read(outcomes[1].output).data, image[1].swapaxes(0, 1))


def test_ome_zarr_0_4_opens_in_an_independent_reader(random):
    image = random.integers(0, 999, (1, 2, 3, 8, 300), np.uint16)
    files.ome_tiff("a.ome.tif", image, ['Name="A"', 'Name="B"'])
    np.save("psf.npy", SAME)
    assert run("convolve a.ome.tif --kernel psf.npy -o a.ome.zarr --zarr-version 0.4") == 0
    location = parse_url("a.ome.zarr")
    node = next(Reader(location)())
    assert json.loads(Path("a.ome.zarr/.zattrs").read_text())["multiscales"][0]["version"] == "0.4"
    assert Path("a.ome.zarr/0/1/0/0/0").is_file()
    assert (node.metadata["channel_names"], len(node.data)) == (["A", "B"], 2)
    np.testing.assert_allclose(node.data[0], image[0], atol=0.01)
    assert run("convolve a.ome.tif --kernel psf.npy -o b.ome.tif --zarr-version 0.4") != 0


@pytest.mark.parametrize("name", ["a.ome.tif", "a.tif", "a.ome.zarr"])
def test_outputs_keep_the_optics(name):
    channels = (
        io.Channel(name="a=b", mode=CONFOCAL, pinhole_um=38.5, pinhole_au=1.2, colour="#FF7E00"),
        io.Channel(mode="BrightField"),
    )
    stack = io.Stack(np.ones((2, 3, 8, 8), np.uint8), "CZYX", channels=channels, na=1.2)
    io.write(name, dataclasses.replace(stack, magnification=60, z_direction="toward"))
    back = io.read(name)
    assert back.channels == channels
    assert (back.na, back.magnification, back.z_direction) == (1.2, 60, "toward")
    if name == "a.ome.tif":
        pixels = ome_types.from_tiff(name, validate=True).images[0].pixels
        assert pixels.channels[0].color.as_rgb_tuple() == (255, 126, 0)


def test_a_copied_channel_draws_no_warning_about_its_psf(data, tmp_path):
    source = data / "vendor" / "example-cerevisiae.nd2"
    (outcome,) = batch.restore(source, tmp_path / "out.ome.tif", dry_run=True)
    assert (outcome.status, outcome.warnings) == ("planned", ())
