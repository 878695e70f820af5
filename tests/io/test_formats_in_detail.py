"""The corners of vendors' formats, on files made by their descriptions."""

import datetime
import json
import shutil
import struct
from pathlib import Path

import mrc
import nd2
import numpy as np
import pytest

import files
from cle_fft import batch, io, psf
from cle_fft._io.formats import open_file

pytestmark = pytest.mark.usefixtures("in_empty_folder")
DV, CZI, LIF = Path("a.dv"), Path("a.czi"), Path("a.lif")
# Fastest axis first. W is the channel.
SEQUENCES = "ZTWP WZTP ZWTP ZPWT ZWPT WZPT WPTZ PWTZ PTWZ PZWT PWZT WPZT WTPZ TWPZ TPWZ"
TILE = np.ones((8, 8), np.uint8)


@pytest.mark.parametrize(("number", "sequence"), list(enumerate(SEQUENCES.split())))
def test_deltavision_panels_in_every_order(number, sequence, random):
    image = random.integers(0, 999, (3, 4, 2, 5, 6, 7), np.uint16)
    planes = image.transpose(*("PTWZ".index(code) for code in sequence[::-1]), 4, 5)
    fields = {
        160: ("h", 100), 180: ("2H", 0, number), 196: ("3h", 2, 525, 632), 844: ("di", 1.7e9, 4),
        880: ("i", 3),
    }  # fmt: skip
    files.deltavision(DV, planes.reshape(-1, 6, 7), fields, order="<>"[number % 2])
    stacks = open_file(DV).stacks
    np.testing.assert_array_equal([stack.data[()] for stack in stacks], image)
    np.testing.assert_array_equal(stacks[1].data[1, 1, 1, 4:0:-2], image[1, 1, 1, 1, 4:0:-2])
    assert stacks[0].date == datetime.datetime.fromtimestamp(1.7e9, datetime.UTC)


@pytest.mark.parametrize(
    ("stage", "points"),
    [
        ([0, 500, 90, 0.1, 500, 90], 3),
        ([0, 500, 90, 700, 800, 900], 6),
        ([0, 3, 0, 3, 0, 3], 2),
        ([7, 7, 7, 7, 7, 7], 1),
        ([0, 1.5, 3, 4.5, 6, 7.5], 1),
    ],
)
def test_an_old_deltavision_point_list_is_no_time_series(stage, points, random):
    image = random.integers(0, 999, (6, 2, 4, 200), np.uint16)
    records = [[0, 10 * n + z, stage[n], 40, z, 0, 0, 0, 0.05] for n, z in np.ndindex(6, 2)]
    files.deltavision(DV, image.reshape(-1, 4, 200), {180: ("H", 6)}, records, order=">")
    stacks = open_file(DV).stacks
    assert len(stacks) == points
    for point, stack in enumerate(stacks):
        np.testing.assert_array_equal(stack.data[()], image[point::points].squeeze())
        assert stack.origin_um == (0, 40, stage[point])
        assert stack.channels[0].planes[1] == (
            0,
            1,
            10 * point + 1,
            0.05,
            (1, 40, stage[point]),
            True,
        )


def test_a_deltavision_file_that_counts_no_times_has_one():
    files.deltavision(DV, np.ones((3, 4, 5)), {880: ("i", 3)})
    assert io.read(DV).axes == "ZYX"


def test_deltavision_rows_are_as_fiji_shows_them(data):
    stack = io.read(path := data / "vendor/toxo.dv")
    np.testing.assert_array_equal(stack.data, mrc.imread(str(path))[..., ::-1, :])
    assert stack.is_deconvolved


def test_a_result_from_mirrored_rows_is_not_taken_for_finished(cpu_engine):
    files.deltavision(DV, np.arange(60).reshape(3, 4, 5), {})
    options = {"kernel": np.ones((1, 1, 1)), "resume": True}
    batch.convolve(DV, "out.zarr", **options)
    header = json.loads(Path("out.zarr/zarr.json").read_text())
    header["attributes"]["cle_fft"]["record"] |= {"version": "0.1.0", "revisions": {}}
    Path("out.zarr/zarr.json").write_text(json.dumps(header))
    (kept,) = batch.convolve(DV, "out.zarr", **options)
    assert [note.code for note in kept.warnings] == ["output_outdated"]
    assert batch.convolve(DV, "out.zarr", overwrite=True, **options)[0].status == "written"


