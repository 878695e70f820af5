"""Fitting the pupil to the specimen, on stacks from the simulator."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage, signal

import cle_fft
from benchmarks.pupils import errors_in, optics_of
from benchmarks.simulator.acquisition import LENSES, acquire
from benchmarks.simulator.optics import image_of_beads, psf_of
from cle_fft import batch, io
from cle_fft._pipeline import fitting
from command_line import computed_tiles, run

pytestmark = pytest.mark.usefixtures("in_empty_folder")
OPTICS = optics_of(LENSES["widefield"])
QUICK = {"max_iterations": 4}


@pytest.fixture
def fits(monkeypatch):
    """Count the fits. Runs that are cut short may say so."""
    calls, original = [], fitting.fitted_aberrations
    monkeypatch.setattr(
        fitting, "fitted_aberrations", lambda *given: calls.append(1) or original(*given)
    )
    with cle_fft.notes.collecting():
        yield calls


def spots(seed, flaw="spherical"):
    return acquire("widefield", "spots", flaw, 1000, seed).image


@pytest.mark.parametrize(
    ("lens", "specimen", "flaw"),
    [("widefield", "nucleus", "spherical"), ("confocal", "organelles", "coma and astigmatism")],
)
def test_it_closes_most_of_the_gap_to_the_true_psf(lens, specimen, flaw):
    found = errors_in(lens, specimen, flaw, 1000, 31)
    assert found["nominal"] - found["own"] > 0.5 * (found["nominal"] - found["true"]) > 0.03


@pytest.mark.parametrize("photons", [30, 10_000])
@pytest.mark.parametrize("specimen", ["organelles", "nucleus", "sphere"])
def test_a_flawless_lens_keeps_its_nominal_psf(specimen, photons, fits):
    image = acquire("widefield", specimen, "none", photons, 32).image
    record = cle_fft.restore(image, **OPTICS, **QUICK).stack.record
    assert (record["aberrations"], record["strehl_ratio"], len(fits)) == ([{}], [1], 1)


def test_cells_that_lie_flat_on_the_glass_feign_no_aberration(random, fits):
    lens = LENSES["confocal"]
    z, y, x = np.ix_(
        *((np.arange(n) - n / 2) * s for n, s in zip((24, 64, 64), lens.voxel, strict=True))
    )
    domes = sum(
        ((z + 0.5) ** 2 / 0.36 + ((y - a) ** 2 + (x - b) ** 2) / 0.12 < 1) * (z > -0.5) * 1.0
        for a, b in random.uniform(-1.3, 1.3, (5, 2))
    )
    image = 100 + 2 * random.poisson(4000 * signal.fftconvolve(domes, psf_of(lens), "same").clip(0))
    assert cle_fft.restore(image, **optics_of(lens), **QUICK).channels[0]["aberrations"] == {}


def test_nothing_shifts(random):
    lens = dataclasses.replace(LENSES["widefield"], aberrations=(("coma", 0.5), ("spherical", 0.4)))
    place = np.array([[10.0, 24, 24]])
    light = image_of_beads(lens, place * lens.voxel, 0.2, (21, 48, 48))
    result = cle_fft.restore(100 + 2 * random.poisson(3000 * light), **OPTICS)
    assert result.channels[0]["aberrations"] == pytest.approx(
        {"coma_x": 0.5, "spherical": 0.4}, abs=0.08
    )
    centre = ndimage.center_of_mass((result.image - 0.1 * result.image.max()).clip(0))
    assert centre == pytest.approx(place[0], abs=0.15)


def test_a_single_plane_shows_its_coma(random, fits):
    options = {"na": 1.2, "wavelength_nm": 520, "immersion_index": 1.333, "vectorial": True}
    psf = cle_fft.psf.widefield(**options, voxel_size_um=(0.08, 0.08), aberrations={"coma_y": 0.5})
    points = 1e5 * (random.random((200, 200)) < 0.003)
    image = 100 + random.poisson(signal.fftconvolve(points, psf, "same").clip(0))
    optics = {"na": 1.2, "wavelength": 520, "immersion": "water", "voxel_size": (0.08, 0.08)}
    found = cle_fft.restore(image, **optics, **QUICK).channels[0]["aberrations"]
    assert found == pytest.approx({"coma_y": 0.5}, abs=0.1)


def test_a_folder_shares_one_fit_with_later_files(tmp_path, fits):
    for seed in (1, 2):
        np.save(f"cell{seed}.npy", spots(seed))
    first, second = batch.restore(tmp_path, "results", axes="ZYX", **OPTICS, **QUICK)
    np.save("cell3.npy", spots(3))
    third = batch.restore(tmp_path, "results", axes="ZYX", resume=True, **OPTICS, **QUICK)[2]
    assert third.status == "written"
    assert (
        first.record["aberrations"] == second.record["aberrations"] == third.record["aberrations"]
    )
    assert first.record["aberrations"][0] == pytest.approx({"spherical": 0.6}, abs=0.1)
    assert len(fits) == 1


def test_a_resumed_series_keeps_its_fit_and_the_page_shows_it(monkeypatch, fits, tmp_path, capsys):
    series = io.Stack(np.array([spots(1), spots(2)]), "TZYX", voxel_size_um=OPTICS["voxel_size"])
    io.write("series.ome.tif", series)
    line = "restore series.ome.tif --na 1.35 --wavelength 520 --immersion oil --max-iterations 4"
    tiles = computed_tiles(monkeypatch)
    tiles.stop_at = 1
    assert run(f"{line} -o resumed.ome.tif") == 130
    assert run(f"{line} -o resumed.ome.tif --resume --report page.html") == 0
    assert len(fits) == 1
    page = (tmp_path / "page.html").read_text()
    for words in ("rad of spherical aberration", "Strehl ratio 0.7", "Nominal PSF", "Fitted PSF"):
        assert words in page

    assert run(f"{line} -o whole.ome.tif") == run(f"{line} -o nominal.ome.tif --no-fit-psf") == 0
    resumed, whole, nominal = (
        io.read(f"{name}.ome.tif") for name in ("resumed", "whole", "nominal")
    )
    np.testing.assert_array_equal(resumed.data, whole.data)
    assert len(fits) == 2
    assert "rad of spherical aberration" in capsys.readouterr().err
    assert "aberrations" not in nominal.record
    assert not np.allclose(nominal.data, whole.data, rtol=0.01)
