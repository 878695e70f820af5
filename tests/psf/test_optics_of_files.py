"""From a file's modes, pinholes and channels to what the commands do with each channel."""

import numpy as np
import pytest
import tifffile
from scipy import signal

import files
import psf_choice
from cle_fft import batch, io, psf
from cle_fft.notes import worded
from command_line import errors, run

pytestmark = pytest.mark.usefixtures("cpu_engine", "in_empty_folder")
OPTICS = {"na": 1.2, "immersion_index": 1.333, "voxel_size_um": (0.2, 0.08, 0.08)}


def choose(*channels, magnification=60, **given):
    stack = io.Stack(
        np.zeros((len(channels), 8, 12, 12)),
        "CZYX",
        channels=tuple(io.Channel(**{"wavelength_nm": 520} | one) for one in channels),
        magnification=magnification,
        **OPTICS,
    )
    return psf_choice.choose(stack, **given)


@pytest.mark.parametrize(
    ("channel", "given", "expected"),
    [
        ({}, {}, {"model": "widefield", "vectorial": True}),
        ({}, {"vectorial": False}, {"model": "widefield", "vectorial": None}),
        ({"mode": "WideField", "pinhole_um": 30}, {}, {"model": "widefield"}),
        ({"mode": "WideField"}, {"pinhole": 2}, {"model": "confocal", "pinhole_au": 2}),
        ({"pinhole_au": 0.8}, {}, {"model": "confocal", "pinhole_au": 0.8, "excitation_nm": 481}),
        ({"pinhole_au": 1, "excitation_nm": 561}, {}, {"excitation_nm": 481}),
        ({"pinhole_au": 1, "excitation_nm": 488}, {}, {"excitation_nm": 488}),
        ({"pinhole_um": 31.72}, {}, {"model": "confocal", "pinhole_au": 1}),
        ({"pinhole_au": 3}, {"pinhole": "63.44 µm"}, {"pinhole_au": 2}),
        ({"mode": "spinning disk"}, {"pinhole": 1, "disk_spacing": 10}, {"disk_spacing": 10}),
        ({"mode": "spinning disk"}, {"pinhole": 1}, {"model": "spinning_disk"}),
        ({"mode": "MultiPhotonMicroscopy"}, {"excitation": 920}, {"model": "two_photon"}),
        ({"mode": "confocal", "excitation_nm": 920}, {}, {"model": "two_photon"}),
        ({}, {"mode": "Light-Sheet", "sheet_thickness": 2}, {"sheet_thickness_um": 2}),
        ({"mode": "confocal"}, {"mode": "widefield"}, {"model": "widefield"}),
        *(
            ({"mode": mode, "pinhole_au": 1.5}, {}, {"model": "confocal", "pinhole_au": 1.5})
            for mode in ("SpectralImaging", "FluorescenceLifetime", "RCM", "Other")
        ),
        ({"mode": "ApoTome"}, {"mode": "widefield"}, {"model": "widefield"}),
        ({"name": "S-phase", "wavelength_nm": None}, {"wavelength": 520}, {"model": "widefield"}),
    ],
)
def test_the_model_follows_the_file_and_its_description_repeats_it(channel, given, expected):
    (kernel,) = choose(channel, **given).kernels
    assert {name: kernel.description.get(name) for name in expected} == expected
    arguments = dict(kernel.description)
    assert np.array_equal(kernel.values, getattr(psf, arguments.pop("model"))(**arguments))


@pytest.mark.parametrize(
    ("channel", "given", "message"),
    [
        ({"pinhole_um": 30}, {"magnification": None}, "confocal PSF, add <magnification>. Or"),
        *(
            ({"mode": mode}, {}, f"{mode}, for which there is no model. Give <psf>. Or name the")
            for mode in ("ApoTome", "LatticeLightsheet", "iSIM", "SpectralImaging", "Other", "TIRF")
        ),
        ({"pinhole_um": 3000}, {}, "3000 um is 94.58 Airy units"),
        ({"mode": "two photon", "excitation_nm": 488}, {}, "two-photon PSF, add <excitation>. Or"),
        ({}, {"excitation": 488}, "<excitation> has no effect without <pinhole>"),
        ({}, {"sheet_thickness": 2}, "no effect without <mode> light_sheet"),
        ({}, {"mode": "widefield", "pinhole": 1}, "<pinhole> has no effect without <mode>"),
        ({}, {"mode": "storm"}, "<mode> is 'storm'. Choose among widefield"),
        ({}, {"num_psfs": 3}, "<num_psfs> has no effect without <sample_index>"),
        ({}, {"num_psfs": 99, "sample_index": 1.4}, "the limit is 16"),
        ({}, {"z_direction": "up"}, "Choose among toward, away"),
    ],
)
def test_what_is_lacking_or_idle_is_named(channel, given, message):
    with pytest.raises(ValueError, match=r"\.") as caught:
        choose(channel, **given)
    assert message in worded(caught.value, "<{}>".format)