def test_nor_does_a_run_resume_that_took_its_positions_for_slices(cpu_engine):
    image = np.arange(80).reshape(4, 4, 5)
    files.deltavision(DV, image, {160: ("h", 100), 880: ("i", 2)})
    options = {"kernel": np.ones((1, 1, 1)), "resume": True}
    parameters = batch.convolve(DV, "a.ome.tif", **options)[0].record["parameters"]
    (folder := Path("b.ome.tif.partial")).mkdir()
    start = {"format": 2, "parameters": parameters, "cores": [[2, 4, 5]], "counts": {}}
    (folder / "run.json").write_text(json.dumps(start))
    (folder / "tiles.jsonl").write_text("\n" + json.dumps({"part": 0, "tile": [0, 0, 0]}))
    io.write(folder / "b.ome.tif", io.Stack(np.zeros(image.shape, np.float32), "ZYX"))
    (outcome,) = batch.convolve(DV, "b.ome.tif", **options)
    assert [note.code for note in outcome.notes] == ["recomputed"]
    np.testing.assert_allclose(io.read("b.ome.tif", position=0).data, image[:2], atol=1e-4)


def sp5(*detectors):
    records = [
        ("CTurret", "Objective", "Turret", "HCX PL APO CS 63.0x1.40 OIL UV", ""),
        ("CTurret", "NumericalAperture", "Turret", "1.4", ""),
        ("CAotf", "Intensity", "Visible AOTF-7", "15", "AOTF (488)"),
        ("CAotf", "Intensity", "Visible AOTF-7", "0", "AOTF (514)"),
        ("CDetectionUnit", "State", "PMT 1", "Inactive", ""),
        *(("CDetectionUnit", "State", name, "Active", "") for name in detectors),
        *(
            ("CSpectrophotometerUnit", "Wavelength", "SP Mirror Channel 2", n, "")
            for n in (500, 560)
        ),
    ]
    listed = "".join(
        '<FilterSettingRecord ClassName="{}" Attribute="{}" ObjectName="{}" Variant="{}" '
        'Description="{}"/>'.format(*record)
        for record in records
    )
    return f"""<Attachment Name="HardwareSettingList"><HardwareSetting><ScannerSetting>
    <ScannerSettingRecord Identifier="dblPinholeAiry" Variant="1.25"/></ScannerSetting>
    <FilterSetting>{listed}</FilterSetting></HardwareSetting></Attachment>"""


def test_a_leica_sp5_is_a_confocal():
    files.lif(LIF, np.ones((3, 2, 4, 5), np.uint8), sp5("PMT 2", "PMT Trans"))
    stack = io.read(LIF)
    first = stack.channels[0]
    assert psf.models_for(stack) == ["confocal", "transmitted"]
    assert (first.pinhole_au, first.wavelength_nm, first.excitation_nm) == (1.25, 530, 488)
    assert (stack.na, stack.immersion_index) == (1.4, 1.515)
    # Its detectors no longer match its channels.
    files.lif(LIF, np.ones((3, 3, 4, 5), np.uint8), sp5("PMT 2", "PMT Trans"))
    assert psf.models_for(io.read(LIF)) == ["confocal"] * 3


@pytest.mark.parametrize(
    ("flags", "origin"),
    [("", (20, 100)), ('FlipX="1"', (20, -100)), ('FlipY="1" SwapXY="1"', (-100, 20))],
)
def test_leica_tiles_lie_along_the_images_axes(flags, origin):
    tiles = '<Tile PosX="0" PosY="0"/><Tile PosX="1e-4" PosY="2e-5"/>'
    scan = f'<Attachment Name="TileScanInfo" {flags}>{tiles}</Attachment>'
    files.lif(LIF, np.ones((2, 1, 4, 5), np.uint8), scan, dimension=10)
    assert io.read(LIF, position=1).origin_um == origin


@pytest.mark.parametrize(("shear", "angle"), [("Skew60", 30), ("None", None)])
def test_a_lattice_light_sheets_skew(shear, angle):
    xml = f"<Image><Dimensions><Z><ZAxisShear>{shear}</ZAxisShear></Z></Dimensions></Image>"
    files.czi(CZI, [(TILE, 0, {"Z": z}) for z in range(2)], xml)
    assert io.read(CZI).skew_degrees == angle


def test_processed_airyscan_is_known_as_deconvolved(data):
    path = data / "vendor/xyz__multiple_images.czi"
    assert io.read(path, position=0).is_deconvolved
    (outcome,) = batch.deconvolve(path, "out.ome.tif", dry_run=True)
    assert "deconvolved_already" in [note.code for note in outcome.warnings]


