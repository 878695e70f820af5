"""`restore` from start to end: its intensities, odd images, tiles, files and records."""

import numpy as np
import pyclesperanto_prototype as cle
import pytest
import tifffile
from scipy import ndimage, signal

import cle_fft
import command_line
from acquisitions import OIL, PLANE_PSF, STACK_PSF, blurred, camera, specimen, widefield
from cle_fft import batch, io, restore, tiled
from cle_fft.simulation import relative_error
from command_line import run

pytestmark = pytest.mark.usefixtures("cpu_engine", "in_empty_folder")
PLANE = (96, 96)


def plane(photons=50, kind="blobs", shape=PLANE, **model):
    return camera(photons * blurred(kind, shape, PLANE_PSF), **model)


def cell(wavelength_nm=520):
    """A specimen inside a widefield stack, and its light, of which all planes hold the same."""
    z, y, x = np.ogrid[-1:1:16j, -1:1:64j, -1:1:64j]
    scene = specimen("texture", (16, 64, 64)) * ((2 * z) ** 2 + y**2 + x**2 < 0.3)
    light = signal.fftconvolve(scene, widefield(31, wavelength_nm), "same").clip(0)
    return 40 * light / light.mean()


def test_every_engine_restores(engine):
    truth = 100 * specimen("blobs", (50, 56))
    image = camera(signal.fftconvolve(truth, PLANE_PSF, "valid").clip(0), gain=1)
    truth = truth[5:-5, 5:-5]
    result = restore(image, PLANE_PSF)
    assert (result.image.dtype, result.stop_reason) == (np.float32, "plateau")
    assert relative_error(result.image, truth) < 0.85 * relative_error(image - 100, truth)


@pytest.mark.parametrize("planes", [11, 15, 21, 31, 63])
def test_the_total_does_not_depend_on_the_depth_of_the_psf(planes):
    light = cell()
    result = restore(camera(light), widefield(planes))
    assert result.image.sum() == pytest.approx(2 * light.sum(), rel=0.1)


def test_channels_keep_their_ratio():
    blue, red = (
        restore(camera(factor * cell(nm)), widefield(planes, nm)).image.sum()
        for factor, nm, planes in [(1, 460, 21), (3, 670, 31)]
    )
    assert red / blue == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize("tile_shape", [None, (16, 32, 64)])
def test_a_bleached_series_stays_bleached(tile_shape):
    factors, light = [1, 0.75, 0.56], 30 * blurred("blobs", (16, 64, 64), widefield())
    frames = np.stack([camera(one * light, seed=n) for n, one in enumerate(factors)])
    if tile_shape:
        result = tiled.restore(frames, widefield(), tile_shape=tile_shape).compute()
    else:
        result = restore(frames, widefield()).image
    totals = result.sum(axis=(1, 2, 3))
    assert totals / totals[0] == pytest.approx(factors, rel=0.05)


def test_tiles_in_haze_have_no_seams():
    image = camera(300 * blurred("blobs", (12, 48, 120), widefield()))
    whole = restore(image, widefield()).image
    tiles = tiled.restore(image, widefield(), tile_shape=(12, 48, 60)).compute()
    assert relative_error(tiles, whole) < 0.015
    assert relative_error(tiles[..., 58:62], whole[..., 58:62]) < 0.03


def test_spots_on_an_offset_keep_their_ratio(data):
    cases = data / "cases"
    (outcome,) = batch.restore(cases / "ratio_1_to_5.tif", "out", psf=cases / "ratio_psf.tif")
    dim, bright = io.read(outcome.output).data
    spots = ndimage.maximum_filter(bright > 0.05 * bright.max(), (3, 5, 5))
    # Both channels also have 20 counts of even light, which is no part of the spots.
    dim, bright = ((one[spots] - one[~spots].mean()).sum() for one in (dim, bright))
    assert bright / dim == pytest.approx(5, rel=0.03)
    assert outcome.warnings == ()


def test_hot_pixels_leave_no_trace():
    image = camera(20 * blurred("texture", (12, 48, 48), STACK_PSF))
    clean = restore(image, STACK_PSF)
    image[:, [5, 20, 20, 33, 40, 44], [7, 30, 15, 25, 12, 40]] += 1600
    result = restore(image, STACK_PSF)
    assert result.masked["hot"] == 6 * 12
    assert relative_error(result.image, clean.image) < 0.05
    assert abs(result.num_iterations - clean.num_iterations) <= 8


def test_saturated_spots_get_their_light_back():
    light = 150 * blurred("spots", PLANE, PLANE_PSF)
    image = camera(light)
    result = restore(np.minimum(image, 4095), PLANE_PSF)
    assert result.masked["saturated"] == np.sum(image >= 4095) > 50
    assert result.image.sum() == pytest.approx(restore(image, PLANE_PSF).image.sum(), rel=0.03)


