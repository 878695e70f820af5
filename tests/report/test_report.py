"""The HTML report: what it holds, and whether its verdicts are right."""

import os
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, signal

import cle_fft
from benchmarks.judging import nominal_psf
from benchmarks.simulator.acquisition import Flaw, acquire
from cle_fft import batch, psf
from cle_fft._report import channel, page
from cle_fft.io import Channel, Stack
from cle_fft.simulation import simulate
from command_line import PSF, acquisition, errors, plane, run
from report_page import Page

OIL = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
MICROSCOPES = {
    "widefield": (psf.widefield, (0.15, 0.06, 0.06)),
    "confocal": (psf.confocal, (0.1, 0.04, 0.04)),
}
TOO_WIDE = "The PSF is too wide"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def point_of(microscope, width=1):
    model, voxel_size = MICROSCOPES[microscope]
    return model(**OIL, voxel_size_um=tuple(np.divide(voxel_size, width)), shape=(21, 27, 27))


def through_a_camera(photons, random):
    return np.rint(100 + 2 * photons + random.normal(0, 3, photons.shape)).astype(np.uint16)


def reported(call, image, **options):
    np.save("image.npy", image)
    (outcome,) = call("image.npy", "out.tif", report="out.html", overwrite=True, **options)
    assert outcome.status == "written", outcome.summary
    return outcome, Page()


@pytest.mark.parametrize(
    ("microscope", "photons", "call", "options"),
    [
        ("widefield", 20, batch.restore, {}),
        ("widefield", 1000, batch.deconvolve, {"background": 100}),
        ("confocal", 5, batch.deconvolve, {}),
        ("confocal", 1000, batch.restore, {}),
    ],
)
def test_a_psf_half_as_wide_again_is_flagged_and_the_right_one_is_not(
    random, microscope, photons, call, options
):
    image = through_a_camera(simulate((20, 56, 56), point_of(microscope), photons).image, random)
    outcome, right = reported(call, image, psf=point_of(microscope), **options)
    assert "Doubtful" not in right.text
    assert "Fits" in right.text
    assert 0.85 < right.rms[0] < 1.5
    assert not any(TOO_WIDE in text for text in outcome.warnings)
    outcome, wide = reported(call, image, psf=point_of(microscope, 1.5), **options)
    assert TOO_WIDE in wide.text
    assert f"Channel 0: {TOO_WIDE}." in outcome.warnings


@pytest.mark.parametrize(
    ("lens", "kind"),
    [
        ("widefield, water", "spots"),
        ("confocal, water", "spots"),
        ("confocal, water", "organelles"),
    ],
)
def test_a_psf_that_is_too_narrow_is_flagged_and_the_right_one_is_not(lens, kind):
    # The threshold was set on other seeds.
    for true_na in (1, 0.6):
        one = acquire(lens, kind, Flaw(true_na=true_na), 10_000, 8, field=(16, 48, 48))
        _, shown = reported(batch.restore, one.image, psf=nominal_psf(one), max_iterations=20)
        assert ("The PSF is too narrow" in shown.text) == (true_na < 1)
        assert TOO_WIDE not in shown.text


def test_the_fit_of_the_model_and_what_was_steadied_are_told():
    pages = [
        reported(batch.restore, one.image, psf=nominal_psf(one))[1].text
        for flaw in (Flaw(flicker=0.08), "NA understated", "Richardson-Lucy")
        for one in [acquire("confocal, water", "spots", flaw, 1000, 4)]
    ]
    assert "explain the image" in pages[0]
    assert re.search(r"flicker of \d+\.\d%", pages[0])
    assert "much is unexplained" in pages[1]
    assert "Planes steadied" not in pages[1]
    assert "Channel 0 was passed on unchanged" in pages[2]


def test_a_gain_that_was_replaced_is_not_told_as_given():
    one = acquire("confocal, water", "spots", "none", 1000, 4)
    _, shown = reported(batch.restore, one.image, psf=nominal_psf(one), gain=8)
    assert "counts per photon, estimated" in shown.text
    assert "set to 8" not in shown.text


def test_stopping_early_is_not_blamed_on_the_psf(random):
    image = plane(random, 96)
    _, early = reported(batch.deconvolve, image, psf=PSF, iterations=1)
    _, late = reported(batch.deconvolve, image, psf=PSF, iterations=30)
    assert TOO_WIDE not in early.text + late.text
    assert early.rms[0] > 2 > 1.2 > late.rms[0]
    assert "to within its noise" in late.text
    assert "to within its noise" not in early.text