def test_raw_airyscan_gets_its_cause_and_advice_that_works():
    channel = (
        "<Channel><ChannelType>AiryScanRawSr</ChannelType><PinholeSizeAiry>5</PinholeSizeAiry>"
    )
    xml = f"<Image><Dimensions><Channels>{channel}</Channel></Channels></Dimensions></Image>"
    files.czi(CZI, [(TILE * z, 0, {"T": t, "Z": z}) for t, z in np.ndindex(3, 2)], xml)
    # The library writes no phases, so the times are renamed in every entry.
    CZI.write_bytes(CZI.read_bytes().replace(b"T\0\0\0", b"H\0\0\0"))
    with pytest.raises(ValueError, match=r"3 raw phases.*ZEN.*give axes PZYX"):
        io.read(CZI)
    stack = io.read(CZI, axes="PZYX", position=2)
    assert (stack.data[:, 0, 0].tolist(), psf.models_for(stack)) == ([0, 1], ["AiryScanRawSr"])


def test_czi_tiles_stored_at_another_size_get_their_cause():
    def shrink(content):
        """Let the 8 stored columns cover 2."""
        plain, scaled = (b"X\0\0\0" + struct.pack("<iifi", 40, n, 0, 8) for n in (8, 2))
        assert plain in content
        return content.replace(plain, scaled)

    files.czi(CZI, [(TILE, 40, {})])
    CZI.write_bytes(shrink(CZI.read_bytes()))
    with pytest.raises(ValueError, match=r"another size than it covers.*PALM.*Export"):
        io.read(CZI)
    files.czi(CZI, [(TILE, 0, {"C": 0}), (TILE, 40, {"C": 1})])
    CZI.write_bytes(shrink(CZI.read_bytes()))
    with pytest.warns(RuntimeWarning, match="channel 1 that is left out"):
        np.testing.assert_array_equal(io.read(CZI).data, TILE)


def test_a_colour_nd2_is_stored_blue_first(data, monkeypatch):
    stored = np.arange(60, dtype=np.uint16).reshape(4, 5, 3)
    monkeypatch.setattr(nd2.ND2File, "sizes", {"Y": 4, "X": 5, "S": 3})
    monkeypatch.setattr(nd2.ND2File, "read_frame", lambda *_: stored)
    stack = io.read(data / "vendor/example-cerevisiae.nd2")
    assert (stack.channels[0].name, stack.channels[0].colour) == ("red", "#FF0000")
    np.testing.assert_array_equal(stack.data, stored.transpose(2, 0, 1)[::-1])


@pytest.mark.parametrize("flag", ["iSIM", "RCM", "VCS", "spectral", "pmt"])
def test_no_nikon_scanner_is_widefield(data, monkeypatch, flag):
    monkeypatch.setattr(nd2._sdk_types.ELxModalityMask, "flags", lambda *_: ["fluorescence", flag])
    assert psf.models_for(io.read(data / "vendor/cluster.nd2")) == ["confocal"] * 2


def test_a_custom_nd2_loop_is_not_taken_for_z(data, monkeypatch):
    monkeypatch.setattr(nd2.ND2File, "sizes", {"U": 30, "C": 2, "Y": 31, "X": 38})
    with pytest.raises(ValueError, match="leaves open what is z"):
        io.read(data / "vendor/cluster.nd2")


@pytest.mark.parametrize(
    "name",
    [
        "vendor/CD_s_1_t_3_c_2_z_5.czi", "vendor/xyz__multiple_images.czi", "vendor/cluster.nd2",
        "vendor/PyramidalCell.ims", "vendor/spectral_mixture.lsm", "vendor/toxo.dv",
        "vendor/xz-example.lif", "vendor/imagexpress_plane.tif", "cases/two_modes.ome.tif",
        "tiff/bioformats_tzyx.ome.tif", "tiff/imagej_composite_cyx.tif",
        "cases/scanimage_volumes.tif",
    ],
)  # fmt: skip
def test_a_truncated_file_gets_the_cause_and_the_remedy(data, name):
    content, path = (data / name).read_bytes(), Path(Path(name).name)
    for length in (50, len(content) // 10, len(content) // 2):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"cannot be read: it is cut short.*copy it again"):
            open_file(path)


def test_a_truncated_ndtiff_or_npy(data):
    shutil.copytree(data / "vendor/ndtiff3.2_multichannel", "a", copy_function=shutil.copyfile)
    np.save("a.npy", np.ones((40, 40)))
    for path in (Path("a.npy"), *Path("a").glob("*.tif")):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(ValueError, match=r"is cut short.*copy it again"):
            open_file(path)