def test_tirf_in_one_plane_is_widefield_and_a_skewed_stack_is_not():
    assert psf.models_for(io.Stack(np.ones((4, 4)), "YX", channels=(io.Channel(mode="TIRF"),))) == [
        "widefield"
    ]
    assert psf.models_for(io.Stack(np.ones((4, 4, 4)), "ZYX", skew_degrees=30)) == ["light_sheet"]


@pytest.mark.parametrize(
    ("name", "given", "size"),
    [
        ("example-cerevisiae.nd2", {}, 1.27),
        ("example-cerevisiae.nd2", {"magnification": 40}, 1.90),
        ("cluster.nd2", {"channel": 0}, 0.95),
    ],
)
def test_a_zoom_counts_before_a_disk_and_not_on_a_scanner(data, name, given, size):
    io.write("copy.ome.tif", stack := io.read(data / "vendor" / name))
    for source in (stack, io.read("copy.ome.tif")):
        kernel = psf_choice.choose(source, **given).kernels[-1]
        assert kernel.description["pinhole_au"] == pytest.approx(size, abs=0.005)


@pytest.mark.parametrize("copy", ["a.ome.tif", "a.tif", "a.ome.zarr"])
def test_a_zeiss_pinhole_in_micrometres_is_asked_for(data, copy):
    io.write(copy, stack := io.read(data / "vendor/spectral_mixture.lsm").channel(9))
    for source in (stack, io.read(copy)):
        with pytest.raises(ValueError, match=r"53\.24 um, but its scan head.*Airy units"):
            psf_choice.choose(source)
        assert psf_choice.choose(source, pinhole=1).kernels[0].description["pinhole_au"] == 1
        total = psf_choice.choose(source, magnification=126).kernels[0].description
        assert total["pinhole_au"] == pytest.approx(
            53.24 / 126 * 1.4 / 1.22e-3 / total["wavelength_nm"], 1e-3
        )


def test_so_is_that_of_an_export_from_a_zeiss():
    channel = 'EmissionWavelength="520" PinholeSize="90"'
    files.ome_tiff("a.ome.tif", np.ones((1, 1, 2, 8, 8), np.uint8), [channel])
    xml = tifffile.tiffcomment("a.ome.tif")
    tifffile.tiffcomment(
        "a.ome.tif", xml.replace('LensNA="1.2"', 'LensNA="1.2" Manufacturer="Zeiss"')
    )
    with pytest.raises(ValueError, match="scan head"):
        psf_choice.choose(io.read("a.ome.tif"))


def test_a_series_without_a_voxel_size_does_not_cost_the_others(data):
    source = data / "vendor/xz-example.lif"
    (outcome,) = batch.deconvolve(source, "out.ome.tif", iterations=1, channel=0)
    named = [note for note in outcome.warnings if note.code == "position_left_out"]
    assert [note.split(" is left out")[0] for note in named] == [
        "Position 0 (xzt)",
        "Position 2 (xz)",
    ]
    assert all("voxel_size" in note for note in named)
    assert io.read("out.ome.tif").name == "xzy"
    with pytest.raises(ValueError, match=r"Position 0: .*voxel_size"):
        raise batch.deconvolve(source, "b.ome.tif", position=[0, 1])[0].error


def test_a_pinhole_is_for_the_channels_that_have_one(data):
    options = {"pinhole": 1, "dry_run": True}
    for call, model in ((batch.restore, "spinning_disk"), (batch.deconvolve, "spinning_disk")):
        (outcome,) = call(data / "cases/two_modes.ome.tif", "out.ome.tif", **options)
        (descriptions,) = outcome.record["parameters"]["psf"]
        assert [one["model"] for one in descriptions] == [model, "widefield"]