@pytest.mark.parametrize("filler", [0, np.nan])
def test_wedges_stay_empty_and_leave_no_rim(data, filler):
    image, psf = (tifffile.imread(data / "cases" / f"wedges{end}.tif") for end in ("", "_psf"))
    result = restore(np.where(image, image, filler), psf)
    assert result.num_masked == np.sum(image == 0)
    assert 400 < result.image[image > 0].min() < result.image.max() < 600
    assert not result.image[image == 0].any()


def test_small_gaps_are_filled_in():
    image = plane(200, "texture")
    expected, holed = restore(image, PLANE_PSF).image, image.copy()
    holed[30], holed[60:63, 60:63], holed[10, 10] = np.nan, np.nan, np.inf
    counts = np.ones(PLANE, bool)
    counts[:, 80] = False
    result = restore(holed, PLANE_PSF, mask=counts)
    assert (result.masked["nan"], result.masked["given"]) == (95 + 9 + 1, 96)
    is_gap = ~(np.isfinite(holed) & counts)
    assert relative_error(result.image[is_gap], expected[is_gap]) < 0.15
    with pytest.raises(ValueError, match="NaN"):
        restore(holed, PLANE_PSF, mask=None)


def test_a_raw_bead_serves_as_the_psf(data):
    bead = tifffile.imread(data / "cases" / "raw_bead.tif")
    psf = cle_fft.psf.prepare(bead)
    image = camera(100 * blurred("blobs", (8, 40, 40), psf))
    assert np.array_equal(restore(image, bead).image, restore(image, psf).image)
    np.save("image.npy", image)
    shifted = np.roll(bead, 2, axis=2)
    (outcome,) = batch.restore("image.npy", "out", psf=shifted, axes="ZYX")
    assert outcome.warnings == ()
    assert any("raw bead" in note for note in outcome.notes)
    assert relative_error(io.read(outcome.output).data, restore(image, psf).image) < 0.05


@pytest.mark.parametrize("level", [0, 7, 4095])
@pytest.mark.parametrize("shape", [(40,), (40, 40), (3, 40, 40), (1, 1), (2, 3, 5)])
def test_a_constant_stays(shape, level):
    psf = {1: PLANE_PSF[5], 2: PLANE_PSF, 3: STACK_PSF}[len(shape)]
    result = restore(np.full(shape, level, np.uint16), psf)
    assert result.num_masked == 0
    assert result.image == pytest.approx(np.full(shape, level), rel=0.01)


@pytest.mark.parametrize("shape", [PLANE, (1, *PLANE)])
def test_a_single_plane_takes_the_focal_plane(shape):
    image, psf = plane(), widefield()
    expected = restore(image, psf[7]).image
    assert np.array_equal(restore(image.reshape(shape), psf).image, expected.reshape(shape))


@pytest.mark.parametrize("psf", [STACK_PSF, widefield()], ids=["compact", "widefield"])
def test_three_planes_keep_their_light(psf):
    light = 100 * blurred("texture", (3, 64, 64), psf)
    result = restore(camera(light), psf, background=100)
    assert result.image.sum() == pytest.approx(2 * light.sum(), rel=0.1)


@pytest.mark.filterwarnings("ignore:The image was still changing")
def test_a_noiseless_simulation_is_sharpened():
    scene = specimen("blobs", (74, 74))
    image, truth = signal.fftconvolve(scene, PLANE_PSF, "valid").clip(0), scene[5:-5, 5:-5]
    with pytest.warns(RuntimeWarning, match="already processed"):
        result = restore(image, PLANE_PSF)
    assert result.num_masked == 0
    assert relative_error(result.image, truth) < 0.7 * relative_error(image, truth)


def test_a_signed_image_has_a_negative_background():
    result = restore(plane(offset=-32668).astype(np.int16), PLANE_PSF)
    assert result.background == pytest.approx(-32668, abs=2)
    assert relative_error(result.image, restore(plane(), PLANE_PSF).image) < 0.03


def test_the_estimates_repeat_the_run_and_can_be_overridden():
    image = plane()
    first = restore(image, PLANE_PSF)
    again = restore(image, PLANE_PSF, background=first.background, gain=first.gain)
    assert np.array_equal(first.image, again.image)
    assert restore(image, PLANE_PSF, gain=2.1).gain == 2.1
    calm = restore(image, PLANE_PSF, smoothness=4)
    assert np.diff(calm.image).std() < 0.95 * np.diff(first.image).std()
    with_offset = restore(image, PLANE_PSF, background=0)
    assert with_offset.image.mean() == pytest.approx(image.mean(), rel=0.01)