@pytest.mark.parametrize("seed", range(3))
def test_bright_points_between_pixels_are_not_blamed_on_the_psf(seed):
    random = np.random.default_rng(seed)
    fine = np.zeros((384, 384))
    fine.flat[random.integers(0, fine.size, 30)] = 1e5
    light = 16 * ndimage.gaussian_filter(fine, 4)[::4, ::4] + 5
    point = psf.gaussian(sigma_um=1, voxel_size_um=(1, 1))
    _, shown = reported(batch.deconvolve, random.poisson(light), psf=point, iterations=50)
    assert "The PSF passes all the detail" in shown.text


def test_masked_voxels_have_no_say(random):
    image, mask = plane(random, 96).astype(np.float32), np.ones((96, 96), bool)
    mask[30:50, 40:60] = False
    image[~mask] = random.uniform(0, 60_000, 400)
    _, shown = reported(batch.deconvolve, image, psf=PSF, mask=mask, iterations=30)
    assert "Doubtful" not in shown.text
    assert 0.8 < shown.rms[0] < 1.2


@pytest.mark.parametrize("flaw", ["noiseless", "interpolated"])
def test_without_raw_noise_there_is_no_verdict(random, flaw):
    image = {
        "noiseless": signal.fftconvolve(random.random((106, 106)) ** 8, PSF, "valid"),
        "interpolated": ndimage.shift(plane(random, 96), 0.5, float, order=1, mode="nearest"),
    }[flaw]
    _, shown = reported(batch.deconvolve, image, psf=PSF, iterations=5)
    assert "no noise to measure the residual by" in shown.text
    assert shown.pictures("After, xy")


def test_a_folder_with_its_failures_first_and_names_that_stay_text(random, capsys):
    os.mkdir("in")
    name = 'Name="&lt;script&gt;alert(1)&lt;/script&gt;{{7*7}}" EmissionWavelength="460"'
    acquisition("in/a <img src=x> &amp;.ome.tif", random, [name, 'EmissionWavelength="670"'])
    Path("in/z.tif").write_text("no image")
    line = "deconvolve in -o results --iterations 3 --report results/out.html"
    assert run(line) == 1
    assert "Wrote results/out.html." in capsys.readouterr().out
    shown = Page("results/out.html")
    assert shown.text.index("z.tif") < shown.text.index("a <img src=x> &amp;.ome.tif")
    assert "Channel 0 (<script>alert(1)</script>{{7*7}})" in shown.text
    assert not shown.all("script") + shown.all("link")
    assert all(one["src"].startswith("data:") for one in shown.all("img"))
    assert all(one["href"].startswith("#") for one in shown.all("a"))

    # 6 planes of 0.4 um over 35 columns of 0.15 um.
    sections = [one for one in shown.all("img") if one["alt"] == "After, xz"]
    assert [one["style"] for one in sections] == [f"aspect-ratio:1/{2.4 / 5.25:.4f}"] * 2
    assert shown.all("i")[0]["style"] == f"width:{100 / 5.25:.2f}%"
    assert "xy1 µm" in shown.text
    assert len(shown.all("polyline")) == len(shown.pictures("PSF, xz")) == 2
    for words in (
        f"cle-fft {cle_fft.__version__} (deconvolve)",
        "aperture of 1.2, emission at 670 nm",
        "3 iterations",
        "the first of 2 time points",
        f"xy {0.15 / (0.46 / 4 / 1.2):.2f} times the Nyquist limit of 0.0958 µm",
    ):
        assert words in shown.text


def test_a_resumed_batch_reports_on_the_files_that_it_skips(random, capsys):
    os.mkdir("in")
    np.save("in/first.npy", plane(random, 64))
    line = "restore in --psf psf.npy -o results --report out.html"
    assert run(line) == 0
    earlier = Page()
    np.save("in/second.npy", plane(random, 64))
    assert run(line) == 1
    assert "out.html exists" in errors(capsys.readouterr().err)[0]
    assert len(os.listdir("results")) == 1
    assert run(f"{line} --resume") == 0
    later = Page()
    assert later.text.count("by an earlier run") == 1
    assert len(later.all("polyline")) == 2
    assert earlier.rms[0] in later.rms
    assert "counts per photon, estimated" in later.text
    Path("out.html").write_text("mine")
    assert run(f"{line} --resume") == 1
    assert Path("out.html").read_text() == "mine"