@pytest.mark.parametrize("command", ["restore --max-iterations 4", "deconvolve --iterations 2"])
def test_brightfield_is_copied_with_a_note(command, data, capsys):
    source = data / "cases/with_brightfield.ome.tif"
    assert run(f"{command} {source} -o out.ome.tif") == 0
    raw, result = io.read(source), io.read("out.ome.tif")
    before, after = (
        np.moveaxis(np.asarray(one.data), raw.axes.index("C"), 0) for one in (raw, result)
    )
    assert np.array_equal(after[1], before[1])
    assert not np.allclose(after[0], before[0], rtol=0.01)
    notes = capsys.readouterr().err
    assert "Channel 0: widefield, NA " in notes
    assert "Channel 1: transmitted light, so it is copied unchanged" in notes


def test_chosen_channels_are_as_in_the_whole_result(random, capsys):
    named = {"DAPI": 460, "DIC": None, "561": 600}
    channels = tuple(io.Channel(name=name, wavelength_nm=one) for name, one in named.items())
    values = random.poisson(50, (3, 24, 12, 12)).astype(np.uint16)
    io.write("in.ome.tif", io.Stack(values, "CZYX", channels=channels, **OPTICS))
    mask = random.random(values.shape) > 0.1
    (whole,) = batch.deconvolve("in.ome.tif", "all.ome.tif", iterations=2, mask=mask)
    expected = np.asarray(io.read(whole.output).data)
    assert np.array_equal(expected[1], values[1])
    for channel, numbers in ((["561", 1], [2, 1]), ("dapi, 1", [0, 1])):
        options = {"iterations": 2, "mask": mask, "overwrite": True}
        (some,) = batch.deconvolve("in.ome.tif", "some.ome.tif", channel=channel, **options)
        result = io.read(some.output)
        assert np.array_equal(result.data, expected[numbers])
        assert [one.name for one in result.channels] == [channels[n].name for n in numbers]
        assert result.record["parameters"]["channels"] == [numbers]
    assert run("deconvolve in.ome.tif -o none.tif --channel GFP") == 1
    (line,) = errors(capsys.readouterr().err)
    assert "which are 0 DAPI, 1 DIC, 2 561. Give --channel" in line


@pytest.mark.parametrize(
    ("name", "models"),
    [
        ("CD_s_1_t_3_c_2_z_5.czi", ["widefield, NA 1.2, 568 nm", "widefield, NA 1.2, 517 nm"]),
        ("cluster.nd2", ["confocal, NA 0.95, 525 nm", "0.95 Airy units", "486 nm is assumed"]),
        ("toxo.dv", ["widefield, NA 1.35, 525 nm", "widefield, NA 1.35, 632 nm"]),
    ],
)
def test_a_microscopes_file_needs_no_flag(name, models, data, capsys):
    assert run(f"restore {data / 'vendor' / name} -o out.ome.tif --dry-run") == 0
    notes = capsys.readouterr().err
    assert all(words in notes for words in [*models, "vectorial"])


@pytest.mark.parametrize("direction", ["away", "toward"])
def test_restore_finds_the_direction_and_records_the_depths(direction, random):
    known = {"na": 1.4, "immersion_index": 1.515, "voxel_size_um": (0.25, 0.1, 0.1)}
    optics = known | {"wavelength_nm": 520, "sample_index": 1.333, "vectorial": True}
    point = psf.widefield(**optics, depth_um=10, z_direction=direction, shape=(31, 31, 31))
    scene = 3e4 * (random.random((24, 24, 24)) < 0.002)
    image = 100 + random.poisson(signal.fftconvolve(scene, point, "same").clip(0))
    channels = (io.Channel(wavelength_nm=520),)
    io.write("in.ome.tif", io.Stack(image.astype(np.uint16), "ZYX", channels=channels, **known))
    options = {"sample_index": "water", "depth": 10, "num_psfs": 2, "max_iterations": 2}
    (outcome,) = batch.restore("in.ome.tif", "out.ome.tif", **options)
    ((recorded,),) = outcome.record["parameters"]["psf"]
    assert recorded["z_direction"] == direction
    assert any("both were tried" in one for one in set(outcome.notes) - set(outcome.warnings))
    assert recorded["varying"]["planes"] == [0, 23]
    first, last = recorded["varying"]["depths_um"]
    assert (first < 10 < last) if direction == "away" else (last < 10 < first)
    (again,) = batch.restore("in.ome.tif", "out.ome.tif", resume=True, **options)
    assert again.status == "finished"
