"""Stacks that are saturated, blank or given the wrong optics: the warnings, and never green."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import signal

import cle_fft
from benchmarks.judging import nominal_psf
from benchmarks.simulator.acquisition import Flaw, acquire
from cle_fft import batch, io
from cle_fft._model.tile import Tile
from cle_fft._tiled.inspection import inspected
from command_line import PSF, computed_tiles, plane, run
from report_page import Page

pytestmark = pytest.mark.usefixtures("in_empty_folder")
DOUBTFUL = ("Doubtful", "Doubtful")
SATURATED, BLANK = ("doubtful", "Saturated"), ("doubtful", "Blank")
FIELD = (16, 48, 48)


def spots(random, psf=PSF):
    points = 4e4 * (random.random((96, 96)) < 0.01)
    return 100 + random.poisson(signal.fftconvolve(points, psf, "same").clip(0) + 5)


def findings(image, psf=PSF):
    return inspected(Tile.whole(image), psf, tests_psf=True)


@pytest.mark.parametrize(
    ("call", "options"),
    [(batch.restore, {"max_iterations": 60}), (batch.deconvolve, {"iterations": 30})],
)
def test_only_the_sound_file_of_a_night_is_green(random, call, options):
    os.mkdir("in")
    good = spots(random)
    level = np.quantile(good, 0.89, method="lower")
    images = {
        "good": good,
        "saturated": good.clip(0, level),
        "shutter": random.normal(100, 2, good.shape).round(),
        "zeros": 0 * good,
    }
    for name, image in images.items():
        np.save(f"in/{name}.npy", image.astype(np.uint16))
    series = np.stack([good, 0 * good, *[(3 * good).clip(0, 4095)] * 2]).astype(np.uint16)
    io.write("in/series.ome.tif", io.Stack(series, "TYX"))
    options |= {"psf": PSF, "report": "out.html", "resume": True}
    first = call("in", "results", **options)
    codes = [{n.code for n in one.warnings if n.code.startswith("input_")} for one in first]
    saturated, blank = {"input_saturated"}, {"input_blank"}
    assert codes == [set(), saturated, saturated | blank, blank, blank]
    assert first[2].record["saturated_times"] == [[2, 3]]
    again = call("in", "results", **options)
    assert [set(one.warnings) for one in again] == [set(one.warnings) for one in first]

    page = Page()
    assert ("good", "Fits") in page.row("good.npy")
    share = np.mean(good >= level)
    assert page.row("saturated.npy") == {
        DOUBTFUL: "",
        SATURATED: f"Channel 0: {share:.0%} of the voxels",
    }
    assert page.row("shutter.npy") == page.row("zeros.npy") == {DOUBTFUL: "", BLANK: "Channel 0"}
    assert set(row := page.row("series.ome.tif")) == {DOUBTFUL, SATURATED, BLANK}
    assert (row[SATURATED].endswith("at t = 2 to 3"), row[BLANK]) == (True, "Channel 0: at t = 1")
    assert "wedge" not in page.text + "".join(one.summary for one in first)
    assert " 0 to " not in page.methods
    assert {one["href"][1:] for one in page.all("a")} == {
        one["id"] for one in page.all("tr") + page.all("section") if one
    }


def test_a_bad_position_is_named(random, capsys):
    good = spots(random)
    np.save("psf.npy", PSF)
    sharp = spots(random, PSF**4 / np.sum(PSF**4))
    np.save("image.npy", np.stack([good, good.clip(0, 900), sharp]).astype(np.uint16))
    line = "deconvolve image.npy --psf psf.npy --axes PYX --iterations 30 -o out.ome.tif"
    assert run(f"{line} --report out.html") == 0
    row, said = Page().row("image.npy"), capsys.readouterr().err
    assert row["good", "Fits"] == "Position 0, channel 0"
    assert row[SATURATED].startswith("Position 1, channel 0: ")
    assert row["doubtful", "The PSF is too wide"] == "Position 2, channel 0"
    assert "warning: Position 1, channel 0 (" in said
    assert "warning: Position 2, channel 0: The PSF is too wide." in said


@pytest.mark.parametrize("command", ["restore --max-iterations 4", "deconvolve --iterations 2"])
def test_the_command_warns_of_an_overstated_na(command, capsys):
    # The thresholds were set on another seed.
    for true_na in (1, 0.8 / 1.35):
        image = acquire("widefield", "spots", Flaw(true_na=true_na), 300, 5, field=FIELD).image
        np.save("image.npy", image)
        optics = "--na 1.35 --wavelength 520 --immersion oil --voxel-size 0.25 0.08 0.08"
        assert run(f"{command} image.npy -o out.tif --overwrite {optics}") == 0
        assert ("The PSF seems too narrow" in capsys.readouterr().err) == (true_na < 1)


@pytest.mark.parametrize("kind", ["organelles", "spots"])
def test_a_wrong_na_never_seems_right(kind):
    flaws = {"alike": Flaw(), "blurrier": Flaw(true_na=0.56), "sharper": Flaw(stated_na=0.56)}
    for expected, flaw in flaws.items():
        for photons, allowed in ((10, {expected, None}), (3000, {expected})):
            one = acquire("confocal, water", kind, flaw, photons, 6, field=FIELD)
            assert findings(one.image, nominal_psf(one))["sharpness"] in allowed


def test_a_stack_that_cannot_show_its_psf_is_neutral(random):
    np.save("image.npy", random.poisson(0.002 * spots(random)))
    batch.deconvolve("image.npy", "out.tif", psf=PSF, report="out.html")
    assert {kind for kind, _ in Page().row("image.npy")} == {"Unchecked", "unknown"}


def test_hot_pixels_are_neither_saturation_nor_light(random):
    shape, psf = (12, 96, 96), PSF * np.array([0.5, 1, 0.5])[:, None, None]
    dark = random.normal(100, 2, shape) + random.normal(0, 1, 96) + random.normal(0, 1, (12, 96, 1))
    lit = dark + spots(random)
    clipped = lit.clip(0, 1023)
    for image in (dark, lit, clipped):
        image[:, 10::31, 7::29] = 65535
    dark, lit, clipped = (image.astype(np.uint16) for image in (dark, lit, clipped))
    assert findings(dark, psf)["is_blank"]
    assert not {"saturated", "is_blank"} & {*findings(lit, psf)}
    assert findings(clipped, psf)["saturated"] == np.sum(clipped == 1023)
    assert findings(np.full(shape, 4095, np.uint16), psf)["saturated"] == dark.size


@pytest.mark.parametrize("photons", [0.02, 0.5, 100])
def test_one_dim_spot_is_not_blank(random, photons):
    light = np.full((256, 256), float(photons))
    assert findings(random.poisson(light))["is_blank"]
    light[70:81, 90:101] += (3 + 6 * photons**0.5) * PSF / PSF.max()
    assert not findings(random.poisson(light)).get("is_blank")


@pytest.mark.parametrize("name", ["dapi_001", "confocal_lines", "confocal_beads"])
def test_sound_real_stacks_raise_no_alarm(data, name):
    names = (name, f"{name.partition('_')[0]}_psf")
    found = findings(*(tifffile.imread(data / "microscopy" / f"{stem}.tif") for stem in names))
    assert found.keys() == {"voxels", "sharpness"}
    assert found["sharpness"] in ("alike", None)


@pytest.mark.parametrize("output", ["out.tif", "out.ome.tif", "out.ome.zarr"])
def test_warnings_stay_with_the_output(random, capsys, output):
    plane(random, 64)
    line = f"deconvolve image.npy --psf psf.npy --iterations 2 --dtype uint8 -o {output}"
    assert run(line) == 0
    said = capsys.readouterr().err
    assert "--dtype float32 would keep them" in said
    assert run(f"{line} --resume --report out.html") == 0
    assert said in capsys.readouterr().err
    assert "--dtype float32 would keep them" in Page().text
    assert not {"Done", "Unchecked"} & {kind for kind, _ in Page().row("image.npy")}


def test_a_doubt_is_told_before_the_wait_and_once(random, capsys, monkeypatch):
    plane(random, 128)
    tiles, early = computed_tiles(monkeypatch), []
    tiles.stop_at, tiles.event = 0, lambda: early.append(capsys.readouterr().err)
    line = "deconvolve image.npy --psf psf.npy --max-iterations 3 --tile-shape 64 64 -o out.tif"
    assert run(line) == 0
    assert "at the cap of 3 iterations" in early[0]
    assert "at the cap" not in capsys.readouterr().err


def test_what_was_said_before_the_first_tile_is_said_again(random, capsys, monkeypatch):
    plane(random, 128)
    line = "deconvolve image.npy --psf psf.npy --max-iterations 3 --tile-shape 64 64 -o out.tif"
    computed_tiles(monkeypatch).stop_at = 2
    assert run(line) == 130
    capsys.readouterr()
    assert run(f"{line} --resume") == 0
    assert "at the cap of 3 iterations" in capsys.readouterr().err
    assert [code for code, _ in io.read("out.tif").record["warnings"]] == ["iteration_cap"]


def test_an_earlier_result_that_cannot_be_read_is_named(random):
    os.mkdir("results")
    Path("results/old_restored.ome.tif").write_text("cut")
    Path("results/old_restored.txt").write_text("my notes")
    np.save("image.npy", spots(random))
    (outcome,) = batch.restore("image.npy", "results", psf=PSF, max_iterations=2)
    (note,) = (note for note in outcome.warnings if note.code == "estimates_unread")
    assert (outcome.status, "old_restored.ome.tif" in note) == ("written", True)


def test_the_methods_say_what_was_given_and_what_was_assumed():
    image = acquire("confocal, water", "spots", "none", 300, 5, field=(8, 32, 32)).image - 100
    channel = io.Channel(wavelength_nm=600, pinhole_au=1, mode="LaserScanningConfocalMicroscopy")
    optics = {"voxel_size_um": (0.22, 0.08, 0.07), "na": 1.15, "immersion_index": 1.333}
    io.write("in.ome.tif", io.Stack(image.clip(0), "ZYX", channels=(channel,), **optics))
    options = {"background": 0, "max_iterations": 2, "sample_index": 1.4, "num_psfs": 2}
    options |= {"report": "out.html", "overwrite": True}
    batch.restore("in.ome.tif", "out.tif", **options)
    page = Page()
    for words in (
        "0.07 \N{MULTIPLICATION SIGN} 0.08 \N{MULTIPLICATION SIGN} 0.22 µm in x, y and z",
        "excitation at 556 nm (assumed)",
        "a pinhole of 1 Airy unit.",
        "(assuming that the stack starts at the coverslip)",
        "the coverslip (inferred from the image)",
        "2 PSFs were blended",
        "Its background was set to 0 counts.",
        "(Richardson 1972; Lucy 1974)",
    ):
        assert words in page.methods
    assert "estimated background" not in page.methods
    assert "Lucy LB (1974)" in page.text
    batch.restore("in.ome.tif", "out.tif", excitation=561, depth=5, z_direction="away", **options)
    assert not any(word in Page().methods for word in ("assum", "inferred"))


def test_dim_structure_shows_beside_bright_points(random):
    specimen = np.zeros((96, 96))
    specimen[20:76, 20:40], specimen[12::24, 60::24] = 100, 1e5
    image = random.poisson(signal.fftconvolve(specimen, PSF, "same").clip(0))
    np.save("image.npy", image)
    batch.deconvolve("image.npy", "out.tif", psf=PSF, iterations=30, report="out.html")
    result, greys = cle_fft.io.read("out.tif").data, np.array(Page().pictures("After, xy")[0])
    assert np.median(result[25:70, 25:35]) < 0.03 * np.quantile(result, 0.999)
    assert np.median(greys[25:70, 25:35]) > 50 > 5 > np.median(greys[:10, :10])