def test_convolve_shows_each_chosen_position(random):
    np.save("image.npy", random.poisson(50, (3, 40, 40)) * np.array([1, 0, 1])[:, None, None])
    options = {"kernel": PSF, "axes": "PYX", "position": [1, 2], "report": "out.html"}
    batch.convolve("image.npy", "out.ome.tif", **options)
    shown = Page()
    assert re.findall(r"Position (\d):", shown.text) == ["1", "2"]
    assert [np.any(one) for one in shown.pictures("After, xy")] == [False, True]
    assert "convolved by FFT" in shown.text


def test_numbered_planes_are_shown_as_their_stack(random):
    os.mkdir("in")
    for z in range(4):
        Image.fromarray(random.integers(0, 99, (20, 30), np.uint8)).save(f"in/z{z}.tif")
    batch.convolve("in", "results", kernel=PSF, sequence="Z", report="out.html")
    assert Page().pictures("Before, xz")[0].size == (30, 4)


def test_the_limit_of_sampling_is_that_of_the_microscope(random):
    data, sizes = plane(random, 64), (0.08, 0.08)
    limits = []
    for mode in ("WideField", "LaserScanningConfocalMicroscopy"):
        channels = (Channel(wavelength_nm=560, excitation_nm=448, mode=mode),)
        stack = Stack(
            data, "YX", voxel_size_um=sizes, channels=channels, na=1.4, immersion_index=1.5
        )
        cle_fft.io.write(f"{mode}.ome.tif", stack)
        batch.deconvolve(f"{mode}.ome.tif", mode, psf=PSF, iterations=2, report=f"{mode}.html")
        limits += re.findall(r"Nyquist limit of ([\d.]+)", Page(f"{mode}.html").text)
    assert limits == ["0.1", "0.0444"]


def test_transmitted_light_is_shown_as_copied(random):
    channels = [
        'Name="DAPI" EmissionWavelength="460"',
        'Name="DIC" AcquisitionMode="BrightField"',
        'Name="Cy5" EmissionWavelength="670"',
    ]
    acquisition("in.ome.tif", random, channels, times=1)
    options = "--channel 1 --channel 2 --sample-index 1.4 --depth 3 --max-iterations 8"
    assert run(f"restore in.ome.tif -o out.ome.tif {options} --report out.html") == 0
    shown = Page()
    assert "Channel 1 (DIC) was copied unchanged. Channel 2 (Cy5) used a computed" in shown.text
    assert "could not" not in shown.text
    assert ("unknown", "Transmitted light") in shown.row("in.ome.tif")
    assert len(shown.pictures("Unchanged, xz")) == len(shown.pictures("After, xz")) == 1


@pytest.mark.parametrize(
    ("module", "name"), [(channel, "judge"), (page, "_examine"), (page, "_paragraphs")]
)
def test_a_fault_in_the_report_costs_no_result(random, monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: 1 / 0)
    image = plane(random, 32)
    (outcome,) = batch.deconvolve("image.npy", "out.tif", psf=PSF, iterations=2, report="out.html")
    assert (outcome.status, cle_fft.io.read("out.tif").data.shape) == ("written", image.shape)
    told = Page().text if os.path.exists("out.html") else outcome.warnings[0]
    assert "ZeroDivisionError" in told


def test_a_channel_of_200_files_with_four_keeps_to_its_share(random, monkeypatch):
    monkeypatch.setattr(page, "_channels_in", lambda _: 800)
    image = random.poisson(20, (24, 160, 160)).astype(np.uint16)
    _, shown = reported(batch.deconvolve, image, psf=point_of("confocal"), iterations=1)
    text = Path("out.html").read_text("utf-8")
    assert len(text[text.index("<table") :].encode()) < 30e6 / 800
    assert min(shown.pictures("After, xy")[0].size) >= 80


def test_little_of_a_large_image_is_read(random):
    np.save("image.npy", random.integers(90, 110, (3000, 3000), np.uint8))
    options = {"kernel": np.ones((3, 3)), "resume": True}
    batch.convolve("image.npy", "out.ome.tif", **options)
    tracemalloc.start()
    batch.convolve("image.npy", "out.ome.tif", report="out.html", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert Page().pictures("After, xy")
    assert peak < 0.5 * 4 * 3000**2