def test_device_arrays_stay_on_the_device():
    image = plane()
    result = restore(cle.push(image), cle.push(PLANE_PSF), mask=cle.push(np.ones(PLANE)))
    assert np.array_equal(cle.pull(result.image), restore(image, PLANE_PSF).image)
    assert not isinstance(result.image, np.ndarray)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"gain": 0}, "gain must be finite and above zero"),
        ({"background": "100"}, 'background must be a number or "auto"'),
        ({"background": np.nan}, "background must be finite"),
        ({"smoothness": -1}, "smoothness must be finite and above zero"),
        ({"max_iterations": 0}, "max_iterations must be a whole number"),
        ({"mask": "none"}, "none is not a file"),
        ({"mask": np.zeros(PLANE)}, "leaves out every voxel"),
        ({"mask": np.ones((5, 5))}, "does not fit"),
        ({"psf": np.zeros((3, 3))}, "psf is empty"),
        ({"image": np.ones(PLANE, complex)}, "complex"),
        ({"image": np.full(PLANE, np.nan)}, "no finite voxel"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=words):
        restore(**{"image": np.ones(PLANE), "psf": PLANE_PSF} | options)


def spoiled():
    """Two channels at two times, with every kind of bad voxel."""
    frames = np.stack([plane(n, "texture", (120, 150), seed=n) for n in (300, 50, 200, 30)])
    frames[:, [40, 59, 60], [100, 74, 20]] += 1500
    frames[:, :, :20], frames[1, 80, 75] = 0, np.nan
    return np.minimum(frames, 4095).reshape(2, 2, 120, 150).astype(np.float32)


def test_tiles_find_what_the_whole_does():
    io.write("in.ome.tif", io.Stack(spoiled(), "TCYX"))
    (whole,) = batch.restore("in.ome.tif", "whole", psf=PLANE_PSF)
    (tiles,) = batch.restore("in.ome.tif", "tiles", psf=PLANE_PSF, tile_shape=(60, 75))
    for name in ("background", "gain", "zero", "saturation", "wedge_rim", "noise", "masked"):
        assert whole.record[name] == tiles.record[name]
    assert whole.record["saturation"] == [4095, None]
    assert [one["nan"] for one in whole.record["masked"]] == [0, 1]
    expected = io.read(whole.output).data
    assert relative_error(io.read(tiles.output).data, expected) < 0.015
    in_python = restore(spoiled()[:, 1], PLANE_PSF)
    assert np.array_equal(in_python.image, expected[:, 1])
    assert (in_python.gain, in_python.masked) == tuple(
        whole.record[n][1] for n in ("gain", "masked")
    )


def test_the_command_says_what_it_found_and_its_record_repeats_the_run(capsys):
    io.write("in.ome.tif", io.Stack(spoiled(), "TCYX"))
    np.save("psf.npy", PLANE_PSF)
    assert run("restore in.ome.tif --psf psf.npy -o out --report out.png") == 0
    first = io.read("out/in_restored.ome.tif")
    printed = capsys.readouterr().out
    assert (
        f"background {first.record['background'][1]:g}, gain {first.record['gain'][1]:g}" in printed
    )
    assert "6 hot" in printed
    flags = " ".join(
        f"--{n} {first.record[n][0]} {first.record[n][1]}" for n in ("background", "gain")
    )
    assert run(f"restore in.ome.tif --psf psf.npy -o again.ome.tif {flags}") == 0
    assert np.array_equal(io.read("again.ome.tif").data, first.data)
    assert run("restore in.ome.tif --psf psf.npy -o bad.ome.tif --gain 1 2 3") == 1
    assert "--gain takes as many values" in capsys.readouterr().err


def test_a_run_is_resumed_with_its_estimates(monkeypatch):
    np.save("image.npy", plane(shape=(120, 150)))
    np.save("psf.npy", PLANE_PSF)
    command = "restore image.npy --psf psf.npy --tile-shape 60 75 -o"
    assert run(f"{command} straight.ome.tif") == 0
    tiles = command_line.computed_tiles(monkeypatch)
    tiles.stop_at = 2
    assert run(f"{command} out.ome.tif") == 130
    assert run(f"{command} out.ome.tif --resume --smoothness 2") == 1
    assert run(f"{command} out.ome.tif --resume") == 0
    assert len(tiles) == 4
    resumed, straight = io.read("out.ome.tif"), io.read("straight.ome.tif")
    assert np.array_equal(resumed.data, straight.data)
    assert resumed.record == straight.record


def test_a_psf_from_the_optics():
    np.save("image.npy", camera(cell()))
    optics = {"na": OIL["na"], "wavelength": 520, "immersion": "oil"}
    (outcome,) = batch.restore(
        "image.npy", "out", axes="ZYX", voxel_size=(0.25, 0.1, 0.1), **optics
    )
    assert (outcome.error, outcome.warnings) == (None, ())
    assert io.read(outcome.output).data.sum() == pytest.approx(2 * cell().sum(), rel=0.1)
